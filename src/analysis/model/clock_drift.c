#include "analysis/model/clock_drift.h"

#include <math.h>

#include "base/error.h"
#include "base/macros.h"

#define TICK_NS 32
#define ROUNDING_NS 1.5 /* a step is between two times that were each rounded */
#define ROUNDING_SD_NS 0.41
#define MOST_REST_NS 12.0   /* a step that may be further from what is expected has no sure count */
#define MOST_RATE 60e-6	    /* by which ticks and host time differ */
#define RATE_CHANGE 6e-6    /* by which two calibrations differ, at the most */
#define NEW_RATE 0.4e-6	    /* two blocks this far off the span's rate begin a new span */
#define BLOCK_NS 2e7	    /* a block ends when it is this long, */
#define BLOCK_ERROR 0.07e-6 /* and its rate this sure, */
#define PAUSE_NS 100000000  /* or at a pause. Such a pause in the samples ends a window */
#define LEAST_BLOCK_NS 1e6  /* a miss ends a block of this length, and counts against a shorter */
#define MOST_MISSES 2
#define HITS_PER_MISS 9	       /* with fewer, what lies on ticks does so by chance */
#define HOPELESS_MISSES 100000 /* after this many, that verdict stands */
#define SHORT_STEP_NS 16000
#define LONGEST_SAMPLE_NS 2.1e6
#define CALIBRATION_NS INT64_C(3950000000) /* from one calibration to the jump at the next */
#define CALIBRATION_SLACK_NS 500000000
#define MOST_OFFSET_NS 1e5

/* The samples' clock. */
struct sample_clock {
	VEC(struct tick_sum) sums; /* each from the first sample up to its to_ns */
	VEC(int64_t) windows;	   /* their starts */
};

static double rate_of(const struct tick_sum *s)
{
	return s->rest_ns / s->ns;
}

/* Rounding cancels between successive steps, so only the ends of each run of them count. */
static double rate_error(const struct tick_sum *s)
{
	return s->ns > 0 ? ROUNDING_SD_NS * sqrt(1.0 + s->breaks + s->misses) / s->ns : INFINITY;
}

static void add_sum(struct tick_sum *sum, const struct tick_sum *more)
{
	sum->to_ns = MAX(sum->to_ns, more->to_ns);
	sum->ns += more->ns;
	sum->rest_ns += more->rest_ns;
	sum->breaks += more->breaks + more->misses + 1;
}

static bool is_on_ticks(const struct tick_sum *block)
{
	return block->ns > 0 && block->misses <= MOST_MISSES;
}

static int64_t nearest_rest(int64_t step_ns)
{
	return ((step_ns + TICK_NS / 2) & (TICK_NS - 1)) - TICK_NS / 2;
}

/* What a step leaves over from whole ticks, taken as near as can be to what `rate` leaves. */
static int64_t rest_of(int64_t step_ns, double rate)
{
	int64_t expected_ns = (int64_t)(rate * (double)step_ns);

	return expected_ns + nearest_rest(step_ns - expected_ns);
}

/* The better the rate is known, the longer the steps whose ticks can be counted. */
static void expect_rate(struct process_clock *p)
{
	double tolerance = RATE_CHANGE + 3 * rate_error(&p->block);

	if (is_on_ticks(&p->block) && tolerance < MAX(p->tolerance, 1.1 * RATE_CHANGE)) {
		p->tolerance = tolerance;
		p->rate = rate_of(&p->block);
	}
}

static int end_block(struct process_clock *p, int64_t next_ns, bool miss)
{
	struct tick_sum block = p->block;

	expect_rate(p);
	p->block = (struct tick_sum){ .from_ns = next_ns, .to_ns = next_ns, .after_miss = miss };
	return is_on_ticks(&block) ? vec_push(&p->blocks, block) : 0;
}

static int add_step(struct process_clock *p, int64_t ns, bool is_start)
{
	struct tick_sum *b = &p->block;
	int64_t step_ns = ns - b->to_ns;
	double step = (double)step_ns, allowed_ns = p->tolerance * fabs(step), rest;

	if (allowed_ns > MOST_REST_NS) {
		if (is_start && step_ns > PAUSE_NS)
			return end_block(p, ns, false);
		expect_rate(p);
		b->breaks++;
	} else if (rest = (double)rest_of(step_ns, p->rate),
		   fabs(rest - p->rate * step) <= allowed_ns + ROUNDING_NS) {
		b->ns += step;
		b->rest_ns += rest;
		p->hits++;
	} else {
		p->misses++;
		if (b->ns >= LEAST_BLOCK_NS)
			return end_block(p, ns, true);
		/* The expected rate may itself be what is wrong. */
		if (++b->misses > MOST_MISSES) {
			p->rate = 0;
			p->tolerance = MOST_RATE;
			return end_block(p, ns, true);
		}
	}
	b->to_ns = ns;
	return is_start && b->ns >= BLOCK_NS && rate_error(b) <= BLOCK_ERROR
		       ? end_block(p, ns, false)
		       : 0;
}

static bool is_off_ticks(const struct process_clock *p)
{
	return p->hits < HITS_PER_MISS * p->misses;
}

/* The common case is a step so short that any rate leaves under a nanosecond over. */
static inline int add_time(struct process_clock *p, int64_t ns, bool is_start)
{
	struct tick_sum *b = &p->block;
	int64_t step_ns = ns - b->to_ns, rest_ns = nearest_rest(step_ns);

	if (llabs(step_ns) > SHORT_STEP_NS || llabs(rest_ns) > 1 || b->ns >= BLOCK_NS)
		return add_step(p, ns, is_start);
	b->ns += (double)step_ns;
	b->rest_ns += (double)rest_ns;
	b->to_ns = ns;
	p->hits++;
	return 0;
}

int clock_drift_add(struct clock_drift *d, const struct timeline_launch *launch)
{
	struct process_clock *p;

	if (launch->process >= d->processes.n &&
	    vec_resize(&d->processes, (size_t)launch->process + 1) < 0)
		return -ENOMEM;
	p = &d->processes.at[launch->process];
	if (p->misses > HOPELESS_MISSES && is_off_ticks(p))
		return 0;
	if (p->tolerance == 0) {
		p->tolerance = MOST_RATE;
		p->block.from_ns = p->block.to_ns = launch->start_ns;
	}
	return add_time(p, launch->start_ns, true) < 0 ? -ENOMEM
						       : add_time(p, launch->end_ns, false);
}

/* A sample is long enough to gain a whole tick, so the launches' rate tells which rest is meant. */
static int add_sample(struct sample_clock *c, const struct timeline_sample *s, double rate)
{
	struct tick_sum *last = &c->sums.at[c->sums.n - 1];
	int64_t ns = s->end_ns - s->start_ns;
	double rest = (double)rest_of(ns, rate);

	if ((!c->windows.n || s->start_ns - last->to_ns > PAUSE_NS) &&
	    vec_push(&c->windows, s->start_ns) < 0)
		return -ENOMEM;
	if (c->sums.n == 1 || (double)(s->start_ns - last->from_ns) > BLOCK_NS) {
		struct tick_sum next = *last;

		next.from_ns = s->start_ns;
		if (vec_push(&c->sums, next) < 0)
			return -ENOMEM;
		last = &c->sums.at[c->sums.n - 1];
	}
	last->to_ns = s->end_ns;
	if ((double)ns > LONGEST_SAMPLE_NS)
		return 0;
	if (fabs(rest - rate * (double)ns) > RATE_CHANGE * (double)ns + ROUNDING_NS) {
		last->misses++;
	} else {
		last->ns += (double)ns;
		last->rest_ns += rest;
	}
	return 0;
}

static int read_samples(struct sample_clock *c, const struct timeline *t, double rate,
			struct error *err)
{
	const struct timeline_sample *samples;
	size_t n = 1;
	int rc = t->rewind(t->context, true, err);

	if (rc >= 0 && vec_resize(&c->sums, 1) < 0)
		return error_no_memory(err);
	while (rc >= 0 && n) {
		rc = t->next_samples(t->context, &samples, &n, err);
		for (size_t i = 0; rc >= 0 && i < n; i++)
			if (add_sample(c, &samples[i], rate) < 0)
				rc = error_no_memory(err);
	}
	return rc;
}

/* The last sum that begins by then. */
static const struct tick_sum *sum_at(const struct sample_clock *c, int64_t ns)
{
	size_t low = 0, high = c->sums.n;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(c->sums.at[middle].from_ns <= ns ? &low : &high) = middle;
	}
	return &c->sums.at[low];
}

static struct tick_sum samples_within(const struct sample_clock *c, const struct tick_sum *span)
{
	const struct tick_sum *first = sum_at(c, span->from_ns), *last = sum_at(c, span->to_ns);

	first -= first != c->sums.at;
	return (struct tick_sum){ .ns = last->ns - first->ns,
				  .rest_ns = last->rest_ns - first->rest_ns,
				  .misses = last->misses - first->misses };
}

/*
 * A window's first calibration came before its first launch. The next calibration tells when;
 * without one it was at some time since the window began.
 */
static void find_anchor(struct drift_span *s, int64_t window_ns, bool recalibrated)
{
	int64_t unknown_ns = MIN(MAX(s->from_ns - window_ns, 0),
				 MAX(CALIBRATION_NS - (s->to_ns - s->from_ns), 0));

	if (recalibrated && s->rate_error < NEW_RATE / 4) {
		s->anchor_ns = MIN(s->from_ns, s->to_ns - CALIBRATION_NS);
	} else {
		s->anchor_ns = s->from_ns - unknown_ns / 2;
		s->error_ns = fabs(s->rate) * (double)unknown_ns / 2;
	}
}

/* `window_ns` is the start of the window if the span is the first in it, and else NULL. */
static int add_span(struct process_clock *p, const struct sample_clock *c,
		    const struct tick_sum *launches, const int64_t *window_ns, bool recalibrated)
{
	struct tick_sum samples = samples_within(c, launches);
	struct drift_span s = { launches->from_ns,
				launches->to_ns,
				launches->from_ns,
				0,
				0,
				2 * hypot(rate_error(launches), rate_error(&samples)) };

	if (!(s.rate_error < RATE_CHANGE / 2) ||
	    samples.misses * BLOCK_NS > MOST_MISSES * samples.ns)
		return 0;
	s.rate = rate_of(launches) - rate_of(&samples);
	if (fabs(s.rate) < s.rate_error)
		s.rate = 0;
	if (s.to_ns - s.from_ns > CALIBRATION_NS + CALIBRATION_SLACK_NS) {
		/* It holds calibrations that left no trace, so the drift never added up. */
		s.error_ns = (fabs(s.rate) + s.rate_error) * CALIBRATION_NS;
		s.rate = s.rate_error = 0;
	} else if (window_ns) {
		find_anchor(&s, *window_ns, recalibrated);
	}
	return vec_push(&p->spans, s);
}

static bool differs(const struct tick_sum *span, const struct tick_sum *block)
{
	return fabs(rate_of(block) - rate_of(span)) >
	       MAX(NEW_RATE, 4 * hypot(rate_error(span), rate_error(block)));
}

/*
 * A calibration shows as a new rate, or as a jump in the times when one is due. The first of a
 * window, whose rate is the worst, is taken to end when it is overdue even without either.
 */
static bool is_recalibrated(const struct tick_sum *span, const struct tick_sum *block, bool first,
			    bool last)
{
	int64_t age_ns = block->from_ns - span->from_ns;

	if ((block->after_miss && age_ns > CALIBRATION_NS - CALIBRATION_SLACK_NS) ||
	    (first && age_ns > CALIBRATION_NS + PAUSE_NS))
		return true;
	return differs(span, block) && (last ? block->after_miss : differs(span, block + 1));
}

/* A window's first launch may come a little before its first sample. */
static const int64_t *window_of(const struct sample_clock *c, const int64_t *window,
				const struct tick_sum *block)
{
	while (window + 1 < c->windows.at + c->windows.n && window[1] - PAUSE_NS <= block->from_ns)
		window++;
	return window;
}

static int find_spans(struct process_clock *p, const struct sample_clock *c)
{
	const struct tick_sum *block = p->blocks.at, *end = block + p->blocks.n;
	const int64_t *window = window_of(c, c->windows.at, block);
	struct tick_sum span = *block;
	bool first = true;

	while (++block < end) {
		bool paused = block->from_ns - span.to_ns > PAUSE_NS;
		const int64_t *next = paused ? window_of(c, window, block) : window;

		if (next == window && !is_recalibrated(&span, block, first, block + 1 == end)) {
			add_sum(&span, block);
			continue;
		}
		if (add_span(p, c, &span, first ? window : NULL, !paused) < 0)
			return -ENOMEM;
		span = *block;
		first = paused;
		window = next;
	}
	return add_span(p, c, &span, first ? window : NULL, false);
}

int clock_drift_finish(struct clock_drift *d, const struct timeline *timeline, struct error *err)
{
	struct sample_clock samples = { 0 };
	struct tick_sum all = { 0 };
	int rc = 0;

	vec_each (p, &d->processes) {
		if (end_block(p, 0, false) < 0)
			return error_no_memory(err);
		if (is_off_ticks(p))
			p->blocks.n = 0;
		vec_each (block, &p->blocks)
			add_sum(&all, block);
	}
	if (rate_error(&all) < RATE_CHANGE / 4)
		rc = read_samples(&samples, timeline, rate_of(&all), err);
	vec_each (p, &d->processes) {
		if (rc >= 0 && samples.windows.n && p->blocks.n && find_spans(p, &samples) < 0)
			rc = error_no_memory(err);
		vec_free(&p->blocks);
	}
	vec_free(&samples.sums);
	vec_free(&samples.windows);
	return rc;
}

void clock_drift_free(struct clock_drift *d)
{
	vec_each (p, &d->processes) {
		vec_free(&p->spans);
		vec_free(&p->blocks);
	}
	vec_free(&d->processes);
}

/* The last span that begins by the end of `from_ns` to `to_ns` and reaches into that, or NULL. */
static struct drift_span *span_at(const struct clock_drift *d, uint32_t process, int64_t from_ns,
				  int64_t to_ns)
{
	const struct process_clock *p = process < d->processes.n ? &d->processes.at[process] : NULL;
	size_t low = 0, high = p ? p->spans.n : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (p->spans.at[middle].from_ns <= to_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low && from_ns <= p->spans.at[low - 1].to_ns ? &p->spans.at[low - 1] : NULL;
}

struct clock_offset clock_drift_at(const struct clock_drift *d, uint32_t process,
				   const struct timeline_sample *sample)
{
	const struct drift_span *s = span_at(d, process, sample->start_ns - (int64_t)MOST_OFFSET_NS,
					     sample->end_ns + (int64_t)MOST_OFFSET_NS);
	double age_ns;

	if (!s)
		return (struct clock_offset){ 0, NAN };
	age_ns = (double)(MIN(sample->end_ns, s->to_ns) - s->anchor_ns);
	return (struct clock_offset){ (int64_t)(s->rate * age_ns),
				      (float)(s->error_ns + s->rate_error * fabs(age_ns)) };
}

struct clock_age clock_drift_age(const struct clock_drift *d, uint32_t process, int64_t time_ns)
{
	const struct drift_span *s = span_at(d, process, time_ns, time_ns);

	return (struct clock_age){ time_ns, s ? time_ns - s->anchor_ns : 0,
				   s ? (int64_t)s->error_ns : 0, process };
}

/* The first launches may be in no span, since a rate takes some to be found. */
void clock_drift_set_age(struct clock_drift *d, struct clock_age age)
{
	struct drift_span *s = span_at(d, age.process, age.time_ns, age.time_ns);
	int64_t anchor_ns = age.time_ns - age.age_ns;

	if (!s)
		s = span_at(d, age.process, age.time_ns, age.time_ns + PAUSE_NS);
	if (!s || anchor_ns < s->to_ns - (CALIBRATION_NS + CALIBRATION_SLACK_NS))
		return;
	s->anchor_ns = anchor_ns;
	s->error_ns = MAX(s->error_ns, (double)age.error_ns);
}
