#include "report/cost/pace.h"

#include <math.h>

#include "base/error.h"
#include "report/each_sample.h"
#include "report/summary.h"

#define SHORTEST_BIN_NS (250 * NS_PER_US)
#define MOST_BINS (1 << 21)
#define LEAST_DRAM_BYTES_PER_S 1e9
#define OWN_DRAM_BYTES_PER_S 1e10
#define LEAST_COVERAGE 0.5

struct pace_reading {
	struct pace *pace;
	int counters[2]; /* summed; the second may be JOB_NONE */
	double samples;
};

static int add_sample(void *context, const struct checked_sample *sample, struct error *err)
{
	struct pace_reading *r = context;
	struct pace *p = r->pace;
	double work = sample->values[r->counters[0]];
	int64_t from_ns = sample->start_ns - p->start_ns, to_ns = sample->end_ns - p->start_ns;

	(void)err;
	if (r->counters[1] != JOB_NONE)
		work += sample->values[r->counters[1]];
	if (sample->source != SOURCE_PM || (sample->flags & SAMPLE_SHARED) || !(work >= 0))
		return 0;
	r->samples++;
	p->sampled_ns += (double)(to_ns - from_ns);
	for (int64_t i = MAX(from_ns, 0) / p->bin_ns;
	     i < (int64_t)p->bins.n && i * p->bin_ns < to_ns && from_ns < to_ns; i++) {
		int64_t part_ns = MIN(to_ns, (i + 1) * p->bin_ns) - MAX(from_ns, i * p->bin_ns);

		p->bins.at[i].work += (float)(work * (double)part_ns / (double)(to_ns - from_ns));
		p->bins.at[i].covered_ns += (float)part_ns;
	}
	return 0;
}

static double rate_of(const struct summary *s, int gpu, int counter)
{
	const struct summary_total *totals = s->gpus.at[gpu].totals;

	if (counter == JOB_NONE || !totals || totals[counter].covered_ns <= 0)
		return 0;
	return totals[counter].total / (double)totals[counter].covered_ns * NS_PER_S;
}

static bool choose_counters(struct pace_reading *r, const struct summary *s, int gpu)
{
	int read = job_find_counter(s->job, COUNTER_DRAM_READ);
	int write = job_find_counter(s->job, COUNTER_DRAM_WRITE);
	int instructions = job_find_counter(s->job, COUNTER_INSTRUCTIONS);
	double read_rate = rate_of(s, gpu, read), write_rate = rate_of(s, gpu, write);

	r->pace->is_programs_own = read_rate + write_rate >= OWN_DRAM_BYTES_PER_S;
	if (read_rate + write_rate < LEAST_DRAM_BYTES_PER_S && rate_of(s, gpu, instructions) > 0) {
		r->counters[0] = instructions;
		r->counters[1] = JOB_NONE;
	} else {
		r->counters[0] = read_rate > 0 ? read : write;
		r->counters[1] = read_rate > 0 && write_rate > 0 ? write : JOB_NONE;
	}
	return rate_of(s, gpu, r->counters[0]) > 0;
}

int pace_read(struct pace *out, const struct summary *s, int gpu, struct error *err)
{
	struct pace_reading r = { .pace = out };
	int64_t length_ns = s->end_ns - s->start_ns;
	int rc;

	*out = (struct pace){ .start_ns = s->start_ns,
			      .bin_ns = MAX(length_ns / MOST_BINS + 1, SHORTEST_BIN_NS) };
	if (length_ns <= 0 || !choose_counters(&r, s, gpu))
		return 0;
	if (vec_resize(&out->bins, (size_t)(length_ns / out->bin_ns + 1)) < 0)
		return error_no_memory(err);
	rc = each_sample_of(s, gpu, add_sample, &r, err);
	out->sample_ns = r.samples > 0 ? (int64_t)(out->sampled_ns / r.samples) : 0;
	return rc;
}

void pace_free(struct pace *p)
{
	vec_free(&p->bins);
}

double pace_mean(const struct pace *p, struct span span)
{
	int64_t first = MAX(span.from_ns - p->start_ns, 0) / p->bin_ns;
	int64_t end = MIN((span.to_ns - p->start_ns) / p->bin_ns + 1, (int64_t)p->bins.n);
	double work = 0, covered_ns = 0;

	for (int64_t i = first; i < end; i++) {
		work += p->bins.at[i].work;
		covered_ns += p->bins.at[i].covered_ns;
	}
	return covered_ns > 0 ? work / covered_ns : NAN;
}

/* The weights are a Hann window, which all but cancels a ripple of two or more periods. */
double pace_within(const struct pace *p, struct span span)
{
	int64_t first = MAX(span.from_ns - p->start_ns + p->bin_ns - 1, 0) / p->bin_ns;
	int64_t end = MIN((span.to_ns - p->start_ns) / p->bin_ns, (int64_t)p->bins.n);
	double work = 0, covered_ns = 0, whole_ns = 0;

	for (int64_t i = first; i < end; i++) {
		double weight =
			1 - cos(2 * M_PI * ((double)(i - first) + 0.5) / (double)(end - first));

		work += weight * p->bins.at[i].work;
		covered_ns += weight * p->bins.at[i].covered_ns;
		whole_ns += weight * (double)p->bin_ns;
	}
	return covered_ns > LEAST_COVERAGE * whole_ns ? work / covered_ns : NAN;
}
