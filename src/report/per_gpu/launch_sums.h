/*
 * launch_sums.h: the launches of a summary, summed by a caller's key and by bins of time. The sums
 * are those of each_launch.h's shares, but for NVML's readings, at a small part of the cost: the
 * counters are divided among the sums directly.
 */
#pragma once
#include "report/summary.h"

/* Lasts for one visit. Several may have the same key, bin and GPU. */
struct launch_sum {
	int key, gpu;
	size_t bin; /* in which its launches began to run, from the summary's start */
	const struct tally *tally; /* counters in the job's order */
};

struct launch_sums_request {
	/* A small number, -ENOENT to leave such launches out, or -ENOMEM. It must filter by itself.
	 */
	int (*key_of)(void *context, const struct shape_record *shape);
	int64_t bin_ns;
	size_t bins_at_once; /* a sum takes kilobytes, so it makes a pass for each so many bins */
	int (*visit)(void *context, const struct launch_sum *sum, struct error *err);
	void *context;
	/* Threads may call `key_of` at once and beside `visit`, and `visit` in any order. */
	bool is_concurrent;
};

/* Only one thread at a time may call it on a summary. A negative return of `visit` ends it. */
int launch_sums_visit(const struct summary *s, const struct launch_sums_request *request,
		      struct error *err);
