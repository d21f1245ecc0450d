#include "report/checks/gpu_checks.h"

#include "base/error.h"
#include "job/walk.h"
#include "report/per_gpu/segments.h"

static int open_walk(struct walk **out, const struct job *job, struct span span,
		     enum record_type type, int gpu, struct error *err)
{
	struct walk_query query = { RECORD_BIT(type), span, gpu, JOB_NONE };

	return walk_open(out, job, &query, err);
}

static int add_sample(struct gpu_checks *c, const struct gpu_checks_request *request,
		      const struct walk_item *sample)
{
	if (unexplained_work_add_sample(&c->unexplained, sample) < 0)
		return -ENOMEM;
	if (sample->run->source == SOURCE_PM)
		c->touches_sample |=
			sample->start_ns < c->span.to_ns && sample->end_ns > c->span.from_ns;
	if (sample->run->source == SOURCE_NVML)
		return request->add_nvml_sample ? request->add_nvml_sample(request->context, sample)
						: 0;
	return false_zeros_add_sample(&c->false_zeros, sample);
}

int gpu_checks_open(struct gpu_checks **out, const struct gpu_checks_request *request,
		    struct error *err)
{
	struct gpu_checks *c = calloc(1, sizeof(*c));
	struct walk_item *sample;
	struct walk *w = NULL;
	int rc;

	*out = c;
	if (!c || false_zeros_begin(&c->false_zeros, request->job) < 0 ||
	    backlog_begin(&c->backlog, request->job, request->gpu) < 0)
		return error_no_memory(err);
	c->job = request->job;
	c->gpu = request->gpu;
	c->span = request->span;
	c->segment = request->segment;
	c->read_span = segments_widen(c->job, c->segment, GPU_CHECKS_MARGIN_NS);
	unexplained_work_begin(&c->unexplained, c->job, c->gpu);
	rc = open_walk(&w, c->job, c->read_span, RECORD_SAMPLE, c->gpu, err);
	while (rc >= 0 && (rc = walk_next(w, &sample, err)) > 0)
		if (add_sample(c, request, sample) < 0)
			rc = error_no_memory(err);
	walk_close(w);
	return rc == 0 && false_zeros_end(&c->false_zeros) < 0 ? error_no_memory(err) : rc;
}

int gpu_checks_add_launch(struct gpu_checks *c, const struct walk_item *launch)
{
	if (launch->shape->kind == LAUNCH_KERNEL)
		false_zeros_add_kernel(&c->false_zeros, launch->start_ns, launch->end_ns);
	unexplained_work_add_launch(&c->unexplained, launch);
	return backlog_add_launch(&c->backlog, launch);
}

/* The walk over the launches has found every damaged chunk in `read_span` by now. */
int gpu_checks_finish(struct gpu_checks *c)
{
	vec_each (gap, &c->job->gaps)
		if (gap->kind == GAP_TURN && gap->gpu == c->gpu)
			false_zeros_add_turn(&c->false_zeros,
					     (struct span){ gap->start_ns, gap->end_ns });
	false_zeros_judge(&c->false_zeros);
	vec_each (run, &c->false_zeros.runs)
		if (run->span.from_ns < c->span.to_ns && run->span.to_ns > c->span.from_ns)
			c->false_zero_ns += span_part_within(run->span, c->segment, run->kernel_ns);
	if (untraced_find(&c->untraced, c->job, c->gpu, JOB_NONE) < 0 ||
	    backlog_find(&c->backlog, &c->unexplained, &c->untraced) < 0 ||
	    untraced_find_foreign(&c->shared, c->job, c->gpu) < 0 ||
	    unexplained_work_judge(&c->unexplained, &c->untraced, &c->shared, c->span, c->segment,
				   &c->unexplained_ns) < 0)
		return -ENOMEM;
	unexplained_work_free(&c->unexplained);
	backlog_free(&c->backlog);
	c->finished = true;
	return 0;
}

int gpu_checks_read_launches(struct gpu_checks *c, struct error *err)
{
	struct walk_item *launch;
	struct walk *w = NULL;
	int rc = open_walk(&w, c->job, c->read_span, RECORD_LAUNCH, c->gpu, err);

	while (rc >= 0 && (rc = walk_next(w, &launch, err)) > 0)
		if (gpu_checks_add_launch(c, launch) < 0)
			rc = error_no_memory(err);
	walk_close(w);
	return rc == 0 && gpu_checks_finish(c) < 0 ? error_no_memory(err) : rc;
}

void gpu_checks_free(struct gpu_checks *c)
{
	if (!c)
		return;
	false_zeros_free(&c->false_zeros);
	unexplained_work_free(&c->unexplained);
	backlog_free(&c->backlog);
	vec_free(&c->untraced.list);
	vec_free(&c->shared.list);
	free(c);
}

struct sample_reader {
	struct walk *walk;
	VEC(const struct gpu_checks *) checks;
	struct checked_sample sample;
	double values[]; /* for each of the job's counters */
};

int sample_reader_open(struct sample_reader **out, const struct gpu_checks *const *checks,
		       size_t count, struct span span, struct error *err)
{
	struct sample_reader *r =
		calloc(1, sizeof(*r) + checks[0]->job->counters.n * sizeof(r->values[0]));
	int rc = r ? 0 : error_no_memory(err);

	for (size_t i = 0; i < count && rc == 0; i++)
		if (vec_push(&r->checks, checks[i]) < 0)
			rc = error_no_memory(err);
	if (rc == 0)
		rc = open_walk(&r->walk, checks[0]->job, span, RECORD_SAMPLE,
			       count == 1 ? checks[0]->gpu : JOB_NONE, err);
	if (rc == 0)
		*out = r;
	else
		sample_reader_close(r);
	return rc;
}

static uint32_t flags_of(const struct gpu_checks *c, const struct walk_item *sample)
{
	struct span span = { sample->start_ns, sample->end_ns };
	int64_t middle_ns = span.from_ns + (span.to_ns - span.from_ns) / 2;
	uint32_t flags = 0;

	if (middle_ns < c->span.from_ns || middle_ns >= c->span.to_ns)
		flags |= SAMPLE_OUTSIDE;
	/* NVML's readings are the device's whoever ran, and too long to drop for a short loss. */
	if (sample->run->source == SOURCE_NVML)
		return flags;
	if (spans_touch(&c->untraced, span))
		flags |= SAMPLE_UNTRACED;
	if (spans_touch(&c->shared, span))
		flags |= SAMPLE_SHARED;
	return flags;
}

int sample_reader_next(struct sample_reader *r, const struct checked_sample **sample,
		       struct error *err)
{
	struct walk_item *item;
	const struct gpu_checks *c;
	int rc = walk_next(r->walk, &item, err);

	if (rc <= 0)
		return rc;
	c = r->checks.at[r->checks.n == 1 ? 0 : item->gpu];
	r->sample = (struct checked_sample){
		.start_ns = item->start_ns,
		.end_ns = item->end_ns,
		.gpu = item->gpu,
		.source = (enum sample_source)item->run->source,
		.flags = flags_of(c, item),
		.values = item->values,
	};
	if (r->sample.source == SOURCE_PM) {
		r->sample.has_false_zeros =
			false_zeros_mask(&c->false_zeros, item->start_ns, item->values, r->values);
		r->sample.values = r->values;
	}
	*sample = &r->sample;
	return 1;
}

void sample_reader_close(struct sample_reader *r)
{
	if (!r)
		return;
	walk_close(r->walk);
	vec_free(&r->checks);
	free(r);
}
