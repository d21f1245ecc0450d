/* rules_cost.c: the finding that gputap itself slowed the program down. */
#include "report/findings/rules.h"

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
	} else {
		buf_add_text(&d->text, ". A burst is paid for by the pause after it, which this "
				       "recording cuts short.");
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
