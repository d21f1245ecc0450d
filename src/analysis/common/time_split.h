/* time_split.h: what one process's GPU was doing at each moment, summed. A zeroed one is empty. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"
#include "recording/records.h"

enum time_kind {
	ACTIVITY_COMPUTE,
	ACTIVITY_COMMUNICATION, /* NCCL's kernels */
	ACTIVITY_COPY,		/* copies and memsets */
	ACTIVITY_KINDS
};

/* Each moment counts for the first of compute, exposed, copies and idle that applies. */
struct time_split {
	int64_t compute_ns;
	int64_t exposed_ns; /* communication with no compute beside it */
	int64_t copy_ns;
	int64_t idle_ns;
	int64_t overlap_ns; /* the part of compute_ns with communication beside it */
};

struct time_splitter {
	struct time_split split; /* of the time before now_ns */
	int64_t now_ns;
	int64_t until_ns[ACTIVITY_KINDS];
	bool running;
};

enum time_kind time_splitter_kind_of(const struct shape_record *shape);

/* Launches come in order of their start. Afterwards `split` covers the time before start_ns. */
void time_splitter_add(struct time_splitter *a, int64_t start_ns, int64_t end_ns,
		       enum time_kind kind);

/* When the work added so far ends. */
static inline int64_t time_splitter_busy_until_ns(const struct time_splitter *a)
{
	int64_t until_ns = a->until_ns[0];

	for (int i = 1; i < ACTIVITY_KINDS; i++)
		until_ns = MAX(until_ns, a->until_ns[i]);
	return until_ns;
}

/* Counts all work added so far. The time until the next launch is unknown, so it is not idle. */
void time_splitter_pause(struct time_splitter *a);

int64_t time_split_total_ns(const struct time_split *s);

/* Adds `times` (1 or -1) of `part` to `sum`. */
void time_split_add(struct time_split *sum, const struct time_split *part, int times);
