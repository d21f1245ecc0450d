#include "report/cost/slow_steps.h"

#include <math.h>
#include <string.h>

#include "analysis/common/median.h"
#include "base/error.h"
#include "report/cost/pace.h"
#include "report/each_sample.h"
#include "report/report.h"
#include "report/steps.h"

#define SLOW_FACTOR 1.25
#define IDLE_PACE 0.02 /* of the usual one */
#define PIECE_SAMPLES 20
#define PIECE_WITHOUT_STEP_NS (100.0 * NS_PER_MS)
/* Ranks wait for each other, so a few GPUs show the stalls of all. */
#define MOST_GPUS 8

struct search {
	struct slow_steps *out;
	const struct report *r;
	struct pace pace;
	int gpu;
	double steps_in_piece, piece_ns, usual_pace;
	struct slow_episode present; /* `steps` is 0 while there is none */
};

/* The median over the tiles of a piece's length in which the GPU worked. 0 without any. */
static int find_usual_pace(struct search *s)
{
	size_t width = (size_t)fmax(round(s->piece_ns / (double)s->pace.bin_ns), 1);
	VEC(double) paces = { 0 };
	double most = 0;
	size_t busy = 0;
	int rc = 0;

	for (size_t first = 0; first + width <= s->pace.bins.n && rc == 0; first += width) {
		double work = 0, covered_ns = 0;

		for (size_t i = first; i < first + width; i++) {
			work += s->pace.bins.at[i].work;
			covered_ns += s->pace.bins.at[i].covered_ns;
		}
		if (covered_ns > s->piece_ns / 2) {
			rc = vec_push(&paces, work / covered_ns);
			most = fmax(most, work / covered_ns);
		}
	}
	vec_each (pace, &paces)
		if (*pace > IDLE_PACE * most)
			paces.at[busy++] = *pace;
	s->usual_pace = busy > 0 ? median_of(paces.at, busy) : 0;
	vec_free(&paces);
	return rc;
}

static void remove_episode(struct slow_steps *out, size_t index)
{
	memmove(&out->list[index], &out->list[index + 1],
		(--out->count - index) * sizeof(*out->list));
}

/* Of episodes at the same time on several GPUs, the worst stands for all. */
static void end_episode(struct search *s)
{
	struct slow_episode e = s->present;
	struct slow_steps *out = s->out;
	size_t place;

	s->present.steps = 0;
	for (size_t i = 0; i < out->count && e.steps > 0; i++) {
		const struct slow_episode *other = &out->list[i];

		if (other->span.from_ns >= e.span.to_ns || other->span.to_ns <= e.span.from_ns)
			continue;
		if (other->lost_ns >= e.lost_ns)
			return;
		remove_episode(out, i--);
	}
	if (e.steps == 0 ||
	    (out->count == SLOW_STEPS_MOST && out->list[out->count - 1].lost_ns >= e.lost_ns))
		return;
	out->count = MIN(out->count + 1, SLOW_STEPS_MOST);
	for (place = out->count - 1; place > 0 && out->list[place - 1].lost_ns < e.lost_ns; place--)
		out->list[place] = out->list[place - 1];
	out->list[place] = e;
}

/* A burst's steps are slower by gputap's own doing, which makes no episode. */
static bool is_slow(const struct search *s, struct span piece)
{
	const struct cost *cost = &s->r->cost;
	double length_ns = (double)(piece.to_ns - piece.from_ns);
	double limit_ns = SLOW_FACTOR * s->piece_ns;

	if (length_ns <= limit_ns)
		return false;
	return cost->bursts == 0 || length_ns > limit_ns * (1 + cost->traced_slowdown.high) ||
	       !(job_traced_ns(s->r->job, piece) > 0);
}

static void add_piece(struct search *s, struct span piece, int64_t stall_ns, bool is_unfinished)
{
	struct slow_episode *e = &s->present;

	if (!is_slow(s, piece)) {
		end_episode(s);
		return;
	}
	if (e->steps == 0)
		*e = (struct slow_episode){ .gpu = s->gpu, .span = piece };
	e->span.to_ns = piece.to_ns;
	e->steps += s->steps_in_piece;
	e->lost_ns += (double)(piece.to_ns - piece.from_ns) - s->piece_ns;
	e->stall_ns = MAX(e->stall_ns, stall_ns);
	e->is_unfinished = is_unfinished;
}

/* The idle time before a program's good end is its teardown; before any other, a hang. */
static bool ended_well(const struct job *job, int gpu)
{
	vec_each (index, &job->gpus.at[gpu].processes)
		if (!job->processes.at[*index].ended || job->processes.at[*index].exit_status != 0)
			return false;
	return true;
}

/* Time without samples counts as usual, so a gap in the counters is no stall. */
static void cut_pieces(struct search *s, int64_t from_ns)
{
	const struct pace *p = &s->pace;
	double piece_work = s->usual_pace * s->piece_ns, work = 0;
	struct span piece = { from_ns, from_ns };
	int64_t idle_ns = 0, stall_ns = 0;
	bool is_teardown;

	for (size_t i = (size_t)((from_ns - p->start_ns) / p->bin_ns); i < p->bins.n; i++) {
		double unsampled_ns = fmax((double)p->bin_ns - p->bins.at[i].covered_ns, 0);
		double more = p->bins.at[i].work + s->usual_pace * unsampled_ns;

		idle_ns = more < IDLE_PACE * s->usual_pace * (double)p->bin_ns ? idle_ns + p->bin_ns
									       : 0;
		stall_ns = MAX(stall_ns, idle_ns);
		work += more;
		piece.to_ns = p->start_ns + (int64_t)(i + 1) * p->bin_ns;
		if (work < piece_work)
			continue;
		add_piece(s, piece, stall_ns, false);
		work = fmod(work, piece_work);
		piece.from_ns = piece.to_ns;
		stall_ns = 0;
	}
	is_teardown =
		ended_well(s->r->job, s->gpu) && s->r->request.span.to_ns >= s->r->job->end_ns;
	s->out->teardown_ns = MIN(s->out->teardown_ns, is_teardown ? stall_ns : 0);
	if (is_teardown)
		piece.to_ns = piece.from_ns;
	add_piece(s, piece, stall_ns, true);
	end_episode(s);
	for (struct slow_episode *e = s->out->list; e < s->out->list + s->out->count; e++)
		if (e->gpu == s->gpu)
			e->searched = (struct span){ from_ns, piece.to_ns };
}

/* A job's start-up is not slow steps. Once the start has been cut off, all time counts. */
static int64_t first_step_ns(const struct search *s, const struct steps_part *part)
{
	const struct pace *p = &s->pace;
	size_t i = 0;

	if (job_lost_its_start(s->r->job))
		return p->start_ns;
	while (i < p->bins.n && p->bins.at[i].work < IDLE_PACE * s->usual_pace * (double)p->bin_ns)
		i++;
	return MAX(p->start_ns + (int64_t)i * p->bin_ns,
		   part && part->count > 0 ? part->span.from_ns : p->start_ns);
}

static int search_gpu(struct slow_steps *out, const struct report *r, int gpu, struct error *err)
{
	const struct steps_part *part = steps_main(r->steps);
	bool has_step = part && part->count > 0 && part->median_ns > 0;
	double step_ns = has_step ? part->median_ns : PIECE_WITHOUT_STEP_NS;
	struct search s = { .out = out, .r = r, .gpu = gpu };
	int rc = pace_read(&s.pace, r->summary, gpu, err);

	/* Most steps ran untraced, and so faster than those that were seen. */
	if (has_step && r->cost.bursts > 0)
		step_ns /= 1 + r->cost.traced_slowdown.value;
	s.steps_in_piece =
		ceil(PIECE_SAMPLES * (double)MAX(s.pace.sample_ns, s.pace.bin_ns) / step_ns);
	s.piece_ns = s.steps_in_piece * step_ns;
	if (rc == 0 && find_usual_pace(&s) < 0)
		rc = error_no_memory(err);
	out->sampled_ns = fmax(out->sampled_ns, s.pace.sampled_ns);
	if (rc == 0 && s.usual_pace > 0) {
		cut_pieces(&s, first_step_ns(&s, part));
		out->usual_ns = step_ns;
		out->has_step = has_step;
	}
	pace_free(&s.pace);
	return rc;
}

/* Counters that go to the same reading are added up. */
static const struct {
	const char *counter;
	enum slow_reading reading;
} sources[] = {
	{ COUNTER_DRAM_READ, SLOW_DRAM },
	{ COUNTER_DRAM_WRITE, SLOW_DRAM },
	{ COUNTER_INSTRUCTIONS, SLOW_INSTRUCTIONS },
	{ COUNTER_SM_CLOCK, SLOW_SM_CLOCK },
	{ COUNTER_POWER, SLOW_POWER },
	{ COUNTER_TEMPERATURE, SLOW_TEMPERATURE },
	{ COUNTER_THROTTLE_POWER, SLOW_POWER_LIMIT },
	{ COUNTER_THROTTLE_HEAT, SLOW_HEAT_LIMIT },
};

struct reading_sums {
	const struct slow_steps *steps;
	const struct job *job;
	int counters[ARRAY_SIZE(sources)];
	/* For each episode, and last for the time outside them. */
	struct level_sum {
		double sum, covered_ns;
	} at[SLOW_STEPS_MOST + 1][ARRAY_SIZE(sources)];
};

static void add_levels(struct reading_sums *sums, size_t row, const struct checked_sample *sample,
		       int64_t overlap_ns)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources) && overlap_ns > 0; i++) {
		double level =
			sums->counters[i] == JOB_NONE ? NAN : sample->values[sums->counters[i]];

		if (isnan(level))
			continue;
		if (sums->job->counters.at[sums->counters[i]].kind != COUNTER_GAUGE)
			level *= NS_PER_S / (double)(sample->end_ns - sample->start_ns);
		sums->at[row][i].sum += level * (double)overlap_ns;
		sums->at[row][i].covered_ns += (double)overlap_ns;
	}
}

static int64_t time_within(const struct checked_sample *sample, struct span span)
{
	return MAX(MIN(sample->end_ns, span.to_ns) - MAX(sample->start_ns, span.from_ns), 0);
}

static int add_sample(void *context, const struct checked_sample *sample, struct error *err)
{
	struct reading_sums *sums = context;
	int64_t outside_ns = time_within(sample, sums->steps->list[0].searched);

	(void)err;
	for (size_t i = 0; i < sums->steps->count; i++) {
		const struct slow_episode *e = &sums->steps->list[i];
		int64_t overlap_ns = time_within(sample, e->span);

		if (e->gpu == sample->gpu)
			add_levels(sums, i, sample, overlap_ns);
		outside_ns -= overlap_ns;
	}
	if (sample->gpu == sums->steps->list[0].gpu)
		add_levels(sums, SLOW_STEPS_MOST, sample, outside_ns);
	return 0;
}

static void take_means(double *readings, const struct level_sum *sums)
{
	for (int i = 0; i < SLOW_READINGS; i++)
		readings[i] = NAN;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		double *reading = &readings[sources[i].reading];

		if (sums[i].covered_ns > 0)
			*reading =
				(isnan(*reading) ? 0 : *reading) + sums[i].sum / sums[i].covered_ns;
	}
}

static int describe_episodes(struct slow_steps *out, const struct report *r, struct error *err)
{
	struct reading_sums sums = { .steps = out, .job = r->job };
	int rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		sums.counters[i] = job_find_counter(r->job, sources[i].counter);
	for (size_t i = 0; i < out->count && rc == 0; i++) {
		struct slow_episode *e = &out->list[i];
		size_t first = 0;

		while (out->list[first].gpu != e->gpu)
			first++;
		if (first == i)
			rc = each_sample_of(r->summary, e->gpu, add_sample, &sums, err);
		take_means(e->readings, sums.at[i]);
		e->traced_share =
			job_traced_ns(r->job, e->span) / (double)(e->span.to_ns - e->span.from_ns);
	}
	take_means(out->usual_readings, sums.at[SLOW_STEPS_MOST]);
	return rc;
}

int slow_steps_build(struct slow_steps **out, const struct report *r, struct error *err)
{
	size_t gpus = r->job->gpus.n;
	int rc = 0;

	if (r->job->keep_ns <= 0)
		return 0;
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return error_no_memory(err);
	(*out)->gpus = MIN(gpus, MOST_GPUS);
	(*out)->teardown_ns = INT64_MAX;
	for (size_t i = 0; i < (*out)->gpus && rc == 0; i++)
		rc = search_gpu(*out, r, (int)(i * gpus / (*out)->gpus), err);
	return rc < 0 ? rc : describe_episodes(*out, r, err);
}
