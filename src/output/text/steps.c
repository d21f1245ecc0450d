#include "output/text/steps.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/units.h"
#include "job/process_label.h"
#include "output/common/escape.h"
#include "output/text/cost.h"
#include "output/text/process.h"
#include "report/steps.h"

#define GAP_NAME_COLUMNS 26
#define LEAST_SHARE 0.01 /* a gap's of the top gap's time, or a cause's of its gap's */
#define DETAIL_LEAD "          "

static void add_name(struct buf *out, const struct view *view, const char *name)
{
	struct buf text = { 0 };

	view_name(&text, view, name);
	buf_add_text(out, "  ");
	escape_cell(out, buf_text(&text), GAP_NAME_COLUMNS);
	out->failed |= text.failed;
	buf_free(&text);
}

static void add_split(struct buf *out, const struct view *view, const struct steps_part *part)
{
	const struct time_split *s = &part->split;
	const int64_t parts_ns[] = { s->compute_ns, s->exposed_ns, s->copy_ns, s->idle_ns };
	double count = (double)MAX(part->count, 1),
	       mean_ns = (double)time_split_total_ns(s) / count;

	process_cell(out, view->job, part->process, part->gpu);
	if (part->marker)
		buf_printf(out, "%7" PRId64, part->count);
	else
		buf_printf(out, "%7s", "none");
	buf_printf(out, "%10s", units_time(mean_ns).text);
	for (size_t i = 0; i < ARRAY_SIZE(parts_ns); i++)
		process_time_cell(out, (double)parts_ns[i] / count, mean_ns);
	buf_add_char(out, '\n');
}

static void word_left_out(struct buf *text, const struct steps_part *part)
{
	const char *lead = " Left out:";

	if (part->startup_ns > 0) {
		buf_printf(text, "%s %s%s of start-up", lead,
			   part->startup_is_least ? "at least " : "",
			   units_time((double)part->startup_ns).text);
		lead = ";";
	}
	if (part->stall_count > 0) {
		buf_printf(text, "%s %s stall%s, %s in all", lead,
			   term_count(part->stall_count).text, term_plural(part->stall_count),
			   units_time((double)part->stall_ns).text);
		lead = ";";
	}
	if (part->other_ns > 0) {
		buf_printf(text, "%s %s in steps of another sort", lead,
			   units_time((double)part->other_ns).text);
		lead = ";";
	}
	buf_add_text(text, *lead == ';' ? "." : "");
}

static void add_description(struct buf *out, const struct view *view, const struct steps_part *part)
{
	const char *range = view->report->steps->range;
	struct buf text = { 0 };

	buf_add_text(&text, "In ");
	process_label(&text, view->job, part->process, part->gpu);
	if (part->marker) {
		int64_t launches = (part->launches + part->count / 2) / part->count;

		buf_printf(&text, " a step has %s launch%s and begins with ",
			   term_count(launches).text, launches == 1 ? "" : "es");
		if (range)
			buf_printf(&text, "the range \"%s\"", range);
		else
			view_name(&text, view, part->marker);
		buf_printf(&text, ". It takes %s to %s, median %s.", units_time(part->min_ns).text,
			   units_time(part->max_ns).text, units_time(part->median_ns).text);
	} else {
		buf_add_text(&text, " no step was found, so its time from the first launch to the "
				    "last is divided.");
	}
	word_left_out(&text, part);
	if (part->doubt)
		buf_printf(&text, " The step is in doubt: %s.%s", part->doubt,
			   range ? "" : " --step-range NAME sets it to an NVTX range.");
	term_wrap(out, "", buf_text(&text));
	out->failed |= text.failed;
	buf_free(&text);
}

static void word_causes(struct buf *text, const struct steps_gap *gap)
{
	double below = INFINITY;

	for (;;) {
		double share = 0;

		for (int cause = 0; cause < CAUSE_COUNT; cause++)
			if (gap->cause_shares[cause] < below)
				share = fmax(share, gap->cause_shares[cause]);
		if (share < LEAST_SHARE)
			return;
		for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++) {
			if (gap->cause_shares[cause] != share)
				continue;
			buf_printf(text, "%s%s", text->n ? "; " : "", idle_cause_words(cause));
			if (cause == gap->cause && gap->call)
				buf_printf(text, ", in %s", gap->call);
			buf_printf(text, " (%.0f%%)", 100 * share);
		}
		below = share;
	}
}

static void word_place(struct buf *text, const struct steps_gap *gap)
{
	steps_gap_describe(text, gap);
	if (gap->wait.samples > 0)
		buf_printf(text, " (%s of %s samples)", term_count(gap->wait.samples).text,
			   term_count(gap->wait.all_samples).text);
}

static void add_detail(struct buf *out, const char *lead, const struct steps_gap *gap,
		       void (*word)(struct buf *, const struct steps_gap *))
{
	struct buf text = { 0 };

	word(&text, gap);
	if (text.n)
		term_wrap(out, lead, buf_text(&text));
	out->failed |= text.failed;
	buf_free(&text);
}

static void add_gap(struct buf *out, const struct view *view, const struct steps_gap *gap,
		    int64_t steps, bool is_usual)
{
	int64_t count = is_usual ? gap->main_count : gap->count;

	buf_printf(
		out, "%8s%8" PRId64 "%8s%8s%10.3f s",
		units_time((double)gap->total_ns / (double)MAX(steps, 1)).text, count,
		units_time((double)(is_usual ? gap->main_ns : gap->total_ns) / (double)count).text,
		units_time((double)gap->length_ns).text,
		(double)(gap->start_ns - view->job->start_ns) / NS_PER_S);
	add_name(out, view, gap->before);
	add_name(out, view, gap->after);
	term_end_line(out);
	add_detail(out, DETAIL_LEAD "cause: ", gap, word_causes);
	add_detail(out, DETAIL_LEAD, gap, word_place);
}

/* Returns whether the top one lacks a reason. */
static bool add_gaps(struct buf *out, const struct view *view, const char *title,
		     const struct steps_part *part, const struct steps_gaps *gaps)
{
	int64_t steps = gaps == &part->gaps ? part->count : 0;

	if (gaps->n == 0)
		return false;
	buf_printf(out, "\n%s\n%8s%8s%8s%8s%12s  %-*s  %s\n", title, steps ? "per step" : "in all",
		   "times", "each", "longest", "at", GAP_NAME_COLUMNS, "before it", "after it");
	for (size_t i = 0; i < gaps->n; i++)
		if ((double)gaps->at[i].total_ns >= LEAST_SHARE * (double)gaps->at->total_ns)
			add_gap(out, view, &gaps->at[i], steps, gaps == &part->gaps);
	return gaps->at->cause == CAUSE_UNKNOWN && gaps->at->wait.samples == 0;
}

static double idle_share(const struct steps_part *part)
{
	return (double)part->split.idle_ns / (double)time_split_total_ns(&part->split);
}

void term_steps(struct term *p)
{
	const struct view *view = p->view;
	const struct steps_part *idlest;
	struct buf *out = p->out;
	size_t count, shown;
	bool is_unexplained;

	count = view->report->steps->parts.n;
	shown = term_limit(p, count);
	idlest = view->report->steps->parts.at;
	if (!idlest) {
		buf_add_text(out, "\nNo steps: there are no launches.\n");
		return;
	}
	buf_printf(out, "\n%-*s%7s%10s%15s%15s%15s%15s\n", PROCESS_LABEL_COLUMNS,
		   "Where a step goes", "steps", "mean", "compute", "exposed comm.", "copies",
		   "idle");
	vec_each (part, &view->report->steps->parts) {
		if (part < view->report->steps->parts.at + shown)
			add_split(out, view, part);
		if (idle_share(part) > idle_share(idlest))
			idlest = part;
	}
	if (shown < count)
		buf_printf(out, "and %zu more\n", count - shown);
	buf_add_text(out, count > 1 ? "\nThe one that is idle most follows; --json has them all.\n"
				    : "\n");
	add_description(out, view, idlest);
	term_cost_of_idle(p, idlest);
	is_unexplained =
		add_gaps(out, view, idlest->marker ? "Idle gaps in the steady steps" : "Idle gaps",
			 idlest, &idlest->gaps);
	is_unexplained |= add_gaps(out, view, "Rare stalls", idlest, &idlest->stalls);
	if (is_unexplained && !(view->job->types & RECORD_BIT(RECORD_CALL)))
		buf_add_text(out, "Record with --api-trace to learn their causes.\n");
}
