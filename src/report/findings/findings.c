#include "report/findings/findings.h"

#include <errno.h>
#include <math.h>

#include "base/error.h"
#include "report/findings/headline.h"
#include "report/findings/rules.h"

/*
 * Rules run in this order, and time goes to the first that claims it. Cautions and notes are also
 * listed in it.
 */
static const struct rule {
	const char *kind, *section;
	enum finding_role role;
	void (*find)(struct draft *d, const struct report *r);
} rules[] = {
	{ "missing_data", "health", FINDING_CAUTION, rule_missing_data },
	{ "shared_gpu", "health", FINDING_CAUTION, rule_shared_gpu },
	{ "few_samples", "kernels", FINDING_CAUTION, rule_few_samples },
	{ "tracing_cost", "steps", FINDING_CAUTION, rule_tracing_cost },
	{ "unseen_work", "steps", FINDING_CAUTION, rule_unseen_work },
	{ "page_faults", "kernels", FINDING_SAVING, rule_page_faults },
	{ "pageable_copy", "kernels", FINDING_SAVING, rule_pageable_copy },
	{ "exposed_copy", "kernels", FINDING_SAVING, rule_exposed_copy },
	{ "straggler", "communication", FINDING_SAVING, rule_straggler },
	{ "exposed_communication", "communication", FINDING_SAVING, rule_exposed_communication },
	{ "synchronize", "steps", FINDING_SAVING, rule_synchronize },
	{ "host_wait", "steps", FINDING_SAVING, rule_host_wait },
	{ "launch_bound", "steps", FINDING_SAVING, rule_launch_bound },
	{ "rare_stalls", "steps", FINDING_SAVING, rule_rare_stalls },
	{ "no_tensor_cores", "kernels", FINDING_SAVING, rule_no_tensor_cores },
	{ "unaligned_gemm", "kernels", FINDING_SAVING, rule_unaligned_gemm },
	{ "small_kernels", "kernels", FINDING_SAVING, rule_small_kernels },
	{ "copy_kernels", "kernels", FINDING_SAVING, rule_copy_kernels },
	{ "cast_kernels", "kernels", FINDING_SAVING, rule_cast_kernels },
	{ "register_spills", "kernels", FINDING_SAVING, rule_register_spills },
	{ "uncoalesced_loads", "kernels", FINDING_SAVING, rule_uncoalesced_loads },
	{ "uncoalesced_stores", "kernels", FINDING_SAVING, rule_uncoalesced_stores },
	{ "bank_conflicts", "kernels", FINDING_SAVING, rule_bank_conflicts },
	{ "barrier_wait", "kernels", FINDING_SAVING, rule_barrier_wait },
	{ "far_below_peak", "kernels", FINDING_SAVING, rule_far_below_peak },
	{ "power_limit", "power", FINDING_SAVING, rule_power_limit },
	{ "thermal_limit", "power", FINDING_SAVING, rule_thermal_limit },
	{ "overlap_slowdown", "overlap", FINDING_NOTE, rule_overlap_slowdown },
	{ "near_limit", "kernels", FINDING_NOTE, rule_near_limit },
	{ "top_kernel", "kernels", FINDING_NOTE, rule_top_kernel },
};

const char *finding_role_key(enum finding_role role)
{
	static const char *const keys[] = {
		[FINDING_CAUTION] = "caution", [FINDING_SAVING] = "saving", [FINDING_NOTE] = "note"
	};

	return keys[role];
}

static void start_draft(struct draft *d)
{
	d->finding = (struct finding){ .kind = d->rule->kind,
				       .section = d->rule->section,
				       .role = d->rule->role,
				       .is_warning = d->rule->role != FINDING_NOTE,
				       .saving_ns = NAN };
}

/* Moves the text to the findings' strings. NULL if it is empty. */
static const char *take_text(struct draft *d, struct buf *text)
{
	const char *kept = text->n > 0 ? intern_text(&d->out->strings, buf_text(text)) : NULL;

	d->failed |= text->failed || (text->n > 0 && !kept);
	buf_free(text);
	return kept;
}

static bool comes_before(const struct finding *a, const struct finding *b)
{
	return a->role != b->role ? a->role < b->role : a->saving_ns > b->saving_ns;
}

static int insert(struct findings *out, const struct finding *f)
{
	size_t place = out->list.n;

	if (vec_push(&out->list, *f) < 0)
		return -ENOMEM;
	for (; place > 0 && comes_before(f, &out->list.at[place - 1]); place--)
		out->list.at[place] = out->list.at[place - 1];
	out->list.at[place] = *f;
	return 0;
}

void draft_next(struct draft *d)
{
	struct finding *f = &d->finding;

	if (f->row && f->rows.n == 0)
		d->failed |= vec_push(&f->rows, f->row) < 0;
	if (f->row && f->role != FINDING_SAVING && d->where.n == 0)
		wording_where(&d->where, f->row);
	if (d->title.n > 0 && !isnan(f->saving_ns))
		buf_printf(&d->text, " A fix saves at most %s%s.", units_time(f->saving_ns).text,
			   draft_per_step(d));
	f->title = take_text(d, &d->title);
	f->text = take_text(d, &d->text);
	f->remedy = take_text(d, &d->remedy);
	f->where = take_text(d, &d->where);
	d->failed |= d->places.failed;
	buf_free(&d->places);
	if (!f->text)
		f->text = "";
	if (f->title && !d->failed)
		d->failed = insert(d->out, f) < 0;
	if (!f->title || d->failed)
		vec_free(&f->rows);
	start_draft(d);
}

void draft_show_step(struct draft *d)
{
	const struct steps_part *part = d->work->part;

	d->finding.example = part->count > 0
				     ? (struct span){ part->typical_start_ns,
						      part->typical_start_ns + part->typical_ns }
				     : part->span;
}

void draft_suggest(struct draft *d, const char *in_pytorch, const char *elsewhere)
{
	buf_add_text(&d->remedy, d->work->is_pytorch ? in_pytorch : elsewhere);
}

const char *draft_per_step(const struct draft *d)
{
	return d->out->is_per_step ? " a step" : " in all";
}

int findings_build(struct findings **out, const struct report *r, struct error *err)
{
	struct workload work = { 0 };
	struct draft d = { .work = &work, .out = calloc(1, sizeof(**out)) };

	*out = d.out;
	d.failed = !d.out || workload_build(&work, r) < 0;
	if (!d.failed) {
		d.out->is_per_step = work.part && work.part->count > 0;
		d.out->efficiency = efficiency_of(&work);
		d.failed = headline_build(d.out, r, &work) < 0;
	}
	for (d.rule = rules; d.rule < rules + ARRAY_SIZE(rules) && !d.failed; d.rule++) {
		start_draft(&d);
		d.rule->find(&d, r);
		draft_next(&d);
	}
	workload_free(&work);
	return d.failed ? error_no_memory(err) : 0;
}

void findings_free(struct findings *f)
{
	if (!f)
		return;
	vec_each (finding, &f->list)
		vec_free(&finding->rows);
	vec_free(&f->list);
	vec_free(&f->headline);
	intern_free(&f->strings);
	free(f);
}
