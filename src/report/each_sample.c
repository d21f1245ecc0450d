#include "report/each_sample.h"

#include "base/error.h"
#include "report/per_gpu/gpu_fit.h"
#include "report/per_gpu/segments.h"
#include "report/summary.h"

struct sample_visit {
	const struct job *job;
	const struct summary *summary; /* may be NULL */
	struct span span;
	sample_visitor *visit;
	void *context;
};

/* Those of the segment that holds the time, if the summary has kept them. */
static const struct gpu_checks *kept_checks(const struct sample_visit *v, int gpu, int64_t time_ns)
{
	const struct summary_gpu *kept = v->summary ? &v->summary->gpus.at[gpu] : NULL;

	for (size_t i = 0; kept && kept->fits && i < kept->fits->list.n; i++) {
		const struct gpu_fit *fit = kept->fits->list.at[i];

		if (fit && fit->checks->span.from_ns <= time_ns &&
		    time_ns < fit->checks->span.to_ns)
			return fit->checks;
	}
	return kept ? kept->checks : NULL;
}

/* Checks the segment that holds `from_ns` just as a report does, so that the verdicts agree. */
static int check_segment(struct gpu_checks **out, const struct sample_visit *v, int gpu,
			 int64_t from_ns, struct error *err)
{
	struct gpu_checks_request request = { .job = v->job,
					      .gpu = gpu,
					      .span = { from_ns, v->span.to_ns } };
	int64_t bytes = v->summary ? v->summary->request.segment_bytes : 0;
	struct segments segments = { 0 };
	int rc = segments_find(&segments, v->job, gpu, request.span, bytes);

	gpu_checks_free(*out);
	*out = NULL;
	if (rc == 0) {
		request.segment = segments.list.at[0];
		request.span.to_ns = MIN(request.span.to_ns, request.segment.to_ns);
	}
	vec_free(&segments.list);
	rc = rc < 0 ? error_no_memory(err) : gpu_checks_open(out, &request, err);
	return rc < 0 ? rc : gpu_checks_read_launches(*out, err);
}

static int visit_part(const struct sample_visit *v, const struct gpu_checks *const *checks,
		      size_t count, struct span part, struct error *err)
{
	/* A sample that crosses an end of the part may still have its middle inside. */
	struct span read_span = segments_widen(v->job, part, GPU_CHECKS_MARGIN_NS);
	const struct checked_sample *sample;
	struct sample_reader *reader = NULL;
	int rc = sample_reader_open(&reader, checks, count, read_span, err);

	while (rc >= 0 && (rc = sample_reader_next(reader, &sample, err)) > 0) {
		int64_t middle_ns = sample->start_ns + (sample->end_ns - sample->start_ns) / 2;

		if (!(sample->flags & SAMPLE_OUTSIDE) && middle_ns >= part.from_ns &&
		    middle_ns < part.to_ns)
			rc = v->visit(v->context, sample, err);
	}
	sample_reader_close(reader);
	return rc;
}

/* Goes through the span in parts, each of which lies within one segment of every GPU. */
static int visit_gpus(const struct sample_visit *v, int first, size_t count, struct error *err)
{
	VEC(const struct gpu_checks *) checks = { 0 };
	VEC(struct gpu_checks *) own = { 0 };
	int rc = vec_resize(&checks, count) < 0 || vec_resize(&own, count) < 0
			 ? error_no_memory(err)
			 : 0;
	struct span part = v->span;

	while (rc == 0 && count > 0 && part.from_ns < part.to_ns) {
		for (size_t i = 0; i < count && rc == 0; i++) {
			if (!checks.at[i] || checks.at[i]->span.to_ns <= part.from_ns)
				checks.at[i] = kept_checks(v, first + (int)i, part.from_ns);
			if (!checks.at[i]) {
				rc = check_segment(&own.at[i], v, first + (int)i, part.from_ns,
						   err);
				checks.at[i] = own.at[i];
			}
			if (rc == 0)
				part.to_ns = MIN(part.to_ns, checks.at[i]->span.to_ns);
		}
		if (rc == 0)
			rc = visit_part(v, checks.at, count, part, err);
		part = (struct span){ part.to_ns, v->span.to_ns };
	}
	vec_each (made, &own)
		gpu_checks_free(*made);
	vec_free(&own);
	vec_free(&checks);
	return rc;
}

int each_sample(const struct job *job, struct span span, sample_visitor *visit, void *context,
		struct error *err)
{
	struct sample_visit v = { job, NULL, span, visit, context };
	int rc = 0;

	for (int gpu = 0; gpu < (int)job->gpus.n && rc == 0; gpu++)
		rc = visit_gpus(&v, gpu, 1, err);
	return rc;
}

int each_sample_of(const struct summary *s, int gpu, sample_visitor *visit, void *context,
		   struct error *err)
{
	struct sample_visit v = { s->job, s, s->request.span, visit, context };

	return gpu == JOB_NONE ? visit_gpus(&v, 0, s->gpus.n, err) : visit_gpus(&v, gpu, 1, err);
}
