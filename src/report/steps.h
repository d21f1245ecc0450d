/*
 * steps.h: the steady state of each process on each GPU: its repeating step, and where the time of
 * that goes. Start-up, rare stalls and steps of another sort are told apart from it. Where nothing
 * repeats, the steady state is the time from the first launch to the last, and counts as one step.
 */
#pragma once
#include "analysis/common/time_split.h"
#include "analysis/steps/idle_cause.h"
#include "analysis/steps/step_series.h"
#include "report/host_waits.h"

#define STEPS_MAX_GAPS 10
#define STEPS_ANY_BLOCKS (-1)

/* The idle gaps between launches of two names. */
struct steps_gap {
	const char *before, *after;
	int64_t count, total_ns;
	int64_t main_count, main_ns; /* without those that are far shorter than the rest */
	struct host_wait wait;

	/* From traced calls: the share of the time for each cause, or all 0. */
	double cause_shares[CAUSE_COUNT];
	enum idle_cause cause; /* with the largest share */
	const char *call;      /* most to blame for that, or NULL */

	/* Of the longest one. Sites are packed by call_site.h. Texts are "" if not known. */
	int64_t start_ns, length_ns;
	const char *before_site, *after_site;
	const char *range; /* the innermost one around the launch after it */
};

struct steps_gaps {
	struct steps_gap at[STEPS_MAX_GAPS]; /* most time first */
	size_t n;
};

/* The steady state's launches of one name, grid and call site. Figures are sums over it. */
struct steps_row {
	const char *name;
	enum launch_kind kind;
	int64_t blocks;
	const char *site; /* packed as in summary_row.key; "" without an origin */
	bool is_pageable; /* a copy from or to pageable memory */
	int64_t launches, time_ns;
	double bytes;
};

struct steps_part {
	int process, gpu;
	const char *marker; /* the launch that begins a step; NULL if nothing repeats */
	const char *doubt;  /* a clause on why this may not be the program's step, or NULL */
	bool has_range;	    /* a range sets its step: the request's, or an import's own */
	int64_t count;	    /* of steady steps; 0 if nothing repeats */
	int64_t left_out;   /* steps of warm-up, with a stall, or of another sort */
	int64_t typical_start_ns, typical_ns; /* of one step, to look at */
	double median_ns, min_ns, max_ns;

	struct span span; /* from the start of the steady state to its end */
	VEC(struct span)
	spans;		    /* its stretches, in order; past some thousands, the last has holes */
	int64_t started_ns; /* the end of start-up: where `span` begins, or the pause before it */
	int64_t startup_ns; /* before that; 0 if recording began while the loop ran */
	bool startup_is_least; /* it may have gone on in that pause */
	int64_t other_ns;      /* in steps of another sort, such as an evaluation */
	double work_share;     /* of the time of all launches, what the steady state holds */

	/* Sums over the steady state; steps_mean divides them. */
	int64_t launches;
	struct time_split split;
	struct steps_gaps gaps;
	VEC(struct steps_row) rows; /* by name, blocks and site */
	struct step_series series;

	/* Rare stalls after start-up. Their steps are no part of the steady state. */
	int64_t stall_count, stall_ns;
	struct steps_gaps stalls; /* a wait inside a collective is counted, but is no gap */

	struct intern strings;
};

struct steps {
	VEC(struct steps_part) parts; /* by process, then GPU; only those with launches */
	size_t skipped;		      /* further ones, which `most_parts` left unread */
	const char *range;	      /* the request's */
};

struct steps_request {
	struct span span;
	const char *range; /* the NVTX range that begins each step; NULL: find the step */
	size_t most_parts; /* so many, spread evenly, stand for a larger job; 0: all */
	int threads;	   /* 0: one for each core */
};

/* -EINVAL if no process has the range. */
int steps_build(struct steps **out, const struct job *job, const struct steps_request *request,
		struct error *err);
void steps_free(struct steps *s); /* accepts NULL */

/* The part that stands for the job, or NULL if no launch took any time. Accepts NULL. */
const struct steps_part *steps_main(const struct steps *s);

/* A sum over the steady state, for one step. */
static inline double steps_mean(const struct steps_part *part, double sum)
{
	return part->count > 0 ? sum / (double)part->count : sum;
}

static inline double steps_mean_ns(const struct steps_part *part)
{
	return steps_mean(part, (double)time_split_total_ns(&part->split));
}

struct steps_usage {
	double launches, time_ns, bytes;
};

/* What such launches take of one step. `blocks` may be STEPS_ANY_BLOCKS, and `site` NULL for any.
 */
struct steps_usage steps_usage_of(const struct steps_part *part, const char *name, int64_t blocks,
				  const char *site);

/* Appends where the host was during the gap, or nothing if that is unknown. Not safe to print. */
void steps_gap_describe(struct buf *text, const struct steps_gap *gap);
