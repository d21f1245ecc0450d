#include "analysis/model/sample_weights.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

#define SLOWEST 0.05	    /* a launch never advances at less than this share of its pace alone */
#define CUT_CLOCK_NS 1000.0 /* what the two clocks may differ by at a sample's edge */
#define CUT_SHAPE 0.1	    /* how far a launch strays from its class's course, in launches */
#define MAX_DEAD_SHARE 0.5
#define GAP_STEP_NS 10000000
#define LEAD_NS 2000000 /* is read before a sample, for the clocks and the previous row */

/* A launch that may reach into further samples. */
struct open_launch {
	struct running_launch running; /* owns its partners once it is in the list `open` */
	uint32_t accumulator, class_id;
	size_t passed;			    /* this many partners, moved to the front, have ended */
	int64_t work_start_ns, work_end_ns; /* without the dead time at both ends */
	double alone_ns, partner_ns[MAX_PARTNERS]; /* of that stretch */
};

int sample_weights_open(struct sample_weights *c, const struct timeline *timeline,
			const struct model *model, accumulator_fn *accumulator_of, void *context,
			struct error *err)
{
	int rc;

	*c = (struct sample_weights){ .sample.end_ns = INT64_MIN,
				      .to_ns = INT64_MIN,
				      .model = model,
				      .accumulator_of = accumulator_of,
				      .context = context };
	rc = concurrency_open(&c->concurrency, timeline, true, err);
	return rc < 0 ? rc : concurrency_next(&c->concurrency, &c->waiting, err);
}

void sample_weights_close(struct sample_weights *c)
{
	vec_each (s, &c->open)
		vec_free(&s->running.partners);
	vec_free(&c->open);
	vec_free(&c->pieces);
	vec_free(&c->places);
	concurrency_close(&c->concurrency);
}

static struct piece *piece_for(struct sample_weights *c, uint32_t accumulator, uint32_t class_id)
{
	struct piece *p;

	if (accumulator >= c->places.n && vec_resize(&c->places, (size_t)accumulator + 1) < 0)
		return NULL;
	if (c->places.at[accumulator] < c->pieces.n) {
		p = &c->pieces.at[c->places.at[accumulator]];
		if (p->accumulator == accumulator)
			return p;
	}
	if (vec_reserve(&c->pieces, c->pieces.n + 1) < 0)
		return NULL;
	c->places.at[accumulator] = (uint32_t)c->pieces.n;
	p = &c->pieces.at[c->pieces.n++];
	p->accumulator = accumulator;
	p->class_id = class_id;
	p->ns = p->launches = 0;
	p->beside_ns = p->sliced_ns = p->cut = p->weights[0] = 0;
	p->n_weights = 1;
	return p;
}

static void widen(struct piece *p, uint32_t n_weights)
{
	while (p->n_weights < n_weights)
		p->weights[p->n_weights++] = 0;
}

/*
 * Adds the time beside each partner between two times, and returns how long the work done there
 * would have taken alone. With `passed`, later calls skip the partners that have ended.
 */
static double time_alone(const struct model *m, const struct launch_class *k,
			 struct running_launch *f, size_t *passed, int64_t from_ns, int64_t to_ns,
			 double *partner_ns)
{
	struct partner *all = f->partners.at;
	double ns = (double)(to_ns - from_ns), lost_ns = 0;

	if (!k->n_partners || f->known_ns < f->ns)
		return ns;
	for (size_t i = passed ? *passed : 0; i < f->partners.n && all[i].start_ns < to_ns; i++) {
		class_add_time(k, &m->stats, all[i].row,
			       (double)partner_shared_ns(&all[i], from_ns, to_ns), partner_ns);
		if (passed && all[i].end_ns <= to_ns)
			all[i] = all[(*passed)++];
	}
	for (int p = 0; p < k->n_partners; p++)
		lost_ns += k->partners[p].loss * partner_ns[p];
	return MAX(ns - lost_ns, SLOWEST * ns);
}

/* A knot's weight rises from 0 at the knot before it to 1, and is 0 again at the next. */
static void add_knots(float *weights, const struct launch_class *k, double share, float sign)
{
	double before = 0, after, part;
	int i = 0;

	while (i < k->n_knots && k->knots[i] < share)
		before = k->knots[i++];
	after = i < k->n_knots ? k->knots[i] : 1;
	part = (share - before) / (after - before);
	if (i > 0)
		weights[i - 1] += sign * (float)(1 - part);
	if (i < k->n_knots)
		weights[i] += sign * (float)part;
}

static void add_weights(struct piece *p, const struct model *m, struct open_launch *s,
			int64_t from_ns, int64_t to_ns)
{
	const struct launch_class *k = &m->classes.at[s->class_id];
	uint32_t extras = 1U + k->n_slopes, paces = extras + k->n_partners;
	uint32_t knots = paces + k->n_partners;
	double ns = (double)(s->work_end_ns - s->work_start_ns),
	       dead_ns = (double)s->running.ns - ns;
	double inside_ns[MAX_PARTNERS] = { 0 }, done = 1, reached;
	bool whole = from_ns <= s->work_start_ns && to_ns >= s->work_end_ns;

	from_ns = MAX(from_ns, s->work_start_ns);
	to_ns = MIN(to_ns, s->work_end_ns);
	if (to_ns <= from_ns)
		return;
	if (!whole)
		done = time_alone(m, k, &s->running, &s->passed, from_ns, to_ns, inside_ns) /
		       s->alone_ns;
	widen(p, whole ? paces : knots + k->n_knots);
	p->weights[0] += (float)done;
	if (k->n_slopes)
		p->weights[1] += (float)(done * ((s->alone_ns + dead_ns) / k->alone_ns - 1));
	for (int i = 0; i < k->n_partners; i++)
		p->weights[extras + i] += (float)((whole ? s->partner_ns : inside_ns)[i] / k->ns);
	if (whole)
		return;
	for (int i = 0; i < k->n_partners; i++)
		p->weights[paces + i] +=
			(float)((inside_ns[i] - done * s->partner_ns[i]) / s->alone_ns);
	reached = (double)(to_ns - s->work_start_ns) / ns;
	add_knots(p->weights + knots, k, reached, 1);
	add_knots(p->weights + knots, k, (double)(from_ns - s->work_start_ns) / ns, -1);
	if (reached < 1)
		p->cut += (float)(fmin(CUT_CLOCK_NS / ns, 0.5) +
				  CUT_SHAPE * sqrt(reached * (1 - reached)));
}

static int64_t end_of(const struct running_launch *f)
{
	return f->launch.start_ns + f->ns;
}

static void add_busy(struct sample_weights *c, int64_t from_ns, int64_t to_ns)
{
	c->busy_ns += MAX(to_ns - MAX(from_ns, c->busy_until_ns), 0);
	c->busy_until_ns = MAX(c->busy_until_ns, to_ns);
}

static int add_open_launch(struct sample_weights *c, struct open_launch *s)
{
	const struct running_launch *f = &s->running;
	int64_t from_ns = MAX(f->launch.start_ns, c->from_ns);
	int64_t to_ns = MIN(end_of(f), c->to_ns);
	struct piece *p;
	double share;

	if (to_ns <= from_ns)
		return 0;
	p = piece_for(c, s->accumulator, s->class_id);
	if (!p)
		return -ENOMEM;
	share = (double)(to_ns - from_ns) / (double)f->ns;
	p->ns += (double)(to_ns - from_ns);
	p->launches += share;
	p->beside_ns += (float)(share * (double)f->beside_ns);
	p->sliced_ns += (float)(share * (double)f->sliced_ns);
	add_busy(c, from_ns, to_ns);
	if (c->model)
		add_weights(p, c->model, s, from_ns, to_ns);
	return 0;
}

static int begin_launch(struct sample_weights *c, struct running_launch *f, uint32_t accumulator,
			uint32_t class_id)
{
	struct open_launch s = { .running = *f, .accumulator = accumulator, .class_id = class_id };

	double dead = MIN(MAX_DEAD_SHARE * (double)f->ns / (DEAD_HEAD_NS + DEAD_TAIL_NS), 1);

	s.work_start_ns = f->launch.start_ns + (int64_t)(dead * DEAD_HEAD_NS);
	s.work_end_ns = end_of(f) - (int64_t)(dead * DEAD_TAIL_NS);
	if (c->model)
		s.alone_ns = time_alone(c->model, &c->model->classes.at[class_id], f, NULL,
					s.work_start_ns, s.work_end_ns, s.partner_ns);
	if (add_open_launch(c, &s) < 0)
		return -ENOMEM;
	if (end_of(f) <= c->to_ns)
		return 0;
	if (vec_push(&c->open, s) < 0)
		return -ENOMEM;
	memset(&f->partners, 0, sizeof(f->partners));
	return 0;
}

static int add_launch(struct sample_weights *c, struct running_launch *f, struct error *err)
{
	uint32_t class_id = c->model ? model_class_of(c->model, f) : 0, accumulator;
	struct piece *p;
	int rc;

	if (class_id == NO_CLASS)
		return error_say(err, EINVAL, "the launches changed while they were being read");
	rc = c->accumulator_of(c->context, f, class_id, &accumulator, err);
	if (rc < 0 || end_of(f) <= c->from_ns)
		return rc;
	if (f->partners.n || f->launch.start_ns < c->from_ns || end_of(f) > c->to_ns)
		return begin_launch(c, f, accumulator, class_id) < 0 ? error_no_memory(err) : 0;
	/* The common case: alone, and wholly inside. */
	p = piece_for(c, accumulator, class_id);
	if (!p)
		return error_no_memory(err);
	p->ns += (double)f->ns;
	p->launches++;
	p->weights[0]++;
	if (c->model && c->model->classes.at[class_id].n_slopes) {
		widen(p, 2);
		p->weights[1] += (float)f->ns / c->model->classes.at[class_id].alone_ns - 1;
	}
	add_busy(c, f->launch.start_ns, end_of(f));
	return 0;
}

static int add_open_launches(struct sample_weights *c)
{
	size_t kept = 0;
	int rc = 0;

	vec_each (s, &c->open) {
		rc |= add_open_launch(c, s);
		if (end_of(&s->running) > c->to_ns)
			c->open.at[kept++] = *s;
		else
			vec_free(&s->running.partners);
	}
	c->open.n = kept;
	return rc;
}

/* Returns 1, 0 at the end, or -errno. */
static int read_sample(struct sample_weights *c, struct error *err)
{
	const struct timeline *t = c->concurrency.timeline;
	int64_t before_ns = c->sample.end_ns;
	int64_t next_ns;

	if (c->next == c->end && !c->drained) {
		size_t n = 0;
		int rc = t->next_samples(t->context, &c->next, &n, err);

		if (rc < 0)
			return rc;
		c->end = n ? c->next + n : c->next;
		c->drained = n == 0;
	}
	next_ns = c->drained ? INT64_MAX : c->next->start_ns;
	if (c->waiting && next_ns - GAP_STEP_NS > MAX(c->waiting->launch.start_ns, before_ns)) {
		next_ns = MAX(c->waiting->launch.start_ns, before_ns) + GAP_STEP_NS;
		c->sample = (struct timeline_sample){ next_ns, next_ns,
						      SAMPLE_OUTSIDE | SAMPLE_UNTRACED, NULL };
		c->joined = false;
		return 1;
	}
	if (c->drained)
		return 0;
	c->sample = *c->next++;
	c->joined = c->sample.start_ns <= before_ns;
	c->sample.start_ns = MAX(c->sample.start_ns, before_ns);
	c->sample.end_ns = MAX(c->sample.end_ns, c->sample.start_ns);
	return 1;
}

/* Processes take turns on the GPU, so a sample ends by the clock of the one that then runs. */
static void align_end(struct sample_weights *c, uint32_t process)
{
	struct clock_offset offset = { 0, NAN };

	if (c->model)
		offset = clock_drift_at(&c->model->stats.drift, process, &c->sample);
	c->process = process;
	c->clock_error_ns = offset.error_ns;
	c->to_ns = MAX(c->sample.end_ns + offset.ns, c->busy_until_ns);
}

static void align_sample(struct sample_weights *c)
{
	int64_t before_ns = c->to_ns;
	uint32_t process = c->open.n	? c->open.at[0].running.launch.process
			   : c->waiting ? c->waiting->launch.process
					: c->process;

	c->from_ns = c->busy_until_ns = before_ns;
	align_end(c, process);
	if (!c->joined)
		c->from_ns = c->busy_until_ns =
			MAX(c->to_ns - (c->sample.end_ns - c->sample.start_ns), before_ns);
}

/* A sample needs the launches that reach into it, and their partners. */
static int read_wanted_sample(struct sample_weights *c, struct error *err)
{
	int more = read_sample(c, err), rc;
	int64_t reach_ns;

	if (more <= 0 || !c->wants || c->wants(c->context))
		return more;
	do
		more = read_sample(c, err);
	while (more > 0 && !c->wants(c->context));
	if (more <= 0)
		return more;
	c->joined = false;
	reach_ns = 2 * MIN(c->model->stats.longest_ns, INT64_MAX / 4) + LEAD_NS;
	rc = concurrency_skip(&c->concurrency, c->sample.start_ns - reach_ns, err);
	return rc < 0 ? rc : 1;
}

int sample_weights_next(struct sample_weights *c, struct error *err)
{
	int more = read_wanted_sample(c, err);

	if (more <= 0)
		return more;
	c->pieces.n = 0;
	c->busy_ns = 0;
	align_sample(c);
	if (add_open_launches(c) < 0)
		return error_no_memory(err);
	while (c->waiting && c->waiting->launch.start_ns < c->to_ns) {
		int rc;

		if (c->waiting->launch.process != c->process && !c->open.n) {
			align_end(c, c->waiting->launch.process);
			continue;
		}
		rc = add_launch(c, c->waiting, err);
		if (rc >= 0)
			rc = concurrency_next(&c->concurrency, &c->waiting, err);
		if (rc < 0)
			return rc;
	}
	return 1;
}
