#include "report/findings/headline.h"

#include <errno.h>
#include <math.h>

#include "job/process_label.h"
#include "report/findings/rules.h"

#define NOTABLE_STARTUP 0.01 /* of the steady state's time */
#define FLOPS_PER_TFLOP 1e12

static void separate(struct buf *text, const char *separator)
{
	if (text->n > 0)
		buf_add_text(text, separator);
}

static void describe_step(struct buf *text, const struct report *r, const struct workload *w)
{
	const struct steps_part *part = w->part;

	buf_add_text(text, units_time(w->step_ns).text);
	if (r->steps->parts.n + r->steps->skipped > 1) {
		buf_add_text(text, " on ");
		process_label(text, r->job, part->process, part->gpu);
	}
	if (part->count == 0) {
		buf_printf(text, " %s; no step repeats",
			   r->cost.bursts > 0 && r->cost.traced_share < 1
				   ? "in the bursts, without the pauses"
				   : "from the first launch to the last");
		return;
	}
	buf_printf(text, " (mean of %s", wording_count(part->count).text);
	if ((double)part->startup_ns > NOTABLE_STARTUP * (double)time_split_total_ns(&part->split))
		buf_printf(text, "; %s%s of start-up left out",
			   part->startup_is_least ? "at least " : "",
			   units_time((double)part->startup_ns).text);
	buf_add_char(text, ')');
	if (part->doubt)
		buf_printf(text, ". This may not be the program's step: %s", part->doubt);
}

static void describe_split(struct buf *text, const struct workload *w)
{
	const struct time_split *split = &w->part->split;
	const struct {
		const char *words;
		int64_t ns;
	} parts[] = { { "computes", split->compute_ns },
		      { "only communicates", split->exposed_ns },
		      { "copies", split->copy_ns },
		      { "idle", split->idle_ns } };
	double total_ns = (double)time_split_total_ns(split);

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if ((double)parts[i].ns >= RULE_LEAST_SHARE * total_ns)
			buf_printf(text, "%s%s %s", text->n ? ", " : "GPU ", parts[i].words,
				   wording_percent((double)parts[i].ns, total_ns).text);
	if (w->own_idle_ns >= 2 * RULE_LEAST_SHARE * w->step_ns)
		buf_printf(text, " (about %s without gputap)",
			   wording_percent(workload_mean(w, split->idle_ns) - w->own_idle_ns,
					   w->step_ns - w->own_idle_ns)
				   .text);
}

static void describe_use(struct buf *text, const struct efficiency *e)
{
	double tflops = e->flops_per_s / FLOPS_PER_TFLOP;

	if (e->mfu > 0)
		buf_printf(text, "MFU up to %s (%.*f of %.0f TFLOP/s)",
			   wording_percent(e->mfu, 1).text, tflops < 99.95, tflops,
			   e->peak_flops_per_s / FLOPS_PER_TFLOP);
	if (!isnan(e->dram_bytes_per_s)) {
		separate(text, ", ");
		buf_add_text(text, "DRAM ");
		if (!isnan(e->dram_share))
			buf_printf(text, "%s of %s", wording_percent(e->dram_share, 1).text,
				   units_rate(e->peak_dram_bytes_per_s).text);
		else
			buf_add_text(text, units_rate(e->dram_bytes_per_s).text);
	}
	if (!isnan(e->peak_memory_bytes)) {
		separate(text, ", ");
		buf_printf(text, "peak memory %s", units_bytes(e->peak_memory_bytes).text);
		if (!isnan(e->memory_bytes))
			buf_printf(text, " of %s", units_bytes(e->memory_bytes).text);
	}
}

/* Most time first, but "other" last. Nothing if no kernel is of a known kind. */
static void describe_kinds(struct buf *text, const struct efficiency *e)
{
	double least_ns = fmax(2 * RULE_LEAST_SHARE * e->kernel_ns, 1e-9);
	bool is_listed[KERNEL_KINDS] = { 0 };

	for (int place = 0; place < KERNEL_KINDS; place++) {
		enum kernel_kind next = KERNEL_OTHER;

		for (enum kernel_kind kind = KERNEL_OTHER + 1; kind < KERNEL_KINDS; kind++)
			if (!is_listed[kind] &&
			    (next == KERNEL_OTHER || e->kind_ns[kind] > e->kind_ns[next]))
				next = kind;
		is_listed[next] = true;
		if (e->kind_ns[next] < least_ns || (next == KERNEL_OTHER && text->n == 0))
			continue;
		separate(text, ", ");
		buf_printf(text, "%s %.0f%%", kernel_kind_words(next),
			   100 * e->kind_ns[next] / e->kernel_ns);
	}
}

/* Keeps the text as a line, unless it is empty, and clears it. */
static void add_line(struct findings *out, const char *label, struct buf *text)
{
	struct headline_line line = { label, intern_text(&out->strings, buf_text(text)) };

	if (text->failed || !line.text || (*line.text && vec_push(&out->headline, line) < 0))
		text->failed = true;
	else
		buf_clear(text);
}

int headline_build(struct findings *out, const struct report *r, const struct workload *w)
{
	struct buf text = { 0 };
	int rc;

	if (!w->part)
		return 0;
	describe_step(&text, r, w);
	add_line(out, w->part->count > 0 ? "Step" : "Span", &text);
	describe_split(&text, w);
	add_line(out, "Time", &text);
	describe_use(&text, &out->efficiency);
	add_line(out, "Use", &text);
	describe_kinds(&text, &out->efficiency);
	add_line(out, "Kernels", &text);
	rc = text.failed ? -ENOMEM : 0;
	buf_free(&text);
	return rc;
}
