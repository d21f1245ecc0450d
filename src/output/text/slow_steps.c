#include "output/text/slow_steps.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "output/common/escape.h"
#include "output/text/layout.h"
#include "report/cost/slow_steps.h"

#define ROW_FORMAT "%-9s %8s %8s %6s %8s %6s %10s %9s %6s  %s"
#define MOSTLY_PCT 50
#define NOTABLE_TEARDOWN_NS (2 * NS_PER_S)

static struct units_text level(double value, const char *unit)
{
	struct units_text out = { "-" };

	if (!isnan(value))
		snprintf(out.text, sizeof(out.text), "%.0f%s", value, unit);
	return out;
}

static const char *limit_of(const double *readings)
{
	return readings[SLOW_HEAT_LIMIT] >= MOSTLY_PCT	  ? "heat"
	       : readings[SLOW_POWER_LIMIT] >= MOSTLY_PCT ? "power"
							  : "";
}

/* The time of day finds the moment in the program's own log. */
static struct units_text time_of_day(int64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct units_text out = { "?" };
	struct tm fields;

	if (localtime_r(&seconds, &fields))
		strftime(out.text, sizeof(out.text), "%H:%M:%S", &fields);
	return out;
}

static void add_episode(struct term *p, const struct slow_steps *steps,
			const struct slow_episode *e)
{
	const struct job *job = p->s->job;

	buf_printf(p->out, ROW_FORMAT, time_of_day(e->span.from_ns).text,
		   term_duration((double)(e->span.from_ns - job->start_ns)).text,
		   term_duration((double)(e->span.to_ns - e->span.from_ns)).text,
		   steps->has_step && !e->is_unfinished ? term_count((int64_t)e->steps).text : "-",
		   e->stall_ns > 0 ? term_duration((double)e->stall_ns).text : "-",
		   level(100 * e->traced_share, "%").text, units_rate(e->readings[SLOW_DRAM]).text,
		   level(e->readings[SLOW_SM_CLOCK], " MHz").text,
		   level(e->readings[SLOW_POWER], " W").text, limit_of(e->readings));
	if (job->gpus.n > 1) {
		buf_add_text(p->out, " GPU ");
		escape_fit(p->out, job->gpus.at[e->gpu].label, 10);
	}
	term_end_line(p->out);
	if (e->is_unfinished)
		buf_add_text(p->out, summary_is_whole(p->s)
					     ? "  The recording ends in this one.\n"
					     : "  The selection ends in this one.\n");
}

static void add_table(struct term *p, const struct slow_steps *steps)
{
	const double *usual = steps->usual_readings;

	buf_add_text(p->out, "Slowest steps and stalls, from the counters");
	if (steps->has_step)
		buf_printf(p->out, "; a step usually takes %s", units_time(steps->usual_ns).text);
	buf_printf(p->out, "\n" ROW_FORMAT "\n", "when", "at", "took", "steps", "stalled", "traced",
		   "DRAM", "SM clock", "power", "limit");
	for (size_t i = 0; i < steps->count; i++)
		add_episode(p, steps, &steps->list[i]);
	buf_printf(p->out, ROW_FORMAT, "otherwise", "", "", "", "", "",
		   units_rate(usual[SLOW_DRAM]).text, level(usual[SLOW_SM_CLOCK], " MHz").text,
		   level(usual[SLOW_POWER], " W").text, limit_of(usual));
	term_end_line(p->out);
	if (steps->gpus < p->s->job->gpus.n)
		term_say(p->out, "", "%zu of the %zu GPUs were looked at.", steps->gpus,
			 p->s->job->gpus.n);
}

void term_slow_steps(struct term *p)
{
	const struct slow_steps *steps = p->view->report->slow_steps;

	if (!steps || steps->usual_ns <= 0)
		return;
	buf_add_char(p->out, '\n');
	if (steps->count > 0)
		add_table(p, steps);
	else
		term_say(p->out, "",
			 steps->has_step ? "The counters show no stall or slow step in the %s that "
					   "were kept."
					 : "The counters show an even pace in the %s that were "
					   "kept. No steps were seen, so this may also be a hang "
					   "that began before that time.",
			 units_time(steps->sampled_ns).text);
	if (steps->teardown_ns >= NOTABLE_TEARDOWN_NS)
		term_say(p->out, "",
			 "The last %s were idle. The program exited with 0, so that is taken for "
			 "its teardown, but it may have been a hang.",
			 units_time(steps->teardown_ns).text);
}
