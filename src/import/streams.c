/* streams.c: writes the sorted rows as if an agent and a sampler had recorded them. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/version.h"
#include "import/collector.h"
#include "job/job.h"
#include "metrics/metrics.h"
#include "recording/writer.h"

/* Hardware samples overlap by some hundred nanoseconds now and then; more is another sample. */
#define OVERLAP_TOLERANCE 0.25

/* Writes one stream at a time. It keeps its first failure in `rc`. */
struct emitter {
	struct collector *in;
	const char *folder;
	struct error *err;
	int rc;
	int64_t start_ns, end_ns; /* of the whole job */
	bool warned;

	struct writer *writer;
	struct batch batch;
	struct intern devices; /* labels that the stream has described */
};

/* One GPU's samples of one source. */
struct sample_run {
	const struct collector_gpu *gpu;
	enum sample_source source;
	size_t n_counters;
	const char *names[BATCH_MAX_COUNTERS];
	int places[BATCH_MAX_COUNTERS]; /* by counter */

	bool pending; /* a sample waits for more values from other files */
	struct sort_key key;
	struct import_position position;
	int64_t start_ns;
	int state;
	double values[BATCH_MAX_COUNTERS];
	struct gap_record gap; /* over the latest samples of one state; kind 0 if none */
};

static void check_memory(struct emitter *e, int result)
{
	if (result < 0 && e->rc == 0)
		e->rc = error_no_memory(e->err);
}

static void add(struct emitter *e, enum record_type type, const void *row)
{
	check_memory(e, batch_add(&e->batch, type, row));
}

static void put_chunk(struct emitter *e, int64_t settled_ns)
{
	e->batch.settled_ns = settled_ns;
	if (e->rc == 0)
		e->rc = writer_put(e->writer, &e->batch, e->err);
}

static void open_stream(struct emitter *e, enum stream_role role, int64_t rank, int64_t pid)
{
	struct stream_record identity = {
		.role = role,
		.job = "import",
		.host = "",
		.boot_id = "",
		.pid = pid,
		.start_ns = e->start_ns,
		.rank = rank,
		.local_rank = -1,
		.world_size = rank >= 0 ? e->in->world_size : 0,
		.imported = 1,
		.program = "",
	};

	if (e->rc == 0)
		e->rc = writer_open(&e->writer, e->folder, &identity, e->err);
	add(e, RECORD_FACT, &(struct fact_record){ "gputap_version", GPUTAP_VERSION });
	if (e->in->step_range)
		add(e, RECORD_FACT, &(struct fact_record){ FACT_STEP_RANGE, e->in->step_range });
	vec_each (window, &e->in->windows)
		add(e, RECORD_WINDOW,
		    &(struct window_record){ window->start_ns, window->end_ns,
					     window - e->in->windows.at + 1, 0, "imported" });
	for (size_t i = 0; !e->warned && i < intern_count(&e->in->warnings); i++)
		add(e, RECORD_NOTICE,
		    &(struct notice_record){ e->start_ns, intern_key(&e->in->warnings, i) });
	e->warned = true;
}

static void close_stream(struct emitter *e)
{
	int rc;

	add(e, RECORD_END, &(struct end_record){ .time_ns = e->end_ns, .exit_status = -1 });
	put_chunk(e, e->end_ns);
	rc = writer_close(e->writer, e->rc < 0 ? NULL : e->err);
	e->rc = e->rc < 0 ? e->rc : rc;
	e->writer = NULL;
	intern_free(&e->devices);
}

static void describe_gpu(struct emitter *e, const struct collector_gpu *gpu)
{
	size_t known = intern_count(&e->devices);

	check_memory(e, intern_add_text(&e->devices, gpu->device.gpu));
	if (intern_count(&e->devices) > known)
		add(e, RECORD_DEVICE, &gpu->device);
	if (intern_count(&e->devices) > JOB_MAX_STREAM_GPUS && e->rc == 0)
		e->rc = error_say(e->err, EFBIG,
				  "one process uses more than %d GPUs, which is the limit; if they "
				  "are of several processes, add a 'rank' column",
				  JOB_MAX_STREAM_GPUS);
}

static const struct sort_key *next_row(struct emitter *e, struct sorter *sorter)
{
	const struct sort_key *row = NULL;

	if (e->rc == 0)
		e->rc = sorter_next(sorter, &row, e->err);
	return row;
}

static int64_t add_shape(struct emitter *e, int64_t number, const char *range)
{
	const struct collector_shape *shape = intern_key(&e->in->shapes, (size_t)number);
	const struct collector_gpu *gpu = &e->in->gpus.at[shape->gpu];
	struct shape_record record = shape->record;
	int index;

	describe_gpu(e, gpu);
	record.gpu = gpu->device.gpu;
	if (*range)
		record.range = range;
	index = batch_add_shape(&e->batch, &record);
	check_memory(e, index);
	return index;
}

static void add_row(struct emitter *e, const struct collector_row *row)
{
	union collector_record record;
	const char *range = collector_unpack_row(row, &record);

	if (batch_is_full(&e->batch))
		put_chunk(e, row->key.start_ns);
	if (row->type == RECORD_LAUNCH)
		record.launch.shape = add_shape(e, record.launch.shape, range);
	else if (row->type == RECORD_RANGE && *range)
		record.range.name = range;
	else if (row->type == RECORD_STACK && *range)
		record.stack.range = range;
	add(e, (enum record_type)row->type, &record);
}

/* The files do not say when they were, so they stand at the end. */
static void add_losses(struct emitter *e)
{
	vec_each (loss, &e->in->losses) {
		loss->start_ns = loss->end_ns = e->end_ns;
		add(e, RECORD_GAP, loss);
	}
}

static void add_clock_age(struct emitter *e, size_t process)
{
	const struct collector_clock_age *age =
		process < e->in->clock_ages.n ? &e->in->clock_ages.at[process] : NULL;
	char text[64];

	if (!age || !age->age_ns)
		return;
	snprintf(text, sizeof(text), "%" PRId64 " %" PRId64 " %" PRId64, age->time_ns, age->age_ns,
		 age->error_ns);
	add(e, RECORD_FACT, &(struct fact_record){ FACT_CLOCK_AGE, text });
}

static void write_processes(struct emitter *e)
{
	const struct sort_key *row = next_row(e, &e->in->rows);

	while (row) {
		uint32_t number = row->group;
		const struct collector_process *process = intern_key(&e->in->processes, number);

		open_stream(e, ROLE_AGENT, process->rank, process->pid);
		add_clock_age(e, number);
		for (; row && row->group == number; row = next_row(e, &e->in->rows))
			add_row(e, (const struct collector_row *)row);
		if (!row)
			add_losses(e);
		close_stream(e);
	}
}

static size_t usual_place(const char *name)
{
	static const char *const usual[] = {
		COUNTER_DRAM_READ,     COUNTER_DRAM_WRITE,   COUNTER_L2_SECTORS,
		COUNTER_L2_HITS,       COUNTER_SM_ACTIVE,    COUNTER_INSTRUCTIONS,
		COUNTER_TENSOR_ACTIVE, COUNTER_WARPS_ACTIVE,
	};
	size_t place = 0;

	while (place < ARRAY_SIZE(usual) && strcmp(usual[place], name) != 0)
		place++;
	return place;
}

/* The order of a file's columns must not show in a report. */
static int compare_counters(const void *left, const void *right)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;
	size_t a_place = usual_place(a), b_place = usual_place(b);

	return a_place != b_place ? COMPARE(a_place, b_place) : strcmp(a, b);
}

static void start_run(const struct collector *in, struct sample_run *run, uint32_t group)
{
	*run = (struct sample_run){ .gpu = &in->gpus.at[group / COLLECTOR_SOURCES],
				    .source = group % COLLECTOR_SOURCES };
	for (size_t i = 0; i < intern_count(&in->counters); i++) {
		if (run->gpu->has_counter[run->source][i / BITS_PER_WORD] >> i % BITS_PER_WORD & 1)
			run->names[run->n_counters++] = intern_key(&in->counters, i);
	}
	qsort(run->names, run->n_counters, sizeof(run->names[0]), compare_counters);
	for (size_t i = 0; i < run->n_counters; i++)
		run->places[intern_find(&in->counters, run->names[i], strlen(run->names[i]))] =
			(int)i;
}

static void close_gap(struct emitter *e, struct sample_run *run)
{
	if (run->gap.kind)
		add(e, RECORD_GAP, &run->gap);
	run->gap.kind = 0;
}

static void mark_state(struct emitter *e, struct sample_run *run)
{
	static const struct gap_record gaps[] = {
		[STATE_SHARED] = { .kind = GAP_FOREIGN, .cause = "marked as shared in the import" },
		[STATE_UNTRACED] = { .kind = GAP_DROPPED,
				     .cause = "marked as untraced in the import" },
	};

	if (run->gap.kind != gaps[run->state].kind) {
		close_gap(e, run);
		run->gap = gaps[run->state];
		run->gap.gpu = run->gpu->device.gpu;
		run->gap.start_ns = run->start_ns;
	}
	run->gap.end_ns = run->key.end_ns;
}

static int compare_lengths(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* The interval is not in the files: the middle length of a chunk's first samples stands for it. */
static void put_samples(struct emitter *e)
{
	int64_t lengths[15];
	size_t n = MIN(e->batch.samples.n, ARRAY_SIZE(lengths));

	for (size_t i = 0; i < n; i++)
		lengths[i] = e->batch.samples.at[i].end_ns - e->batch.samples.at[i].start_ns;
	qsort(lengths, n, sizeof(lengths[0]), compare_lengths);
	if (n && e->batch.runs.n)
		e->batch.runs.at->interval_ns = lengths[n / 2];
	put_chunk(e, 0); /* another source's samples may follow, from the start again */
}

static void add_pending(struct emitter *e, struct sample_run *run)
{
	if (!run->pending || e->rc < 0)
		return;
	if (!e->batch.runs.n) {
		add(e, RECORD_RUN, &(struct run_record){ run->gpu->device.gpu, 1, run->source, 0 });
		for (size_t i = 0; i < run->n_counters; i++) {
			struct counter_record counter = counter_describe(run->names[i]);

			add(e, RECORD_COUNTER, &counter);
		}
	}
	check_memory(e, batch_add_sample(&e->batch, run->start_ns, run->key.end_ns, run->values));
	mark_state(e, run);
	if (batch_is_full(&e->batch))
		put_samples(e);
}

static void refuse_overlap(struct emitter *e, const struct sample_run *run,
			   const struct collector_sample *sample)
{
	if (e->rc == 0)
		e->rc = error_say(
			e->err, EBADMSG,
			POSITION_FORMAT ": the sample covers the same time as the one "
					"in " POSITION_FORMAT "; if they are of two GPUs, add a "
					"'gpu' column",
			POSITION_VALUES(sample->position), POSITION_VALUES(run->position));
}

static void begin_sample(struct emitter *e, struct sample_run *run,
			 const struct collector_sample *sample)
{
	const struct sort_key *key = &sample->key;
	int64_t overlap_ns = run->pending ? MAX(0, run->key.end_ns - key->start_ns) : 0;

	if ((double)overlap_ns > OVERLAP_TOLERANCE * (double)(key->end_ns - key->start_ns))
		refuse_overlap(e, run, sample);
	add_pending(e, run);
	run->pending = true;
	run->key = *key;
	run->position = sample->position;
	run->start_ns = key->start_ns + overlap_ns;
	run->state = STATE_PLAIN;
	for (size_t i = 0; i < run->n_counters; i++)
		run->values[i] = NAN;
}

/* Rows with the same times and other counters, as from two files, are one sample. */
static void take_sample(struct emitter *e, struct sample_run *run,
			const struct collector_sample *sample)
{
	if (!run->pending || sample->key.start_ns != run->key.start_ns ||
	    sample->key.end_ns != run->key.end_ns)
		begin_sample(e, run, sample);
	run->state = MAX(run->state, sample->state);
	for (int i = 0; i < sample->n_values; i++) {
		double *value = &run->values[run->places[sample->values[i].counter]];

		if (!isnan(*value))
			refuse_overlap(e, run, sample);
		*value = sample->values[i].value;
	}
}

static const struct sort_key *write_run(struct emitter *e, const struct sort_key *row)
{
	uint32_t group = row->group;
	struct sample_run run;

	start_run(e->in, &run, group);
	describe_gpu(e, run.gpu);
	for (; row && row->group == group; row = next_row(e, &e->in->samples))
		take_sample(e, &run, (const struct collector_sample *)row);
	add_pending(e, &run);
	close_gap(e, &run);
	put_samples(e);
	return row;
}

static void write_samples(struct emitter *e)
{
	const struct sort_key *row = next_row(e, &e->in->samples);

	while (row) {
		uint32_t gpu = row->group / COLLECTOR_SOURCES;

		open_stream(e, ROLE_SAMPLER, -1, 0);
		while (row && row->group / COLLECTOR_SOURCES == gpu)
			row = write_run(e, row);
		close_stream(e);
	}
}

static void cover(struct emitter *e, const struct extent *extent)
{
	if (!extent->first.path)
		return;
	e->start_ns = MIN(e->start_ns, extent->start_ns);
	e->end_ns = MAX(e->end_ns, extent->end_ns);
}

static int compare_windows(const void *a, const void *b)
{
	return COMPARE(((const struct collector_window *)a)->start_ns,
		       ((const struct collector_window *)b)->start_ns);
}

/*
 * The time between two traces was not recorded, so it must not count as idle. Traces that overlap,
 * as those of a job's ranks do, share a window. A table says nothing of what it covers.
 */
static void settle_windows(struct emitter *e)
{
	struct collector *in = e->in;
	size_t kept = 0;

	vec_sort(&in->windows, compare_windows);
	vec_each (window, &in->windows) {
		e->start_ns = MIN(e->start_ns, window->start_ns);
		e->end_ns = MAX(e->end_ns, window->end_ns);
		if (kept && window->start_ns <= in->windows.at[kept - 1].end_ns)
			in->windows.at[kept - 1].end_ns =
				MAX(in->windows.at[kept - 1].end_ns, window->end_ns);
		else
			in->windows.at[kept++] = *window;
	}
	in->windows.n = in->n_windowed_launches == in->n_launches ? kept : 0;
	if (!in->windows.n)
		check_memory(e, vec_push(&in->windows, (struct collector_window){ 0 }));
	if (e->rc == 0) {
		in->windows.at[0].start_ns = e->start_ns;
		in->windows.at[in->windows.n - 1].end_ns = e->end_ns;
	}
}

int collector_write(struct collector *in, const char *job_folder, struct error *err)
{
	/* A window that ends at 0 would read as open. */
	struct emitter e = { in, job_folder, err, .start_ns = INT64_MAX, .end_ns = 1 };

	vec_each (gpu, &in->gpus) {
		cover(&e, &gpu->launches);
		cover(&e, &gpu->samples);
	}
	settle_windows(&e);
	write_samples(&e);
	write_processes(&e);
	batch_free(&e.batch);
	return e.rc;
}
