/* timeline.h: what the analysis reads: one GPU's launches and samples, as often as it asks. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct error;

/* The launch helps the fit but is in no tally; what it did counts as unattributed. */
#define NO_GROUP UINT32_MAX

/* Ids are small dense numbers of the driver's choosing, and the same in every pass. */
struct timeline_launch {
	int64_t start_ns, end_ns;
	uint32_t name; /* partners in the overlap view go by this */
	uint32_t row;  /* name and blocks, or a copy's name and size; implies the name */
	uint32_t
		variant; /* row, block size, registers, shared memory and origin; implies the row */
	uint32_t process; /* launches of two processes take turns, though their times overlap */
	uint32_t group;	  /* the tally that it goes to: the finest division wanted, or NO_GROUP */
	uint64_t tag;	  /* the driver's own, handed back with the launch's figures */
	int64_t bytes;	  /* of a copy or memset, which bounds its traffic; 0 for a kernel */
	/* Its group gets its shares, but not its count and duration: another timeline adds those.
	 */
	bool counted_elsewhere;
	float blocks, warps, threads; /* of a kernel's whole grid; 0 if unknown */
	uint32_t node;		      /* tells the nodes of CUDA graphs apart; 0 outside a graph */

	/* With programmatic dependent launch. All work of an overlap goes to the earlier kernel. */
	int64_t waiting_ns;	/* before start_ns, for earlier kernels of its stream */
	float awaited_ns;	/* part of its own time in which a later kernel waited for it */
	float next_prologue_ns; /* part of that in which the later one may have worked */
};

/*
 * How much of its waiting a kernel may have spent in its prologue, the code before the wait. That
 * is taken to be prefetching: no more than it can use afterwards from L2, which is about twice as
 * fast as DRAM, and no more than fills L2 and shared memory, which takes an H100 25 us.
 */
static inline int64_t timeline_prologue_ns(const struct timeline_launch *launch)
{
	const int64_t longest_ns = 25000;

	return MIN(launch->waiting_ns, 2 * MIN(launch->end_ns - launch->start_ns, longest_ns / 2));
}

enum sample_flag {
	SAMPLE_UNTRACED = 1, /* may hold work that was not recorded: all of it is unattributed */
	SAMPLE_SHARED = 2,   /* a foreign process used the GPU: figures from it are `shared` */
	SAMPLE_OUTSIDE = 4,  /* helps the fit but is in no total and no tally: --from and --to */
};

struct timeline_sample {
	int64_t start_ns, end_ns;
	uint32_t flags;
	const double *values; /* one for each counter of the setup; NaN where it was not read */
};

/*
 * Each of the two lists is sorted by start. Samples of one source do not overlap; where they do,
 * the later one is taken to start at the end of the earlier. A second source on the same GPU
 * (power from NVML) takes an attribution of its own, whose tallies tally_add_counters() joins.
 */
struct timeline {
	void *context;
	/* Starts a pass. Without `samples`, next_samples is not called in it. */
	int (*rewind)(void *context, bool samples, struct error *err);
	/* Each yields the next few, valid until its next call, and *n = 0 at the end. */
	int (*next_launches)(void *context, const struct timeline_launch **at, size_t *n,
			     struct error *err);
	int (*next_samples)(void *context, const struct timeline_sample **at, size_t *n,
			    struct error *err);
	/* May be NULL. The rest of this pass needs no launch that starts before the time. */
	void (*skip_launches)(void *context, int64_t before_ns);
};
