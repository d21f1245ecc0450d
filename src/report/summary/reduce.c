#include "report/summary/reduce.h"

#include "base/error.h"
#include "base/parallel.h"
#include "report/per_gpu/chart.h"
#include "report/per_gpu/segments.h"
#include "report/ranks.h"
#include "report/summary/segment_sums.h"

/* For the fits that a summary keeps, of all GPUs. Those beyond it are solved again if needed. */
#define KEPT_FIT_BYTES ((size_t)1 << 30)

/* Segments that are analysed at once. They are then summed in order, whichever ended first. */
struct segment_batch {
	const struct reduction *how;
	const struct segments *segments;
	struct gpu_fit_request request;
	size_t first;
	struct applied_segment applied[SEGMENTS_AT_ONCE];
};

/* Takes the fit over. The list has room for it. */
static void keep_or_free(struct gpu_fits *fits, struct gpu_fit *fit, size_t most_bytes)
{
	bool keeps = fits && fits->bytes + gpu_fit_bytes(fit) <= most_bytes;

	if (fits)
		fits->list.at[fits->list.n++] = keeps ? fit : NULL;
	if (keeps)
		fits->bytes += gpu_fit_bytes(fit);
	else
		gpu_fit_free(fit);
}

static void advance(void *context, double share)
{
	const struct segment_batch *b = context;

	b->how->advance(b->how->context, share / (double)b->segments->list.n);
}

static int analyse_segment(void *context, size_t index, struct error *err)
{
	struct segment_batch *b = context;
	struct applied_segment *out = &b->applied[index];
	struct gpu_fit_request request = b->request;
	struct chart chart = chart_over(out->chart, request.job, b->how->extent);
	int rc;

	request.segment = b->segments->list.at[b->first + index];
	rc = gpu_fit_solve(&out->fit, &request, err);
	for (size_t i = 0; rc == 0 && i < out->fit->n_sources; i++) {
		const struct source_fit *source = &out->fit->sources[i];

		rc = gpu_fit_apply(out->fit, source, b->how->request->overlap && i == 0,
				   source->source == SOURCE_PM ? &chart : NULL,
				   &out->attributions[i], err);
	}
	return rc;
}

static void take_fit(struct summary_gpu *figures, struct applied_segment *segment, bool is_only)
{
	struct gpu_fit *fit = segment->fit;

	segment->fit = NULL;
	fit->request.advance = NULL;
	if (is_only) {
		figures->checks = fit->checks;
		fit->owns_checks = false;
	}
	keep_or_free(figures->fits, fit, KEPT_FIT_BYTES / fit->request.job->gpus.n);
}

static int add_batch(struct sums *out, struct segment_batch *b, size_t count,
		     struct summary_gpu *figures, struct error *err)
{
	int rc;

	b->request.cores = b->how->cores / (int)count;
	rc = parallel_for(count, (int)count, analyse_segment, b, err);
	for (struct applied_segment *s = b->applied; s < b->applied + count; s++) {
		if (rc == 0 && segment_sums_add(out, b->how->request, s, figures) < 0)
			rc = error_no_memory(err);
		if (rc == 0)
			take_fit(figures, s, b->segments->list.n == 1);
		gpu_fit_free(s->fit);
		for (size_t i = 0; i < GPU_FIT_SOURCES; i++)
			attribution_free(&s->attributions[i]);
		*s = (struct applied_segment){ 0 };
	}
	return rc;
}

static int add_segments(struct sums *out, const struct reduction *how,
			const struct segments *segments, struct gpu_sums *own, struct error *err)
{
	size_t at_once = (size_t)MIN(MAX(how->cores, 1), SEGMENTS_AT_ONCE);
	struct segment_batch b = {
		.how = how,
		.segments = segments,
		.request = { .job = out->job,
			     .gpu = own->gpu,
			     .selection = how->request->span,
			     .by = how->request->by,
			     .advance = advance,
			     .context = &b },
	};
	int rc = 0;

	for (; rc == 0 && b.first < segments->list.n; b.first += at_once)
		rc = add_batch(out, &b, MIN(at_once, segments->list.n - b.first), &own->figures,
			       err);
	return rc;
}

static int make_room(struct summary_gpu *figures, const struct job *job, size_t kept_fits)
{
	figures->totals = calloc(job->counters.n + 1, sizeof(*figures->totals));
	if (!figures->totals)
		return -ENOMEM;
	if (kept_fits == 0)
		return 0;
	figures->fits = calloc(1, sizeof(*figures->fits));
	return figures->fits ? vec_reserve(&figures->fits->list, kept_fits) : -ENOMEM;
}

int reduce_gpu(struct sums *out, const struct reduction *how, int gpu, struct error *err)
{
	const struct summary_request *request = how->request;
	struct segments segments = { 0 };
	struct gpu_sums *own;
	int rc;

	if (vec_push(&out->gpus, (struct gpu_sums){ .gpu = gpu }) < 0)
		return error_no_memory(err);
	own = &out->gpus.at[out->gpus.n - 1];
	if (segments_find(&segments, out->job, gpu, request->span, request->segment_bytes) < 0 ||
	    make_room(&own->figures, out->job, request->keep_fits ? segments.list.n : 0) < 0)
		rc = error_no_memory(err);
	else
		rc = add_segments(out, how, &segments, own, err);
	if (rc == 0 && (ranks_wanted(out->job) || request->by->kind == GROUP_BY_RANK))
		rc = ranks_digest_gpu(&out->rank_digests, out->job, request->span, gpu, err);
	vec_free(&segments.list);
	return rc;
}
