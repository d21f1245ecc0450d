/*
 * budget.h: decides when a process is traced under --budget. Times are on the system clock.
 *
 * Each burst is paid for by the time after it: the next one starts no sooner than the budget has
 * made up for its cost. So the slowdown is within the budget at the start of every burst, and above
 * it by at most one burst in between. Only where a pause is itself costly, because CUPTI cannot
 * detach before a burst has held whole steps, does a longer burst follow at once and pay later.
 * A process does that three times at most, and the other ranks may not.
 *
 * Bursts start at multiples of a period, and their periods and lengths are powers of two. Ranks
 * that do the same work therefore trace the same time without a word to each other, and where one
 * chooses a longer period, its bursts are among the others'.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "metrics/overhead.h"

#define BUDGET_SHORTEST_BURST_NS (INT64_C(1) << 28) /* 0.27 s */
#define BUDGET_LONGEST_BURST_NS (INT64_C(1) << 35)  /* 34 s */
#define BUDGET_SHORTEST_PERIOD_NS (INT64_C(1) << 31)
#define BUDGET_NAMES 2048
#define BUDGET_READINGS 3

struct budget {
	double slowdown; /* that the user allows, as a fraction */
	int64_t length_ns, period_ns;
	int64_t paid_ns; /* when all bursts so far will have been made up for */
	int detaches, early_bursts;
	bool awaits_steps; /* the next burst does not wait for that */

	/* Of the present burst. */
	struct overhead_meter meter;
	VEC(struct overhead_launch) unmetered;
	/* How often each kernel ran in it, and whether it did in the burst before. */
	struct budget_name {
		uint32_t hash; /* 0 in a free slot */
		uint32_t count;
	} names[BUDGET_NAMES];

	/* The part of the pace that tracing took away, in the latest bursts. */
	double losses[BUDGET_READINGS];
	int readings;
	int64_t unmeasured_ns; /* traced before the first reading, which then pays for it */
};

/* What the agent saw of a burst, besides its launches. */
struct burst_outcome {
	int64_t start_ns, end_ns; /* of the time in which tracing was on */
	int64_t switching_ns;
	bool detached, stays_for_good;
	int64_t calls, gpu_ns; /* its launch calls, and the time in which the GPU ran them */
	int64_t skew_ns;       /* as in its record */
	double untraced_rate;  /* launch calls a nanosecond before it; 0: unknown */
};

void budget_init(struct budget *b, double slowdown);
void budget_begin_burst(struct budget *b, bool traces_calls);

/*
 * Each thread's launches come in buffers of its own, so in their order of arrival another thread's
 * work would look like idle time. They count towards the cost once they have been settled.
 */
void budget_add_launch(struct budget *b, const struct launch_record *launch,
		       const struct shape_record *shape);
/* No launch that is still to come starts before `settled_ns`. INT64_MAX also frees the memory. */
void budget_settle(struct budget *b, int64_t settled_ns);

/* It has its length, or has cost so much that it should end sooner. */
bool budget_burst_is_over(const struct budget *b, int64_t elapsed_ns);

/* Nearly every kernel of this burst and the one before has run several times in this one. */
bool budget_saw_whole_steps(const struct budget *b);

/* The slowdown from CUPTI's staying attached, going by the present burst. */
struct interval budget_resident_slowdown(const struct budget *b, int64_t elapsed_ns);
/* That alone is likely to exceed the budget, or could do so by far. */
bool budget_is_in_doubt(const struct budget *b, int64_t elapsed_ns);
bool budget_wants_detach(const struct budget *b, int64_t elapsed_ns);

void budget_end_burst(struct budget *b, const struct burst_outcome *outcome);

/* When the next burst starts: at the period's next turn, or after `changed` work as soon as paid.
 */
int64_t budget_next_burst_ns(const struct budget *b, int64_t now_ns, bool changed);
