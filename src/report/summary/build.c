/* build.c: spreads a job's GPUs over threads and tasks, and merges their sums. */
#include "report/summary.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/parallel.h"
#include "recording/reader.h"
#include "report/stalls/stalls.h"
#include "report/summary/health_joined.h"
#include "report/summary/health_missing.h"
#include "report/summary/reduce.h"
#include "report/summary/rows.h"
#include "report/summary/shard.h"

struct builder {
	struct reduction how;
	const struct job *job;
	size_t first, count; /* the GPUs of the current task */
	int tasks;	     /* that have contributed */

	pthread_mutex_t lock; /* guards the rest */
	struct sums sums;
	struct sums **finished; /* for each of those GPUs, until those before it are merged */
	size_t merged;
	double done;
};

struct gpu_progress {
	struct builder *builder;
	double done; /* under the builder's lock */
};

static void advance(void *context, double share)
{
	struct gpu_progress *progress = context;
	struct builder *b = progress->builder;
	const struct summary_request *request = b->how.request;

	if (!request->progress)
		return;
	pthread_mutex_lock(&b->lock);
	share = fmin(share, 1 - progress->done);
	progress->done += share;
	b->done += share / (double)b->count;
	request->progress(request->context, b->done);
	pthread_mutex_unlock(&b->lock);
}

static void discard(struct sums *sums)
{
	if (sums)
		sums_free(sums);
	free(sums);
}

/* Always in the order of the GPUs, so that the result is the same whichever thread ends first. */
static int merge_in_order(struct builder *b, size_t index, struct sums *sums)
{
	int rc = 0;

	pthread_mutex_lock(&b->lock);
	b->finished[index] = sums;
	for (; rc == 0 && b->merged < b->count && b->finished[b->merged]; b->merged++) {
		rc = sums_merge(&b->sums, b->finished[b->merged]);
		discard(b->finished[b->merged]);
		b->finished[b->merged] = NULL;
	}
	pthread_mutex_unlock(&b->lock);
	return rc;
}

static int reduce_one(void *context, size_t index, struct error *err)
{
	struct builder *b = context;
	struct gpu_progress progress = { .builder = b };
	struct reduction how = b->how;
	struct sums *sums = calloc(1, sizeof(*sums));
	int rc;

	if (!sums)
		return error_no_memory(err);
	sums->job = b->job;
	how.advance = advance;
	how.context = &progress;
	rc = reduce_gpu(sums, &how, (int)(b->first + index), err);
	if (rc < 0) {
		discard(sums);
		return rc;
	}
	advance(&progress, 1);
	return merge_in_order(b, index, sums) < 0 ? error_no_memory(err) : 0;
}

static size_t first_gpu_of(const struct builder *b, int task)
{
	const struct shard *shard = b->how.request->shard;
	size_t tasks = shard ? (size_t)shard->tasks : 1;

	return (b->job->gpus.n * (size_t)task + tasks - 1) / tasks;
}

static int reduce_task(struct builder *b, int task, struct error *err)
{
	int threads = b->how.request->threads, rc;

	b->first = first_gpu_of(b, task);
	b->count = first_gpu_of(b, task + 1) - b->first;
	b->how.cores = (threads ? threads : parallel_cores()) / (int)MAX(b->count, 1);
	b->merged = 0;
	b->done = 0;
	b->finished = calloc(b->count + 1, sizeof(struct sums *));
	if (!b->finished)
		return error_no_memory(err);
	rc = parallel_for(b->count, threads, reduce_one, b, err);
	for (size_t i = 0; i < b->count; i++)
		discard(b->finished[i]);
	free((void *)b->finished);
	return rc;
}

static int gather_task(struct builder *b, int task, struct error *err)
{
	struct sums theirs = { .job = b->job };
	struct buf bytes = { 0 };
	int rc;

	if (shard_collect(b->how.request->shard, task, &bytes) &&
	    sums_unpack(&theirs, bytes.at, bytes.n) &&
	    theirs.gpus.n == first_gpu_of(b, task + 1) - first_gpu_of(b, task)) {
		rc = sums_merge(&b->sums, &theirs) < 0 ? error_no_memory(err) : 0;
		b->tasks++;
	} else {
		rc = reduce_task(b, task, err);
	}
	sums_free(&theirs);
	buf_free(&bytes);
	return rc;
}

static bool has_gpus(const struct builder *b, int task)
{
	return first_gpu_of(b, task) < first_gpu_of(b, task + 1);
}

static int reduce_and_gather(struct builder *b, struct error *err)
{
	const struct shard *shard = b->how.request->shard;
	int rc = reduce_task(b, 0, err);

	b->tasks = 1;
	for (int task = 1; shard && task < shard->tasks && rc == 0; task++)
		if (has_gpus(b, task))
			rc = gather_task(b, task, err);
	return rc;
}

static int reduce_and_deliver(struct builder *b, struct error *err)
{
	const struct shard *shard = b->how.request->shard;
	struct buf bytes = { 0 };
	int rc;

	if (!shard->can_write || !has_gpus(b, shard->task))
		return 0;
	rc = reduce_task(b, shard->task, err);
	if (rc == 0) {
		sums_pack(&b->sums, &bytes);
		rc = bytes.failed ? error_no_memory(err) : shard_deliver(shard, &bytes, err);
	}
	buf_free(&bytes);
	return rc;
}

/* The part of the span that holds launches or samples, as far as the chunks' headers tell. */
static struct span find_extent(const struct job *job, struct span span)
{
	struct span extent = { INT64_MAX, INT64_MIN };

	vec_each (stream, &job->streams) {
		int64_t shift_ns = stream->shift_ns + job_stream_shift_ns(job, stream);

		vec_each (chunk, &stream->reader->chunks) {
			int64_t from_ns = MAX(chunk->first_ns + shift_ns, span.from_ns);
			int64_t to_ns = MIN(chunk->last_ns + shift_ns, span.to_ns);

			if (!(chunk->types & JOB_GPU_TYPES) || from_ns > to_ns)
				continue;
			extent.from_ns = MIN(extent.from_ns, from_ns);
			extent.to_ns = MAX(extent.to_ns, to_ns);
		}
	}
	extent.from_ns = MAX(extent.from_ns, job->start_ns); /* --keep leaves older chunks out */
	if (extent.from_ns > extent.to_ns)
		extent.from_ns = extent.to_ns = MIN(MAX(job->start_ns, span.from_ns), job->end_ns);
	return extent;
}

/* A kernel whose grids could not be told from each other is whole once they are joined. */
static void settle_joined_rows(struct summary *s, const struct intern *kernels)
{
	vec_each (row, &s->kernels.list)
		if (row->inseparable_set == JOB_NONE &&
		    intern_find(kernels, row->name, strlen(row->name)) >= 0)
			tally_join(&row->tally);
}

static int form_rows(struct summary *s, struct sums *sums)
{
	struct intern kernels = { 0 }, patterns = { 0 };
	bool failed = sums_join(sums) || sums_list_joined(sums, SUM_JOINED_GRIDS, &kernels) ||
		      sums_list_joined(sums, SUM_JOINED_KEYS, &patterns) || rows_form(s, sums) ||
		      health_joined_judge(s, &kernels, &patterns);

	settle_joined_rows(s, &kernels);
	intern_free(&kernels);
	intern_free(&patterns);
	return failed ? -ENOMEM : 0;
}

static int finish(struct summary **out, struct builder *b, struct error *err)
{
	struct summary *s = calloc(1, sizeof(*s));
	int rc;

	if (!s)
		return error_no_memory(err);
	s->job = b->job;
	s->tasks = b->tasks;
	s->request = *b->how.request;
	s->start_ns = b->how.extent.from_ns;
	s->end_ns = b->how.extent.to_ns;
	rc = form_rows(s, &b->sums) < 0 || figures_list_metrics(s) < 0 ? error_no_memory(err) : 0;
	if (rc == 0)
		rc = stalls_build(&s->stalls, s, err);
	if (rc == 0)
		rc = health_judge(&s->health, s->job, s->request.span, err);
	if (rc == 0 && (health_missing_judge(s) < 0 || figures_judge_counters(s) < 0))
		rc = error_no_memory(err);
	if (rc < 0)
		summary_free(s);
	else
		*out = s;
	return rc;
}

int summary_build(struct summary **out, const struct job *job,
		  const struct summary_request *request, struct error *err)
{
	struct builder b = {
		.how = { .request = request, .extent = find_extent(job, request->span) },
		.job = job,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.sums.job = job,
	};
	bool gathers = !request->shard || request->shard->task == 0;
	int rc = gathers ? reduce_and_gather(&b, err) : reduce_and_deliver(&b, err);

	*out = NULL;
	if (rc == 0 && gathers)
		rc = finish(out, &b, err);
	sums_free(&b.sums);
	return rc;
}
