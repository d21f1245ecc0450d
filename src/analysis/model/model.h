/*
 * model.h: the unknowns of the fit. Launches that are taken to do the same work form a class:
 * those of one variant whose durations are alike, split by context where there is time enough in
 * each (contexts.h). A class has a few terms, and a sample's count is
 * a weighted sum of terms; sample_weights.h computes the weights.
 *
 * The model is built from launch times alone, so all counters share it. Classes are numbered in
 * the order in which their variants first ran, with those split off last, and the terms of a class
 * are adjacent.
 */
#pragma once
#include "analysis/common/durations.h"
#include "analysis/model/launch_stats.h"

#define MAX_PARTNERS 10 /* of a class; the last may stand for all other rows */
#define MAX_KNOTS 7
#define MAX_TERMS (2 + 2 * MAX_PARTNERS + MAX_KNOTS)
#define NO_CLASS UINT32_MAX

/* A launch is timed from before its first block runs until after its last has ended. */
#define DEAD_HEAD_NS 200.0
#define DEAD_TAIL_NS 1800.0

/* A class has its terms in this order. The last two only move work within a launch. */
enum term_kind {
	TERM_WORK,  /* of one launch; not negative */
	TERM_SLOPE, /* how the work grows with the duration that partners do not explain */
	TERM_EXTRA, /* work that a partner adds, by evicting its data; one for each partner */
	TERM_PACE,  /* corrects how much a partner slows it; one for each partner */
	TERM_KNOT,  /* how far it is ahead of an even pace at one point; one for each knot */
};

struct model_term {
	uint32_t class_id;
	enum term_kind kind;
	float scale; /* how large it may be: a partner's loss or uncertainty, or a knot's share */
};

struct class_partner {
	uint32_t row; /* NO_ROW: any row that is not listed, with its time weighted by pressure */
	float loss;   /* the share of its pace that one running launch of that row takes */
	float share;  /* of the class's time that it runs beside it */
	float uncertainty; /* of the loss: 0 if durations settle it, 1 if they say nothing */
};

struct launch_class {
	uint32_t row, variant;
	uint32_t name;		    /* numbered as they first came, so that ids change no result */
	uint16_t first_bin, n_bins; /* of the variant */
	uint32_t first_term;
	uint8_t n_slopes, n_partners, n_knots;
	double launches;
	float ns;		      /* mean duration */
	float alone_ns;		      /* the same without the time lost to partners */
	float spread;		      /* standard deviation of that, as a share of it */
	float most_bytes;	      /* that one launch can move, or infinite */
	float blocks, warps, threads; /* of a mean launch */
	float others_pressure;	      /* the mean over the time beside rows that are not listed */
	struct class_partner partners[MAX_PARTNERS];
	float knots[MAX_KNOTS]; /* rising shares of the duration */
};

struct model {
	struct launch_stats stats;
	VEC(struct launch_class) classes;
	VEC(struct model_term) terms;
	size_t n_names;
	bool sizes_vary; /* much of the time is in rows that have few launches, of names that have
			    many */
};

/* Builds classes and terms from m->stats. Returns 0 or -ENOMEM. */
int model_build(struct model *m);
void model_free(struct model *m);

/* Two steps of model_build: sets the rows' pressures, and then a class's partners. */
int pressure_fit(struct model *m);
int slowdown_fit(struct launch_class *c, const struct launch_stats *s);

/* NO_CLASS if the first pass saw no such launch. */
static inline uint32_t model_class_of(const struct model *m, const struct running_launch *f)
{
	const struct stats_variant *v;
	const struct context *context;
	uint32_t bin;

	if (f->launch.variant >= m->stats.variants.n)
		return NO_CLASS;
	v = &m->stats.variants.at[f->launch.variant];
	bin = duration_bin(f->ns, STATS_BIN_BITS) - v->first_bin;
	if (bin >= v->bins.n)
		return NO_CLASS;
	context = f->partners.n ? NULL : contexts_find(&v->bins.at[bin].contexts, f);
	return context ? context->class_id : v->bins.at[bin].class_id;
}

static inline uint32_t model_row_of(const struct model *m, uint32_t term)
{
	return m->classes.at[m->terms.at[term].class_id].row;
}

/* Adds time beside `row` to its place among the partners' times, if it has one. */
static inline void class_add_time(const struct launch_class *c, const struct launch_stats *s,
				  uint32_t row, double ns, double *partner_ns)
{
	for (int p = 0; p < c->n_partners; p++) {
		if (c->partners[p].row == row) {
			partner_ns[p] += ns;
			return;
		}
		if (c->partners[p].row == NO_ROW && row < s->rows.n)
			partner_ns[p] += ns * s->rows.at[row].pressure / c->others_pressure;
	}
}
