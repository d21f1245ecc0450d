#include "import/collector.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "recording/layout.h"
#include "recording/schema.h"

#define ONLY_GPU_LABEL "0"
#define MAX_LOSSES 1000
#define MAX_INLINE_BYTES (16 << 10)

_Static_assert(sizeof(struct collector_sample) <= SORTER_MAX_ROW_BYTES, "a sample must fit a run");

void collector_init(struct collector *in, const char *scratch_folder)
{
	struct sorter sorter = { .scratch_folder = scratch_folder,
				 .memory_bytes = SORTER_MEMORY_BYTES };

	*in = (struct collector){ .rows = sorter, .samples = sorter };
}

void collector_free(struct collector *in)
{
	sorter_free(&in->rows);
	sorter_free(&in->samples);
	vec_free(&in->gpus);
	vec_free(&in->files);
	vec_free(&in->losses);
	vec_free(&in->windows);
	vec_free(&in->clock_ages);
	intern_free(&in->gpu_labels);
	intern_free(&in->processes);
	intern_free(&in->shapes);
	intern_free(&in->counters);
	intern_free(&in->strings);
	buf_free(&in->scratch);
	intern_free(&in->notes);
	intern_free(&in->warnings);
}

const char *collector_text(struct collector *in, struct import_file *file, const char *text)
{
	const char *kept = intern_text(&in->strings, text);

	import_file_check_memory(file, kept ? 0 : -ENOMEM);
	return kept ? kept : "";
}

const char *collector_built_text(struct collector *in, struct import_file *file, struct buf *text)
{
	import_file_check_memory(file, text->failed ? -ENOMEM : 0);
	return collector_text(in, file, buf_text(text));
}

const char *collector_replaced(struct collector *in, struct import_file *file, const char *text,
			       const char *old, char replacement)
{
	if (!strstr(text, old))
		return text;
	buf_clear(&in->scratch);
	for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
		buf_add(&in->scratch, text, (size_t)(found - text));
		buf_add_char(&in->scratch, replacement);
	}
	buf_add_text(&in->scratch, text);
	return collector_built_text(in, file, &in->scratch);
}

void collector_note(struct intern *notes, struct import_file *file, const char *format, ...)
{
	struct error note;
	va_list args;

	va_start(args, format);
	vsnprintf(note.text, sizeof(note.text), format, args);
	va_end(args);
	error_prefix(&note, "%s", file->at.path);
	import_file_check_memory(file, intern_add_text(notes, note.text));
}

static void check_stream_count(const struct collector *in, struct import_file *file)
{
	if (intern_count(&in->processes) + in->gpus.n > LAYOUT_MAX_STREAMS)
		import_file_refuse(file,
				   "there are more than %d processes and GPUs, which is the limit",
				   LAYOUT_MAX_STREAMS);
}

int collector_gpu(struct collector *in, struct import_file *file, const char *label)
{
	int gpu = import_file_check_memory(file, intern_add_text(&in->gpu_labels, label));

	if (file->rc == 0 && (size_t)gpu == in->gpus.n) {
		struct collector_gpu added = { .device.gpu =
						       intern_key(&in->gpu_labels, (size_t)gpu) };

		import_file_check_memory(file, vec_push(&in->gpus, added));
		check_stream_count(in, file);
	}
	return file->rc < 0 ? 0 : gpu;
}

int collector_numbered_gpu(struct collector *in, struct import_file *file, const char *place,
			   int64_t number, const char *uuid)
{
	char label[256];
	int gpu;

	snprintf(label, sizeof(label), "%.100s:%" PRId64 ":%.100s", place, number, uuid);
	gpu = collector_gpu(in, file, label);
	if (file->rc == 0) {
		in->gpus.at[gpu].is_numbered = true;
		in->gpus.at[gpu].device.index = number;
	}
	return gpu;
}

void collector_describe_gpu(struct collector *in, struct import_file *file, int gpu,
			    struct device_record known)
{
	struct device_record *device;

	if (file->rc < 0)
		return;
	device = &in->gpus.at[gpu].device;
	if (known.name && strlen(known.name) < MAX_INLINE_BYTES)
		device->name = collector_text(in, file, known.name);
	if (known.chip && strlen(known.chip) < MAX_INLINE_BYTES)
		device->chip = collector_text(in, file, known.chip);
	device->memory_bytes = MAX(device->memory_bytes, known.memory_bytes);
	for (size_t i = 0; i < DEVICE_COLUMNS; i++) {
		if (device_column_get(&device_columns[i], &known) > 0)
			device_column_set(&device_columns[i], device,
					  device_column_get(&device_columns[i], &known));
	}
}

bool collector_has_samples(const struct collector *in, int gpu, int64_t start_ns, int64_t end_ns)
{
	const struct extent *samples = &in->gpus.at[gpu].samples;

	return samples->first.path && samples->start_ns < end_ns && start_ns < samples->end_ns;
}

void collector_add_loss(struct collector *in, struct import_file *file, int64_t count,
			const char *format, ...)
{
	struct gap_record loss = { .kind = count > 0 ? GAP_UNTIMED : GAP_UNTRACED,
				   .gpu = "",
				   .count = MIN(MAX(count, 0), INT32_MAX) };
	char cause[300];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	loss.cause = collector_text(in, file, cause);
	vec_each (known, &in->losses) {
		if (known->kind == loss.kind &&
		    (known->cause == loss.cause || in->losses.n >= MAX_LOSSES)) {
			known->count += loss.count;
			return;
		}
	}
	import_file_check_memory(file, vec_push(&in->losses, loss));
}

int collector_counter(struct collector *in, struct import_file *file, const char *name)
{
	int counter = import_file_check_memory(file, intern_add_text(&in->counters, name));

	if (counter >= BATCH_MAX_COUNTERS)
		import_file_refuse(file, "there are more than %d counters, which is the limit",
				   BATCH_MAX_COUNTERS);
	return file->rc < 0 ? 0 : counter;
}

static void extend(struct extent *extent, struct extent more)
{
	if (!more.first.path)
		return;
	extent->end_ns = MAX(extent->end_ns, more.end_ns);
	if (!extent->first.path || more.start_ns < extent->start_ns) {
		extent->start_ns = more.start_ns;
		extent->first = more.first;
	}
}

static struct extent row_extent(const struct import_file *file, const struct sort_key *key)
{
	return (struct extent){ key->start_ns, key->end_ns, file->at };
}

/* Takes a range out of its record if it is short enough to travel with the row. */
static const char *detach_range(const char **field)
{
	const char *text = *field;

	if (!text || strlen(text) >= MAX_INLINE_BYTES)
		return "";
	*field = NULL;
	return text;
}

/* Returns the number of the process. */
static size_t add_row(struct collector *in, struct import_file *file,
		      struct collector_process process, struct collector_row head,
		      const void *record, const char *range)
{
	size_t record_bytes = schema_row_bytes(schema_of((enum record_type)head.type));
	size_t range_bytes = strlen(range);
	int64_t space[SORTER_MAX_ROW_BYTES / sizeof(int64_t)];
	char *bytes = (char *)space;

	process.host = collector_text(in, file, process.host ? process.host : "");
	head.key.group = (uint32_t)import_file_check_memory(
		file, intern_add(&in->processes, &process, sizeof(process)));
	check_stream_count(in, file);
	if (file->rc < 0)
		return 0;
	head.key.size = SORTER_ROW_BYTES(sizeof(head) + record_bytes + range_bytes + 1);
	space[head.key.size / sizeof(int64_t) - 1] = 0;
	memcpy(bytes, &head, sizeof(head));
	memcpy(bytes + sizeof(head), record, record_bytes);
	memcpy(bytes + sizeof(head) + record_bytes, range, range_bytes + 1);
	file->rc = sorter_add(&in->rows, (const void *)bytes, file->err);
	return head.key.group;
}

const char *collector_unpack_row(const struct collector_row *row, void *record)
{
	size_t record_bytes = schema_row_bytes(schema_of((enum record_type)row->type));

	memcpy(record, row->record, record_bytes);
	return (const char *)row->record + record_bytes;
}

static uint64_t launch_digest(const struct launch_row *row, const char *gpu)
{
	const char *host = row->host ? row->host : "";
	const int64_t key[] = { row->launch.start_ns, row->launch.end_ns, row->shape.stream,
				row->rank, row->pid };

	return XXH3_64bits_withSeed(
		key, sizeof(key),
		XXH3_64bits_withSeed(gpu, strlen(gpu), XXH3_64bits(host, strlen(host))));
}

static int note_clock_age(struct collector *in, size_t process, const struct launch_row *row)
{
	struct collector_clock_age *first;

	if (process >= in->clock_ages.n && vec_resize(&in->clock_ages, process + 1) < 0)
		return -ENOMEM;
	first = &in->clock_ages.at[process];
	if (!first->age_ns || row->launch.start_ns < first->time_ns)
		*first = (struct collector_clock_age){ row->launch.start_ns, row->clock_age_ns,
						       row->clock_error_ns };
	return 0;
}

void collector_add_launch(struct collector *in, struct import_file *file, int gpu,
			  const struct launch_row *launch)
{
	struct collector_shape shape = { launch->shape, gpu };
	struct launch_record record = launch->launch;
	struct collector_row head = { { 0, 0, record.start_ns, record.end_ns,
					(uint64_t)launch->shape.stream },
				      RECORD_LAUNCH };
	const char *range = detach_range(&shape.record.range);
	size_t process;

	shape.record.gpu = NULL;
	import_file_check_memory(file,
				 schema_intern_strings(RECORD_SHAPE, &shape.record, &in->strings));
	if (file->rc < 0)
		return;
	record.shape =
		import_file_check_memory(file, intern_add(&in->shapes, &shape, sizeof(shape)));
	extend(&in->gpus.at[gpu].launches, row_extent(file, &head.key));
	in->n_launches++;
	file->launches_digest += launch_digest(launch, in->gpus.at[gpu].device.gpu);
	process = add_row(in, file,
			  (struct collector_process){ launch->rank, launch->pid, launch->host },
			  head, &record, range);
	if (file->rc == 0 && launch->clock_age_ns > 0)
		import_file_check_memory(file, note_clock_age(in, process, launch));
}

void collector_add_host_row(struct collector *in, struct import_file *file,
			    struct collector_process process, enum record_type type,
			    const void *record)
{
	struct collector_row head = { .type = type };
	union collector_record copy;
	const char *range = "";

	memcpy(&copy, record, schema_row_bytes(schema_of(type)));
	if (type == RECORD_RANGE)
		range = detach_range(&copy.range.name);
	else if (type == RECORD_STACK)
		range = detach_range(&copy.stack.range);
	import_file_check_memory(file, schema_intern_strings(type, &copy, &in->strings));
	/* Each of these records begins with its time. */
	head.key.start_ns = copy.call.start_ns;
	add_row(in, file, process, head, &copy, range);
}

void collector_add_sample(struct collector *in, struct import_file *file, int gpu,
			  enum sample_source source, struct collector_sample *sample)
{
	if (file->rc < 0 || sample->n_values == 0)
		return;
	sample->key.group = (uint32_t)gpu * COLLECTOR_SOURCES + source;
	sample->key.size = (uint32_t)(offsetof(struct collector_sample, values) +
				      (size_t)sample->n_values * sizeof(sample->values[0]));
	sample->key.tie = (uint64_t)in->n_samples++;
	sample->position = file->at;
	for (int i = 0; i < sample->n_values; i++) {
		int64_t counter = sample->values[i].counter;

		in->gpus.at[gpu].has_counter[source][counter / BITS_PER_WORD] |=
			UINT64_C(1) << counter % BITS_PER_WORD;
	}
	extend(&in->gpus.at[gpu].samples, row_extent(file, &sample->key));
	file->rc = sorter_add(&in->samples, &sample->key, file->err);
}

void collector_end_file(struct collector *in, struct import_file *file)
{
	struct collector_file ended = { file->at.path, file->launches_digest, file->stands_alone };

	if (!ended.launches_digest)
		return;
	vec_each (earlier, &in->files) {
		if (earlier->launches_digest == ended.launches_digest)
			import_file_refuse_whole(
				file, "has the same launches as %s; give only one of them",
				earlier->path);
		else if (earlier->stands_alone || ended.stands_alone)
			import_file_refuse_whole(
				file,
				"cannot be joined with %s: Nsight Systems' CSV names no process, "
				"and "
				"counts time from its own start; import each alone, or only the "
				"files of 'nsys export --type sqlite'",
				earlier->path);
	}
	import_file_check_memory(file, vec_push(&in->files, ended));
}

static void merge_properties(struct device_record *into, const struct device_record *from)
{
	if (!into->name)
		into->name = from->name;
	for (size_t i = 0; i < DEVICE_COLUMNS; i++) {
		const struct device_column *column = &device_columns[i];

		if (!device_column_get(column, into))
			device_column_set(column, into, device_column_get(column, from));
	}
}

/* Rows without a GPU belong to the only one. Afterwards both entries describe all of it. */
static int name_unlabelled_gpu(struct collector *in, struct error *err)
{
	int blank = intern_find(&in->gpu_labels, "", 0);
	struct collector_gpu *gpu, *other;

	if (blank < 0)
		return 0;
	gpu = &in->gpus.at[blank];
	if (in->gpus.n == 1) {
		gpu->device.gpu = ONLY_GPU_LABEL;
		return 0;
	}
	other = &in->gpus.at[blank ? 0 : 1];
	if (in->gpus.n > 2 || (gpu->samples.first.path && other->samples.first.path)) {
		struct import_position at =
			gpu->samples.first.path ? gpu->samples.first : gpu->launches.first;

		if (!at.path)
			return 0;
		return error_say(err, EBADMSG,
				 POSITION_FORMAT ": the row names no GPU, while others do; "
						 "give it a 'gpu' column",
				 POSITION_VALUES(at));
	}
	merge_properties(&other->device, &gpu->device);
	extend(&other->launches, gpu->launches);
	extend(&other->samples, gpu->samples);
	gpu->device = other->device;
	gpu->launches = other->launches;
	gpu->samples = other->samples;
	return 0;
}

static int compare_labels(const void *a, const void *b)
{
	return strverscmp((*(struct device_record *const *)a)->gpu,
			  (*(struct device_record *const *)b)->gpu);
}

static bool numbers_clash(const struct collector *in, struct intern *labels)
{
	vec_each (gpu, &in->gpus) {
		char number[24];

		snprintf(number, sizeof(number), "%" PRId64, gpu->device.index);
		if (intern_add_text(labels, gpu->is_numbered ? number : gpu->device.gpu) !=
		    gpu - in->gpus.at)
			return true;
	}
	return false;
}

/* If their own numbers clash, these GPUs take the free numbers in the order of their places. */
static int label_numbered_gpus(struct collector *in, struct error *err)
{
	VEC(struct device_record *) sorted = { 0 };
	struct intern labels = { 0 };
	bool clash = numbers_clash(in, &labels);
	int64_t next = 0;
	int rc = 0;

	intern_free(&labels);
	vec_each (gpu, &in->gpus) {
		if (gpu->is_numbered && rc == 0)
			rc = vec_push(&sorted, &gpu->device);
	}
	vec_sort(&sorted, compare_labels);
	for (size_t i = 0; i < sorted.n && rc == 0; i++) {
		char number[24];

		do {
			snprintf(number, sizeof(number), "%" PRId64,
				 clash ? next++ : sorted.at[i]->index);
		} while (clash && intern_find(&in->gpu_labels, number, strlen(number)) >= 0);
		sorted.at[i]->gpu = intern_text(&in->strings, number);
		rc = sorted.at[i]->gpu ? 0 : -ENOMEM;
	}
	vec_free(&sorted);
	return rc < 0 ? error_no_memory(err) : 0;
}

/* Labels that are all numbers stay the GPUs' numbers; others are numbered in their order. */
static int number_gpus(struct collector *in, struct error *err)
{
	VEC(struct device_record *) sorted = { 0 };
	bool numeric = true;
	int64_t place = 0;

	if (vec_reserve(&sorted, in->gpus.n) < 0)
		return error_no_memory(err);
	vec_each (gpu, &in->gpus) {
		numeric &= !gpu->device.gpu[strspn(gpu->device.gpu, "0123456789")];
		sorted.at[sorted.n++] = &gpu->device;
	}
	vec_sort(&sorted, compare_labels);
	for (size_t i = 0; i < sorted.n; i++) {
		place += i > 0 && compare_labels(&sorted.at[i - 1], &sorted.at[i]) != 0;
		sorted.at[i]->index = numeric ? strtoll(sorted.at[i]->gpu, NULL, 10) : place;
	}
	vec_free(&sorted);
	return 0;
}

static int check_shared_time(const struct collector *in, struct error *err)
{
	const struct collector_gpu *launched = NULL, *sampled = NULL;

	vec_each (gpu, &in->gpus) {
		bool both = gpu->launches.first.path && gpu->samples.first.path;

		if (both && gpu->launches.start_ns <= gpu->samples.end_ns &&
		    gpu->samples.start_ns <= gpu->launches.end_ns)
			return 0;
		if (both || (!launched && gpu->launches.first.path))
			launched = gpu;
		if (both || (!sampled && gpu->samples.first.path))
			sampled = gpu;
	}
	if (!launched || !sampled)
		return 0;
	if (launched != sampled)
		error_format(err, 0, "are of GPU '%.60s' and the samples of GPU '%.60s'",
			     launched->device.gpu, sampled->device.gpu);
	else
		error_format(err, 0,
			     "run from %" PRId64 " to %" PRId64 " ns and the samples from %" PRId64
			     " to %" PRId64 " ns; are they from one run, and on one clock?",
			     launched->launches.start_ns, launched->launches.end_ns,
			     sampled->samples.start_ns, sampled->samples.end_ns);
	if (err) {
		struct error detail = *err;

		error_format(err, 0,
			     POSITION_FORMAT ": the launches share no time with the samples "
					     "(" POSITION_FORMAT "): they %s",
			     POSITION_VALUES(launched->launches.first),
			     POSITION_VALUES(sampled->samples.first), detail.text);
	}
	return -EBADMSG;
}

int collector_finish(struct collector *in, struct error *err)
{
	int rc;

	if (in->n_launches + in->n_samples == 0) {
		size_t notes = intern_count(&in->notes);

		return error_say(err, EBADMSG, "%s",
				 notes ? (const char *)intern_key(&in->notes, notes - 1)
				       : "there is nothing to import");
	}
	rc = label_numbered_gpus(in, err);
	if (rc == 0)
		rc = name_unlabelled_gpu(in, err);
	if (rc == 0)
		rc = number_gpus(in, err);
	return rc < 0 ? rc : check_shared_time(in, err);
}
