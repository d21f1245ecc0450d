#include "output/json/paging.h"

#include "report/paging.h"

json_t *paging_json(const struct view *view)
{
	const struct paging *p = view->report->paging;
	json_t *kernels;

	if (!p)
		return json_null();
	kernels = json_array();
	vec_each (kernel, &p->kernels) {
		json_t *item = json_of_kernel_key(kernel->row->name, kernel->row->blocks);

		json_put(&item, "fault_ns", json_integer(kernel->fault_ns));
		json_push(&kernels, item);
	}
	return json_pack("{so so so so so sI sb so}", "gpu_faults", json_of_number(p->gpu_faults),
			 "cpu_faults", json_of_number(p->cpu_faults), "to_device_bytes",
			 json_of_number(p->to_device_bytes), "to_host_bytes",
			 json_of_number(p->to_host_bytes), "peer_bytes",
			 json_of_number(p->peer_bytes), "fault_ns", (json_int_t)p->fault_ns,
			 "may_lack_events", p->may_lack_events, "kernels", kernels);
}
