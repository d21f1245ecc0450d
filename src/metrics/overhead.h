/*
 * overhead.h: estimates from one process's launches on one GPU how much time tracing added.
 *
 * Tracing adds a little to each launch and block on the GPU, which always counts, and more to each
 * launch call on the host, which counts only where the GPU then waits for the host. So the host's
 * part is taken out of the idle gaps, and never exceeds them. A gap holds the cost of the call that
 * ends it. It may also hold that of earlier calls, unless the host has waited for the GPU since,
 * which launches do not show: the low bound leaves those calls out, and the high one takes them
 * all.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "recording/records.h"

struct interval {
	double value, low, high;
};

enum overhead_bound {
	OVERHEAD_LOW,
	OVERHEAD_LIKELY,
	OVERHEAD_HIGH,
	OVERHEAD_BOUNDS
};

/* The host's part, for one set of costs. */
struct overhead_account {
	double room_ns;	   /* of the latest gap, what no call has claimed yet */
	double pending_ns; /* of calls that no gap had room for */
	double idle_ns;
};

/* Zeroed is empty. */
struct overhead_meter {
	bool traces_calls; /* the caller's: CUDA calls were traced too */

	int64_t launches;
	int64_t elapsed_ns; /* from the first launch to the last, without the pauses */
	struct overhead_account tracing[OVERHEAD_BOUNDS], resident[OVERHEAD_BOUNDS];
	double device_ns[OVERHEAD_BOUNDS];

	int64_t busy_from_ns, busy_until_ns; /* of the stretch since the last gap; 0 in a pause */
	int64_t busy_launches;
	bool host_has_waited;
	int64_t graph, correlation, first_node; /* of the latest replay */
};

struct overhead {
	struct interval added_ns;    /* by tracing, in all */
	struct interval idle_ns;     /* the part of that in which the GPU is idle */
	struct interval resident_ns; /* what an attached CUPTI would add with tracing off */
};

/* Whether PyTorch's observer ran for the launch, which makes its origin dearer. */
bool overhead_has_operator(const struct shape_record *shape);

/* What the meter needs of a launch. It holds no pointer, so it outlasts the shape's strings. */
struct overhead_launch {
	struct launch_record record;
	int64_t kind, target_memory, graph, blocks;
	bool has_operator;
};

static inline struct overhead_launch overhead_launch_of(const struct launch_record *launch,
							const struct shape_record *shape,
							bool has_operator)
{
	return (struct overhead_launch){ .record = *launch,
					 .kind = shape->kind,
					 .target_memory = shape->target_memory,
					 .graph = shape->graph,
					 .blocks = shape_blocks(shape),
					 .has_operator = has_operator };
}

/* In order of start, or nearly so. */
void overhead_add(struct overhead_meter *m, const struct overhead_launch *l);
void overhead_pause(struct overhead_meter *m); /* the time until the next launch is no gap */
struct overhead overhead_of(const struct overhead_meter *m);
