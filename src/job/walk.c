/* walk.c: a merge of chunks by time, on a heap of those that the walk has reached. */
#include "job/walk.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "job/frozen_ids.h"
#include "recording/reader.h"

/* Unpacked rows that one stream may need at once. Only chunks that all span the same time do. */
#define MAX_HELD_ROWS (6 << 20)
#define MAX_SPARE_CURSORS 4
#define MAX_MOVES 16 /* for each launch, past which sorting by insertion is given up */
#define SOURCES (SOURCE_NVML + 1)

static const enum record_type walked_types[] = {
	RECORD_SAMPLE, RECORD_RANGE,  RECORD_CALL,   RECORD_COLLECTIVE,
	RECORD_STACK,  RECORD_PAGING, RECORD_LAUNCH,
};

/* The rows of one type in one chunk. */
struct part {
	int64_t first_ns, last_ns;
	int stream;
	uint32_t chunk;
	enum record_type type;
};

struct shape_state {
	int64_t memo;
	int stream_memo, gpu;
};

struct cursor {
	int64_t start_ns, end_ns; /* of the next row */
	size_t order;		  /* of its part, which breaks ties */
	const char *row, *end;
	size_t row_size, rows;
	enum record_type type;
	int stream, process;
	int64_t shift_ns;
	int64_t from_ns; /* the query's, or the start of the kept time if that is later */
	struct batch batch;
	VEC(int) places; /* of the counters, in the job's */
	VEC(struct shape_state) shapes;
	int gpu; /* of samples */
};

struct last_sample {
	int64_t end_ns;
	int stream; /* + 1, so 0 before the first */
};

struct walk {
	const struct job *job;
	struct walk_query query;
	struct decoder *decoder;
	VEC(struct part) parts;
	size_t reached;
	VEC(struct cursor *) heap;
	VEC(struct cursor *) spare;
	bool top_is_used;		  /* its row is the caller's item */
	int64_t top_leads_until_ns;	  /* its launches that start before this need no merging */
	size_t *held_rows;		  /* for each stream */
	struct last_sample *last_samples; /* for each GPU and source */
	double *values;
	struct walk_item item;
	int64_t damaged_chunks;
};

static bool process_uses(const struct job *job, int process, int gpu)
{
	vec_each (used, &job->processes.at[process].gpus)
		if (*used == gpu)
			return true;
	return false;
}

static bool wants_samples_of(const struct walk *w, int gpu)
{
	const struct walk_query *q = &w->query;

	return gpu != JOB_NONE && (q->gpu == JOB_NONE || q->gpu == gpu) &&
	       (q->process == JOB_NONE || process_uses(w->job, q->process, gpu));
}

static bool wants_type(const struct walk *w, const struct job_stream *stream, enum record_type type)
{
	const struct walk_query *q = &w->query;

	if (!(q->types & stream->types & RECORD_BIT(type)))
		return false;
	if (type != RECORD_SAMPLE)
		return stream->process != JOB_NONE &&
		       (q->process == JOB_NONE || q->process == stream->process) &&
		       (q->gpu == JOB_NONE || process_uses(w->job, stream->process, q->gpu));
	vec_each (gpu, &stream->gpus)
		if (wants_samples_of(w, *gpu))
			return true;
	return false;
}

static int list_parts(struct walk *w, int index, enum record_type type)
{
	const struct job_stream *stream = &w->job->streams.at[index];
	int64_t shift_ns = stream->shift_ns + job_stream_shift_ns(w->job, stream);

	for (size_t i = 0; i < stream->reader->chunks.n; i++) {
		const struct chunk_info *chunk = &stream->reader->chunks.at[i];
		struct part part = { chunk->first_ns + shift_ns, chunk->last_ns + shift_ns, index,
				     (uint32_t)i, type };

		if ((chunk->types & RECORD_BIT(type)) && part.first_ns < w->query.span.to_ns &&
		    part.last_ns >= w->query.span.from_ns && vec_push(&w->parts, part) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int list_all_parts(struct walk *w)
{
	const struct walk_query *q = &w->query;
	/* One GPU's launches and samples are found without a look at thousands of other streams. */
	const struct job_gpu *gpu =
		q->gpu == JOB_NONE || (q->types & ~JOB_GPU_TYPES) ? NULL : &w->job->gpus.at[q->gpu];

	for (size_t i = 0; i < (gpu ? gpu->streams.n : w->job->streams.n); i++) {
		int index = gpu ? gpu->streams.at[i] : (int)i;

		for (size_t t = 0; t < ARRAY_SIZE(walked_types); t++)
			if (wants_type(w, &w->job->streams.at[index], walked_types[t]) &&
			    list_parts(w, index, walked_types[t]) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->first_ns != b->first_ns)
		return COMPARE(a->first_ns, b->first_ns);
	if (a->stream != b->stream)
		return COMPARE(a->stream, b->stream);
	return a->chunk != b->chunk ? COMPARE(a->chunk, b->chunk) : COMPARE(a->type, b->type);
}

int walk_open(struct walk **out, const struct job *job, const struct walk_query *query,
	      struct error *err)
{
	struct walk *w = calloc(1, sizeof(*w));

	if (!w)
		return error_no_memory(err);
	w->job = job;
	w->query = *query;
	w->top_leads_until_ns = INT64_MIN;
	w->decoder = decoder_new();
	w->held_rows = calloc(job->streams.n + 1, sizeof(*w->held_rows));
	w->last_samples = calloc(job->gpus.n * SOURCES + 1, sizeof(*w->last_samples));
	w->values = calloc(job->counters.n + 1, sizeof(*w->values));
	if (!w->decoder || !w->held_rows || !w->last_samples || !w->values ||
	    list_all_parts(w) < 0) {
		walk_close(w);
		return error_no_memory(err);
	}
	vec_sort(&w->parts, compare_parts);
	*out = w;
	return 0;
}

static void free_cursor(struct cursor *c)
{
	batch_free(&c->batch);
	vec_free(&c->places);
	vec_free(&c->shapes);
	free(c);
}

void walk_close(struct walk *w)
{
	if (!w)
		return;
	vec_each (c, &w->heap)
		free_cursor(*c);
	vec_each (c, &w->spare)
		free_cursor(*c);
	vec_free(&w->heap);
	vec_free(&w->spare);
	vec_free(&w->parts);
	decoder_free(w->decoder);
	free(w->held_rows);
	free(w->last_samples);
	free(w->values);
	free(w);
}

int64_t walk_damaged_chunks(const struct walk *w)
{
	return w->damaged_chunks;
}

void walk_skip(struct walk *w, int64_t from_ns)
{
	w->query.span.from_ns = MAX(w->query.span.from_ns, from_ns);
	w->top_leads_until_ns = INT64_MIN;
	vec_each (c, &w->heap)
		(*c)->from_ns = MAX((*c)->from_ns, from_ns);
}

static void retire(struct walk *w, struct cursor *c)
{
	if (w->spare.n >= MAX_SPARE_CURSORS || vec_push(&w->spare, c) < 0)
		free_cursor(c);
}

/* Every walked row begins with its start; all but a collective go on with their end. */
static inline void read_times(struct cursor *c)
{
	const int64_t *times = (const int64_t *)c->row;

	c->start_ns = times[0] + c->shift_ns;
	c->end_ns = times[c->type != RECORD_COLLECTIVE] + c->shift_ns;
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Of two ranges that start together the longer holds the other, and so comes first. */
static inline int compare_times(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return a[0] != b[0] ? COMPARE(a[0], b[0]) : COMPARE(b[1], a[1]);
}

/* Launches of several streams are recorded nearly in order. False if it gave up. */
static bool sort_by_insertion(struct launch_record *at, size_t count)
{
	size_t moves = 0;

	for (size_t i = 1; i < count; i++) {
		struct launch_record launch;
		size_t place = i;

		if (at[i - 1].start_ns < at[i].start_ns)
			continue;
		launch = at[i];
		for (; place > 0 && compare_times(&at[place - 1], &launch) > 0; place--)
			at[place] = at[place - 1];
		at[place] = launch;
		moves += i - place;
		if (moves > MAX_MOVES * count)
			return false;
	}
	return true;
}

static void set_rows(struct cursor *c, void *rows, size_t count, size_t size)
{
	char *at = rows;

	c->rows = count;
	c->row_size = size;
	c->row = at;
	c->end = count ? at + count * size : at;
	/* Samples stay beside their values. The walk drops any that are out of order. */
	if (c->type == RECORD_SAMPLE ||
	    (c->type == RECORD_LAUNCH && sort_by_insertion(rows, count)))
		return;
	for (size_t i = 1; i < count; i++) {
		if (compare_times(at + (i - 1) * size, at + i * size) > 0) {
			qsort(at, count, size,
			      c->type == RECORD_COLLECTIVE ? compare_starts : compare_times);
			break;
		}
	}
}

#define SET_ROWS(c, v) set_rows(c, (v).at, (v).n, sizeof((v).at[0]))

static int prepare_launches(struct walk *w, struct cursor *c)
{
	const struct batch *b = &c->batch;

	if (vec_resize(&c->shapes, b->shapes.n) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < b->shapes.n; i++) {
		bool same = i > 0 && b->shapes.at[i].gpu == b->shapes.at[i - 1].gpu;
		int gpu =
			same ? c->shapes.at[i - 1].gpu : job_find_gpu(w->job, b->shapes.at[i].gpu);

		c->shapes.at[i] = (struct shape_state){ -1, -1, gpu };
	}
	SET_ROWS(c, b->launches);
	return 0;
}

static int prepare_samples(struct walk *w, struct cursor *c)
{
	const struct batch *b = &c->batch;
	const struct run_record *run = b->runs.at;

	c->gpu = b->runs.n ? job_find_gpu(w->job, run->gpu) : JOB_NONE;
	if (!wants_samples_of(w, c->gpu) || run->source < SOURCE_PM || run->source > SOURCE_NVML) {
		set_rows(c, NULL, 0, 0);
		return 0;
	}
	if (vec_resize(&c->places, b->counters.n) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < b->counters.n; i++)
		c->places.at[i] = job_find_counter(w->job, b->counters.at[i].name);
	SET_ROWS(c, b->samples);
	return 0;
}

static int prepare(struct walk *w, struct cursor *c)
{
	if (c->type == RECORD_LAUNCH)
		return prepare_launches(w, c);
	if (c->type == RECORD_SAMPLE)
		return prepare_samples(w, c);
	if (c->type == RECORD_CALL)
		SET_ROWS(c, c->batch.calls);
	else if (c->type == RECORD_RANGE)
		SET_ROWS(c, c->batch.ranges);
	else if (c->type == RECORD_STACK)
		SET_ROWS(c, c->batch.stacks);
	else if (c->type == RECORD_PAGING)
		SET_ROWS(c, c->batch.pagings);
	else
		SET_ROWS(c, c->batch.collectives);
	return 0;
}

/* A stream whose launches name a GPU that it never declared cannot be placed. */
static bool names_undeclared_gpu(const struct walk *w, const struct cursor *c)
{
	for (size_t i = 0; c->type == RECORD_LAUNCH && i < c->shapes.n; i++)
		if (!job_stream_has_gpu(&w->job->streams.at[c->stream], c->shapes.at[i].gpu))
			return true;
	return false;
}

static inline bool is_before(const struct cursor *a, const struct cursor *b)
{
	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns;
	return a->end_ns != b->end_ns ? a->end_ns > b->end_ns : a->order < b->order;
}

static inline void sink_top(struct walk *w)
{
	struct cursor **heap = w->heap.at, *top = heap[0];
	size_t at = 0;

	for (size_t child = 1; child < w->heap.n; at = child, child = 2 * child + 1) {
		if (child + 1 < w->heap.n && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], top))
			break;
		heap[at] = heap[child];
	}
	heap[at] = top;
}

static int push(struct walk *w, struct cursor *c)
{
	size_t at = w->heap.n;

	if (vec_push(&w->heap, c) < 0)
		return -ENOMEM;
	for (; at > 0 && is_before(c, w->heap.at[(at - 1) / 2]); at = (at - 1) / 2)
		w->heap.at[at] = w->heap.at[(at - 1) / 2];
	w->heap.at[at] = c;
	w->held_rows[c->stream] += c->rows;
	return 0;
}

/* 1 if the cursor now holds rows, 0 if there are none to be had. */
static int unpack(struct walk *w, const struct part *part, struct cursor *c, struct error *err)
{
	const struct job_stream *stream = &w->job->streams.at[part->stream];
	int64_t kept_from_ns = w->job->hosts.at[stream->host].kept_from_ns;
	int rc = reader_read(stream->reader, part->chunk, RECORD_BIT(part->type), w->decoder,
			     &c->batch, err);

	if (rc < 0 && rc != -EBADMSG)
		return rc;
	c->type = part->type;
	c->stream = part->stream;
	c->process = part->type == RECORD_SAMPLE ? JOB_NONE : stream->process;
	c->shift_ns = stream->shift_ns + job_stream_shift_ns(w->job, stream);
	c->from_ns = w->query.span.from_ns;
	if (kept_from_ns)
		c->from_ns = MAX(c->from_ns, kept_from_ns + job_stream_shift_ns(w->job, stream));
	if (rc == 0 && c->type == RECORD_LAUNCH && stream->frozen_from_ns &&
	    stream->reader->chunks.at[part->chunk].last_ns >= stream->frozen_from_ns)
		frozen_ids_clear(&c->batch, stream->types & RECORD_BIT(RECORD_RANGE));
	if (rc == 0 && prepare(w, c) < 0)
		return error_no_memory(err);
	if (rc < 0 || names_undeclared_gpu(w, c)) {
		stream->damaged[part->chunk] = true;
		w->damaged_chunks++;
		return 0;
	}
	if (w->held_rows[c->stream] + c->rows > MAX_HELD_ROWS)
		return error_say(err, EFBIG, "%s has more than %d rows out of order",
				 stream->reader->path, MAX_HELD_ROWS);
	return c->rows > 0;
}

static int reach_next_part(struct walk *w, struct error *err)
{
	const struct part *part = &w->parts.at[w->reached++];
	struct cursor *c;
	int rc;

	if (part->last_ns < w->query.span.from_ns)
		return 0;
	c = w->spare.n ? w->spare.at[--w->spare.n] : calloc(1, sizeof(*c));
	if (!c)
		return error_no_memory(err);
	c->order = w->reached;
	rc = unpack(w, part, c, err);
	if (rc > 0) {
		read_times(c);
		if (push(w, c) == 0)
			return 0;
		rc = error_no_memory(err);
	}
	retire(w, c);
	return rc;
}

static inline void step_top(struct walk *w)
{
	struct cursor *c = w->heap.at[0];

	do
		c->row += c->row_size;
	while (c->type == RECORD_LAUNCH && c->row < c->end &&
	       ((const struct launch_record *)c->row)->end_ns + c->shift_ns < c->from_ns);
	if (c->row < c->end) {
		read_times(c);
	} else {
		w->held_rows[c->stream] -= c->rows;
		w->heap.at[0] = w->heap.at[--w->heap.n];
		retire(w, c);
	}
	if (w->heap.n > 1)
		sink_top(w);
}

static bool take_sample(struct walk *w, const struct cursor *c, struct walk_item *item)
{
	const struct batch *b = &c->batch;
	size_t index = (size_t)((const struct sample_record *)c->row - b->samples.at);
	struct last_sample *last = &w->last_samples[(int64_t)c->gpu * SOURCES + b->runs.at->source];

	if (last->stream && item->start_ns < last->end_ns) {
		if (last->stream != c->stream + 1 || item->end_ns <= last->end_ns)
			return false;
		item->start_ns = last->end_ns;
	}
	*last = (struct last_sample){ item->end_ns, c->stream + 1 };
	if (item->start_ns < c->from_ns || item->end_ns > w->query.span.to_ns)
		return false;
	for (size_t i = 0; i < w->job->counters.n; i++)
		w->values[i] = NAN;
	for (size_t i = 0; i < b->counters.n; i++) {
		double value = b->values.at[index * b->counters.n + i];

		if (c->places.at[i] != JOB_NONE && isfinite(value))
			w->values[c->places.at[i]] = value;
	}
	item->gpu = c->gpu;
	item->run = b->runs.at;
	item->values = w->values;
	return true;
}

static inline bool take_launch(struct walk *w, const struct cursor *c)
{
	const struct launch_record *launch = (const void *)c->row;
	struct shape_state *state = &c->shapes.at[launch->shape];
	struct walk_item *item = &w->item;

	item->launch = launch;
	item->gpu = state->gpu;
	item->shape = &c->batch.shapes.at[launch->shape];
	item->memo = &state->memo;
	item->stream_memo = &state->stream_memo;
	item->waiting_ns = 0;
	return w->query.gpu == item->gpu || w->query.gpu == JOB_NONE;
}

/* Fills the item from the top's row; false if the query does not want that. */
static inline bool take(struct walk *w, struct cursor *c)
{
	struct walk_item *item = &w->item;

	item->type = c->type;
	item->start_ns = c->start_ns;
	item->end_ns = c->end_ns;
	item->process = c->process;
	if (c->type == RECORD_SAMPLE)
		return take_sample(w, c, item);
	if (c->end_ns <= c->from_ns && c->start_ns < c->from_ns)
		return false;
	if (c->type == RECORD_LAUNCH)
		return take_launch(w, c);
	item->call = (const void *)c->row; /* and so the range or collective */
	item->gpu = JOB_NONE;
	return true;
}

static int64_t find_lead(const struct walk *w)
{
	const struct cursor *top = w->heap.at[0];
	int64_t until_ns = w->query.span.to_ns;

	if (top->type != RECORD_LAUNCH || top->start_ns < top->from_ns)
		return INT64_MIN;
	if (w->reached < w->parts.n)
		until_ns = MIN(until_ns, w->parts.at[w->reached].first_ns);
	for (size_t child = 1; child < MIN(w->heap.n, 3); child++)
		until_ns = MIN(until_ns, w->heap.at[child]->start_ns);
	return until_ns;
}

static __attribute__((noinline)) int merge_next(struct walk *w, struct error *err)
{
	w->top_leads_until_ns = INT64_MIN;
	for (;;) {
		if (w->top_is_used)
			step_top(w);
		w->top_is_used = false;
		while (w->reached < w->parts.n &&
		       (w->heap.n == 0 ||
			w->parts.at[w->reached].first_ns <= w->heap.at[0]->start_ns)) {
			int rc = reach_next_part(w, err);

			if (rc < 0)
				return rc;
		}
		if (w->heap.n == 0 || w->heap.at[0]->start_ns >= w->query.span.to_ns)
			return 0;
		w->top_is_used = true;
		if (take(w, w->heap.at[0])) {
			w->top_leads_until_ns = find_lead(w);
			return 1;
		}
	}
}

/* The common case is the next launch of the same chunk. */
int walk_next(struct walk *w, struct walk_item **item, struct error *err)
{
	const struct launch_record *next;
	struct cursor *c;

	*item = &w->item;
	if (w->top_leads_until_ns == INT64_MIN)
		return merge_next(w, err);
	c = w->heap.at[0];
	next = (const struct launch_record *)c->row + 1;
	if ((const char *)next == c->end || next->start_ns + c->shift_ns >= w->top_leads_until_ns)
		return merge_next(w, err);
	c->row = (const char *)next;
	w->item.start_ns = next->start_ns + c->shift_ns;
	w->item.end_ns = next->end_ns + c->shift_ns;
	return take_launch(w, c) ? 1 : merge_next(w, err);
}
