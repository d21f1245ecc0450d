#include "report/paging.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "report/checks/launch_reader.h"
#include "report/each_host_row.h"

/*
 * CUPTI empties the driver's queue of events in this period, and does not say when it was full.
 * It then gives the first migrations and no fault. On an H200 that took at least 3,700 migrations.
 */
#define QUEUE_PERIOD_NS (125 * NS_PER_MS)
#define QUEUE_MIGRATIONS 1000
#define PREFETCH_BYTES (1 << 20) /* a prefetch moves 2 MiB at a time, and a fault a few pages */

/* A stretch in which the driver served the faults of one process on one GPU. */
struct service {
	int process, gpu;
	struct span span;
	int64_t migrations; /* not 0 if it is a row of migrations, and not of faults */
};

struct builder {
	const struct summary *s;
	struct paging *p;
	VEC(struct service) services;
	VEC(int64_t) fault_ns; /* for each row of summary.kernels */
	bool found;
};

/* CUPTI goes on counting while a window skips launches, and while it closes. */
static bool is_selected(const struct summary *s, const struct walk_item *row)
{
	const struct job_process *process;
	int64_t start_ns;

	if (row->process == JOB_NONE || row->start_ns < s->request.span.from_ns)
		return false;
	process = &s->job->processes.at[row->process];
	start_ns = row->start_ns - job_shift_ns(s->job, process->host);
	vec_each (window, &process->windows)
		if (start_ns >= window->start_ns && start_ns <= window->end_ns)
			return true;
	return false;
}

static int add_row(void *context, const struct walk_item *item, struct error *err)
{
	const struct paging_record *row = item->paging;
	struct builder *b = context;
	double *const sums[PAGING_KINDS] = {
		[PAGING_GPU_FAULT] = &b->p->gpu_faults,
		[PAGING_CPU_FAULT] = &b->p->cpu_faults,
		[PAGING_TO_DEVICE] = &b->p->to_device_bytes,
		[PAGING_TO_HOST] = &b->p->to_host_bytes,
		[PAGING_TO_PEER] = &b->p->peer_bytes,
	};
	struct service service = { item->process,
				   job_find_gpu(b->s->job, row->gpu),
				   { item->start_ns, item->end_ns },
				   0 };

	if (row->kind < PAGING_GPU_FAULT || row->kind >= PAGING_KINDS || !is_selected(b->s, item))
		return 0;
	b->found = true;
	*sums[row->kind] += (double)(row->kind <= PAGING_CPU_FAULT ? row->count : row->bytes);
	if (row->kind == PAGING_TO_DEVICE && row->bytes / PREFETCH_BYTES < row->count)
		service.migrations = MIN(row->count, QUEUE_MIGRATIONS);
	if ((row->kind != PAGING_GPU_FAULT && service.migrations <= 0) || service.gpu == JOB_NONE)
		return 0;
	return vec_push(&b->services, service) < 0 ? error_no_memory(err) : 0;
}

static int compare_owners(const struct service *a, const struct service *b)
{
	return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->gpu, b->gpu);
}

static int compare_services(const void *left, const void *right)
{
	const struct service *a = left, *b = right;
	int order = compare_owners(a, b);

	return order ? order : span_compare(&a->span, &b->span);
}

/* Returns the row's number plus 1, or 0 if it has none. A row of joined grids has 0 blocks. */
static int64_t find_row(const struct summary *s, const struct shape_record *shape)
{
	vec_each (row, &s->kernels.list)
		if ((row->blocks == shape_blocks(shape) || row->blocks == 0) &&
		    strcmp(row->name, shape->name) == 0)
			return row - s->kernels.list.at + 1;
	return 0;
}

static void charge(struct builder *b, const struct walk_item *launch, int64_t ns)
{
	if (*launch->memo < 0)
		*launch->memo = find_row(b->s, launch->shape);
	if (*launch->memo)
		b->fault_ns.at[*launch->memo - 1] =
			tally_sum_ns(b->fault_ns.at[*launch->memo - 1], ns);
	b->p->fault_ns = tally_sum_ns(b->p->fault_ns, ns);
}

/* A row that begins a flood of migrations stands for a whole period, and the others for no time. */
static void stretch_floods(struct paging *p, struct service *at, const struct service *end)
{
	int64_t migrations = 0;

	for (const struct service *ahead = at; at < end; migrations -= at++->migrations) {
		int64_t to_ns = tally_sum_ns(at->span.from_ns, QUEUE_PERIOD_NS);

		for (; ahead < end && ahead->span.from_ns <= to_ns; ahead++)
			migrations += ahead->migrations;
		if (at->migrations)
			at->span.to_ns = migrations >= QUEUE_MIGRATIONS ? to_ns : at->span.from_ns;
		p->may_lack_events |= migrations >= QUEUE_MIGRATIONS;
	}
}

/* Launches and services both come in order of start, and no time is counted twice. */
static int charge_kernels(struct builder *b, const struct service *at, const struct service *end,
			  struct error *err)
{
	struct launch_query query = { b->s->request.span, at->gpu, at->process };
	struct launch_reader *reader = NULL;
	const struct walk_item *launch;
	int64_t counted_ns = INT64_MIN;
	int rc = launch_reader_open(&reader, b->s->job, query, err);

	while (rc >= 0 && at < end && (rc = launch_reader_next(reader, &launch, err)) > 0) {
		if (launch_is_copy(launch->shape->kind) || launch->start_ns < query.span.from_ns)
			continue;
		counted_ns = MAX(counted_ns, launch->start_ns);
		for (; at < end && at->span.from_ns < launch->end_ns; at++) {
			int64_t from_ns = MAX(at->span.from_ns, counted_ns);
			int64_t to_ns = MIN(at->span.to_ns, launch->end_ns);

			if (from_ns < to_ns)
				charge(b, launch, to_ns - from_ns);
			counted_ns = MAX(counted_ns, to_ns);
			if (at->span.to_ns > launch->end_ns)
				break;
		}
	}
	launch_reader_close(reader);
	return MIN(rc, 0);
}

static int compare_kernels(const void *left, const void *right)
{
	const struct paging_kernel *a = left, *b = right;

	return a->fault_ns != b->fault_ns ? COMPARE(b->fault_ns, a->fault_ns)
					  : COMPARE(a->row, b->row);
}

static int list_kernels(struct builder *b, struct error *err)
{
	struct service *at = b->services.at;
	int rc = vec_resize(&b->fault_ns, b->s->kernels.list.n) < 0 ? error_no_memory(err) : 0;

	vec_sort(&b->services, compare_services);
	for (size_t first = 0, end = 0; first < b->services.n && rc == 0; first = end) {
		while (end < b->services.n && compare_owners(&at[first], &at[end]) == 0)
			end++;
		stretch_floods(b->p, at + first, at + end);
		rc = charge_kernels(b, at + first, at + end, err);
	}
	for (size_t i = 0; i < b->fault_ns.n && rc == 0; i++) {
		struct paging_kernel kernel = { &b->s->kernels.list.at[i], b->fault_ns.at[i] };

		if (kernel.fault_ns > 0 && vec_push(&b->p->kernels, kernel) < 0)
			rc = error_no_memory(err);
	}
	vec_sort(&b->p->kernels, compare_kernels);
	return rc;
}

int paging_build(struct paging **out, const struct summary *s, struct error *err)
{
	struct host_row_query query = { RECORD_BIT(RECORD_PAGING), s->request.span, JOB_NONE };
	struct builder b = { .s = s };
	int rc;

	*out = NULL;
	if (!(s->job->types & query.types))
		return 0;
	b.p = calloc(1, sizeof(*b.p));
	rc = b.p ? each_host_row(s->job, query, add_row, &b, err) : error_no_memory(err);
	if (rc == 0)
		rc = list_kernels(&b, err);
	if (rc == 0 && b.found)
		*out = b.p;
	else
		paging_free(b.p);
	vec_free(&b.services);
	vec_free(&b.fault_ns);
	return rc;
}

void paging_free(struct paging *p)
{
	if (p)
		vec_free(&p->kernels);
	free(p);
}
