/* rows.c: turns merged sums into the summary's sorted tables. */
#include "report/summary/rows.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "report/per_gpu/gpu_fit.h"
#include "report/stalls/stalls.h"

#define EMPTY_ROW ((struct summary_row){ .name = "", .gpu = JOB_NONE, .inseparable_set = JOB_NONE })

struct summary_row summary_empty_like(const struct summary_row *row)
{
	return (struct summary_row){
		.name = row->name,
		.kind = row->kind,
		.blocks = row->blocks,
		.block_x = row->block_x,
		.block_y = row->block_y,
		.block_z = row->block_z,
		.registers = row->registers,
		.shared_bytes = row->shared_bytes,
		.gpu = JOB_NONE,
		.inseparable_set = row->inseparable_set,
		.key = row->key,
	};
}

int summary_add_row(const struct summary *s, struct summary_row *to, const struct summary_row *more)
{
	if (to->gpu == JOB_NONE)
		to->gpu = more->gpu;
	to->mixed_gpus |= more->mixed_gpus || !sums_gpus_are_alike(s->job, to->gpu, more->gpu);
	to->bytes += more->bytes;
	to->backward_ns = tally_sum_ns(to->backward_ns, more->backward_ns);
	to->inferred_ns = tally_sum_ns(to->inferred_ns, more->inferred_ns);
	to->pageable_launches += more->pageable_launches;
	to->pageable_ns = tally_sum_ns(to->pageable_ns, more->pageable_ns);
	to->pageable_bytes += more->pageable_bytes;
	return tally_add(&to->tally, &more->tally, NULL);
}

static struct summary_row row_of(const struct sums *sums, size_t index)
{
	const struct sum_key *key = sums_key(sums, index);
	const struct sum *sum = &sums->list.at[index];

	return (struct summary_row){
		.name = intern_key(&sums->names, (size_t)key->name),
		.kind = (enum launch_kind)key->kind,
		.blocks = key->blocks,
		.block_x = key->block_x,
		.block_y = key->block_y,
		.block_z = key->block_z,
		.registers = key->registers,
		.shared_bytes = key->shared_bytes,
		.bytes = sum->amount,
		.pageable_launches = sum->pageable_launches,
		.pageable_ns = sum->pageable_ns,
		.pageable_bytes = sum->pageable_bytes,
		.gpu = (int)sum->gpu,
		.mixed_gpus = sum->mixed_gpus,
		.inseparable_set = JOB_NONE,
		.tally = sum->tally,
		.backward_ns = sum->backward_ns,
		.inferred_ns = sum->inferred_ns,
	};
}

static int compare_kernels(const struct summary_row *a, const struct summary_row *b)
{
	int order = a->name == b->name ? 0 : strcmp(a->name, b->name);

	return order ? order : COMPARE(a->blocks, b->blocks);
}

static int compare_rows(const void *left, const void *right)
{
	const struct summary_row *a = left, *b = right;
	const int64_t x[] = { a->block_x, a->block_y, a->block_z, a->registers, a->shared_bytes };
	const int64_t y[] = { b->block_x, b->block_y, b->block_z, b->registers, b->shared_bytes };
	int order = COMPARE(b->tally.time_ns, a->tally.time_ns);

	if (!order)
		order = compare_kernels(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(x) && !order; i++)
		order = COMPARE(x[i], y[i]);
	return order;
}

static int compare_overlaps(const void *left, const void *right)
{
	const struct summary_overlap *a = left, *b = right;
	int order = compare_kernels(&a->row, &b->row);

	if (!order)
		order = COMPARE(a->partners.n > 0, b->partners.n > 0);
	if (!order)
		order = COMPARE(b->row.tally.time_ns, a->row.tally.time_ns);
	for (size_t i = 0; i < MIN(a->partners.n, b->partners.n) && !order; i++)
		order = strcmp(a->partners.at[i], b->partners.at[i]);
	return order ? order : COMPARE(a->partners.n, b->partners.n);
}

static int compare_pairs(const void *left, const void *right)
{
	const struct summary_pair *x = left, *y = right;
	int order = COMPARE(y->together_ns, x->together_ns);

	if (!order)
		order = x->a != y->a ? strcmp(x->a, y->a) : COMPARE(x->a_blocks, y->a_blocks);
	if (!order)
		order = x->b != y->b ? strcmp(x->b, y->b) : COMPARE(x->b_blocks, y->b_blocks);
	return order;
}

static int compare_parts(const void *left, const void *right)
{
	const struct summary_part *a = left, *b = right;

	return a->gpu != b->gpu ? COMPARE(a->gpu, b->gpu) : COMPARE(a->process, b->process);
}

/* Every rank and GPU gets a part, also one that did nothing. */
static int list_parts(struct summary *s)
{
	const struct job *job = s->job;
	struct summary_part part = { .process = JOB_NONE, .gpu = JOB_NONE, .all = EMPTY_ROW };

	for (int i = 0; s->request.by->kind == GROUP_BY_GPU && i < (int)job->gpus.n; i++) {
		part.gpu = i;
		if (vec_push(&s->parts, part) < 0)
			return -ENOMEM;
	}
	for (int i = 0; s->request.by->kind == GROUP_BY_RANK && i < (int)job->processes.n; i++) {
		const struct job_process *process = &job->processes.at[i];

		part.process = i;
		if (sums_rank_leader(job, i) == i && (process->rank >= 0 || process->gpus.n > 0) &&
		    vec_push(&s->parts, part) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Each of these gives 1 if it took the row's tally. */
static int place_in(struct summary *s, struct summary_row *all, struct summary_rows *rows,
		    const struct summary_row *row)
{
	return (all && summary_add_row(s, all, row) < 0) || vec_push(&rows->list, *row) < 0
		       ? -ENOMEM
		       : 1;
}

static int place_in_part(struct summary *s, int64_t number, const struct summary_row *row)
{
	bool by_gpu = s->request.by->kind == GROUP_BY_GPU;
	struct summary_part key = { .process = by_gpu ? JOB_NONE : (int)number,
				    .gpu = by_gpu ? (int)number : JOB_NONE };
	struct summary_part *part =
		s->parts.n ? bsearch(&key, s->parts.at, s->parts.n, sizeof(key), compare_parts)
			   : NULL;

	return part ? place_in(s, &part->all,
			       launch_is_copy(row->kind) ? &part->copies : &part->kernels, row)
		    : 0;
}

static int place_overlap(struct summary *s, const struct intern_key *partners,
			 const struct summary_row *row)
{
	struct summary_overlap overlap = { .row = *row };
	int rc = 0;

	for (size_t at = 0; at < partners->size && rc == 0; at += strlen(partners->bytes + at) + 1)
		rc = vec_push(&overlap.partners, partners->bytes + at);
	if (rc == 0 && vec_push(&s->overlaps, overlap) == 0)
		return 1;
	vec_free(&overlap.partners);
	return -ENOMEM;
}

static int place(struct summary *s, const struct sums *sums, size_t index)
{
	const struct sum_key *key = sums_key(sums, index);
	struct summary_row row = row_of(sums, index);
	struct summary_pair pair;

	switch (key->table) {
	case SUM_ROW:
		if (key->filtered)
			return place_in(s, NULL, &s->filtered, &row);
		return place_in(s, &s->all, launch_is_copy(row.kind) ? &s->copies : &s->kernels,
				&row);
	case SUM_PART:
		return place_in_part(s, key->part, &row);
	case SUM_NESTED:
		return place_in(s, NULL, &s->groups, &row);
	case SUM_SITE:
	case SUM_NESTED_KERNEL:
		row.key = intern_key(&sums->names, (size_t)key->other);
		return place_in(s, NULL, key->table == SUM_SITE ? &s->sites : &s->group_kernels,
				&row);
	case SUM_MODE:
		row.key = intern_key(&sums->names, (size_t)key->other);
		return place_in(s, NULL, &s->mode_sites, &row);
	case SUM_OVERLAP:
		return place_overlap(s, &sums->names.keys.at[key->other], &row);
	case SUM_PAIR:
		pair = (struct summary_pair){ row.name,
					      intern_key(&sums->names, (size_t)key->other),
					      key->blocks, key->other_blocks,
					      (int64_t)fmin(row.bytes, 0x1p62) };
		return key->filtered ? 0 : vec_push(&s->pairs, pair);
	default:
		return 0;
	}
}

/* Adds each group's own launches, or one of its kernels, to it and to every group above it. */
static int nest_groups(struct sums *sums, const struct grouping *by)
{
	for (size_t i = 0, count = sums->list.n; i < count; i++) {
		struct sum_key key = *sums_key(sums, i);
		const struct sum own = sums->list.at[i];
		bool is_kernel = key.table == SUM_GROUP_KERNEL;
		int64_t *group = is_kernel ? &key.other : &key.name;
		const char *path, *end;

		if (key.table != SUM_GROUP && !is_kernel)
			continue;
		path = intern_key(&sums->names, (size_t)*group);
		end = is_kernel && by->has_own_kernels ? strchr(path, '\0') : path;
		key.table = is_kernel ? SUM_NESTED_KERNEL : SUM_NESTED;
		do {
			end = strchrnul(end, RANGE_SEPARATOR);
			*group = intern_add(&sums->names, path, (size_t)(end - path));
			if (*group < 0 || sums_add(sums, &key, &own) < 0)
				return -ENOMEM;
		} while (*end++);
	}
	return 0;
}

static int64_t time_of_group(const struct sums *sums, const char *path, size_t length)
{
	struct sum_key key = { .table = SUM_NESTED, .other = JOB_NONE };
	int number;

	key.name = intern_find(&sums->names, path, length);
	number = intern_find(&sums->keys, &key, sizeof(key));
	return number < 0 ? 0 : sums->list.at[number].tally.time_ns;
}

/* As a tree: where two paths part, the branch with more time goes first. */
static int compare_groups(const void *left, const void *right, void *sums)
{
	const char *a = ((const struct summary_row *)left)->name;
	const char *b = ((const struct summary_row *)right)->name;
	size_t same = 0, a_end, b_end;
	int order;

	if (!*a || !*b)
		return COMPARE(!*a, !*b);
	while (a[same] && a[same] == b[same])
		same++;
	a_end = (size_t)(strchrnul(a + same, RANGE_SEPARATOR) - a);
	b_end = (size_t)(strchrnul(b + same, RANGE_SEPARATOR) - b);
	if (a_end == same && b_end == same)
		return strcmp(a, b);
	order = COMPARE(time_of_group(sums, b, b_end), time_of_group(sums, a, a_end));
	if (!order && (a_end == same || b_end == same))
		order = COMPARE(a_end, b_end);
	return order ? order : strcmp(a, b);
}

static void sort_tables(struct summary *s, struct sums *sums)
{
	vec_sort(&s->kernels.list, compare_rows);
	vec_sort(&s->copies.list, compare_rows);
	vec_sort(&s->filtered.list, compare_rows);
	vec_sort(&s->overlaps, compare_overlaps);
	vec_sort(&s->pairs, compare_pairs);
	if (s->groups.list.n > 1)
		qsort_r(s->groups.list.at, s->groups.list.n, sizeof(s->groups.list.at[0]),
			compare_groups, sums);
	vec_each (part, &s->parts) {
		vec_sort(&part->kernels.list, compare_rows);
		vec_sort(&part->copies.list, compare_rows);
		if (s->filtered.list.n == 0)
			tally_join(&part->all.tally);
	}
	if (s->filtered.list.n == 0)
		tally_join(&s->all.tally);
}

static int add_totals(struct summary *s, struct sums *sums)
{
	size_t counters = s->job->counters.n;

	if (vec_resize(&s->totals, counters) || vec_resize(&s->gpus, s->job->gpus.n))
		return -ENOMEM;
	vec_each (own, &sums->gpus) {
		summary_gpu_free(&s->gpus.at[own->gpu]);
		s->gpus.at[own->gpu] = own->figures;
		own->figures = (struct summary_gpu){ 0 };
	}
	for (size_t i = 0; i < counters; i++) {
		struct summary_total *total = &s->totals.at[i];

		vec_each (gpu, &s->gpus) {
			struct summary_total *own = &gpu->totals[i];

			total->total += own->total;
			total->unattributed += own->unattributed;
			total->covered_ns =
				MIN(total->covered_ns + own->covered_ns, RECORD_MAX_TIME_NS / 2);
			total->highest = fmax(total->highest, own->highest);
			total->is_stuck |= own->is_stuck;
			if (own->covered_ns == 0)
				own->total = own->unattributed = NAN;
		}
		vec_each (row, &s->filtered.list)
			if (s->job->counters.at[i].kind == COUNTER_WORK)
				total->filtered += row->tally.counters[i].total;
		if (total->covered_ns == 0)
			total->total = total->unattributed = total->filtered = NAN;
	}
	return 0;
}

int rows_form(struct summary *s, struct sums *sums)
{
	s->all = EMPTY_ROW;
	if (list_parts(s) < 0 || nest_groups(sums, s->request.by) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < sums->list.n; i++) {
		struct tally *tally = &sums->list.at[i].tally;
		int rc = place(s, sums, i);

		if (rc < 0)
			return rc;
		if (rc > 0)
			*tally = (struct tally){ .time_ns = tally->time_ns };
	}
	sort_tables(s, sums);
	rows_link_origins(s);
	if (rows_form_inseparable(s, sums) < 0 || rows_form_modes(s) < 0 || add_totals(s, sums) < 0)
		return -ENOMEM;
	memcpy(s->chart, sums->chart, sizeof(s->chart));
	s->strings = sums->names;
	s->rank_digests = sums->rank_digests;
	sums->names = (struct intern){ 0 };
	sums->rank_digests = (struct buf){ 0 };
	return 0;
}

static void free_rows(struct summary_rows *rows)
{
	vec_each (row, &rows->list)
		tally_free(&row->tally);
	vec_free(&rows->list);
}

void summary_gpu_free(struct summary_gpu *gpu)
{
	free(gpu->totals);
	gpu_fits_free(gpu->fits);
	gpu_checks_free(gpu->checks);
}

void summary_free(struct summary *s)
{
	if (!s)
		return;
	stalls_free(s->stalls);
	vec_each (gpu, &s->gpus)
		summary_gpu_free(gpu);
	vec_each (set, &s->inseparable_sets) {
		vec_free(&set->members);
		tally_free(&set->joint.tally);
	}
	vec_each (overlap, &s->overlaps) {
		vec_free(&overlap->partners);
		tally_free(&overlap->row.tally);
	}
	vec_each (part, &s->parts) {
		tally_free(&part->all.tally);
		free_rows(&part->kernels);
		free_rows(&part->copies);
	}
	tally_free(&s->all.tally);
	free_rows(&s->kernels);
	free_rows(&s->copies);
	free_rows(&s->filtered);
	free_rows(&s->groups);
	free_rows(&s->sites);
	free_rows(&s->modes);
	free_rows(&s->mode_sites);
	free_rows(&s->group_kernels);
	vec_free(&s->metrics);
	vec_free(&s->totals);
	vec_free(&s->gpus);
	vec_free(&s->inseparable_sets);
	vec_free(&s->overlaps);
	vec_free(&s->pairs);
	vec_free(&s->parts);
	health_free(&s->health);
	buf_free(&s->rank_digests);
	intern_free(&s->strings);
	free(s);
}
