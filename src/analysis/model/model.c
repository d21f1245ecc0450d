#include "analysis/model/model.h"

#include <errno.h>
#include <math.h>

#include "base/macros.h"

/*
 * A variant that spends this share of its time beside others is crowded: contention blurs its
 * durations, so it takes several empty bins (a jump of about 1.5) to start a new class.
 */
#define CROWDED_SHARE 0.1
#define CROWDED_GAP_BINS 4
#define SLOPE_SPREAD 0.015 /* durations that vary less leave no slope to find */
#define EDGE_NS 4000.0	   /* a launch takes about this long to fill the GPU, and to drain it */
#define EDGE_SHARE 0.2F	   /* or this share of a short one */
#define KNOT_STEP 4.0	   /* each knot is this many times further from the end than the last */
/* A copy moves at most this many times its size through any one counter. */
#define COPY_TRAFFIC 4.0F
#define COPY_OVERHEAD_BYTES 16384.0F
#define LEAST_KNOT 1e-4F /* share; knots closer than this are one in single precision */
#define KNOT_MIN_NS 6000.0
#define KNOT_MIN_LAUNCHES 4.0
/* A context needs this share of all launches' time, and this many launches, for a class. */
#define CONTEXT_SHARE 0.0005
#define CONTEXT_LAUNCHES 16.0
#define FEW_LAUNCHES 200.0 /* of a row, and several times as many of its name, */
#define MANY_ROWS 4.0
#define FEW_SHARE 0.1 /* in this share of the time mean that sizes vary */

static bool is_crowded(const struct stats_variant *v)
{
	double ns = 0, beside_ns = 0;

	vec_each (bin, &v->bins) {
		ns += bin->ns;
		beside_ns += bin->beside_ns;
	}
	return beside_ns > CROWDED_SHARE * ns;
}

/* The end of the class that begins at bin `first`. A class spans `width` bins, unless crowded. */
static size_t class_end(const struct stats_variant *v, size_t first, bool crowded, size_t width)
{
	size_t end = first + 1;

	for (size_t i = end; i < v->bins.n; i++) {
		if (i - first >= width && (!crowded || i - end >= CROWDED_GAP_BINS))
			break;
		if (v->bins.at[i].launches > 0)
			end = i + 1;
	}
	return end;
}

static size_t next_used(const struct stats_variant *v, size_t bin)
{
	while (bin < v->bins.n && v->bins.at[bin].launches == 0)
		bin++;
	return bin;
}

static size_t count_classes(const struct launch_stats *s, size_t width)
{
	size_t count = 0;

	vec_each (v, &s->variants) {
		bool crowded = is_crowded(v);

		for (size_t i = 0; i < v->bins.n; i = next_used(v, class_end(v, i, crowded, width)))
			count++;
	}
	return count;
}

/* Knots stand close together near both ends, where the pace changes most, and one in the middle. */
static void place_knots(struct launch_class *c)
{
	float share = fminf((float)EDGE_NS / c->ns, EDGE_SHARE);
	int side = 0;

	if (c->ns < KNOT_MIN_NS || c->launches < KNOT_MIN_LAUNCHES)
		return;
	while (side < MAX_KNOTS / 2 && share < 1.0F / 3) {
		c->knots[side] = fmaxf(share, LEAST_KNOT * (float)(side + 1));
		share *= (float)KNOT_STEP;
		side++;
	}
	c->knots[side] = 0.5F;
	for (int i = 0; i < side; i++)
		c->knots[2 * side - i] = 1 - c->knots[i];
	c->n_knots = (uint8_t)(2 * side + 1);
}

static int add_terms(struct model *m, struct launch_class *c)
{
	uint32_t id = (uint32_t)(c - m->classes.at);
	struct model_term *t;

	if (vec_reserve(&m->terms, m->terms.n + MAX_TERMS) < 0)
		return -ENOMEM;
	c->first_term = (uint32_t)m->terms.n;
	t = m->terms.at + m->terms.n;
	*t++ = (struct model_term){ id, TERM_WORK, 1 };
	if (c->n_slopes)
		*t++ = (struct model_term){ id, TERM_SLOPE, 1 };
	for (int p = 0; p < c->n_partners; p++)
		*t++ = (struct model_term){ id, TERM_EXTRA, c->partners[p].loss };
	for (int p = 0; p < c->n_partners; p++)
		*t++ = (struct model_term){ id, TERM_PACE, c->partners[p].uncertainty };
	for (int k = 0; k < c->n_knots; k++)
		*t++ = (struct model_term){ id, TERM_KNOT, fminf(c->knots[k], 1 - c->knots[k]) };
	m->terms.n = (size_t)(t - m->terms.at);
	return 0;
}

static int add_class(struct model *m, uint32_t variant, size_t first, size_t end)
{
	struct stats_variant *v = &m->stats.variants.at[variant];
	struct launch_class c = { .row = v->row,
				  .variant = variant,
				  .first_bin = (uint16_t)first,
				  .n_bins = (uint16_t)(end - first) };
	double ns = 0, blocks = 0, warps = 0, threads = 0;

	for (size_t i = first; i < end; i++) {
		v->bins.at[i].class_id = (uint32_t)m->classes.n;
		c.launches += v->bins.at[i].launches;
		ns += v->bins.at[i].ns;
		blocks += v->bins.at[i].blocks;
		warps += v->bins.at[i].warps;
		threads += v->bins.at[i].threads;
	}
	c.ns = (float)(ns / c.launches);
	c.blocks = (float)(blocks / c.launches);
	c.warps = (float)(warps / c.launches);
	c.threads = (float)(threads / c.launches);
	c.most_bytes = v->most_bytes > 0 ? (float)v->most_bytes * COPY_TRAFFIC + COPY_OVERHEAD_BYTES
					 : INFINITY;
	return vec_push(&m->classes, c);
}

static int add_classes(struct model *m)
{
	size_t width = 1;

	/* This ends at one class for each variant, and launch_stats_run has refused too many of
	 * those. */
	while (count_classes(&m->stats, width) > MODEL_MAX_CLASSES)
		width *= 2;
	vec_each (variant, &m->stats.order) {
		struct stats_variant *v = &m->stats.variants.at[*variant];
		bool crowded = is_crowded(v);

		vec_each (bin, &v->bins)
			bin->class_id = NO_CLASS;
		for (size_t first = 0, end; first < v->bins.n; first = next_used(v, end)) {
			end = class_end(v, first, crowded, width);
			if (add_class(m, *variant, first, end) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

static void set_launches(struct launch_class *c, double launches, double ns)
{
	c->alone_ns *= (float)(ns / launches) / c->ns;
	c->ns = (float)(ns / launches);
	c->launches = launches;
}

/* Gives the contexts of a bin classes of their own, as long as enough stays in the bin's. */
static int split_bin(struct model *m, struct stats_bin *bin, double least_ns)
{
	size_t kept = 0;

	vec_each (context, &bin->contexts.list) {
		struct launch_class *whole = &m->classes.at[bin->class_id], part = *whole;
		double launches = whole->launches - context->launches;
		double ns = whole->launches * whole->ns - context->ns;

		if (whole->n_bins > 1 || whole->n_partners || MIN(context->ns, ns) < least_ns ||
		    MIN(context->launches, launches) < CONTEXT_LAUNCHES)
			continue;
		set_launches(whole, launches, ns);
		set_launches(&part, context->launches, context->ns);
		context->class_id = (uint32_t)m->classes.n;
		bin->contexts.list.at[kept++] = *context;
		if (vec_push(&m->classes, part) < 0)
			return -ENOMEM;
	}
	bin->contexts.list.n = kept;
	if (!kept)
		vec_free(&bin->contexts.list);
	return 0;
}

static double total_ns(const struct model *m)
{
	double ns = 0;

	vec_each (c, &m->classes)
		ns += c->launches * c->ns;
	return ns;
}

static int split_by_context(struct model *m)
{
	double least_ns = CONTEXT_SHARE * total_ns(m);

	vec_each (variant, &m->stats.order)
		vec_each (bin, &m->stats.variants.at[*variant].bins)
			if (split_bin(m, bin, least_ns) < 0)
				return -ENOMEM;
	return 0;
}

static int number_names(struct model *m)
{
	struct intern names = { 0 };
	int number = 0;

	vec_each (c, &m->classes) {
		number = intern_add(&names, &m->stats.variants.at[c->variant].name,
				    sizeof(uint32_t));
		if (number < 0)
			break;
		c->name = (uint32_t)number;
		m->n_names = MAX(m->n_names, (size_t)number + 1);
	}
	intern_free(&names);
	return MIN(number, 0);
}

static int judge_sizes(struct model *m)
{
	double *of_name = calloc(m->n_names + m->stats.rows.n + 1, sizeof(double)), *of_row;
	double few_ns = 0;

	if (!of_name)
		return -ENOMEM;
	of_row = of_name + m->n_names;
	vec_each (c, &m->classes) {
		of_name[c->name] += c->launches;
		of_row[c->row] += c->launches;
	}
	vec_each (c, &m->classes)
		if (of_row[c->row] < FEW_LAUNCHES && of_name[c->name] > MANY_ROWS * of_row[c->row])
			few_ns += c->launches * c->ns;
	m->sizes_vary = few_ns > FEW_SHARE * total_ns(m);
	free(of_name);
	return 0;
}

int model_build(struct model *m)
{
	if (add_classes(m) < 0 || number_names(m) < 0 || judge_sizes(m) < 0 || pressure_fit(m) < 0)
		return -ENOMEM;
	vec_each (c, &m->classes)
		if (slowdown_fit(c, &m->stats) < 0)
			return -ENOMEM;
	if (split_by_context(m) < 0)
		return -ENOMEM;
	vec_each (c, &m->classes) {
		c->n_slopes = c->spread > SLOPE_SPREAD;
		place_knots(c);
		if (add_terms(m, c) < 0)
			return -ENOMEM;
	}
	return 0;
}

void model_free(struct model *m)
{
	launch_stats_free(&m->stats);
	vec_free(&m->classes);
	vec_free(&m->terms);
}
