/* sparse_solver.c: conjugate gradients on the free unknowns, and between runs a new choice of
 * those. */
#include "analysis/math/sparse_solver.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/math/preconditioner.h"
#include "base/macros.h"

#define RUNS 4
#define SETTLED 0.1F /* a run ends when steps gain less than this, in squared standard errors */
#define QUIET_STEPS 2
#define TINY 1e-18F /* keeps decaying sums out of the slow denormal range */

struct solver {
	const struct problem *p;
	simd_floats *carry, *inverse,
		*work; /* by equation: C = L D L', as L's subdiagonal and 1 / D */
	simd_floats *scale, *movable, *slope, *direction, *curve; /* by unknown */
	struct preconditioner preconditioner;
};

/* Also sets `scale`, from the diagonal of C^-1 alone. */
WIDE static void factor(struct solver *s)
{
	const struct problem *p = s->p;
	simd_floats after = { 0 };

	for (size_t i = 0; i < p->n_equations; i++) {
		const struct equation *e = &p->equations[i];

		s->carry[i] = i ? e->covariance * s->inverse[i - 1] : (simd_floats){ 0 };
		s->inverse[i] = 1 / (e->variance - s->carry[i] * e->covariance);
	}
	for (size_t j = 0; j < p->n_unknowns; j++)
		s->scale[j] = p->unknowns[j].pull;
	for (size_t i = p->n_equations; i-- > 0;) {
		const struct equation *e = &p->equations[i];
		simd_floats diagonal = s->inverse[i] + after;

		after = diagonal * s->carry[i] * s->carry[i];
		for (size_t k = 0; k < e->n; k++)
			s->scale[e->entries[k].term] +=
				diagonal * (e->entries[k].weight * e->entries[k].weight);
	}
	for (size_t j = 0; j < p->n_unknowns; j++)
		s->scale[j] = 1 / s->scale[j];
}

/* out += A' C^-1 (A v - y), or the same without y. */
WIDE static void apply(const struct solver *s, const simd_floats *v, bool with_y, simd_floats *out)
{
	const struct problem *p = s->p;
	simd_floats carried = { 0 };

	for (size_t i = 0; i < p->n_equations; i++) {
		const struct equation *e = &p->equations[i];
		const struct entry *at = e->entries, *end = at + e->n;
		simd_floats even = { 0 }, odd = { 0 };

		for (; at + 1 < end; at += 2) {
			even += at[0].weight * v[at[0].term];
			odd += at[1].weight * v[at[1].term];
		}
		if (at < end)
			even += at->weight * v[at->term];
		if (with_y)
			odd -= e->y;
		carried = (even + odd + TINY) - s->carry[i] * carried;
		s->work[i] = carried * s->inverse[i];
	}
	carried = (simd_floats){ 0 };
	for (size_t i = p->n_equations; i-- > 0;) {
		const struct entry *at = p->equations[i].entries, *end = at + p->equations[i].n;
		simd_floats value = s->work[i] - carried;

		carried = value * s->carry[i];
		for (; at + 1 < end; at += 2) {
			out[at[0].term] += at[0].weight * value;
			out[at[1].term] += at[1].weight * value;
		}
		if (at < end)
			out[at->term] += at->weight * value;
	}
}

/* Returns whether any unknown was beyond its bound by more than a trifle. */
static bool clip(const struct solver *s, simd_floats *x)
{
	const struct problem *p = s->p;
	bool any = false;

	for (size_t j = 0; j < p->n_unknowns; j++) {
		for (int l = 0; l < SIMD_WIDTH; l++) {
			if ((float)p->unknowns[j].sign * x[j][l] < 0) {
				any = any || x[j][l] * x[j][l] > SETTLED * s->scale[j][l];
				x[j][l] = 0;
			}
		}
	}
	return any;
}

static bool holds_any(const struct solver *s)
{
	for (size_t j = 0; j < s->p->n_unknowns; j++)
		for (int l = 0; l < SIMD_WIDTH; l++)
			if (s->movable[j][l] == 0)
				return true;
	return false;
}

/* An unknown at its bound stays there, unless `release` is set and the slope leads away from it. */
static void choose_movable(struct solver *s, const simd_floats *x, bool release)
{
	const struct problem *p = s->p;

	for (size_t j = 0; j < p->n_unknowns; j++)
		s->slope[j] = p->unknowns[j].pull * (x[j] - p->unknowns[j].prior);
	apply(s, x, true, s->slope);
	for (size_t j = 0; j < p->n_unknowns; j++) {
		float sign = (float)p->unknowns[j].sign;

		for (int l = 0; l < SIMD_WIDTH; l++) {
			bool movable =
				sign == 0 || x[j][l] != 0 || (release && sign * s->slope[j][l] < 0);

			s->movable[j][l] = movable ? s->scale[j][l] : 0;
		}
	}
}

static void split_count(simd_floats *out, const simd_floats *above, const simd_floats *below)
{
	for (int l = 0; l < SIMD_WIDTH; l++)
		(*out)[l] = (*below)[l] > TINY ? (*above)[l] / (*below)[l] : 0;
}

/* Returns the steps that it took. */
WIDE static int descend(struct solver *s, simd_floats *x, int steps)
{
	size_t n = s->p->n_unknowns;
	simd_floats size = { 0 }, keep = { 0 };
	int step = 0;

	preconditioner_factor(&s->preconditioner, s->p, s->movable);
	preconditioner_apply(&s->preconditioner, s->movable, s->slope, s->curve);
	for (size_t j = 0; j < n; j++)
		size += s->slope[j] * s->curve[j];
	for (int quiet = 0; step < steps && quiet < QUIET_STEPS; step++, quiet++) {
		simd_floats bend = { 0 }, next_size = { 0 }, length;

		for (size_t j = 0; j < n; j++) {
			s->direction[j] = keep * s->direction[j] - s->curve[j];
			s->curve[j] = s->p->unknowns[j].pull * s->direction[j];
		}
		apply(s, s->direction, false, s->curve);
		for (size_t j = 0; j < n; j++)
			bend += s->direction[j] * s->curve[j];
		split_count(&length, &size, &bend);
		for (size_t j = 0; j < n; j++) {
			x[j] += length * s->direction[j];
			s->slope[j] += length * s->curve[j];
		}
		preconditioner_apply(&s->preconditioner, s->movable, s->slope, s->curve);
		for (size_t j = 0; j < n; j++)
			next_size += s->slope[j] * s->curve[j];
		for (int l = 0; l < SIMD_WIDTH; l++)
			if (length[l] * size[l] > SETTLED)
				quiet = -1;
		split_count(&keep, &next_size, &size);
		size = next_size;
	}
	return step;
}

int sparse_solve(const struct problem *p, simd_floats *x, int steps)
{
	size_t rows = p->n_equations, n = p->n_unknowns;
	simd_floats *memory = simd_new(3 * rows + 5 * n), *by_unknown;
	struct solver s;
	int rc;

	if (!memory)
		return -ENOMEM;
	by_unknown = memory + 3 * rows;
	s = (struct solver){ p,
			     memory,
			     memory + rows,
			     memory + 2 * rows,
			     by_unknown,
			     by_unknown + n,
			     by_unknown + 2 * n,
			     by_unknown + 3 * n,
			     by_unknown + 4 * n,
			     { 0 } };
	factor(&s);
	rc = preconditioner_init(&s.preconditioner, p, s.scale);
	clip(&s, x);
	/* The last runs release nothing, so that little is left to clip at the end. */
	for (int run = 0; run < RUNS && rc == 0; run++) {
		int allowed = MAX(steps / (RUNS - run), 1), taken;

		choose_movable(&s, x, run < RUNS / 2);
		taken = descend(&s, x, allowed);
		steps -= taken;
		if (!clip(&s, x) && taken < allowed && (run + 1 >= RUNS / 2 || !holds_any(&s)))
			break;
	}
	preconditioner_free(&s.preconditioner);
	free(memory);
	return rc;
}
