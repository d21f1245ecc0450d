/*
 * solution_priors.c: what each term is taken to be until the samples say otherwise. Rivals draw
 * their own from the same range, so where the samples say little, they end far apart.
 */
#include <math.h>
#include <string.h>

#include "analysis/fit/solution_internal.h"

/* Standard deviations. "Peak" is a launch's duration at the highest rate that any sample shows. */
#define FIRST_WORK 0.5F	    /* of the peak */
#define POOLED_WORK 1.2F    /* of the work at its row's mean rate */
#define POOLED_PEAK 0.25F   /* of the peak, added to that */
#define SLOPE 0.5F	    /* of its work */
#define LOST_HITS 0.1F	    /* of its hits, for a partner that halves its pace */
#define EXTRA_WORK 0.05F    /* of its work may be added as if it were hits: polling, retries */
#define EXTRA_PEAK 0.02F    /* of the peak stands for the hits where those are not known */
#define SETTLED_PACE 0.02F  /* of its work */
#define UNSETTLED_PACE 0.3F /* the same, where durations do not settle the slowdown */
#define KNOT 0.8F	    /* of the work between the knot and the nearer end */
#define KNOT_PEAK 0.1F	 /* of the peak there is added, as a product's first tiles load at once, */
#define KNOT_MOST 0.2F	 /* but no more than this much of its whole work */
#define SHAPE_PEAK 0.05F /* of the peak, added to its work for the terms above */
#define SHAPE_NS 2000.0F /* but no more than the peak rate for this long */
#define LEAST_DEVIATION 1e-9F

#define LEAST_WORKING_SHARE 0.2F /* of a launch that is hardly longer than its dead time */
#define SM_BYTES_PER_NS 128.0F	 /* 64 bytes a cycle at 2 GHz; a block has one SM */

/* Each row's count per nanosecond, in every element. */
static void pool_rows(struct channel_solver *f)
{
	const struct model *m = f->model;

	memset(f->row_counts, 0, m->stats.rows.n * sizeof(*f->row_counts));
	vec_each (c, &m->classes)
		f->row_counts[c->row] +=
			f->x[c->first_term] * (float)(c->launches / m->stats.rows.at[c->row].ns);
}

static void set_unknown(struct channel_solver *f, uint32_t term, const simd_floats *mean,
			const simd_floats *deviation, int sign)
{
	struct unknown *u = &f->problem.unknowns[term];
	simd_floats width = *deviation + LEAST_DEVIATION, draw;

	draw_rivals(&draw, 4 * (uint64_t)term + 2);
	*u = (struct unknown){ *mean + draw * width, 1 / (width * width), sign };
}

/* A partner can only take hits away, and only add to anything else. */
static int extra_sign(const struct channel_solver *f)
{
	return f->channel->whole == NO_CHANNEL ? 1 : -1;
}

/* A partner adds work mostly by evicting data from L2, so no more than the hits that it takes. */
static float extra_deviation(const struct channel_solver *f, const struct model_term *t, float work,
			     float peak)
{
	float stretch = t->scale / (1 - t->scale), lost = fminf(LOST_HITS * stretch * stretch, 1);

	if (extra_sign(f) < 0)
		return lost * work;
	if (f->hits)
		return lost *
		       (EXTRA_WORK * work +
			fminf(f->hits[t->class_id] * (float)f->channel->per_hit / f->unit, peak));
	return lost * (EXTRA_WORK * work + EXTRA_PEAK * peak);
}

static void set_shape(struct channel_solver *f, uint32_t term, float work, float peak)
{
	const struct model_term *t = &f->model->terms.at[term];
	simd_floats mean = { 0 }, deviation = mean + SLOPE * work;

	if (t->kind == TERM_EXTRA)
		deviation = rival_assumptions.extras * extra_deviation(f, t, work, peak);
	else if (t->kind == TERM_PACE)
		deviation = rival_assumptions.paces *
			    ((SETTLED_PACE + UNSETTLED_PACE * t->scale) * work);
	else if (t->kind == TERM_KNOT)
		deviation = rival_assumptions.knots *
			    (KNOT * t->scale * work +
			     fminf(KNOT_PEAK * t->scale * peak, KNOT_MOST * work));
	set_unknown(f, term, &mean, &deviation, t->kind == TERM_EXTRA ? extra_sign(f) : 0);
}

/* Without this, a tiny kernel is given the first traffic of the large one that always follows it.
 */
static float likely_most(const struct channel *channel, const struct launch_class *c)
{
	float ns = fmaxf(c->ns - (float)(DEAD_HEAD_NS + DEAD_TAIL_NS), LEAST_WORKING_SHARE * c->ns);

	return channel_most(channel, ns,
			    c->blocks > 0 ? SM_BYTES_PER_NS * c->blocks * ns : c->most_bytes);
}

static void set_class(struct channel_solver *f, size_t id, bool first)
{
	const struct model *m = f->model;
	const struct launch_class *c = &m->classes.at[id];
	float most = likely_most(f->channel, c) / f->unit;
	float peak = fminf(f->peak_rate * c->ns, most), work = first ? 0 : f->x[c->first_term][0];
	simd_floats mean = (simd_floats){ 0 } + fminf(f->split[id], most),
		    deviation = (simd_floats){ 0 } + FIRST_WORK * peak;

	if (!first) {
		for (int l = 0; l < SIMD_WIDTH; l++)
			mean[l] = fminf(f->row_counts[c->row][l] * c->ns, most);
		deviation =
			rival_assumptions.pooling * (POOLED_WORK * mean[0] + POOLED_PEAK * peak);
	}
	set_unknown(f, c->first_term, &mean, &deviation, 1);
	for (uint32_t t = c->first_term + 1; t < m->terms.n && m->terms.at[t].class_id == id; t++)
		set_shape(f, t, work + fminf(SHAPE_PEAK * peak, SHAPE_NS * f->peak_rate), peak);
}

void priors_set(struct channel_solver *f, bool first)
{
	if (!first)
		pool_rows(f);
	for (size_t id = 0; id < f->model->classes.n; id++)
		set_class(f, id, first);
	for (size_t j = 0; first && j < f->problem.n_unknowns; j++)
		f->x[j] = f->problem.unknowns[j].prior;
}
