#include "analysis/model/lockstep.h"

#include <errno.h>

#include "analysis/math/dense_solver.h"
#include "analysis/math/simd.h"
#include "analysis/model/inseparable.h"
#include "analysis/model/launch_stats.h"
#include "base/macros.h"

#define PHASES 8	 /* equal slices of a launch */
#define MAX_TABLES 50000 /* pairs of rows; rows in lockstep overlap early and have few partners */
#define MAX_PREDICTORS 8
#define SAMPLED_LAUNCHES 4096 /* of a row, each time that their number doubles */
#define SLICES ((size_t)MAX_PREDICTORS * PHASES)
#define LOCKED 0.9 /* the partners' slices predict this much of when the row runs (R squared) */
#define PARTNER_SHARE 0.1 /* of a locked row's time, to be named as its partner */

struct row_pair {
	uint32_t low, high;
};

/* How long slice i of a launch of the lower row ran with slice j of one of the higher. */
struct phase_table {
	double ns[PHASES][PHASES];
};

struct link {
	uint32_t row, partner;
	double ns;
};

static void add_slices(struct phase_table *t, double a_ns, double b_start, double b_ns, bool swap,
		       double weight)
{
	double a_step = a_ns / PHASES, b_step = b_ns / PHASES, now = MAX(b_start, 0);
	int i = (int)(now / a_step), j = (int)((now - b_start) / b_step);

	while (i < PHASES && j < PHASES) {
		double a_end = (i + 1) * a_step, b_end = b_start + (j + 1) * b_step;
		double end = MIN(a_end, b_end);

		*(swap ? &t->ns[j][i] : &t->ns[i][j]) += (end - now) * weight;
		now = end;
		i += a_end <= end;
		j += b_end <= end;
	}
}

/*
 * For how many overlaps one stands, a power of two. The rarer row decides, and no overlap stands
 * for more than a small part of a row's time, as a few long launches may be most of that.
 */
static uint64_t stride_of(const struct launch_stats *s, const struct running_launch *f,
			  const struct partner *n)
{
	const struct stats_row *a = &s->rows.at[f->launch.row], *b = &s->rows.at[n->row];
	int64_t shared_ns = MAX(running_launch_shared_ns(f, n), 1);
	double count =
		MIN((double)MIN(a->launches, b->launches), MIN(a->ns, b->ns) / (double)shared_ns);

	return UINT64_C(1) << (63 - __builtin_clzll((uint64_t)count / SAMPLED_LAUNCHES | 1));
}

int lockstep_add(struct launch_stats *s, const struct running_launch *f)
{
	struct lockstep *l = &s->lockstep;
	uint32_t row = f->launch.row;
	uint64_t draw = scramble(s->rows.at[row].launches);

	vec_each (n, &f->partners) {
		struct row_pair key = { MIN(row, n->row), MAX(row, n->row) };
		uint64_t stride;
		int id;

		if (n->later)
			break;
		stride = stride_of(s, f, n);
		if (draw & (stride - 1))
			continue;
		id = l->tables.n < MAX_TABLES ? intern_add(&l->keys, &key, sizeof(key))
					      : intern_find(&l->keys, &key, sizeof(key));
		if (id == -ENOENT)
			continue;
		if (id < 0 ||
		    ((size_t)id == l->tables.n && vec_resize(&l->tables, l->tables.n + 1) < 0))
			return -ENOMEM;
		add_slices(&l->tables.at[id], (double)f->ns,
			   (double)(n->start_ns - f->launch.start_ns),
			   (double)(n->end_ns - n->start_ns), row > n->row, (double)stride);
	}
	return 0;
}

void lockstep_free(struct lockstep *l)
{
	intern_free(&l->keys);
	vec_free(&l->tables);
}

/* The integral over time of (launches of a in slice i) x (launches of b in slice j). */
static struct phase_table products(const struct launch_stats *s, uint32_t a, uint32_t b)
{
	struct row_pair key = { MIN(a, b), MAX(a, b) };
	int id = intern_find(&s->lockstep.keys, &key, sizeof(key));
	struct phase_table out = { 0 };

	for (int i = 0; i < PHASES; i++) {
		for (int j = 0; j < PHASES && id >= 0; j++) {
			const struct phase_table *t = &s->lockstep.tables.at[id];

			out.ns[i][j] = (a <= b ? t->ns[i][j] : 0) + (a >= b ? t->ns[j][i] : 0);
		}
		if (a == b)
			out.ns[i][i] += s->rows.at[a].ns / PHASES;
	}
	return out;
}

static double sum_of(const struct phase_table *t)
{
	double sum = 0;

	for (int i = 0; i < PHASES; i++)
		for (int j = 0; j < PHASES; j++)
			sum += t->ns[i][j];
	return sum;
}

/* Regresses "the row is running" on the slices of its first `n` partners. */
static double predicted_share(const struct launch_stats *s, const struct link *links, size_t n)
{
	struct phase_table own = products(s, links->row, links->row);
	double gram[SLICES * SLICES], cross[SLICES], x[SLICES], explained = 0;
	size_t size = n * PHASES;

	for (size_t p = 0; p < n; p++) {
		struct phase_table with_row = products(s, links[p].partner, links->row);

		for (size_t i = 0; i < PHASES; i++) {
			double sum = 0;

			for (size_t j = 0; j < PHASES; j++)
				sum += with_row.ns[i][j];
			x[p * PHASES + i] = cross[p * PHASES + i] = sum;
		}
		for (size_t q = 0; q < n; q++) {
			struct phase_table t = products(s, links[p].partner, links[q].partner);

			for (size_t i = 0; i < PHASES; i++)
				for (size_t j = 0; j < PHASES; j++)
					gram[(p * PHASES + i) * size + q * PHASES + j] = t.ns[i][j];
		}
	}
	dense_solve(gram, x, size);
	for (size_t i = 0; i < size; i++)
		explained += x[i] * cross[i];
	return explained / sum_of(&own);
}

static void join_if_locked(const struct launch_stats *s, const struct link *links, size_t n,
			   struct inseparable *inseparable)
{
	double row_ns = s->rows.at[links->row].ns, beside_ns = 0;

	for (size_t i = 0; i < n; i++)
		beside_ns += links[i].ns;
	if (beside_ns < row_ns / 2 || predicted_share(s, links, n) < LOCKED)
		return;
	for (size_t i = 0; i < n && links[i].ns >= PARTNER_SHARE * row_ns; i++)
		inseparable_join(inseparable, links->row, links[i].partner, REMEDY_RUN_APART);
}

static int by_row_then_longest(const void *left, const void *right)
{
	const struct link *a = left, *b = right;

	return a->row != b->row ? COMPARE(a->row, b->row) : COMPARE(b->ns, a->ns);
}

int lockstep_join(const struct launch_stats *s, struct inseparable *inseparable)
{
	VEC(struct link) links = { 0 };

	if (!s->lockstep.tables.n)
		return 0;
	if (vec_reserve(&links, 2 * s->lockstep.tables.n) < 0 || !links.at)
		return -ENOMEM;
	for (size_t id = 0; id < s->lockstep.tables.n; id++) {
		const struct row_pair *key = intern_key(&s->lockstep.keys, id);
		double ns = sum_of(&s->lockstep.tables.at[id]);

		if (key->low == key->high)
			continue;
		links.at[links.n++] = (struct link){ key->low, key->high, ns };
		links.at[links.n++] = (struct link){ key->high, key->low, ns };
	}
	vec_sort(&links, by_row_then_longest);
	for (size_t first = 0, end = 0; first < links.n; first = end) {
		while (end < links.n && links.at[end].row == links.at[first].row)
			end++;
		join_if_locked(s, &links.at[first], MIN(end - first, MAX_PREDICTORS), inseparable);
	}
	vec_free(&links);
	return 0;
}
