/* each_launch.h: every launch with its own share of the counters, GPU by GPU and as they began to
 * run; only a launch that outlasts tens of thousands of later ones comes late. */
#pragma once
#include "report/summary.h"

/* Lasts for one visit. summary_figure() turns `row` into figures. */
struct share {
	int64_t start_ns, end_ns; /* with the time that it waited, which is in the row's tally */
	int process, gpu;
	const struct launch_record *launch; /* as recorded: take the times from above */
	const struct shape_record *shape;
	const struct summary_row *row;	      /* this launch alone */
	int64_t clock_age_ns, clock_error_ns; /* at its start; see clock_drift.h */
};

/*
 * Visits the launches of the summary's span and filter. It applies the fits that the summary kept
 * (`keep_fits`), and solves any others again, with the same result. A negative return of `visit`
 * ends it. Only one thread at a time may call it on a summary.
 */
int each_launch(const struct summary *s,
		int (*visit)(void *context, const struct share *share, struct error *err),
		void *context, struct error *err);
