/*
 * concurrency.h: reads launches in order of start, and gives each with its partners: the launches
 * that ran at the same time. A launch is held back until the timeline has passed its end, since
 * only then are all its partners known. To bound memory, one that outlasts the lookahead is given
 * early, with the partners seen so far.
 */
#pragma once
#include "analysis/common/timeline.h"
#include "base/vec.h"

#define CONCURRENCY_LOOKAHEAD 65536 /* launches held back while an earlier one still runs */

#define NO_ROW UINT32_MAX

struct partner {
	int64_t start_ns, end_ns; /* its own, which may reach beyond the launch's */
	uint32_t name, row;
	bool foreign; /* of another process */
	bool later;   /* it came after the launch: true for one side of each pair */
	bool grouped; /* it is in a group */
};

struct running_launch {
	struct timeline_launch launch;
	int64_t ns;	  /* its duration, but at least 1 */
	int64_t known_ns; /* below `ns` if it outlasted the lookahead: partners are known so far
			   */
	int64_t beside_ns, sliced_ns; /* time with a partner of its own process, and of another */
	VEC(struct partner) partners; /* by start */
	uint32_t previous_row; /* of the last launch that was not brief; NO_ROW after a pause */
};

struct concurrency {
	const struct timeline *timeline;
	const struct timeline_launch *next, *end; /* what is left of the timeline's batch */
	bool drained, saw_foreign;
	int64_t last_start_ns;
	uint32_t previous_row;
	int64_t previous_until_ns; /* a later launch has no previous row */
	struct running_launch lone;
	struct running_launch *ring; /* launches number `head` to before `tail` wait here */
	uint64_t head, tail, ring_size;
	size_t waiting_partners;
	VEC(struct active_launch) running;
};

/* Rewinds the timeline. Close it also after a failure. */
int concurrency_open(struct concurrency *c, const struct timeline *timeline, bool samples,
		     struct error *err);
void concurrency_close(struct concurrency *c);

/* Sets *out to the next launch, the caller's to change until the next call, or to NULL. */
int concurrency_next(struct concurrency *c, struct running_launch **out, struct error *err);

/* Leaves out the launches that start before the time, as far as they have not been read. */
int concurrency_skip(struct concurrency *c, int64_t before_ns, struct error *err);

/* How long `n` ran between the two times. */
static inline int64_t partner_shared_ns(const struct partner *n, int64_t from_ns, int64_t to_ns)
{
	int64_t start = n->start_ns > from_ns ? n->start_ns : from_ns;
	int64_t end = n->end_ns < to_ns ? n->end_ns : to_ns;

	return end > start ? end - start : 0;
}

static inline int64_t running_launch_shared_ns(const struct running_launch *f,
					       const struct partner *n)
{
	return partner_shared_ns(n, f->launch.start_ns, f->launch.end_ns);
}
