#include "report/per_gpu/gpu_fit.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "report/per_gpu/chart.h"

#define PASSES (FIT_PASSES + 1)

/* CUPTI times a kernel by adding code to it. How much was measured only on these chips. */
#define HOPPER_TRACING_INSTRUCTIONS 8

/* Under rotation no real counter is in every sample, so this one tells what any sample covered. */
static const struct counter_record any_counter = { "sampled", "", COUNTER_GAUGE, "" };

/* The passes of one fit, or of one application. */
struct passes {
	struct gpu_fit *f;
	struct timeline timeline;
	const struct chart *chart;
	int64_t busy_until_ns;
	double reported; /* share of the current pass */
};

static struct span common_part(struct span a, struct span b)
{
	return (struct span){ MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns) };
}

static void report_progress(void *context, int64_t time_ns)
{
	struct passes *p = context;
	const struct gpu_fit_request *request = &p->f->request;
	struct span span =
		common_part(p->f->checks->read_span,
			    (struct span){ request->job->start_ns, request->job->end_ns });
	double done = ((double)time_ns - (double)span.from_ns) /
		      ((double)span.to_ns - (double)span.from_ns + 1);

	done = fmin(fmax(done, p->reported), 1);
	if (request->advance)
		request->advance(request->context, (done - p->reported) / PASSES);
	p->reported = done;
}

static struct gpu_timeline_setup timeline_of(struct gpu_fit *f, const struct source_fit *source)
{
	struct span starts = f->request.segment;

	/* A launch that outlasts the selection may have started in a segment that is not read. */
	if (starts.from_ns <= f->request.selection.from_ns)
		starts.from_ns = INT64_MIN;
	return (struct gpu_timeline_setup){
		.checks = f->checks,
		.read_span = f->checks->read_span,
		.ids = &f->ids,
		.selection = f->request.selection,
		.starts = starts,
		.source = source->source,
		.places = source->places.at,
		.n_places = source->places.n,
		.prefetch = f->request.cores > 1,
	};
}

/* The first pass over the launches also serves the checks and the sums that need no fit. */
static int note_launch(void *context, const struct walk_item *item, struct launch_id *id,
		       const struct timeline_launch *launch)
{
	struct passes *p = context;
	struct gpu_fit *f = p->f;
	int64_t start_ns = MAX(item->start_ns, p->busy_until_ns);
	int64_t end_ns = MIN(item->end_ns, f->checks->span.to_ns);

	if (f->checks->finished)
		return 0;
	if (gpu_checks_add_launch(f->checks, item) < 0)
		return -ENOMEM;
	f->longest_ns = MAX(f->longest_ns, item->end_ns - item->start_ns);
	if (start_ns < end_ns) {
		f->busy_ns += end_ns - start_ns;
		p->busy_until_ns = end_ns;
	}
	if (launch->group == NO_GROUP || launch->counted_elsewhere)
		return 0;
	f->launches++;
	id->bytes += (double)item->shape->bytes;
	if (mode_groups_add_launch(&f->modes, launch) < 0)
		return -ENOMEM;
	return nvml_readings_expose(&f->readings, &id->exposure, launch->start_ns, item->end_ns);
}

/* The same sums for the groups by mode, which the first pass cannot know. */
static int note_mode(void *context, const struct walk_item *item, struct launch_id *id,
		     const struct timeline_launch *launch)
{
	struct gpu_fit *f = ((struct passes *)context)->f;
	struct mode_group *group;

	(void)id;
	if (launch->group >= f->modes.list.n || launch->counted_elsewhere)
		return 0;
	group = &f->modes.list.at[launch->group];
	group->bytes += (double)item->shape->bytes;
	return nvml_readings_expose(&f->readings, &group->exposure, launch->start_ns, item->end_ns);
}

static int begin_pass(void *context, bool samples, struct error *err)
{
	struct passes *p = context;

	p->reported = 0;
	return p->timeline.rewind(p->timeline.context, samples, err);
}

/* Once the last launch of the first pass is out, the prefetching thread has left the checks. */
static int next_launches(void *context, const struct timeline_launch **at, size_t *n,
			 struct error *err)
{
	struct passes *p = context;
	int rc = p->timeline.next_launches(p->timeline.context, at, n, err);

	if (rc == 0 && *n == 0 && !p->f->checks->finished && gpu_checks_finish(p->f->checks) < 0)
		return error_no_memory(err);
	return rc;
}

static int next_samples(void *context, const struct timeline_sample **at, size_t *n,
			struct error *err)
{
	struct passes *p = context;

	return p->timeline.next_samples(p->timeline.context, at, n, err);
}

static void skip_launches(void *context, int64_t before_ns)
{
	struct passes *p = context;

	p->timeline.skip_launches(p->timeline.context, before_ns);
}

/* With nothing to fit, the checks still need their pass. */
static int pass_launches(struct passes *p, struct error *err)
{
	const struct timeline_launch *launches;
	size_t count = 1;
	int rc = begin_pass(p, false, err);

	while (rc == 0 && count > 0)
		rc = next_launches(p, &launches, &count, err);
	return rc;
}

static int list_counters(struct source_fit *s, const struct gpu_checks *checks)
{
	const struct job *job = checks->job;

	s->counters = calloc(job->counters.n + 1, sizeof(*s->counters));
	if (!s->counters || vec_reserve(&s->places, job->counters.n + 1) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < job->counters.n; i++) {
		const struct job_counter *c = &job->counters.at[i];
		bool has_whole = c->part_of != JOB_NONE &&
				 checks->false_zeros.counters[c->part_of].source == s->source;

		if (checks->false_zeros.counters[i].source != s->source)
			continue;
		s->counters[s->places.n] =
			(struct counter_record){ c->name, c->unit, c->kind,
						 has_whole ? job->counters.at[c->part_of].name
							   : "" };
		s->places.at[s->places.n++] = (uint32_t)i;
	}
	s->counters[s->places.n] = any_counter;
	return 0;
}

static int64_t next_time_ns(const char **text)
{
	char *end;
	int64_t ns = strtoll(*text, &end, 10);

	*text = end;
	return MIN(MAX(ns, 0), RECORD_MAX_TIME_NS);
}

static int list_clock_ages(struct source_fit *s, const struct job *job)
{
	for (size_t i = 0; job->imported && i < job->facts.n; i++) {
		const struct job_fact *fact = &job->facts.at[i];
		const struct job_stream *stream = &job->streams.at[fact->stream];
		struct clock_age age = { .process = (uint32_t)stream->process };
		const char *text = fact->value;

		if (!stream->identity.imported || strcmp(fact->key, FACT_CLOCK_AGE) != 0)
			continue;
		age.time_ns =
			next_time_ns(&text) + stream->shift_ns + job_stream_shift_ns(job, stream);
		age.age_ns = next_time_ns(&text);
		age.error_ns = next_time_ns(&text);
		if (vec_push(&s->clock_ages, age) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int solve_source(struct gpu_fit *f, enum sample_source source, struct error *err)
{
	const struct device_record *device = &f->request.job->gpus.at[f->request.gpu].device;
	struct source_fit *s = &f->sources[f->n_sources++];
	struct passes p = { .f = f, .busy_until_ns = f->checks->span.from_ns };
	struct gpu_timeline_setup reading;
	struct fit_setup setup;
	int rc;

	s->source = source;
	if (list_counters(s, f->checks) < 0 || list_clock_ages(s, f->request.job) < 0)
		return error_no_memory(err);
	setup = (struct fit_setup){
		.counters = s->counters,
		.n_counters = s->places.n + (source == SOURCE_PM && f->checks->false_zeros.rotates),
		.peak_dram_bytes_per_s = device->peak_dram_bytes_per_s,
		.l2_bytes = device->l2_bytes,
		.tracing_instructions =
			device->compute_major == 9 ? HOPPER_TRACING_INSTRUCTIONS : 0,
		.threads = (size_t)f->request.cores,
		.clock_ages = s->clock_ages.at,
		.n_clock_ages = s->clock_ages.n,
	};
	reading = timeline_of(f, s);
	reading.on_launch = note_launch;
	reading.on_progress = report_progress;
	reading.context = &p;
	rc = gpu_timeline_open(&p.timeline, &reading, err);
	if (rc == 0)
		rc = fit_solve(&s->fit, &setup,
			       &(struct timeline){ &p, begin_pass, next_launches, next_samples,
						   skip_launches },
			       err);
	if (rc == 0 && !f->checks->finished)
		rc = pass_launches(&p, err);
	gpu_timeline_close(&p.timeline);
	return rc;
}

static bool has_source(const struct gpu_checks *checks, enum sample_source source)
{
	for (size_t i = 0; i < checks->job->counters.n; i++)
		if (checks->false_zeros.counters[i].source == source)
			return true;
	return false;
}

static int add_nvml_sample(void *readings, const struct walk_item *sample)
{
	return nvml_readings_add(readings, sample);
}

int gpu_fit_solve(struct gpu_fit **out, const struct gpu_fit_request *request, struct error *err)
{
	struct gpu_fit *f = calloc(1, sizeof(*f));
	struct gpu_checks_request checks = {
		.job = request->job,
		.gpu = request->gpu,
		.span = common_part(request->selection, request->segment),
		.segment = request->segment,
		.add_nvml_sample = add_nvml_sample,
	};
	int rc;

	*out = f;
	if (!f || nvml_readings_begin(&f->readings, request->job) < 0)
		return error_no_memory(err);
	f->request = *request;
	f->ids.by = request->by;
	f->owns_checks = true;
	checks.context = &f->readings;
	rc = gpu_checks_open(&f->checks, &checks, err);
	if (rc == 0 && (has_source(f->checks, SOURCE_PM) || !has_source(f->checks, SOURCE_GPM)))
		rc = solve_source(f, SOURCE_PM, err);
	if (rc == 0 && has_source(f->checks, SOURCE_GPM))
		rc = solve_source(f, SOURCE_GPM, err);
	return rc == 0 && mode_groups_plan(&f->modes, &f->ids) < 0 ? error_no_memory(err) : rc;
}

/*
 * A launch's share depends on the launches in its samples, and theirs on their partners. All of
 * those come within two launches' lengths and a sample of the selection, so no more is read.
 */
static struct gpu_timeline_setup
timeline_to_apply(struct gpu_fit *f, const struct source_fit *source, struct span part)
{
	struct gpu_timeline_setup reading = timeline_of(f, source);
	struct span span = common_part(f->checks->span, part);
	int64_t reach_ns = 2 * MIN(f->longest_ns, INT64_MAX / 4) + GPU_CHECKS_MARGIN_NS;

	span.from_ns = MAX(span.from_ns, INT64_MIN + reach_ns) - reach_ns;
	span.to_ns = MIN(span.to_ns, INT64_MAX - reach_ns) + reach_ns;
	reading.read_span = common_part(span, reading.read_span);
	return reading;
}

struct gpu_timeline_setup gpu_fit_launch_timeline(struct gpu_fit *f, struct span part)
{
	struct gpu_timeline_setup reading = timeline_to_apply(f, f->sources, part);

	reading.all_samples = true;
	reading.prefetch = false; /* the caller reads the ids during the pass */
	return reading;
}

static void add_to_chart(void *context, const struct checked_sample *sample)
{
	const struct passes *p = context;
	struct span segment = p->f->request.segment;
	int64_t middle_ns = sample->start_ns + (sample->end_ns - sample->start_ns) / 2;

	if (middle_ns >= segment.from_ns && middle_ns < segment.to_ns)
		chart_add(p->chart, sample);
}

int gpu_fit_apply(struct gpu_fit *f, const struct source_fit *source, bool overlap,
		  const struct chart *chart, struct attribution *out, struct error *err)
{
	struct gpu_timeline_setup reading = timeline_to_apply(f, source, SPAN_ALL);
	struct passes p = { .f = f, .chart = chart };
	int rc;

	*out = (struct attribution){ 0 };
	reading.on_progress = report_progress;
	reading.modes = &f->modes;
	reading.on_launch = source == f->sources ? note_mode : NULL;
	reading.on_sample = chart ? add_to_chart : NULL;
	reading.context = &p;
	rc = gpu_timeline_open(&p.timeline, &reading, err);
	if (rc == 0)
		rc = attribution_apply(out, &source->fit,
				       &(struct attribution_setup){ .overlap = overlap },
				       &p.timeline, err);
	gpu_timeline_close(&p.timeline);
	return rc;
}

size_t gpu_fit_bytes(const struct gpu_fit *f)
{
	return fit_bytes(&f->sources[0].fit) + fit_bytes(&f->sources[1].fit) +
	       f->ids.list.n * (sizeof(struct launch_id) + sizeof(struct launch_id_key) +
				f->readings.places.n * sizeof(struct tally_counter)) +
	       f->readings.levels.n * sizeof(double);
}

void gpu_fit_free(struct gpu_fit *f)
{
	if (!f)
		return;
	for (size_t i = 0; i < f->n_sources; i++) {
		fit_free(&f->sources[i].fit);
		vec_free(&f->sources[i].places);
		vec_free(&f->sources[i].clock_ages);
		free(f->sources[i].counters);
	}
	if (f->owns_checks)
		gpu_checks_free(f->checks);
	launch_ids_free(&f->ids);
	mode_groups_free(&f->modes);
	nvml_readings_free(&f->readings);
	free(f);
}

void gpu_fits_free(struct gpu_fits *fits)
{
	if (!fits)
		return;
	vec_each (f, &fits->list)
		gpu_fit_free(*f);
	vec_free(&fits->list);
	free(fits);
}
