#include "report/steady/step_search.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/steps/step_finder.h"
#include "analysis/steps/step_meter.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "report/checks/untraced.h"
#include "report/steady/gap_causes.h"
#include "report/steady/step_range.h"

/*
 * The step of a long run is chosen from its first part, so that only one pass reads all of it. If
 * that step then holds too little of the work, the whole run is searched.
 */
#define FIRST_LOOK_LAUNCHES (1 << 19)
#define ENOUGH_REPEATS 200
#define MAIN_WORK_SHARE 0.5

/* A step with fewer launches may be one loop of several in a benchmark, and must hold more. */
#define MODEL_LAUNCHES 20
#define NEARLY_ALL_WORK 0.8

#define PROFILER_RANGE "ProfilerStep"	  /* PyTorch's profiler marks each step with it */
#define EARLY_WINDOW_NS (100 * NS_PER_MS) /* after its agent's start: it holds the start-up */
#define EDGE_STEPS 2
#define OPENING_STEPS 2 /* of a burst: the one that it opens in, and one that switching delays */
#define SURE_STEPS 5
#define UNEVEN_RATIO 2 /* of the mean step to the median */

struct step_search {
	struct step_source source;
	struct step_range range;
	struct step_finder *finder;
	struct step_marker marker;
	struct step_survey survey;
	struct step_meter meter;
	int64_t seen, look_at; /* launches in this pass; where it may stop */
};

static int find_add(void *context, const struct step_launch *launch, int *shape)
{
	struct step_search *s = context;

	if (*shape < 0 && (*shape = step_finder_shape(s->finder, launch)) < 0)
		return -ENOMEM;
	step_finder_add(s->finder, launch, *shape);
	if (++s->seen < s->look_at)
		return 0;
	if (step_finder_choose(s->finder, &s->marker) && s->marker.repeats >= ENOUGH_REPEATS)
		return 1;
	s->look_at *= 2;
	return 0;
}

static int find_pause(void *context)
{
	step_finder_pause(((struct step_search *)context)->finder);
	return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the visitor's signature
static int survey_add(void *context, const struct step_launch *launch, int *memo)
{
	struct step_search *s = context;

	(void)memo;
	return step_survey_add(&s->survey, launch) < 0 ? -ENOMEM : ++s->seen >= s->look_at;
}

static int survey_pause(void *context)
{
	step_survey_pause(&((struct step_search *)context)->survey);
	return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the visitor's signature
static int measure_add(void *context, const struct step_launch *launch, int *memo)
{
	(void)memo;
	return step_meter_add(context, launch);
}

static int measure_pause(void *context)
{
	return step_meter_pause(context);
}

/* Each of these two returns 1 if there are steps, 0 if not, or -errno. */
static int find_marker(struct step_search *s, struct error *err)
{
	int rc;

	s->seen = 0;
	s->finder = step_finder_new();
	rc = s->finder ? step_source_read(&s->source,
					  &(struct step_visitor){ find_add, find_pause, s, false },
					  err)
		       : error_no_memory(err);
	if (rc == 0) {
		s->look_at = INT64_MAX;
		rc = step_finder_choose(s->finder, &s->marker);
	}
	step_finder_free(s->finder);
	return rc;
}

static int find_limits(struct step_search *s, struct step_limits *limits, struct error *err)
{
	int rc;

	s->seen = 0;
	s->survey = (struct step_survey){ .cutter.marker = &s->marker };
	rc = step_source_read(&s->source,
			      &(struct step_visitor){ survey_add, survey_pause, s, false }, err);
	if (rc >= 0)
		rc = step_survey_limits(&s->survey, limits);
	durations_free(&s->survey.durations);
	return rc;
}

/* Time in which the process was not yet traced tells nothing about its start-up. */
static int skip_untraced(struct step_meter *m, const struct step_source *source, int stream)
{
	struct spans untraced = { 0 };
	int rc = untraced_find_unrecorded(&untraced, source->job, source->query.gpu, stream);

	vec_each (span, &untraced.list)
		if (span->from_ns <= m->begin_ns)
			m->begin_ns = MAX(m->begin_ns, span->to_ns);
	vec_free(&untraced.list);
	return rc;
}

/*
 * A selection holds the start-up if it reaches back to when the process started CUDA, and with it
 * the agent; after an exec it has several. An import does not tell, and is taken to begin with its
 * program.
 */
static int find_begin(struct step_meter *m, const struct step_source *source)
{
	const struct job *job = source->job;

	m->begin_ns = MAX(job->start_ns, source->query.span.from_ns);
	m->holds_start_up = m->begin_ns == job->start_ns && !job_lost_its_start(job);
	vec_each (stream, &job->streams) {
		int64_t start_ns = stream->identity.start_ns + stream->shift_ns;

		if (stream->process != source->query.process ||
		    stream->identity.role != ROLE_AGENT || stream->identity.imported ||
		    stream->windows.n == 0)
			continue;
		m->holds_start_up &= stream->windows.at->start_ns <= start_ns + EARLY_WINDOW_NS;
		if (m->holds_start_up)
			break;
		if (skip_untraced(m, source, (int)(stream - job->streams.at)) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Without limits, all of the time is measured as one. */
static int measure(struct step_search *s, const struct step_limits *limits, struct error *err)
{
	const struct job *job = s->source.job;
	bool lists = job->types & (RECORD_BIT(RECORD_STACK) | RECORD_BIT(RECORD_CALL));
	int rc;

	step_meter_free(&s->meter);
	s->meter = (struct step_meter){ .gaps.lists = lists, .stalls.lists = lists };
	if (find_begin(&s->meter, &s->source) < 0)
		return error_no_memory(err);
	if (limits) {
		s->meter.cutter.marker = &s->marker;
		s->meter.limits = *limits;
	}
	rc = step_source_read(&s->source,
			      &(struct step_visitor){ measure_add, measure_pause, &s->meter, true },
			      err);
	return rc == 0 && step_meter_finish(&s->meter, STEPS_MAX_GAPS) < 0 ? error_no_memory(err)
									   : rc;
}

static int run_passes(struct step_search *s, int64_t look_at, struct error *err)
{
	struct step_limits limits;
	int rc;

	s->look_at = look_at;
	rc = s->source.range ? s->range.cut != RANGE_CUT_NONE : find_marker(s, err);
	if (rc > 0)
		rc = find_limits(s, &limits, err);
	if (rc > 0)
		rc = measure(s, &limits, err);
	else
		s->meter.durations.count = 0;
	return rc == 0 && s->meter.durations.count == 0 ? measure(s, NULL, err) : rc;
}

static double work_share(const struct step_meter *m)
{
	double steady_ns = 0;

	vec_each (row, &m->rows)
		steady_ns += (double)row->steady.time_ns;
	return m->work_ns > 0 ? steady_ns / m->work_ns : 1;
}

/*
 * Steps that hold little of the work would hide the rest, unless that is a model's tuning. Steps of
 * warm-up or with a stall, and the parts of steps at the two ends, do not count against them.
 */
static bool holds_enough(const struct step_meter *m)
{
	double count = (double)m->durations.count, like = (double)(m->left_out - m->other_count);
	double held_ns =
		work_share(m) * m->work_ns * (count + fmin(like, count) + EDGE_STEPS) / count;

	if (m->launches < MODEL_LAUNCHES * m->durations.count)
		return held_ns >= NEARLY_ALL_WORK * m->work_ns;
	return held_ns >= MAIN_WORK_SHARE * m->work_ns ||
	       held_ns >= NEARLY_ALL_WORK * (m->work_ns - m->early_work_ns);
}

/* Returns whether the process has the range, or -errno. */
static int plan_range(struct step_search *s, const char *name, struct error *err)
{
	int rc;

	s->range.name = name;
	s->source.range = &s->range;
	s->marker = (struct step_marker){ .kind = MARKER_GIVEN, .stream = STEP_ANY };
	rc = step_range_plan(&s->source, err);
	return rc < 0 ? rc : s->range.cut != RANGE_CUT_NONE;
}

static int search(struct step_search *s, const char *range, struct error *err)
{
	const struct job *job = s->source.job;
	int rc = 0;

	if (range || (job->imported && (job->types & RECORD_BIT(RECORD_RANGE))))
		rc = plan_range(s, range ? range : PROFILER_RANGE, err);
	if (rc != 0 || range)
		return rc < 0 ? rc : run_passes(s, INT64_MAX, err);
	s->source.range = NULL;
	rc = run_passes(s, FIRST_LOOK_LAUNCHES, err);
	if (rc == 0 && s->look_at != INT64_MAX && work_share(&s->meter) < NEARLY_ALL_WORK)
		rc = run_passes(s, INT64_MAX, err);
	return rc == 0 && s->meter.durations.count > 0 && !holds_enough(&s->meter)
		       ? measure(s, NULL, err)
		       : rc;
}

static void word_doubt(struct buf *out, const struct steps_part *part, const struct step_search *s)
{
	if (s->source.range) {
		if (s->range.cut == RANGE_CUT_HOST_TIME)
			buf_add_text(out, "steps are cut at the host's times, and the GPU may lag");
	} else if (part->count < SURE_STEPS) {
		buf_add_text(out, "few were seen");
	} else if (part->work_share < MAIN_WORK_SHARE) {
		buf_printf(out, "these steps hold only %.0f%% of the launches' time",
			   100 * part->work_share);
	} else if (steps_mean_ns(part) > UNEVEN_RATIO * part->median_ns) {
		buf_printf(out, "most take only about %s, so they may be parts of a longer step",
			   units_time(part->median_ns).text);
	} else if (SURE_STEPS * s->meter.other_count > part->count + SURE_STEPS) {
		buf_printf(out, "%" PRId64 " others have far more or fewer launches",
			   s->meter.other_count);
	} else if (s->marker.inner_period_ns > 0) {
		buf_printf(out, "a period of %s inside it may be the step",
			   units_time(s->marker.inner_period_ns).text);
	}
}

static int describe_steps(struct steps_part *part, const struct step_search *s)
{
	const struct step_meter *m = &s->meter;
	struct buf doubt = { 0 };
	bool failed;

	part->marker = intern_key(&part->strings, (size_t)m->first_name);
	part->count = m->durations.count;
	part->left_out = m->left_out;
	part->typical_start_ns = m->typical_start_ns;
	part->typical_ns = m->typical_ns;
	part->median_ns = durations_quantile(&m->durations, 0.5);
	part->min_ns = (double)m->durations.min_ns;
	part->max_ns = (double)m->durations.max_ns;
	if ((double)part->startup_ns < part->max_ns) /* only the rest of a step */
		part->startup_ns = 0;
	part->other_ns = m->other_ns;
	part->stall_count = m->stalled.count;
	part->stall_ns = m->stalled.ns;
	word_doubt(&doubt, part, s);
	if (doubt.n)
		part->doubt = intern_text(&part->strings, buf_text(&doubt));
	failed = doubt.failed || (doubt.n && !part->doubt);
	buf_free(&doubt);
	return failed ? -ENOMEM : 0;
}

static int by_identity(const void *left, const void *right)
{
	const struct steps_row *a = left, *b = right;

	if (a->name != b->name)
		return strcmp(a->name, b->name);
	if (a->blocks != b->blocks)
		return COMPARE(a->blocks, b->blocks);
	return a->site != b->site ? strcmp(a->site, b->site)
				  : COMPARE(a->is_pageable, b->is_pageable);
}

static int list_rows(struct steps_part *part, const struct step_search *s)
{
	for (size_t i = 0; i < s->meter.rows.n; i++) {
		const struct step_row_key *key = step_source_row(&s->source, (int)i);
		const struct step_row *sums = &s->meter.rows.at[i].steady;
		struct steps_row row = {
			.name = intern_key(&part->strings, (size_t)key->name),
			.kind = (enum launch_kind)key->kind,
			.blocks = key->blocks,
			.site = intern_key(&part->strings, (size_t)key->site),
			.is_pageable = key->is_pageable,
			.launches = sums->launches,
			.time_ns = sums->time_ns,
			.bytes = launch_is_copy(key->kind) ? sums->size : 0,
		};

		if (row.launches > 0 && vec_push(&part->rows, row) < 0)
			return -ENOMEM;
	}
	vec_sort(&part->rows, by_identity);
	return 0;
}

/* If a burst opened on the running loop, start-up was last seen where the burst before ended. */
static int64_t end_of_start_up_ns(const struct steps_part *part, const struct step_search *s)
{
	const struct job_process *process = &s->source.job->processes.at[part->process];
	int64_t shift_ns = job_shift_ns(s->source.job, process->host);

	for (size_t i = 1; i < process->bursts.n; i++) {
		const struct job_burst *burst = &process->bursts.at[i];
		int64_t into_ns = part->span.from_ns - (burst->start_ns + shift_ns);

		if (into_ns >= 0 && into_ns <= OPENING_STEPS * s->meter.durations.max_ns)
			return burst[-1].end_ns + shift_ns;
	}
	return part->span.from_ns;
}

static int describe(struct steps_part *part, struct step_search *s)
{
	struct step_meter *m = &s->meter;

	vec_each (stretch, &m->stretches)
		if (vec_push(&part->spans, (struct span){ stretch->start_ns, stretch->end_ns }) < 0)
			return -ENOMEM;
	if (part->spans.n == 0)
		return 0;
	part->span =
		(struct span){ part->spans.at->from_ns, part->spans.at[part->spans.n - 1].to_ns };
	part->started_ns = end_of_start_up_ns(part, s);
	part->startup_ns = m->holds_start_up ? MAX(part->started_ns - m->begin_ns, 0) : 0;
	part->startup_is_least = m->holds_start_up && part->started_ns < part->span.from_ns;
	part->work_share = work_share(m);
	part->launches = m->launches;
	part->split = m->split;
	part->series = m->series;
	m->series = (struct step_series){ 0 };
	part->has_range = s->range.cut != RANGE_CUT_NONE;
	if (m->durations.count > 0 && describe_steps(part, s) < 0)
		return -ENOMEM;
	return list_rows(part, s);
}

int step_search_run(struct steps_part *part, const struct job *job,
		    const struct steps_request *request, struct error *err)
{
	struct step_search s = {
		.source = { .job = job,
			    .query = { request->span, part->gpu, part->process },
			    .strings = &part->strings },
	};
	int rc = search(&s, request->range, err);

	if (rc == 0 && describe(part, &s) < 0)
		rc = error_no_memory(err);
	if (rc == 0)
		rc = gap_causes_describe(&part->gaps, &s.meter.gaps, &s.source, err);
	if (rc == 0)
		rc = gap_causes_describe(&part->stalls, &s.meter.stalls, &s.source, err);
	step_meter_free(&s.meter);
	step_range_free(&s.range);
	step_source_free(&s.source);
	return rc;
}
