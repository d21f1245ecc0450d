#include "output/text/cost.h"

#include "output/text/layout.h"
#include "report/findings/wording.h"
#include "report/steps.h"

/* A smaller part of a step is not worth a sentence. */
#define LEAST_IDLE_SHARE 0.005
#define LEAST_RESIDENT 0.001

void term_describe_cost(struct buf *out, const struct cost *c)
{
	if (c->method != COST_ESTIMATED && c->method != COST_MEASURED)
		return;
	buf_add_text(out, "gputap slowed the program by ");
	wording_interval(out, c->slowdown);
	buf_add_text(out,
		     c->method == COST_MEASURED ? ", measured" : ", estimated from its launches");
	if (c->method == COST_MEASURED && c->resident >= LEAST_RESIDENT)
		buf_printf(out, " but for an estimated %s that CUPTI adds without tracing",
			   wording_percent(c->resident, 1).text);
	if (c->omits_stalls)
		buf_add_text(out, ", plus an unknown part for --stalls");
}

void term_cost(struct term *p)
{
	const struct cost *c = &p->view->report->cost;
	struct buf text = { 0 };

	term_describe_cost(&text, c);
	if (text.n == 0)
		return;
	term_wrap(p->out, "Cost      ", buf_text(&text));
	buf_clear(&text);
	if (c->bursts > 0 && c->traced_share < 1) {
		buf_printf(&text, "%s of the time was traced, in %s burst%s, and ran slower by ",
			   wording_percent(c->traced_share, 1).text, term_count(c->bursts).text,
			   term_plural(c->bursts));
		wording_interval(&text, c->traced_slowdown);
		term_wrap(p->out, "          ", buf_text(&text));
	}
	buf_free(&text);
}

void term_cost_of_idle(struct term *p, const struct steps_part *part)
{
	const struct cost *c = &p->view->report->cost;
	double step_ns = steps_mean_ns(part);
	double idle_ns = steps_mean(part, (double)part->split.idle_ns);
	double own_ns = cost_idle_ns(c, step_ns, idle_ns);

	if (own_ns > LEAST_IDLE_SHARE * step_ns)
		term_say(p->out, "",
			 "About %s (%s to %s) of the %s of idle time%s is gputap's own, and would "
			 "not be there without tracing.",
			 units_time(own_ns).text,
			 units_time(MIN(c->idle_share.low * step_ns, idle_ns)).text,
			 units_time(MIN(c->idle_share.high * step_ns, idle_ns)).text,
			 units_time(idle_ns).text, part->count > 0 ? " in a step" : "");
}
