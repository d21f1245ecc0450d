#include "output/text/paging.h"

#include <math.h>

#include "report/paging.h"

#define MOST_KERNELS 3

static struct units_text count_text(double count)
{
	return term_count((int64_t)fmin(fmax(count, 0), 0x1p62));
}

void term_paging(struct term *p)
{
	const struct paging *paging = p->view->report->paging;
	struct buf text = { 0 };

	if (!paging)
		return;
	buf_printf(&text, "Page faults: %s on the GPU, %s on the CPU. ",
		   count_text(paging->gpu_faults).text, count_text(paging->cpu_faults).text);
	buf_printf(&text, "Migrated: %s to the GPU, %s to the host",
		   units_bytes(paging->to_device_bytes).text,
		   units_bytes(paging->to_host_bytes).text);
	if (paging->peer_bytes > 0)
		buf_printf(&text, ", %s between GPUs", units_bytes(paging->peer_bytes).text);
	if (paging->fault_ns > 0)
		buf_printf(&text, ". Serving faults took %s%s inside kernels",
			   paging->may_lack_events ? "up to " : "",
			   units_time((double)paging->fault_ns).text);
	for (size_t i = 0; i < MIN(paging->kernels.n, MOST_KERNELS); i++) {
		const struct paging_kernel *kernel = &paging->kernels.at[i];

		buf_printf(&text, "%s %s of %s in ", i ? "," : ":",
			   units_time((double)kernel->fault_ns).text,
			   units_time((double)kernel->row->tally.time_ns).text);
		term_name(&text, p->view, kernel->row->name, kernel->row->blocks);
	}
	if (paging->may_lack_events)
		buf_add_text(&text,
			     ". The counts are lower bounds, as CUPTI drops events that come "
			     "this fast");
	buf_add_text(p->out, "\nUnified memory\n");
	term_say(p->out, "  ", "%s.", buf_text(&text));
	p->out->failed |= text.failed;
	buf_free(&text);
}
