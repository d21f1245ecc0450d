#include "report/summary/segment_sums.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "recording/origins/origin.h"

#define MODE_BIN_BITS 3 /* modes are further apart than these bins are wide */

/* Adds one segment of one GPU to the sums. */
struct reducer {
	struct sums *out;
	const struct summary_request *request;
	struct gpu_fit *fit;
	struct summary_gpu *figures;
	VEC(int64_t)
	mode_bins;	    /* for each group of fit->modes, and then each id; -1 if it is empty */
	VEC(bool) filtered; /* for each name */
	const uint32_t *places; /* of the counters in hand, in the job's */
	bool is_finest;		/* other sources add only their counters */
};

/* The sums number names as the ids do, and know which of them the request wants. */
static int adopt_names(struct reducer *r)
{
	const struct summary_request *request = r->request;
	const struct intern *names = &r->fit->ids.names;

	if (vec_resize(&r->filtered, intern_count(names) + 1) < 0 || !r->filtered.at)
		return -ENOMEM;
	for (size_t i = 0; i < intern_count(names); i++) {
		const char *name = intern_key(names, i);

		if (intern_add_text(&r->out->names, name) < 0)
			return -ENOMEM;
		r->filtered.at[i] = request->keep && !request->keep(request->context, name);
	}
	return 0;
}

static struct sum_key key_of(enum sum_table table, const struct launch_id_key *row)
{
	return (struct sum_key){
		.table = table,
		.name = row->name,
		.kind = row->kind,
		.blocks = row->blocks,
		.other = JOB_NONE,
	};
}

static struct sum *add_tally(struct reducer *r, const struct sum_key *key,
			     const struct tally *tally)
{
	struct sum *sum = sums_at(r->out, key, r->fit->request.gpu);

	if (!sum || tally_widen(&sum->tally, r->out->job->counters.n) < 0 ||
	    (r->is_finest ? tally_add : tally_add_counters)(&sum->tally, tally, r->places) < 0)
		return NULL;
	return sum;
}

static int add_some_launches(struct reducer *r, const struct sum_key *key, size_t id,
			     const struct tally *tally, double bytes)
{
	int64_t marks = launch_ids_key(&r->fit->ids, id)->marks;
	struct sum *sum = add_tally(r, key, tally);

	if (!sum || !r->is_finest)
		return sum ? 0 : -ENOMEM;
	sum->amount += bytes;
	if (launch_ids_key(&r->fit->ids, id)->pageable) {
		sum->pageable_launches += tally->launches;
		sum->pageable_ns = tally_sum_ns(sum->pageable_ns, tally->time_ns);
		sum->pageable_bytes += bytes;
	}
	if (marks & ORIGIN_BACKWARD)
		sum->backward_ns = tally_sum_ns(sum->backward_ns, tally->time_ns);
	if (marks & ORIGIN_INFERRED)
		sum->inferred_ns = tally_sum_ns(sum->inferred_ns, tally->time_ns);
	return 0;
}

static int add_launches(struct reducer *r, const struct sum_key *key, size_t id,
			const struct tally *tally)
{
	return add_some_launches(r, key, id, tally, r->fit->ids.list.at[id].bytes);
}

static int add_keyed_rows(struct reducer *r, const struct sum_key *row, size_t id,
			  const struct tally *tally)
{
	const struct launch_ids *ids = &r->fit->ids;
	const struct launch_id_key *of = launch_ids_key(ids, id);
	struct sum_key group = { .table = SUM_GROUP, .other = JOB_NONE }, within = *row;

	group.name = intern_add_text(&r->out->names,
				     intern_key(&ids->group_keys, (size_t)of->group_key));
	if (group.name < 0 || add_launches(r, &group, id, tally) < 0)
		return -ENOMEM;
	within.table = SUM_GROUP_KERNEL;
	within.other = group.name;
	return r->request->by->origin_key ? add_launches(r, &within, id, tally) : 0;
}

/* Where no launch has an origin, these rows would only repeat the others. */
static int add_site_row(struct reducer *r, struct sum_key key, size_t id, const struct tally *tally)
{
	const struct launch_ids *ids = &r->fit->ids;

	if (ids->sites.bytes == 0)
		return 0;
	key.table = SUM_SITE;
	key.other = intern_add_text(&r->out->names,
				    intern_key(&ids->sites, (size_t)launch_ids_key(ids, id)->site));
	return key.other < 0 ? -ENOMEM : add_launches(r, &key, id, tally);
}

static struct sum_key row_key(const struct reducer *r, const struct launch_id_key *of)
{
	struct sum_key key = key_of(SUM_ROW, of);

	if (r->request->variants) {
		key.block_x = of->block_x;
		key.block_y = of->block_y;
		key.block_z = of->block_z;
		key.registers = of->registers;
		key.shared_bytes = of->shared_bytes;
	}
	key.filtered = r->filtered.at[of->name];
	return key;
}

/* Notes the bin of each group that rows_modes.c needs, so that other sources find the same sums. */
static int place_modes(struct reducer *r, const struct attribution *a)
{
	const struct mode_groups *modes = &r->fit->modes;

	for (size_t i = 0; i < a->groups.n; i++) {
		const struct tally *tally = &a->groups.at[i];
		bool is_wanted =
			tally->launches > 0 &&
			(i < modes->list.n ||
			 mode_groups_has_one(modes, &r->fit->ids.list.at[i - modes->list.n]));
		int64_t bin = is_wanted ? (int64_t)duration_bin(tally->time_ns / tally->launches,
								MODE_BIN_BITS)
					: -1;

		if (vec_push(&r->mode_bins, bin) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_mode(struct reducer *r, size_t group, const struct tally *tally)
{
	const struct launch_ids *ids = &r->fit->ids;
	const struct mode_groups *modes = &r->fit->modes;
	bool is_id = group >= modes->list.n;
	size_t id = is_id ? group - modes->list.n : modes->list.at[group].id;
	struct sum_key key = row_key(r, launch_ids_key(ids, id));

	if (group >= r->mode_bins.n || r->mode_bins.at[group] < 0 || key.filtered)
		return 0;
	key.table = SUM_MODE;
	key.part = r->mode_bins.at[group];
	key.other = intern_add_text(&r->out->names,
				    intern_key(&ids->sites, (size_t)launch_ids_key(ids, id)->site));
	if (key.other < 0)
		return -ENOMEM;
	return add_some_launches(r, &key, id, tally,
				 is_id ? ids->list.at[id].bytes : modes->list.at[group].bytes);
}

/* Adds the groups by mode, and then leaves `a` with the groups of whole ids alone. */
static int add_modes(struct reducer *r, struct attribution *a)
{
	const struct mode_groups *modes = &r->fit->modes;
	size_t first = modes->list.n;

	if (vec_resize(&a->groups, first + r->fit->ids.list.n) < 0 ||
	    (r->is_finest && place_modes(r, a) < 0))
		return -ENOMEM;
	for (size_t i = 0; i < a->groups.n; i++)
		if (add_mode(r, i, &a->groups.at[i]) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < first; i++) {
		if (tally_add(&a->groups.at[first + modes->list.at[i].id], &a->groups.at[i], NULL) <
		    0)
			return -ENOMEM;
		tally_free(&a->groups.at[i]);
	}
	a->groups.n -= first;
	if (first > 0)
		memmove(a->groups.at, a->groups.at + first, a->groups.n * sizeof(*a->groups.at));
	return 0;
}

static int add_group(struct reducer *r, size_t id, const struct tally *tally)
{
	const struct launch_id_key *of = launch_ids_key(&r->fit->ids, id);
	struct sum_key key = row_key(r, of);
	enum grouping_kind by = r->request->by->kind;

	if (add_launches(r, &key, id, tally) < 0 ||
	    (!key.filtered && add_site_row(r, key, id, tally) < 0))
		return -ENOMEM;
	if (key.filtered || by == GROUP_BY_KERNEL)
		return 0;
	if (by == GROUP_BY_KEY)
		return add_keyed_rows(r, &key, id, tally);
	key.table = SUM_PART;
	key.part = by == GROUP_BY_GPU ? r->fit->request.gpu
				      : sums_rank_leader(r->out->job, (int)of->process);
	return add_launches(r, &key, id, tally);
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int name_partners(struct reducer *r, const struct overlap_group *beside)
{
	VEC(const char *) names = { 0 };
	struct buf joined = { 0 };
	int number = 0;

	vec_each (name, &beside->names)
		if (vec_push(&names, intern_key(&r->fit->ids.names, *name)) < 0)
			number = -ENOMEM;
	vec_sort(&names, compare_texts);
	vec_each (name, &names)
		buf_add(&joined, *name, strlen(*name) + 1);
	if (number == 0)
		number = joined.failed ? -ENOMEM
				       : intern_add(&r->out->names, buf_text(&joined), joined.n);
	vec_free(&names);
	buf_free(&joined);
	return number;
}

/* A tally without launches may still hold the shares of one that another segment counts. */
static bool is_empty(const struct tally *tally)
{
	return tally->launches == 0 && tally->n_counters == 0;
}

static int add_overlap(struct reducer *r, const struct overlap_group *beside)
{
	struct sum_key key = key_of(SUM_OVERLAP, launch_ids_row(&r->fit->ids, beside->row));

	if (r->filtered.at[key.name] || is_empty(&beside->tally))
		return 0;
	key.other = name_partners(r, beside);
	return key.other < 0 || !add_tally(r, &key, &beside->tally) ? -ENOMEM : 0;
}

/* The two rows go in an order that is the same on every GPU. */
static struct sum *link_rows(struct reducer *r, enum sum_table table, uint32_t row,
			     uint32_t other_row)
{
	const struct launch_ids *ids = &r->fit->ids;
	const struct launch_id_key *a = launch_ids_row(ids, row),
				   *b = launch_ids_row(ids, other_row);
	int order = strcmp(intern_key(&ids->names, (size_t)a->name),
			   intern_key(&ids->names, (size_t)b->name));
	bool swap = order ? order > 0 : a->blocks > b->blocks;
	struct sum_key key = key_of(table, swap ? b : a);

	key.other = swap ? a->name : b->name;
	key.other_blocks = swap ? a->blocks : b->blocks;
	key.filtered = r->filtered.at[a->name] && r->filtered.at[b->name];
	return sums_at(r->out, &key, r->fit->request.gpu);
}

static int add_relations(struct reducer *r, const struct attribution *a, const struct fit *fit)
{
	struct sum *sum;

	vec_each (beside, &a->overlap_groups)
		if (add_overlap(r, beside) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < a->pairs.n; i++) {
		sum = link_rows(r, SUM_PAIR, a->pairs.at[i].a, a->pairs.at[i].b);
		if (!sum)
			return -ENOMEM;
		sum->amount += (double)a->pairs.at[i].together_ns;
	}
	vec_each (set, &fit->inseparable.sets) {
		for (size_t i = 1; i < set->rows.n; i++) {
			sum = link_rows(r, SUM_INSEPARABLE, set->rows.at[0], set->rows.at[i]);
			if (!sum)
				return -ENOMEM;
			sum->remedies |= set->remedies;
		}
	}
	return 0;
}

static void add_coverage(struct reducer *r, const struct attribution *a)
{
	vec_each (tally, &a->groups) {
		double covered_ns = 0;

		for (size_t i = 0; i < tally->n_counters; i++)
			covered_ns = fmax(covered_ns, tally->counters[i].covered_ns);
		r->figures->covered_ns += covered_ns;
	}
}

/* A counter past the source's places is not the job's: it serves only to measure the coverage. */
static int add_attribution(struct reducer *r, struct attribution *a,
			   const struct source_fit *source)
{
	r->places = source->places.at;
	if (r->is_finest)
		add_coverage(r, a);
	vec_each (tally, &a->groups)
		tally->n_counters = MIN(tally->n_counters, source->places.n);
	vec_each (beside, &a->overlap_groups)
		beside->tally.n_counters = MIN(beside->tally.n_counters, source->places.n);
	for (size_t i = 0; i < source->places.n; i++) {
		struct summary_total *total = &r->figures->totals[r->places[i]];

		total->total += a->totals.at[i].total;
		total->unattributed += a->totals.at[i].unattributed;
		total->covered_ns += a->totals.at[i].covered_ns;
		total->is_stuck |= r->fit->checks->false_zeros.counters[r->places[i]].stuck;
	}
	if (add_modes(r, a) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < a->groups.n; i++)
		if (!is_empty(&a->groups.at[i]) && add_group(r, i, &a->groups.at[i]) < 0)
			return -ENOMEM;
	return r->is_finest ? add_relations(r, a, &source->fit) : 0;
}

static int add_readings(struct reducer *r)
{
	struct gpu_fit *f = r->fit;

	r->is_finest = false;
	r->places = f->readings.places.at;
	nvml_readings_total(&f->readings, f->checks->span, r->figures->totals);
	for (size_t i = 0; i < f->ids.list.n; i++) {
		struct exposure *exposure = &f->ids.list.at[i].exposure;

		if (nvml_readings_settle(&f->readings, exposure) < 0 ||
		    (exposure->tally.n_counters > 0 &&
		     (add_group(r, i, &exposure->tally) < 0 ||
		      add_mode(r, f->modes.list.n + i, &exposure->tally) < 0)))
			return -ENOMEM;
	}
	for (size_t i = 0; i < f->modes.list.n; i++) {
		struct exposure *exposure = &f->modes.list.at[i].exposure;

		if (nvml_readings_settle(&f->readings, exposure) < 0 ||
		    add_mode(r, i, &exposure->tally) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_attributions(struct reducer *r, struct attribution *attributions)
{
	struct gpu_fit *f = r->fit;

	if (adopt_names(r) < 0)
		return -ENOMEM;
	r->figures->launches += f->launches;
	r->figures->busy_ns += f->busy_ns;
	r->figures->false_zero_ns += f->checks->false_zero_ns;
	r->figures->unexplained_ns += f->checks->unexplained_ns;
	for (size_t i = 0; i < f->n_sources; i++) {
		r->is_finest = i == 0;
		if (add_attribution(r, &attributions[i], &f->sources[i]) < 0)
			return -ENOMEM;
		attribution_free(&attributions[i]);
	}
	return add_readings(r);
}

/* Each segment numbers its names anew, so all but the first are summed apart and then merged. */
int segment_sums_add(struct sums *out, const struct summary_request *request,
		     struct applied_segment *segment, struct summary_gpu *figures)
{
	struct gpu_fit *fit = segment->fit;
	struct sums more = { .job = out->job };
	struct reducer r = { .out = intern_count(&out->names) ? &more : out,
			     .request = request,
			     .fit = fit,
			     .figures = figures };
	bool failed;

	memcpy(more.chart, segment->chart, sizeof(more.chart));
	failed =
		add_attributions(&r, segment->attributions) || sums_merge(out, &more) ||
		sums_mark_joined(out, SUM_JOINED_GRIDS, &fit->ids.joined_names, fit->request.gpu) ||
		sums_mark_joined(out, SUM_JOINED_KEYS, &fit->ids.numbered.joined,
				 fit->request.gpu) ||
		sums_join(out);
	sums_free(&more);
	vec_free(&r.filtered);
	vec_free(&r.mode_bins);
	return failed ? -ENOMEM : 0;
}
