#include "report/checks/untraced.h"

#include <errno.h>

#include "base/clock.h"
#include "base/macros.h"
#include "recording/reader.h"

/* A process that still launches writes a chunk within this time, or else it has ended. */
#define WRITE_DELAY_NS (3 * NS_PER_S)
#define BEGINNING (INT64_MIN / 2)
#define FOREVER (INT64_MAX - INT64_MAX / 8)

struct finder {
	const struct job *job;
	int gpu;
	const struct job_stream *stream;
	struct spans *out;
	int64_t host_shift_ns;
	bool failed;
};

/* The times that it is given are on the host's clock. */
static void add(struct finder *f, int64_t from_ns, int64_t to_ns)
{
	struct span span = { from_ns + f->host_shift_ns, FOREVER };

	if (to_ns != FOREVER)
		span.to_ns = to_ns + f->host_shift_ns;
	if (from_ns < to_ns && vec_push(&f->out->list, span) < 0)
		f->failed = true;
}

/* Returns the last time at which the agent could have been alive, going by its own stream. */
static int64_t latest_end(const struct finder *f)
{
	const struct job_stream *stream = f->stream;
	const struct job_process *process = &f->job->processes.at[stream->process];
	int64_t last_number =
		stream->windows.n ? stream->windows.at[stream->windows.n - 1].number : 0;

	if (stream->ended)
		return stream->last_ns;
	if (job_stream_is_open(stream))
		return process->supervised && process->ended && process->signal
			       ? process->end_ns
			       : stream->last_ns + WRITE_DELAY_NS;
	/* An agent that is alive takes part in every window. */
	vec_each (window, &f->job->windows)
		if (window->number > last_number &&
		    window->start_ns - f->host_shift_ns > stream->last_ns && !stream->reader->torn)
			return window->start_ns - f->host_shift_ns;
	return process->supervised && process->ended ? process->end_ns : FOREVER;
}

/* An exec ends an agent without a record, but the next agent of its process then starts. */
static int64_t last_possible_launch(const struct finder *f)
{
	int64_t end_ns = latest_end(f);

	if (f->stream->ended)
		return end_ns;
	vec_each (index, &f->job->gpus.at[f->gpu].streams) {
		const struct job_stream *next = &f->job->streams.at[*index];
		int64_t start_ns = next->identity.start_ns + next->shift_ns;

		if (next != f->stream && next->process == f->stream->process &&
		    start_ns > f->stream->last_ns)
			end_ns = MIN(end_ns, start_ns);
	}
	return end_ns;
}

/*
 * Returns the time before which the chunks ahead of `chunk` hold every launch. The agent writes
 * that time into each chunk, but it lags for as long as CUPTI keeps a buffer. So a launch is also
 * taken to be written WRITE_DELAY_NS after it ran.
 */
static int64_t settled_before(const struct job_stream *stream, size_t chunk)
{
	int64_t settled_ns = 0;

	while (chunk-- > 0) {
		const struct chunk_info *info = &stream->reader->chunks.at[chunk];

		settled_ns = MAX(settled_ns, info->settled_ns);
		if (info->types & RECORD_BIT(RECORD_LAUNCH)) {
			settled_ns = MAX(settled_ns, info->last_ns - WRITE_DELAY_NS);
			break;
		}
	}
	return settled_ns > 0 ? settled_ns + stream->shift_ns : BEGINNING;
}

static void add_time_outside_windows(struct finder *f)
{
	const struct job_stream *stream = f->stream;
	size_t next_burst = 0;
	int64_t traced_until_ns = stream->identity.start_ns + stream->shift_ns;

	if (job_stream_is_open(stream))
		add(f,
		    MAX(settled_before(stream, stream->reader->chunks.n),
			stream->identity.imported ? BEGINNING : traced_until_ns),
		    last_possible_launch(f));
	if (stream->identity.imported)
		return;
	vec_each (window, &stream->windows) {
		for (; window->in_bursts && next_burst < stream->bursts.n; next_burst++) {
			const struct job_burst *burst = &stream->bursts.at[next_burst];

			if (burst->start_ns > window->end_ns)
				break;
			add(f, traced_until_ns, burst->start_ns);
			traced_until_ns = MAX(traced_until_ns, burst->start_ns);
			traced_until_ns = MAX(traced_until_ns, burst->end_ns - burst->skew_ns);
		}
		if (window->untraced || window->in_bursts)
			continue;
		add(f, traced_until_ns, window->start_ns);
		traced_until_ns = MAX(traced_until_ns, window->open ? FOREVER : window->end_ns);
	}
	add(f, traced_until_ns, last_possible_launch(f));
}

/* The launches of a missing chunk began before the next chunk's launches ended. */
static int64_t end_of_loss(const struct job_stream *stream, size_t next)
{
	for (; next < stream->reader->chunks.n; next++) {
		const struct chunk_info *info = &stream->reader->chunks.at[next];

		if (info->types & RECORD_BIT(RECORD_LAUNCH))
			return info->last_ns + stream->shift_ns;
	}
	return FOREVER;
}

static void add_damage(struct finder *f)
{
	const struct job_stream *stream = f->stream;
	const struct reader *reader = stream->reader;
	uint32_t expected = 0;

	for (size_t i = 0; i < reader->chunks.n; i++) {
		const struct chunk_info *info = &reader->chunks.at[i];

		if (reader->damaged_spans > 0 && info->sequence != expected)
			add(f, settled_before(stream, i), end_of_loss(stream, i));
		if (stream->damaged[i] && (info->types & RECORD_BIT(RECORD_LAUNCH)))
			add(f, info->first_ns + stream->shift_ns,
			    info->last_ns + stream->shift_ns + 1);
		expected = info->sequence + 1;
	}
}

void spans_join(struct spans *spans)
{
	size_t n = 0;

	vec_sort(&spans->list, span_compare);
	vec_each (span, &spans->list) {
		if (n > 0 && span->from_ns <= spans->list.at[n - 1].to_ns)
			spans->list.at[n - 1].to_ns = MAX(spans->list.at[n - 1].to_ns, span->to_ns);
		else
			spans->list.at[n++] = *span;
	}
	spans->list.n = n;
}

static struct finder start_finding(struct spans *out, const struct job *job, int gpu)
{
	out->list.n = 0;
	return (struct finder){ .job = job,
				.gpu = gpu,
				.out = out,
				.host_shift_ns = job_shift_ns(job, job->gpus.at[gpu].host) };
}

static void add_gap(struct finder *f, const struct job_gap *gap)
{
	add(f, gap->start_ns, MAX(gap->end_ns, gap->start_ns + 1));
}

static bool is_of_process(const struct job_stream *stream, int process)
{
	return process == JOB_NONE || stream->process == process;
}

int untraced_find(struct spans *out, const struct job *job, int gpu, int process)
{
	struct finder f = start_finding(out, job, gpu);

	vec_each (index, &job->gpus.at[gpu].streams) {
		f.stream = &job->streams.at[*index];
		if (f.stream->identity.role != ROLE_AGENT || !is_of_process(f.stream, process))
			continue;
		add_time_outside_windows(&f);
		add_damage(&f);
	}
	vec_each (gap, &job->gaps) {
		bool is_loss = gap->kind == GAP_DROPPED || gap->kind == GAP_UNTIMED ||
			       gap->kind == GAP_CLOCK;

		if (is_loss && is_of_process(&job->streams.at[gap->stream], process) &&
		    job_gap_concerns(job, gap, gpu))
			add_gap(&f, gap);
	}
	spans_join(out);
	return f.failed ? -ENOMEM : 0;
}

int untraced_find_unrecorded(struct spans *out, const struct job *job, int gpu, int stream)
{
	struct finder f = start_finding(out, job, gpu);

	f.stream = &job->streams.at[stream];
	add_time_outside_windows(&f);
	spans_join(out);
	return f.failed ? -ENOMEM : 0;
}

bool untraced_is_between_bursts(const struct job *job, int stream, struct span span)
{
	const struct job_stream *own = &job->streams.at[stream];
	int64_t shift_ns = job_stream_shift_ns(job, own);

	vec_each (window, &own->windows)
		if (window->in_bursts && span.from_ns < window->end_ns + shift_ns &&
		    span.to_ns > window->start_ns + shift_ns)
			return true;
	return false;
}

int untraced_find_damaged(struct spans *out, const struct job *job, int gpu)
{
	struct finder f = start_finding(out, job, gpu);

	vec_each (index, &job->gpus.at[gpu].streams) {
		f.stream = &job->streams.at[*index];
		if (f.stream->identity.role == ROLE_AGENT)
			add_damage(&f);
	}
	spans_join(out);
	return f.failed ? -ENOMEM : 0;
}

int untraced_find_foreign(struct spans *out, const struct job *job, int gpu)
{
	struct finder f = start_finding(out, job, gpu);

	vec_each (gap, &job->gaps)
		if (gap->kind == GAP_FOREIGN && job_gap_concerns(job, gap, gpu))
			add_gap(&f, gap);
	spans_join(out);
	return f.failed ? -ENOMEM : 0;
}

bool spans_touch(const struct spans *spans, struct span span)
{
	size_t low = 0, high = spans->list.n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spans->list.at[middle].to_ns <= span.from_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low < spans->list.n && spans->list.at[low].from_ns < span.to_ns;
}

int64_t span_part_within(struct span span, struct span segment, int64_t ns)
{
	int64_t from_ns = MAX(span.from_ns, segment.from_ns),
		to_ns = MIN(span.to_ns, segment.to_ns);

	if (from_ns == span.from_ns && to_ns == span.to_ns)
		return ns;
	if (from_ns >= to_ns)
		return 0;
	return (int64_t)((double)ns * (double)(to_ns - from_ns) /
			 (double)(span.to_ns - span.from_ns));
}
