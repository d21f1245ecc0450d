#include "analysis/fit/fit_samples.h"

#include <math.h>
#include <string.h>

#include "analysis/model/sample_weights.h"
#include "base/error.h"

#define BASE_ENTRIES 400000 /* half is dropped when the cost grows past this, */
#define CLASS_ENTRIES 20    /* and this for each class; rare classes may take as many again */
#define SAMPLE_ENTRIES 4    /* what a sample costs the solver, beyond its entries */
#define STRETCH 32	    /* samples that are kept or dropped together */
#define RARE_SAMPLES 8	    /* a class is rare until it has this many */
#define SKIPPING_MASK 3 /* once only one stretch in four is kept, the others are not even read */
#define DRIFT_NS 20000	/* launch times run off from those of the samples by less than this */
#define IDLE_SAMPLES 255
#define LEAST_IDLE_SAMPLES 8

struct idle {
	uint64_t seen;
	double rates[IDLE_SAMPLES];
};

struct sample_picker {
	struct fit_samples *out;
	const struct model *model;
	const struct channels *channels;
	struct sample_weights weights;
	uint64_t number, drop_mask;
	size_t next_first; /* of the model's first launches */
	size_t budget, even_cost, rare_cost;
	uint8_t *class_samples;
	struct idle *idle; /* for each channel */
};

static int class_as_accumulator(void *context, const struct running_launch *f, uint32_t class_id,
				uint32_t *accumulator, struct error *err)
{
	(void)context, (void)f, (void)err;
	*accumulator = class_id;
	return 0;
}

static bool is_chosen(const struct sample_picker *c, uint64_t number)
{
	return (scramble(number / STRETCH) & c->drop_mask) == 0;
}

static size_t cost_of(const struct fit_sample *s)
{
	return s->n + s->n_cuts + SAMPLE_ENTRIES;
}

static void halve(struct sample_picker *c)
{
	struct fit_samples *e = c->out;
	size_t width = c->channels->list.n, samples = 0, entries = 0;

	c->drop_mask = c->drop_mask << 1 | 1;
	c->even_cost = 0;
	for (size_t i = 0; i < e->samples.n; i++) {
		struct fit_sample s = e->samples.at[i];

		if (!s.rare && !is_chosen(c, s.number))
			continue;
		memmove(e->entries.at + entries, e->entries.at + s.first,
			(s.n + s.n_cuts) * sizeof(*e->entries.at));
		memmove(e->counts.at + samples * width, e->counts.at + i * width,
			width * sizeof(*e->counts.at));
		s.first = (uint32_t)entries;
		entries += s.n + s.n_cuts;
		e->samples.at[samples++] = s;
		c->even_cost += s.rare ? 0 : cost_of(&s);
	}
	e->samples.n = samples;
	e->entries.n = entries;
	e->counts.n = samples * width;
}

static bool holds_rare_class(struct sample_picker *c)
{
	bool rare = false;

	if (c->rare_cost > c->budget)
		return false;
	vec_each (p, &c->weights.pieces) {
		if (c->class_samples[p->class_id] < RARE_SAMPLES) {
			c->class_samples[p->class_id]++;
			rare = true;
		}
	}
	return rare;
}

static int keep(struct sample_picker *c, bool rare)
{
	const struct sample_weights *weights = &c->weights;
	struct fit_samples *e = c->out;
	struct fit_sample s = {
		.number = c->number,
		.first = (uint32_t)e->entries.n,
		.busy_ns = (float)weights->busy_ns,
		.idle_ns = (float)(weights->to_ns - weights->from_ns - weights->busy_ns),
		.rare = rare,
		.shared = weights->sample.flags & SAMPLE_SHARED,
	};

	if (vec_reserve(&e->entries, e->entries.n + weights->pieces.n * (MAX_TERMS + 1)) < 0 ||
	    vec_reserve(&e->counts, e->counts.n + c->channels->list.n) < 0)
		return -ENOMEM;
	vec_each (p, &weights->pieces) {
		uint32_t first = c->model->classes.at[p->class_id].first_term;

		for (uint32_t i = 0; i < p->n_weights; i++)
			if (p->weights[i] != 0)
				e->entries.at[s.first + s.n++] =
					(struct entry){ first + i, p->weights[i] };
	}
	vec_each (p, &weights->pieces)
		if (p->cut > 0)
			e->entries.at[s.first + s.n + s.n_cuts++] =
				(struct entry){ c->model->classes.at[p->class_id].first_term,
						p->cut };
	e->entries.n += s.n + s.n_cuts;
	for (size_t i = 0; i < c->channels->list.n; i++)
		e->counts.at[e->counts.n++] =
			channels_count(c->channels, i, weights->sample.values);
	*(rare ? &c->rare_cost : &c->even_cost) += cost_of(&s);
	return vec_push(&e->samples, s);
}

static void note_idle(struct sample_picker *c)
{
	const struct timeline_sample *s = &c->weights.sample;

	for (size_t i = 0; i < c->channels->list.n && s->end_ns > s->start_ns; i++) {
		double count = channels_count(c->channels, i, s->values);
		struct idle *idle = &c->idle[i];
		uint64_t place = idle->seen;

		if (isnan(count))
			continue;
		if (++idle->seen > IDLE_SAMPLES)
			place = scramble(idle->seen) % idle->seen;
		if (place < IDLE_SAMPLES)
			idle->rates[place] = count / (double)(s->end_ns - s->start_ns);
	}
}

static int rising(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* The lower quartile: an idle sample just after a launch still holds some of its traffic. */
static double usual_rate(struct idle *idle)
{
	size_t n = MIN(idle->seen, IDLE_SAMPLES);

	if (n < LEAST_IDLE_SAMPLES)
		return 0;
	qsort(idle->rates, n, sizeof(idle->rates[0]), rising);
	return idle->rates[n / 4];
}

static bool holds_first_launch(struct sample_picker *c)
{
	const struct launch_stats *stats = &c->model->stats;
	const struct timeline_sample *s = &c->weights.sample;

	while (c->next_first < stats->firsts.n &&
	       stats->firsts.at[c->next_first].end_ns < s->start_ns - DRIFT_NS)
		c->next_first++;
	return c->next_first < stats->firsts.n &&
	       stats->firsts.at[c->next_first].start_ns < s->end_ns + DRIFT_NS;
}

/* The empty samples of a gap are wanted, as nothing else takes the walk past its launches. */
static bool wants_sample(void *context)
{
	struct sample_picker *c = context;

	c->number += c->weights.joined ? 1 : 2;
	return c->drop_mask < SKIPPING_MASK || !c->weights.sample.values ||
	       is_chosen(c, c->number) || (c->rare_cost <= c->budget && holds_first_launch(c));
}

static int add_sample(struct sample_picker *c)
{
	uint32_t flags = c->weights.sample.flags;
	bool rare;

	if (flags & SAMPLE_UNTRACED)
		return 0;
	if (!c->weights.pieces.n) {
		if (!(flags & SAMPLE_SHARED))
			note_idle(c);
		return 0;
	}
	rare = holds_rare_class(c);
	if ((rare || is_chosen(c, c->number)) && keep(c, rare) < 0)
		return -ENOMEM;
	if (c->even_cost > c->budget)
		halve(c);
	return 0;
}

int fit_samples_run(struct fit_samples *e, const struct timeline *timeline,
		    const struct model *model, const struct channels *channels, struct error *err)
{
	struct sample_picker c = {
		.out = e,
		.model = model,
		.channels = channels,
		.budget = BASE_ENTRIES + CLASS_ENTRIES * model->classes.n,
		.class_samples = calloc(model->classes.n + 1, 1),
		.idle = calloc(channels->list.n, sizeof(struct idle)),
	};
	int rc = sample_weights_open(&c.weights, timeline, model, class_as_accumulator, &c, err);

	c.weights.wants = wants_sample;
	if (rc >= 0 &&
	    (!c.class_samples || !c.idle || vec_resize(&e->idle_rates, channels->list.n) < 0))
		rc = error_no_memory(err);
	while (rc >= 0 && (rc = sample_weights_next(&c.weights, err)) > 0)
		if (add_sample(&c) < 0)
			rc = error_no_memory(err);
	for (size_t i = 0; rc >= 0 && i < channels->list.n; i++)
		e->idle_rates.at[i] = usual_rate(&c.idle[i]);
	sample_weights_close(&c.weights);
	free(c.class_samples);
	free(c.idle);
	return rc;
}

void fit_samples_free(struct fit_samples *e)
{
	vec_free(&e->samples);
	vec_free(&e->entries);
	vec_free(&e->counts);
	vec_free(&e->idle_rates);
}
