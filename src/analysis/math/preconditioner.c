#include "analysis/math/preconditioner.h"

#include <errno.h>
#include <stdlib.h>

#include "base/macros.h"

#define LEAST_INFORMATION 10.0F /* from the equations, as a multiple of the prior's */
#define RIDGE 1e-5F /* of the diagonal; keeps the factors positive in single precision */
#define ROW_VECTORS (BLOCK_UNKNOWNS / SIMD_WIDTH)

_Static_assert(ROW_VECTORS < 64, "add_products has a bit for each");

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
 * `places` is each unknown's place in `products`, plus 1, or 0. Launches that run together have
 * adjacent places, so few vectors of a row get anything. Up to a vector's worth of a row ends up
 * beyond the diagonal, where nothing reads it.
 */
WIDE static void add_products(struct preconditioner *c, const struct equation *e,
			      const uint16_t *places)
{
	simd_floats dense[ROW_VECTORS] = { 0 };
	struct entry in[BLOCK_UNKNOWNS];
	float inverse = 1 / e->variance[0];
	uint64_t used = 0; /* a bit for each of `dense` */
	size_t n = 0;

	for (size_t k = 0; k < e->n && n < BLOCK_UNKNOWNS; k++) {
		size_t place = places[e->entries[k].term];

		if (place-- == 0)
			continue;
		in[n++] = (struct entry){ (uint32_t)place, e->entries[k].weight * inverse };
		dense[place / SIMD_WIDTH][place % SIMD_WIDTH] += e->entries[k].weight;
		used |= UINT64_C(1) << place / SIMD_WIDTH;
	}
	for (size_t a = 0; a < n; a++) {
		simd_floats *row = c->products + (size_t)in[a].term * ROW_VECTORS;
		uint64_t left = used & ((UINT64_C(2) << in[a].term / SIMD_WIDTH) - 1);
		float weight = in[a].weight;

		for (; left; left &= left - 1)
			row[__builtin_ctzll(left)] += weight * dense[__builtin_ctzll(left)];
	}
}

static inline float product(const struct preconditioner *c, size_t a, size_t b)
{
	size_t row = MAX(c->places[a], c->places[b]), column = MIN(c->places[a], c->places[b]);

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
	for (size_t j = 0, place = 0; j < p->n_unknowns; j++) {
		if (places[j]) {
			c->places[places[j] - 1] = (uint16_t)place;
			places[j] = (uint16_t)++place;
		}
	}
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

/* A row depends only on those above it, so the last factors hold until a member's state differs. */
static size_t count_unchanged(const struct preconditioner *c, const simd_floats *movable)
{
	for (size_t a = 0; a < c->n && c->is_factored; a++)
		for (int l = 0; l < SIMD_WIDTH; l++)
			if ((movable[c->members[a]][l] > 0) != (c->factor[row_start(a) + a][l] > 0))
				return a;
	return c->is_factored ? c->n : 0;
}

/* An unknown that is held gets 0 for 1 / D, which takes it out of all later rows. */
WIDE void preconditioner_factor(struct preconditioner *c, const struct problem *p,
				const simd_floats *movable)
{
	simd_floats unscaled[BLOCK_UNKNOWNS]
		__attribute__((aligned(sizeof(simd_floats)))); /* the row of L D */

	for (size_t a = count_unchanged(c, movable); a < c->n; a++) {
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
	c->is_factored = true;
}

/* Solves L' x = z in place. Rows are taken four at a time, so that z is written less often. */
WIDE static void substitute_back(const struct preconditioner *c, simd_floats *z)
{
	for (size_t end = c->n, first; end > 0; end = first) {
		const simd_floats *r0, *r1, *r2, *r3;
		simd_floats z0, z1, z2, z3;

		first = end < 4 ? 0 : end - 4;
		for (size_t a = end - 1; a > first; a--)
			for (size_t b = first; b < a; b++)
				z[b] -= c->factor[row_start(a) + b] * z[a];
		if (first == 0)
			return;
		r0 = c->factor + row_start(first), z0 = z[first];
		r1 = c->factor + row_start(first + 1), z1 = z[first + 1];
		r2 = c->factor + row_start(first + 2), z2 = z[first + 2];
		r3 = c->factor + row_start(first + 3), z3 = z[first + 3];
		for (size_t b = 0; b < first; b++)
			z[b] -= (r0[b] * z0 + r1[b] * z1) + (r2[b] * z2 + r3[b] * z3);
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
	substitute_back(c, z);
	for (size_t a = 0; a < c->n; a++)
		out[c->members[a]] = z[a];
}
