/*
 * cost.h: how much gputap slowed the program down. It is measured where the counters show the
 * program's pace both with and without tracing, and otherwise estimated from the launches. The
 * process of steps_main stands for the job.
 */
#pragma once
#include "metrics/overhead.h"

struct error;
struct report;

/* A larger slowdown is worth a finding, and --budget. */
#define COST_NOTABLE 0.03

enum cost_method {
	COST_UNKNOWN,  /* an import, or too few launches: every interval is NaN */
	COST_UNTRACED, /* only counters were recorded, which cost nothing */
	COST_ESTIMATED,
	COST_MEASURED,
};

/* All intervals are fractions: 0.01 is 1%. */
struct cost {
	enum cost_method method;
	struct interval slowdown;	 /* of the whole selection, against a run without gputap */
	struct interval traced_slowdown; /* the same for only the time that was traced */
	double traced_share;		 /* of the recorded time; NaN if there is none */

	/* The part of a traced step in which the GPU is idle because of gputap; 0 if not known. */
	struct interval idle_share;

	bool omits_stalls; /* the job sampled stalls, whose cost is in none of these */

	double budget; /* from --budget, or 0 */
	int64_t bursts;
	int64_t comparisons; /* of traced with untraced time, on which a measurement rests */
	double resident; /* the part of `slowdown` that CUPTI adds between bursts: an estimate */
	double unseen_share; /* of all work: that in pauses, at a pace far above every burst's */
};

/* From the report's summary and steps. */
int cost_build(struct cost *out, const struct report *r, struct error *err);

/* How much of `idle_ns`, the idle time within `traced_ns`, is gputap's and not the program's. */
static inline double cost_idle_ns(const struct cost *c, double traced_ns, double idle_ns)
{
	double own_ns = c->idle_share.value * traced_ns;

	return own_ns < idle_ns ? own_ns : idle_ns;
}
