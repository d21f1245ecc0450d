/*
 * rules_idle.c: findings on the time in which the GPU has nothing to do.
 *
 * A kind of gap goes to `synchronize` or to `host_wait`, and all other idle time to `launch_bound`.
 * So their savings add up to no more than the idle time.
 *
 * Tracing slows each launch, so gputap's own idle time is taken to lie in that of `launch_bound`,
 * as far as it fits. The rest is spread evenly over the waits. No saving includes it, and no
 * finding is made of time that may all be gputap's.
 */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "report/findings/rules.h"

/* After a wait for the GPU, a longer gap is the host's own work. */
#define LONGEST_RESTART_NS (500 * NS_PER_US)
#define NOTABLE_OWN 0.01 /* of some idle time */
#define STALL_REMEDY "check new shapes, GC, I/O"
#define SHORT_GAP_NS (100 * NS_PER_US) /* about the most that a framework spends on a launch */
#define LONG_GAP_NS (2 * NS_PER_MS)    /* no launch takes the host so long */
#define GLARING_GAP 0.1		       /* of a step */
#define NOTABLE_SHORT_GAPS 0.05	       /* of a step */

static double usual_ns(const struct steps_gap *gap)
{
	return (double)gap->main_ns / fmax((double)gap->main_count, 1);
}

static void say_own_part(struct draft *d, double idle_ns)
{
	if (d->finding.saving_ns < (1 - NOTABLE_OWN) * idle_ns)
		buf_printf(&d->text,
			   " About %s of that is gputap's own, and no part of the saving.",
			   units_time(idle_ns - d->finding.saving_ns).text);
}

/* Most of the launching thread's sampled stacks were at one line. */
static bool has_host_line(const struct steps_gap *gap)
{
	return 2 * gap->wait.samples > gap->wait.all_samples;
}

static bool follows_a_read(const struct steps_gap *gap)
{
	return strcmp(gap->before, "memcpy DtoH") == 0;
}

static bool is_synchronize(const struct steps_gap *gap)
{
	const char *callee = has_host_line(gap) ? gap->wait.site.callee : NULL;

	if (gap->cause != CAUSE_UNKNOWN)
		return gap->cause == CAUSE_SYNCHRONIZE;
	return usual_ns(gap) <= LONGEST_RESTART_NS &&
	       (follows_a_read(gap) || (callee && strstr(callee, "synchronize")));
}

static const struct {
	const char *title, *remedy;
} by_cause[CAUSE_COUNT] = {
	[CAUSE_ALLOCATION] = { "Idle while the host allocates memory", "reuse the buffers" },
	[CAUSE_MODULE_LOAD] = { "Idle while the host loads kernels", "warm up first" },
	[CAUSE_MPI] = { "Idle while the host is in MPI", "launch work before it" },
	[CAUSE_QUEUED] = { "Idle with work in the queue", "check stream events" },
};

/* A slow host leaves gaps of a fraction of a millisecond all over a step. Those are no waits. */
static bool is_host_wait(const struct workload *w, const struct steps_gap *gap)
{
	return !is_synchronize(gap) && usual_ns(gap) >= SHORT_GAP_NS &&
	       (usual_ns(gap) >= fmin(w->least_ns, LONG_GAP_NS) || by_cause[gap->cause].title ||
		follows_a_read(gap) ||
		(double)gap->length_ns >= fmax(GLARING_GAP * w->step_ns, LONG_GAP_NS));
}

/* The idle time of one step in gaps that `synchronize` or `host_wait` would take. */
static double waits_ns(const struct workload *w)
{
	double sum_ns = 0;

	for (size_t i = 0; i < w->part->gaps.n; i++) {
		const struct steps_gap *gap = &w->part->gaps.at[i];

		if (is_synchronize(gap) || is_host_wait(w, gap))
			sum_ns += workload_mean(w, gap->total_ns);
	}
	return sum_ns;
}

/* The program's share of the waits, if gputap causes `own_ns` of all idle time. */
static double program_share(const struct workload *w, double own_ns)
{
	return fmin((workload_mean(w, w->part->split.idle_ns) - own_ns) / waits_ns(w), 1);
}

/* The host was at one line in both. Failing stacks, it made like calls or then the same launch. */
static bool is_same_wait(const struct steps_gap *a, const struct steps_gap *b)
{
	if (has_host_line(a) && has_host_line(b))
		return a->wait.site.line == b->wait.site.line &&
		       strcmp(a->wait.site.file, b->wait.site.file) == 0;
	if (has_host_line(a) || has_host_line(b) || a->cause != b->cause)
		return false;
	return by_cause[a->cause].title ||
	       (strcmp(a->after, b->after) == 0 && strcmp(a->after_site, b->after_site) == 0);
}

/* Sums over the steady state of some kinds of gap. `main` has the most time. */
struct gap_sum {
	const struct steps_gap *main;
	int64_t total_ns;
};

static void add_gap(struct gap_sum *sum, const struct steps_gap *gap)
{
	sum->main = sum->main ? sum->main : gap;
	sum->total_ns += gap->total_ns;
}

static void say_between(struct draft *d, const struct report *r, const struct steps_gap *gap)
{
	buf_add_text(&d->text, " between ");
	wording_kernel(&d->text, r, gap->before);
	buf_add_text(&d->text, " and ");
	wording_kernel(&d->text, r, gap->after);
	buf_add_char(&d->text, '.');
	d->finding.before = gap->after;
	d->finding.example = (struct span){ gap->start_ns, gap->start_ns + gap->length_ns };
}

static void say_where_host_was(struct draft *d, const struct steps_gap *gap)
{
	if (gap->cause != CAUSE_UNKNOWN)
		buf_printf(&d->text, " The traced calls show %s%s%s%s.",
			   idle_cause_words(gap->cause), gap->call ? " (" : "",
			   gap->call ? gap->call : "", gap->call ? ")" : "");
	if (!has_host_line(gap))
		return;
	buf_add_text(&d->text, " The host is then mostly ");
	host_wait_describe(&d->text, &gap->wait);
	buf_add_char(&d->text, '.');
	if (d->where.n == 0)
		call_site_add_where(&d->where, &gap->wait.site);
}

static bool claim_gaps(struct draft *d, const struct report *r, const struct gap_sum *sum)
{
	const struct workload *w = d->work;
	double idle_ns;

	if (!sum->main)
		return false;
	idle_ns = workload_mean(w, sum->total_ns);
	if (idle_ns * program_share(w, w->most_own_idle_ns) <= w->least_ns)
		return false;
	d->finding.saving_ns = idle_ns * program_share(w, w->own_idle_ns);
	buf_printf(&d->text, "The GPU is idle for %s%s, mostly in %s gap%s",
		   units_time(idle_ns).text, draft_per_step(d),
		   wording_count(sum->main->main_count).text,
		   sum->main->main_count == 1 ? "" : "s");
	if (w->part->count > 1)
		buf_printf(&d->text, " (in %s steps)", wording_count(w->part->count).text);
	buf_printf(&d->text, " of about %s", units_time(usual_ns(sum->main)).text);
	if ((double)sum->main->length_ns > 2 * usual_ns(sum->main))
		buf_printf(&d->text, " and up to %s",
			   units_time((double)sum->main->length_ns).text);
	say_between(d, r, sum->main);
	say_own_part(d, idle_ns);
	return true;
}

void rule_synchronize(struct draft *d, const struct report *r)
{
	const struct steps_part *part = d->work->part;
	struct gap_sum sum = { 0 };

	for (size_t i = 0; part && i < part->gaps.n; i++)
		if (is_synchronize(&part->gaps.at[i]))
			add_gap(&sum, &part->gaps.at[i]);
	if (!sum.main || !claim_gaps(d, r, &sum))
		return;
	buf_add_text(&d->title, "Idle after the host waits for the GPU");
	buf_add_text(&d->text, " Each wait empties the queue of launches.");
	if (follows_a_read(sum.main)) {
		wording_site(&d->where, sum.main->before_site);
		draft_suggest(d, "fewer .item() or .cpu()", "read results less often");
	} else {
		buf_add_text(&d->remedy, "launch more, then wait");
	}
	say_where_host_was(d, sum.main);
	if (d->where.n == 0)
		wording_site(&d->where, sum.main->before_site);
}

static bool follows_pageable_copy(const struct workload *w, const struct steps_gap *gap)
{
	vec_each (at, &w->rows)
		if (at->is_claimed && at->steady->is_pageable &&
		    strcmp(at->steady->name, gap->before) == 0)
			return true;
	return false;
}

/* The most specific evidence names the wait: traced calls, then stacks, then the neighbours. */
static void name_wait(struct draft *d, const struct steps_gap *gap)
{
	const char *callee = has_host_line(gap) ? gap->wait.site.callee : NULL;
	const char *title = "Idle, waiting for the host", *remedy = "do the host's work ahead";

	if (by_cause[gap->cause].title) {
		title = by_cause[gap->cause].title;
		remedy = by_cause[gap->cause].remedy;
	} else if (callee && strstr(callee, "DataLoader")) {
		title = "Idle, waiting for the DataLoader";
		remedy = "more workers";
	} else if (callee && strstr(callee, "__next__")) {
		title = "Idle, waiting for an iterator";
		remedy = "load the data ahead";
	} else if (callee) {
		buf_printf(&d->title, "Idle while the host is in %s",
			   call_site_short_function(callee));
	} else if (follows_pageable_copy(d->work, gap)) {
		title = "Idle after a copy of pageable memory";
		remedy = d->work->is_pytorch ? "pin_memory=True" : "cudaMallocHost";
	} else if (!has_host_line(gap) && strcmp(gap->after, "memcpy HtoD") == 0) {
		title = "Idle until the host sends data";
		remedy = d->work->is_pytorch ? "more DataLoader workers" : "load the data ahead";
	} else if (gap->main_count < d->work->part->count / 2) {
		buf_printf(&d->title, "Stalls of %s in some of the steps",
			   units_time(usual_ns(gap)).text);
		remedy = STALL_REMEDY;
	}
	if (d->title.n == 0)
		buf_add_text(&d->title, title);
	buf_add_text(&d->remedy, remedy);
}

/* A finding for each kind of gap, or for all that show the same wait. */
void rule_host_wait(struct draft *d, const struct report *r)
{
	const struct steps_part *part = d->work->part;
	bool is_taken[STEPS_MAX_GAPS] = { 0 };

	for (size_t i = 0; part && i < part->gaps.n; i++) {
		const struct steps_gap *gap = &part->gaps.at[i];
		struct gap_sum sum = { 0 };

		if (is_taken[i] || !is_host_wait(d->work, gap))
			continue;
		for (size_t j = i; j < part->gaps.n; j++) {
			if (j == i || (!is_taken[j] && is_host_wait(d->work, &part->gaps.at[j]) &&
				       is_same_wait(gap, &part->gaps.at[j]))) {
				add_gap(&sum, &part->gaps.at[j]);
				is_taken[j] = true;
			}
		}
		if (!claim_gaps(d, r, &sum))
			continue;
		name_wait(d, gap);
		say_where_host_was(d, gap);
		if (follows_a_read(gap))
			buf_add_text(&d->text, " The host has just waited for a result, so nothing "
					       "is queued while it works.");
		if (d->where.n == 0)
			wording_site(&d->where, gap->after_site);
		draft_next(d);
	}
}

void rule_launch_bound(struct draft *d, const struct report *r)
{
	const struct workload *w = d->work;
	double idle_ns, launches;

	if (!w->part)
		return;
	idle_ns = workload_mean(w, w->part->split.idle_ns) - waits_ns(w);
	launches = fmax(workload_mean(w, w->part->launches), 1);
	if (idle_ns - w->most_own_idle_ns <= NOTABLE_SHORT_GAPS * w->step_ns ||
	    idle_ns / launches >= LONG_GAP_NS)
		return;
	if (llround(launches) == 1)
		buf_add_text(&d->title, "Idle between launches");
	else
		buf_printf(&d->title, "Idle between %s launches",
			   wording_count(llround(launches)).text);
	buf_printf(&d->text,
		   "Launches do not come as fast as the GPU ends them. It is idle in between for "
		   "%s%s, or %s for each.",
		   units_time(idle_ns).text, draft_per_step(d),
		   units_time(idle_ns / launches).text);
	buf_add_text(&d->text,
		     " Fewer and larger launches help too, as from fusion or a larger batch.");
	buf_add_text(&d->remedy, "CUDA graphs");
	d->finding.saving_ns = idle_ns - w->own_idle_ns;
	say_own_part(d, idle_ns);
	draft_show_step(d);
	(void)r;
}

/* Stalls are no part of the mean step, so their time is shared out over the steps. */
void rule_rare_stalls(struct draft *d, const struct report *r)
{
	const struct workload *w = d->work;
	const struct steps_part *part = w->part;
	const struct steps_gap *longest = NULL;

	if (!part || part->stall_count == 0 || workload_mean(w, part->stall_ns) <= w->least_ns)
		return;
	for (size_t i = 0; i < part->stalls.n; i++)
		if (!longest || part->stalls.at[i].length_ns > longest->length_ns)
			longest = &part->stalls.at[i];
	d->finding.saving_ns = workload_mean(w, part->stall_ns);
	buf_printf(&d->title, "%s rare stall%s (%s) on top of the steps",
		   wording_count(part->stall_count).text, part->stall_count == 1 ? "" : "s",
		   units_time((double)part->stall_ns).text);
	buf_add_text(&d->text, "The step's time leaves them out. The saving spreads them over all "
			       "steps.");
	if (!longest) {
		buf_add_text(&d->text, " They are waits inside collectives.");
		buf_add_text(&d->remedy, "look at the other ranks");
		d->finding.example = part->span;
		return;
	}
	buf_printf(&d->text, " The longest takes %s, at %s,",
		   units_time((double)longest->length_ns).text,
		   units_time((double)(longest->start_ns - r->job->start_ns)).text);
	say_between(d, r, longest);
	say_where_host_was(d, longest);
	if (d->where.n == 0)
		wording_site(&d->where, longest->after_site);
	buf_add_text(&d->remedy, STALL_REMEDY);
}
