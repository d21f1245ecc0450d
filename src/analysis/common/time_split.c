#include "analysis/common/time_split.h"

#include "analysis/common/nccl.h"
#include "base/macros.h"

enum time_kind time_splitter_kind_of(const struct shape_record *shape)
{
	if (launch_is_copy(shape->kind))
		return ACTIVITY_COPY;
	return nccl_is_kernel(shape->name) ? ACTIVITY_COMMUNICATION : ACTIVITY_COMPUTE;
}

/* Nothing starts before to_ns, so each kind is busy for a first stretch and then no more. */
static int64_t busy_ns(const struct time_splitter *a, enum time_kind kind, int64_t to_ns)
{
	return MAX(MIN(a->until_ns[kind], to_ns), a->now_ns) - a->now_ns;
}

static void advance(struct time_splitter *a, int64_t to_ns)
{
	int64_t compute = busy_ns(a, ACTIVITY_COMPUTE, to_ns);
	int64_t communication = busy_ns(a, ACTIVITY_COMMUNICATION, to_ns);
	int64_t kernels = MAX(compute, communication);
	int64_t any = MAX(kernels, busy_ns(a, ACTIVITY_COPY, to_ns));

	if (to_ns <= a->now_ns)
		return;
	a->split.compute_ns += compute;
	a->split.overlap_ns += MIN(compute, communication);
	a->split.exposed_ns += kernels - compute;
	a->split.copy_ns += any - kernels;
	a->split.idle_ns += to_ns - a->now_ns - any;
	a->now_ns = to_ns;
}

void time_splitter_add(struct time_splitter *a, int64_t start_ns, int64_t end_ns,
		       enum time_kind kind)
{
	if (!a->running) {
		/* Time that was counted before a pause is not counted again. */
		if (time_split_total_ns(&a->split) == 0 || start_ns > a->now_ns)
			a->now_ns = start_ns;
		for (int i = 0; i < ACTIVITY_KINDS; i++)
			a->until_ns[i] = a->now_ns;
		a->running = true;
	}
	advance(a, start_ns);
	a->until_ns[kind] = MAX(a->until_ns[kind], end_ns);
}

void time_splitter_pause(struct time_splitter *a)
{
	advance(a, time_splitter_busy_until_ns(a));
	a->running = false;
}

int64_t time_split_total_ns(const struct time_split *s)
{
	return s->compute_ns + s->exposed_ns + s->copy_ns + s->idle_ns;
}

void time_split_add(struct time_split *sum, const struct time_split *part, int times)
{
	sum->compute_ns += times * part->compute_ns;
	sum->exposed_ns += times * part->exposed_ns;
	sum->copy_ns += times * part->copy_ns;
	sum->idle_ns += times * part->idle_ns;
	sum->overlap_ns += times * part->overlap_ns;
}
