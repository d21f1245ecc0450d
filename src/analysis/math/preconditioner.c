#include "analysis/math/preconditioner.h"

#include <errno.h>
#include <stdlib.h>

#include "base/macros.h"

#define LEAST_INFORMATION 10.0F /* from the equations, as a multiple of the prior's */
#define RIDGE 1e-5F /* of the diagonal; keeps the factors positive in single precision */
#define ROW_VECTORS (BLOCK_UNKNOWNS / SIMD_WIDTH)

struct candidate {
	float information;
	uint32_t unknown;
};

static size_t row_start(size_t row)
{
	return row * (row + 1) / 2;
}

static int best_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return a->information != b->information ? COMPARE(b->information, a->information)
						: COMPARE(a->unknown, b->unknown);
}

static int choose_members(struct preconditioner *c, const struct problem *p,
			  const simd_floats *scale)
{
	struct candidate *list = calloc(p->n_unknowns + 1, sizeof(*list));
	size_t n = 0;

	if (!list)
		return -ENOMEM;
	for (uint32_t j = 0; j < p->n_unknowns; j++) {
		list[n] = (struct candidate){ 1 / (scale[j][0] * p->unknowns[j].pull[0]), j };
		n += list[n].information > LEAST_INFORMATION;
	}
	qsort(list, n, sizeof(*list), best_first);
	c->n = MIN(n, BLOCK_UNKNOWNS);
	for (size_t i = 0; i < c->n; i++)
		c->members[i] = list[i].unknown;
	free(list);
	return 0;
}

/*
 * `places` is each unknown's place in the block, plus 1, or 0. Rows are added a vector at a time,
 * so up to a vector's worth of each ends up beyond the diagonal, where nothing reads it.
 */
WIDE static void add_products(struct preconditioner *c, const struct equation *e,
			      const uint16_t *places)
{
	simd_floats dense[ROW_VECTORS] = { 0 };
	struct entry in[BLOCK_UNKNOWNS];
	size_t n = 0, lowest = BLOCK_UNKNOWNS;

	for (size_t k = 0; k < e->n && n < BLOCK_UNKNOWNS; k++) {
		size_t place = places[e->entries[k].term];

		if (place-- == 0)
			continue;
		in[n++] = (struct entry){ (uint32_t)place, e->entries[k].weight / e->variance[0] };
		dense[place / SIMD_WIDTH][place % SIMD_WIDTH] += e->entries[k].weight;
		lowest = MIN(lowest, place);
	}
	for (size_t a = 0; a < n; a++) {
		simd_floats *row = c->products + (size_t)in[a].term * ROW_VECTORS;

		for (size_t v = lowest / SIMD_WIDTH; v <= in[a].term / SIMD_WIDTH; v++)
			row[v] += in[a].weight * dense[v];
	}
}

static float product(const struct preconditioner *c, size_t row, size_t column)
{
	return c->products[row * ROW_VECTORS + column / SIMD_WIDTH][column % SIMD_WIDTH];
}

int preconditioner_init(struct preconditioner *c, const struct problem *p, const simd_floats *scale)
{
	uint16_t *places;

	*c = (struct preconditioner){ .n_unknowns = p->n_unknowns };
	if (choose_members(c, p, scale) < 0)
		return -ENOMEM;
	c->products = simd_new(c->n * ROW_VECTORS);
	c->factor = simd_new(row_start(c->n) + 1);
	places = c->products && c->factor ? calloc(p->n_unknowns + 1, sizeof(*places)) : NULL;
	if (!places)
		return -ENOMEM;
	for (size_t i = 0; i < c->n; i++)
		places[c->members[i]] = (uint16_t)(i + 1);
	for (size_t i = 0; i < p->n_equations; i++)
		add_products(c, &p->equations[i], places);
	free(places);
	return 0;
}

void preconditioner_free(struct preconditioner *c)
{
	free(c->products);
	free(c->factor);
}

/* Four sums, as an addition would otherwise wait for the one before. */
static inline __attribute__((always_inline)) void
subtract_products(simd_floats *from, const simd_floats *a, const simd_floats *b, size_t n)
{
	simd_floats s0 = { 0 }, s1 = { 0 }, s2 = { 0 }, s3 = { 0 };
	size_t k = 0;

	for (; k + 4 <= n; k += 4) {
		s0 += a[k] * b[k];
		s1 += a[k + 1] * b[k + 1];
		s2 += a[k + 2] * b[k + 2];
		s3 += a[k + 3] * b[k + 3];
	}
	for (; k < n; k++)
		s0 += a[k] * b[k];
	*from -= (s0 + s1) + (s2 + s3);
}

/* An unknown that is held gets 0 for 1 / D, which takes it out of all later rows. */
WIDE void preconditioner_factor(struct preconditioner *c, const struct problem *p,
				const simd_floats *movable)
{
	simd_floats unscaled[BLOCK_UNKNOWNS]
		__attribute__((aligned(sizeof(simd_floats)))); /* the row of L D */

	for (size_t a = 0; a < c->n; a++) {
		simd_floats *row = c->factor + row_start(a), pull = p->unknowns[c->members[a]].pull;
		float ridge = RIDGE * product(c, a, a);
		simd_floats pivot = pull + (product(c, a, a) + ridge);

		for (size_t b = 0; b < a; b++) {
			const simd_floats *other = c->factor + row_start(b);
			simd_floats sum = (simd_floats){ 0 } + product(c, a, b);

			subtract_products(&sum, unscaled, other, b);
			unscaled[b] = sum;
			row[b] = sum * other[b];
			pivot -= sum * row[b];
		}
		for (int l = 0; l < SIMD_WIDTH; l++)
			row[a][l] = movable[c->members[a]][l] > 0
					    ? 1 / MAX(pivot[l], pull[l] + ridge)
					    : 0;
	}
}

WIDE void preconditioner_apply(const struct preconditioner *c, const simd_floats *movable,
			       const simd_floats *in, simd_floats *out)
{
	simd_floats z[BLOCK_UNKNOWNS] __attribute__((aligned(sizeof(simd_floats))));

	for (size_t j = 0; j < c->n_unknowns; j++)
		out[j] = in[j] * movable[j];
	for (size_t a = 0; a < c->n; a++) {
		z[a] = in[c->members[a]];
		subtract_products(&z[a], c->factor + row_start(a), z, a);
	}
	for (size_t a = 0; a < c->n; a++)
		z[a] *= c->factor[row_start(a) + a];
	for (size_t a = c->n; a-- > 0;) {
		const simd_floats *row = c->factor + row_start(a);
		simd_floats solved = out[c->members[a]] = z[a];

		for (size_t b = 0; b < a; b++)
			z[b] -= row[b] * solved;
	}
}
