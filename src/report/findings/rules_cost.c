/* rules_cost.c: the findings that gputap slowed the program down, or missed work to spare it. */
#include "report/findings/rules.h"

#define NOTABLE_UNSEEN_SHARE 0.25

static void say_over_budget(struct draft *d, const struct cost *c)
{
	buf_printf(&d->title, "gputap %s its budget of %g%%",
		   c->slowdown.low > c->budget ? "did not keep" : "may not have kept",
		   100 * c->budget);
	buf_add_text(&d->text, "It slowed the program by ");
	wording_interval(&d->text, c->slowdown);
	if (c->resident > c->slowdown.value / 2) {
		buf_printf(&d->text,
			   ". An estimated %s is CUPTI's between the bursts, where it "
			   "stayed attached.",
			   wording_percent(c->resident, 1).text);
		buf_add_text(&d->remedy, "--counters-only costs nothing, but has no kernels");
	} else if ((c->slowdown.value - c->budget) * (double)c->bursts <= c->slowdown.value) {
		buf_add_text(&d->text, ". A burst is paid for by the pause after it, which this "
				       "recording cuts short.");
	} else {
		buf_add_text(&d->text, ". The pauses did not make up for what the bursts cost.");
	}
}

void rule_tracing_cost(struct draft *d, const struct report *r)
{
	const struct cost *c = &r->cost;

	if (c->budget > 0 && c->slowdown.value > c->budget && summary_is_whole(r->summary))
		say_over_budget(d, c);
	if (c->budget > 0 || !(c->slowdown.value >= COST_NOTABLE))
		return;
	buf_printf(&d->title, "Tracing slowed the program by about %s",
		   wording_percent(c->slowdown.value, 1).text);
	buf_printf(&d->text, "That is %s, between %s and %s. Step times and idle gaps include it.",
		   c->method == COST_MEASURED ? "measured" : "an estimate from the launches",
		   wording_percent(c->slowdown.low, 1).text,
		   wording_percent(c->slowdown.high, 1).text);
	buf_add_text(&d->remedy, "record with --budget 1%, which traces in bursts");
	if (c->omits_stalls)
		buf_add_text(&d->remedy, ", in place of --stalls");
}

static bool ends_in_useless_burst(const struct job *job)
{
	vec_each (process, &job->processes) {
		const struct job_burst *last =
			process->bursts.n > 0 ? &process->bursts.at[process->bursts.n - 1] : NULL;

		if (last && last->skew_ns > last->end_ns - last->start_ns)
			return true;
	}
	return false;
}

void rule_unseen_work(struct draft *d, const struct report *r)
{
	if (summary_is_whole(r->summary) && ends_in_useless_burst(r->job)) {
		buf_add_text(&d->title, "The last burst missed some of the work");
		buf_add_text(&d->text, "Its CUDA streams had queues so unlike that they were never "
				       "all traced at once, so it gave no steps and no counters.");
		buf_add_text(&d->remedy, "record for longer, or without --budget");
		draft_next(d);
	}
	if (r->cost.unseen_share < NOTABLE_UNSEEN_SHARE)
		return;
	buf_add_text(&d->title, "The bursts missed the busiest work");
	buf_printf(&d->text,
		   "%s of the DRAM traffic was in pauses, at over twice the rate of any burst. "
		   "Steps, kernels and findings do not describe that work.",
		   wording_percent(r->cost.unseen_share, 1).text);
	buf_add_text(&d->remedy,
		     "record for longer, with a larger --budget, or from a later --delay");
}
