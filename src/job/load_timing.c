/* load_timing.c: a job's hosts and their clocks, its windows and its gaps. */
#include <string.h>

#include "base/clock.h"
#include "job/load_internal.h"

/* Streams of one boot whose offsets differ by more than this saw a step of the system clock. */
#define CLOCK_STEP_NS (100 * NS_PER_US)
#define MAX_SWITCHING_NS (3600 * NS_PER_S) /* so that sums cannot overflow */
#define MAX_SHIFT_NS (RECORD_MAX_TIME_NS / 4)

static int compare_hosts(const void *left, const void *right)
{
	const struct job_host *a = left, *b = right;
	int order = strverscmp(a->name, b->name);

	return order ? order : strcmp(a->boot_id, b->boot_id);
}

static struct job_host host_of(const struct job_stream *stream)
{
	if (stream->identity.imported)
		return (struct job_host){ .name = "", .boot_id = "" };
	return (struct job_host){ .name = stream->identity.host,
				  .boot_id = stream->identity.boot_id };
}

static int list_hosts(struct job *job)
{
	size_t distinct = 0;

	vec_each (stream, &job->streams)
		if (vec_push(&job->hosts, host_of(stream)) < 0)
			return -ENOMEM;
	vec_sort(&job->hosts, compare_hosts);
	vec_each (host, &job->hosts)
		if (distinct == 0 || compare_hosts(host, &job->hosts.at[distinct - 1]))
			job->hosts.at[distinct++] = *host;
	job->hosts.n = distinct;
	vec_each (stream, &job->streams) {
		struct job_host key = host_of(stream);
		const struct job_host *host =
			bsearch(&key, job->hosts.at, distinct, sizeof(key), compare_hosts);

		stream->host = (int)(host - job->hosts.at);
	}
	return 0;
}

/* The start on the monotonic clock, which no step changes. */
static double uptime_at_start(const struct stream_record *id)
{
	return (double)id->start_ns - (double)id->clock_offset_ns;
}

static int64_t shift_onto(const struct stream_record *id, const struct stream_record *earliest)
{
	int64_t shift_ns;

	if (__builtin_sub_overflow(earliest->clock_offset_ns, id->clock_offset_ns, &shift_ns) ||
	    shift_ns < -MAX_SHIFT_NS || shift_ns > MAX_SHIFT_NS)
		return 0;
	return llabs(shift_ns) > CLOCK_STEP_NS ? shift_ns : 0;
}

static int join_clocks(struct job *job)
{
	VEC(const struct stream_record *) earliest = { 0 };
	struct intern boots = { 0 };
	int rc = 0;

	for (int round = 0; round < 2; round++) {
		vec_each (stream, &job->streams) {
			const struct stream_record *id = &stream->identity;
			int boot;

			if (rc < 0 || id->imported || !*id->boot_id)
				continue;
			boot = intern_add_text(&boots, id->boot_id);
			if (boot < 0)
				rc = boot;
			else if ((size_t)boot >= earliest.n)
				rc = vec_push(&earliest, id);
			else if (round == 1)
				stream->shift_ns = shift_onto(id, earliest.at[boot]);
			else if (uptime_at_start(id) < uptime_at_start(earliest.at[boot]))
				earliest.at[boot] = id;
		}
	}
	vec_free(&earliest);
	intern_free(&boots);
	return rc;
}

int job_load_hosts(struct job *job)
{
	return list_hosts(job) < 0 ? -ENOMEM : join_clocks(job);
}

/* A stream that was cut begins with a checkpoint that is not its first chunk. */
static void note_cut(struct job *job, const struct job_stream *stream, const struct batch *rows)
{
	struct job_host *host = &job->hosts.at[stream->host];

	if (rows->checkpoints.n == 0)
		return;
	job->keep_ns = MAX(job->keep_ns, rows->checkpoints.at[0].keep_ns);
	if (stream->reader->chunks.at[0].sequence > 0)
		host->kept_from_ns =
			MAX(host->kept_from_ns, rows->checkpoints.at[0].time_ns + stream->shift_ns);
}

/* Whether it lasted into the time that was kept. Its times then lie within that. */
static bool clip_to_kept(const struct job_host *host, int64_t *start_ns, int64_t *end_ns)
{
	bool is_kept = *end_ns >= host->kept_from_ns;

	if (!host->kept_from_ns)
		return true;
	*start_ns = MAX(*start_ns, host->kept_from_ns);
	*end_ns = MAX(*end_ns, host->kept_from_ns);
	return is_kept;
}

/*
 * A launch that ran across the start of the kept time is kept whole. Its chunk may reach further
 * back, with a long range or a stack from the burst before. Damage is left to the walks.
 */
static int find_kept_start(const struct job *job, struct job_stream *stream)
{
	const struct job_host *host = &job->hosts.at[stream->host];
	int64_t kept_ns = host->kept_from_ns - stream->shift_ns;
	struct decoder *decoder;
	struct batch rows = { 0 };
	int rc;

	if (!host->kept_from_ns)
		return 0;
	decoder = decoder_new();
	rc = decoder ? 0 : -ENOMEM;
	stream->kept_from_ns = kept_ns;
	for (size_t i = 0; i < stream->reader->chunks.n && rc != -ENOMEM; i++) {
		const struct chunk_info *chunk = &stream->reader->chunks.at[i];

		if (!(chunk->types & RECORD_BIT(RECORD_LAUNCH)) || chunk->first_ns >= kept_ns ||
		    chunk->last_ns < kept_ns)
			continue;
		rc = reader_read(stream->reader, i, RECORD_BIT(RECORD_LAUNCH), decoder, &rows,
				 NULL);
		vec_each (launch, &rows.launches)
			if (rc == 0 && launch->end_ns >= kept_ns)
				stream->kept_from_ns = MIN(stream->kept_from_ns, launch->start_ns);
	}
	batch_free(&rows);
	decoder_free(decoder);
	return rc == -ENOMEM ? rc : 0;
}

void job_measure_span(struct job *job)
{
	job->start_ns = INT64_MAX;
	job->end_ns = INT64_MIN;
	vec_each (stream, &job->streams) {
		const struct job_host *host = &job->hosts.at[stream->host];

		vec_each (chunk, &stream->reader->chunks) {
			int64_t first_ns = chunk->first_ns + stream->shift_ns;
			int64_t last_ns = chunk->last_ns + stream->shift_ns;

			if (!(chunk->types & JOB_GPU_TYPES) ||
			    (host->kept_from_ns && last_ns < host->kept_from_ns))
				continue;
			if (host->kept_from_ns)
				first_ns = MAX(first_ns, stream->kept_from_ns + stream->shift_ns);
			job->start_ns = MIN(job->start_ns, first_ns + host->shift_ns);
			job->end_ns = MAX(job->end_ns, last_ns + host->shift_ns);
		}
	}
	if (job->start_ns > job->end_ns)
		job->start_ns = job->end_ns = job->streams.at[0].identity.start_ns;
}

static void measure_stream(struct job *job, struct job_stream *stream, const struct batch *rows)
{
	int64_t last_ns = stream->identity.imported ? 0 : stream->identity.start_ns;

	vec_each (chunk, &stream->reader->chunks) {
		stream->types |= chunk->types;
		last_ns = MAX(last_ns, MAX(chunk->last_ns, chunk->settled_ns));
	}
	vec_each (window, &rows->windows)
		last_ns = MAX(last_ns, MAX(window->start_ns, window->end_ns));
	vec_each (burst, &rows->bursts)
		last_ns = MAX(last_ns, MAX(burst->start_ns, burst->end_ns));
	vec_each (checkpoint, &rows->checkpoints)
		last_ns = MAX(last_ns, checkpoint->time_ns);
	vec_each (end, &rows->ends)
		last_ns = MAX(last_ns, end->time_ns);
	stream->last_ns = last_ns + stream->shift_ns;
	stream->ended = rows->ends.n > 0;
	job->types |= stream->types;
}

static int compare_windows(const void *left, const void *right)
{
	const struct job_window *a = left, *b = right;

	return a->number != b->number ? COMPARE(a->number, b->number)
				      : COMPARE(a->start_ns, b->start_ns);
}

static int add_windows(struct job *job, struct job_stream *stream, const struct batch *rows)
{
	struct intern seen = { 0 };
	int rc = 0;

	/* From the back, since the last row for a number counts. */
	for (size_t i = rows->windows.n; i-- > 0 && rc >= 0;) {
		const struct window_record *row = &rows->windows.at[i];
		struct job_window window = {
			.number = row->number,
			.start_ns = row->start_ns + stream->shift_ns,
			.end_ns = row->end_ns ? row->end_ns + stream->shift_ns : stream->last_ns,
			.open = row->end_ns == 0,
			.untraced = (row->flags & WINDOW_UNTRACED) && !(row->flags & WINDOW_BURSTS),
			.in_bursts = row->flags & WINDOW_BURSTS,
			.reason = row->reason,
		};

		clip_to_kept(&job->hosts.at[stream->host], &window.start_ns, &window.end_ns);
		rc = intern_add(&seen, &row->number, sizeof(row->number));
		if (rc >= 0 && (size_t)rc == stream->windows.n &&
		    (job_load_keep(job, &window.reason) || vec_push(&stream->windows, window) ||
		     vec_push(&job->windows, window)))
			rc = -ENOMEM;
	}
	intern_free(&seen);
	vec_sort(&stream->windows, compare_windows);
	return MIN(rc, 0);
}

/*
 * Of the rows with one number the last counts. A burst whose end was lost with a damaged chunk is
 * dropped, as is one that overlaps the one before.
 */
static int add_bursts(const struct job *job, struct job_stream *stream, const struct batch *rows)
{
	int64_t until_ns = 0;

	for (size_t i = 0; i < rows->bursts.n; i++) {
		const struct burst_record *row = &rows->bursts.at[i];
		bool is_last = i + 1 == rows->bursts.n;
		struct job_burst burst = {
			.start_ns = row->start_ns + stream->shift_ns,
			.end_ns = row->end_ns ? row->end_ns + stream->shift_ns : stream->last_ns,
			.number = row->number,
			.switching_ns = MIN(MAX(row->switching_ns, 0), MAX_SWITCHING_NS),
			.skew_ns = MIN(MAX(row->skew_ns, 0), RECORD_MAX_TIME_NS),
			.detached = row->flags & BURST_DETACHED,
			.after_change = row->flags & BURST_AFTER_CHANGE,
		};

		if ((!is_last && (row[1].number == row->number || !row->end_ns)) ||
		    row->start_ns < until_ns)
			continue;
		until_ns = row->end_ns;
		if (clip_to_kept(&job->hosts.at[stream->host], &burst.start_ns, &burst.end_ns) &&
		    vec_push(&stream->bursts, burst) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void join_windows(struct job *job)
{
	size_t distinct = 0;

	vec_sort(&job->windows, compare_windows);
	vec_each (window, &job->windows) {
		struct job_window *joined;

		if (distinct == 0 || job->windows.at[distinct - 1].number != window->number) {
			job->windows.at[distinct++] = *window;
			continue;
		}
		joined = &job->windows.at[distinct - 1];
		joined->end_ns = MAX(joined->end_ns, window->end_ns);
		joined->open |= window->open;
		joined->untraced |= window->untraced;
		joined->in_bursts |= window->in_bursts;
		if (!*joined->reason)
			joined->reason = window->reason;
	}
	job->windows.n = distinct;
}

static int compare_gaps(const void *left, const void *right)
{
	const struct job_gap *a = left, *b = right;

	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : COMPARE(a->stream, b->stream);
}

static int add_gaps(struct job *job, int index, const struct batch *rows)
{
	int64_t shift_ns = job->streams.at[index].shift_ns;

	vec_each (row, &rows->gaps) {
		struct job_gap gap = {
			.start_ns = row->start_ns + shift_ns,
			.end_ns = row->end_ns + shift_ns,
			.kind = (enum gap_kind)row->kind,
			.stream = index,
			.gpu = *row->gpu ? job_find_gpu(job, row->gpu) : JOB_NONE,
			/* Bounded, so that sums of counts cannot overflow. */
			.count = MIN(MAX(row->count, 0), INT32_MAX),
			.cause = row->cause,
		};

		if (!clip_to_kept(&job->hosts.at[job->streams.at[index].host], &gap.start_ns,
				  &gap.end_ns))
			continue;
		if (job_load_keep(job, &gap.cause) || vec_push(&job->gaps, gap))
			return -ENOMEM;
	}
	return 0;
}

/* Every output repeats a job's notes. */
static int note_what_is_left_out(struct job *job)
{
	bool in_bursts = false;

	vec_each (window, &job->windows)
		in_bursts |= window->in_bursts;
	if (in_bursts &&
	    vec_push(&job->notes, "Under --budget, launches, their totals and steps are "
				  "those of the bursts alone.") < 0)
		return -ENOMEM;
	if (job_lost_its_start(job))
		return vec_push(&job->notes, "--keep has removed the job's earlier time.");
	return 0;
}

int job_load_timing(struct job *job, const struct scan *scans)
{
	for (size_t i = 0; i < job->streams.n; i++)
		note_cut(job, &job->streams.at[i], &scans[i].rows);
	for (size_t i = 0; i < job->streams.n; i++) {
		measure_stream(job, &job->streams.at[i], &scans[i].rows);
		if (add_windows(job, &job->streams.at[i], &scans[i].rows) ||
		    add_bursts(job, &job->streams.at[i], &scans[i].rows) ||
		    add_gaps(job, (int)i, &scans[i].rows) ||
		    find_kept_start(job, &job->streams.at[i]))
			return -ENOMEM;
	}
	job_measure_span(job);
	join_windows(job);
	vec_sort(&job->gaps, compare_gaps);
	return note_what_is_left_out(job);
}
