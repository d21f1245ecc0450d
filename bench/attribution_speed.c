/* attribution_speed.c LAUNCHES KERNELS COUNTERS STREAMS: time and memory, without any file. */
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

#include "analysis/attribution/attribution.h"
#include "analysis/fit/fit.h"
#include "analysis/math/simd.h"
#include "base/error.h"

#define BATCH 1024
#define MAX_COUNTERS 64
#define INTERVAL_NS 1000000
#define GAP_NS 1000
#define SHORTEST_NS 2000
#define SPREAD_NS 16000
#define JITTER_NS 128

/* The kernels come in a circle. With two streams, each starts halfway through the one before. */
struct cursor {
	uint64_t number;
	uint32_t kernel;
	int64_t now_ns;
};

struct source {
	uint64_t launches, kernels, counters, streams;
	struct cursor cursor;
	struct timeline_launch batch[BATCH];
	struct timeline_sample *samples;
	double *values;
	size_t n_samples, next_sample;
};

static struct timeline_launch next_launch(const struct source *s, struct cursor *c)
{
	uint32_t k = c->kernel;
	int64_t ns = SHORTEST_NS +
		     (int64_t)(scramble(k) % SPREAD_NS + scramble(c->number++) % JITTER_NS);
	struct timeline_launch launch = { .start_ns = c->now_ns,
					  .end_ns = c->now_ns + ns,
					  .name = k,
					  .row = k,
					  .variant = k,
					  .group = k };

	c->now_ns += (s->streams > 1 ? ns / 2 : ns) + GAP_NS;
	c->kernel = k + 1 == s->kernels ? 0 : k + 1;
	return launch;
}

static void add_counts(struct source *s, const struct timeline_launch *l)
{
	for (int64_t i = l->start_ns / INTERVAL_NS; i <= l->end_ns / INTERVAL_NS; i++) {
		int64_t ns =
			MIN(l->end_ns, (i + 1) * INTERVAL_NS) - MAX(l->start_ns, i * INTERVAL_NS);
		uint64_t bits = scramble(~(uint64_t)l->row);

		for (size_t c = 0; c < s->counters; c++)
			s->values[(size_t)i * s->counters + c] +=
				(double)ns * (double)(bits >> c & 255);
		s->n_samples = MAX(s->n_samples, (size_t)i + 1);
	}
}

static bool make_samples(struct source *s)
{
	size_t most =
		s->launches * (SHORTEST_NS + SPREAD_NS + JITTER_NS + GAP_NS) / INTERVAL_NS + 2;
	struct cursor c = { 0 };

	s->samples = calloc(most, sizeof(*s->samples));
	s->values = calloc(most * s->counters, sizeof(*s->values));
	if (!s->samples || !s->values)
		return false;
	while (c.number < s->launches) {
		struct timeline_launch launch = next_launch(s, &c);

		add_counts(s, &launch);
	}
	for (size_t i = 0; i < s->n_samples; i++)
		s->samples[i] = (struct timeline_sample){ (int64_t)i * INTERVAL_NS,
							  (int64_t)(i + 1) * INTERVAL_NS, 0,
							  s->values + i * s->counters };
	return true;
}

static int rewind_source(void *context, bool samples, struct error *err)
{
	struct source *s = context;

	(void)samples, (void)err;
	s->cursor = (struct cursor){ 0 };
	s->next_sample = 0;
	return 0;
}

static int next_launches(void *context, const struct timeline_launch **at, size_t *n,
			 struct error *err)
{
	struct source *s = context;

	(void)err;
	for (*n = 0; *n < BATCH && s->cursor.number < s->launches; ++*n)
		s->batch[*n] = next_launch(s, &s->cursor);
	*at = s->batch;
	return 0;
}

static int next_samples(void *context, const struct timeline_sample **at, size_t *n,
			struct error *err)
{
	struct source *s = context;

	(void)err;
	*at = s->samples + s->next_sample;
	*n = MIN(BATCH, s->n_samples - s->next_sample);
	s->next_sample += *n;
	return 0;
}

static double peak_megabytes(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)usage.ru_maxrss / 1024;
}

int main(int argc, char **argv)
{
	static struct source s;
	uint64_t *numbers[] = { &s.launches, &s.kernels, &s.counters, &s.streams };
	struct counter_record counters[MAX_COUNTERS];
	struct timeline timeline = { &s, rewind_source, next_launches, next_samples, NULL };
	struct fit fit;
	struct attribution result;
	struct error err;
	double before_mb;
	clock_t start;

	for (int i = 1; i < argc && argc == 1 + ARRAY_SIZE(numbers); i++)
		*numbers[i - 1] = (uint64_t)strtod(argv[i], NULL);
	if (!s.kernels || !s.counters || s.counters > MAX_COUNTERS || !make_samples(&s)) {
		fprintf(stderr, "usage: %s LAUNCHES KERNELS COUNTERS STREAMS\n", argv[0]);
		return 2;
	}
	for (size_t c = 0; c < s.counters; c++)
		counters[c] = (struct counter_record){ "count", "", COUNTER_WORK, "" };
	before_mb = peak_megabytes();
	start = clock();
	if (fit_solve(&fit, &(struct fit_setup){ .counters = counters, .n_counters = s.counters },
		      &timeline, &err) < 0 ||
	    attribution_apply(&result, &fit, &(struct attribution_setup){ 0 }, &timeline, &err) <
		    0) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}
	printf("%zu classes: %.2f s of CPU, %.0f MB\n", fit.model.classes.n,
	       (double)(clock() - start) / CLOCKS_PER_SEC, peak_megabytes() - before_mb);
	attribution_free(&result);
	fit_free(&fit);
	return 0;
}
