/*
 * preconditioner.h: an approximate inverse of a problem's normal matrix, for conjugate gradients.
 *
 * Short kernels that follow each other have nearly the same weights in every sample, and scaling
 * each unknown alone would take thousands of steps to part them. So the unknowns that the equations
 * say most about form a dense block, which is inverted exactly. The others are only scaled.
 */
#pragma once
#include "analysis/math/sparse_solver.h"

#define BLOCK_UNKNOWNS 256

struct preconditioner {
	size_t n_unknowns, n; /* in all, and in the block */
	uint32_t members[BLOCK_UNKNOWNS];
	simd_floats *products; /* rows of the normal matrix without priors, up to the diagonal */
	simd_floats *factor;   /* of that with priors, as L D L': L, and 1 / D on the diagonal */
	uint16_t places[BLOCK_UNKNOWNS]; /* of the members in `products`, which go by unknown */
	bool is_factored;
};

/*
 * `scale` is 1 over the normal matrix's diagonal, with priors. Returns 0 or -ENOMEM; free *c also
 * after a failure.
 */
int preconditioner_init(struct preconditioner *c, const struct problem *p,
			const simd_floats *scale);
void preconditioner_free(struct preconditioner *c);

/* `movable` is `scale`, but 0 where an unknown is held at its bound. */
void preconditioner_factor(struct preconditioner *c, const struct problem *p,
			   const simd_floats *movable);
void preconditioner_apply(const struct preconditioner *c, const simd_floats *movable,
			  const simd_floats *in, simd_floats *out);
