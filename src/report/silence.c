#include "report/silence.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "metrics/metrics.h"
#include "report/walk.h"

/* Samples and launches agree within about 5 us; the rest allows for a switch of contexts. */
#define EDGE_NS (20 * NS_PER_US)
#define FAULT_KERNEL_NS (200 * NS_PER_US)
#define STUCK_KERNEL_NS (5 * NS_PER_MS)
#define STUCK_MISSES 1e7 /* sectors, far more than any L2 holds */
#define MAX_SILENCES (1 << 20)

/* Counters that a running kernel moves within `within_ns`, the surest first. */
static const struct witness {
	const char *name;
	int64_t within_ns;
} witnesses[] = {
	{ COUNTER_SM_ACTIVE, FAULT_KERNEL_NS },
	{ COUNTER_WARPS_ACTIVE, FAULT_KERNEL_NS },
	{ COUNTER_INSTRUCTIONS, 10 * NS_PER_MS },
	{ COUNTER_L2_SECTORS, 200 * NS_PER_MS },
};

struct listener {
	struct silence_check *survey;
	int places[ARRAY_SIZE(witnesses)];
	struct silence open; /* none while zeros is 0 */
	int64_t shortest_ns;
	uint64_t first_read; /* the counters of the first PM sample */
};

static uint64_t bit_of(size_t counter)
{
	return UINT64_C(1) << MIN(counter, 63);
}

static int end_silence(struct listener *l)
{
	struct silence silence = l->open;

	l->open.zeros = 0;
	if (!silence.zeros || silence.span.to_ns - silence.span.from_ns < l->shortest_ns ||
	    l->survey->silences.n >= MAX_SILENCES)
		return 0;
	return vec_push(&l->survey->silences, silence);
}

static const struct witness *silent_witness(const struct listener *l, const double *values)
{
	for (size_t i = 0; i < ARRAY_SIZE(witnesses); i++)
		if (l->places[i] != JOB_NONE && !isnan(values[l->places[i]]))
			return values[l->places[i]] == 0 ? &witnesses[i] : NULL;
	return NULL;
}

static int listen_to(struct listener *l, const struct walk_item *sample)
{
	struct silence_check *s = l->survey;
	const struct witness *witness = silent_witness(l, sample->values);
	uint64_t moved = 0, read = 0;

	for (size_t i = 0; i < s->job->counters.n; i++) {
		read |= isnan(sample->values[i]) ? 0 : bit_of(i);
		moved |= fabs(sample->values[i]) > 0 ? bit_of(i) : 0;
	}
	if (!l->first_read) {
		l->first_read = read;
		s->all.span.from_ns = sample->start_ns;
	}
	s->all.span.to_ns = sample->end_ns;
	s->rotates |= read != l->first_read;
	if ((!witness || sample->start_ns - l->open.span.to_ns > EDGE_NS) && end_silence(l) < 0)
		return -ENOMEM;
	if (!witness)
		return 0;
	if (!l->open.zeros)
		l->open = (struct silence){ .span.from_ns = sample->start_ns, .zeros = UINT64_MAX };
	l->open.span.to_ns = sample->end_ns;
	l->open.zeros &= ~moved;
	l->shortest_ns = witness->within_ns;
	return 0;
}

static void note_counters(struct silence_check *s, const struct walk_item *sample)
{
	enum sample_source source = (enum sample_source)sample->run->source;

	for (size_t i = 0; i < s->job->counters.n; i++) {
		struct surveyed_counter *counter = &s->counters[i];

		if (isnan(sample->values[i]))
			continue;
		if (!counter->source || source < counter->source)
			counter->source = source;
		counter->sum += fabs(sample->values[i]);
	}
}

int silence_survey(struct silence_check *s, const struct job *job, int gpu, struct span span,
		   struct error *err)
{
	struct walk_query query = { RECORD_BIT(RECORD_SAMPLE), span, gpu, JOB_NONE };
	struct listener l = { .survey = s };
	const struct walk_item *sample;
	struct walk *w = NULL;
	int rc;

	s->job = job;
	s->kernels_until_ns = INT64_MIN;
	s->counters = calloc(job->counters.n + 1, sizeof(*s->counters));
	if (!s->counters)
		return error_no_memory(err);
	for (size_t i = 0; i < ARRAY_SIZE(witnesses); i++)
		l.places[i] = job_find_counter(job, witnesses[i].name);
	rc = walk_open(&w, job, &query, err);
	while (rc >= 0 && (rc = walk_next(w, &sample, err)) > 0) {
		note_counters(s, sample);
		if (sample->run->source == SOURCE_PM && listen_to(&l, sample) < 0)
			rc = error_no_memory(err);
	}
	walk_close(w);
	return rc == 0 && end_silence(&l) < 0 ? error_no_memory(err) : rc;
}

static void charge(struct silence *silence, int64_t start_ns, int64_t end_ns)
{
	start_ns = MAX(start_ns, silence->span.from_ns + EDGE_NS);
	end_ns = MIN(end_ns, silence->span.to_ns - EDGE_NS);
	if (start_ns < end_ns)
		silence->kernel_ns += end_ns - start_ns;
}

void silence_add_kernel(struct silence_check *s, int64_t start_ns, int64_t end_ns)
{
	if (end_ns <= s->kernels_until_ns)
		return;
	start_ns = MAX(start_ns, s->kernels_until_ns);
	s->kernels_until_ns = end_ns;
	charge(&s->all, start_ns, end_ns);
	while (s->reached < s->silences.n && s->silences.at[s->reached].span.to_ns <= start_ns)
		s->reached++;
	for (size_t i = s->reached; i < s->silences.n && s->silences.at[i].span.from_ns < end_ns;
	     i++)
		charge(&s->silences.at[i], start_ns, end_ns);
}

static struct surveyed_counter *find(struct silence_check *s, const char *name)
{
	int place = job_find_counter(s->job, name);

	return place != JOB_NONE && s->counters[place].source ? &s->counters[place] : NULL;
}

static void judge_dram(struct silence_check *s)
{
	struct surveyed_counter *read = find(s, COUNTER_DRAM_READ);
	struct surveyed_counter *write = find(s, COUNTER_DRAM_WRITE);
	const struct surveyed_counter *sectors = find(s, COUNTER_L2_SECTORS);
	const struct surveyed_counter *hits = find(s, COUNTER_L2_HITS);

	if (read && write && sectors && hits && !s->rotates && read->sum + write->sum == 0 &&
	    sectors->sum - hits->sum > STUCK_MISSES)
		read->stuck = write->stuck = true;
}

static void judge_whole_run(struct silence_check *s)
{
	bool any_moved = false;

	for (size_t i = 0; i < s->job->counters.n; i++)
		any_moved |= s->counters[i].source == SOURCE_PM && s->counters[i].sum > 0;
	for (size_t i = 0; i < s->job->counters.n; i++)
		s->counters[i].stuck = s->counters[i].source == SOURCE_PM && !any_moved;
	for (size_t i = 0; i < ARRAY_SIZE(witnesses) && !s->rotates; i++) {
		struct surveyed_counter *counter = find(s, witnesses[i].name);

		if (counter && counter->sum == 0)
			counter->stuck = true;
	}
	judge_dram(s);
}

void silence_judge(struct silence_check *s)
{
	size_t faults = 0;

	vec_each (silence, &s->silences)
		if (silence->kernel_ns >= FAULT_KERNEL_NS)
			s->silences.at[faults++] = *silence;
	s->silences.n = faults;
	s->reached = 0;
	if (s->all.kernel_ns >= STUCK_KERNEL_NS)
		judge_whole_run(s);
}

void silence_mend(struct silence_check *s, int64_t start_ns, const double *values, double *out)
{
	uint64_t zeros = 0;

	while (s->reached < s->silences.n && s->silences.at[s->reached].span.to_ns <= start_ns)
		s->reached++;
	if (s->reached < s->silences.n && s->silences.at[s->reached].span.from_ns <= start_ns)
		zeros = s->silences.at[s->reached].zeros;
	for (size_t i = 0; i < s->job->counters.n; i++)
		out[i] = s->counters[i].stuck || (zeros & bit_of(i)) ? NAN : values[i];
}

void silence_rewind(struct silence_check *s)
{
	s->reached = 0;
}

void silence_free(struct silence_check *s)
{
	free(s->counters);
	vec_free(&s->silences);
}
