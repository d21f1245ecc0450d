/* collector.h: gathers the rows of all files, in any order, until they are written as streams. */
#pragma once
#include "import/file.h"
#include "import/sorter.h"
#include "recording/batch.h"
#include "recording/enum_names.h"
#include "recording/launch_columns.h"

#define COLLECTOR_SOURCES (SOURCE_NVML + 1)
#define BITS_PER_WORD 64

/* What a sample may hold besides the launches that were recorded. */
enum sample_state {
	STATE_PLAIN,
	STATE_SHARED,
	STATE_UNTRACED
};

struct extent {
	int64_t start_ns, end_ns;
	struct import_position first; /* the row that starts first */
};

struct collector_gpu {
	struct device_record device; /* its label is "" for rows that name no GPU */
	struct extent launches, samples;
	bool is_numbered; /* it came from collector_numbered_gpu */
	uint64_t has_counter[COLLECTOR_SOURCES][BATCH_MAX_COUNTERS / BITS_PER_WORD];
};

struct collector_process {
	int64_t rank, pid;
	const char *host;
};

/* Of a process's first launch that has one. */
struct collector_clock_age {
	int64_t time_ns, age_ns, error_ns;
};

/* Strings are the collector's own, so that equal shapes have equal bytes. */
struct collector_shape {
	struct shape_record record; /* without its GPU, and without a range that its rows hold */
	int64_t gpu;
};

/*
 * A row of a process's stream. Its record follows, and then the text of its range: every step or
 * request may have a range of its own, so those names must not stay in memory.
 */
struct collector_row {
	struct sort_key key; /* the group is the process */
	int64_t type;	     /* a launch, whose `shape` is a number in `shapes`, or a host's row */
	int64_t record[];
};

union collector_record {
	struct launch_record launch;
	struct call_record call;
	struct range_record range;
	struct collective_record collective;
	struct stack_record stack;
};

struct collector_window {
	int64_t start_ns, end_ns;
};

struct collector_value {
	int64_t counter;
	double value;
};

struct collector_sample {
	struct sort_key key; /* the group is gpu * COLLECTOR_SOURCES + source */
	struct import_position position;
	int32_t state, n_values;
	struct collector_value values[BATCH_MAX_COUNTERS]; /* key.size ends after the last in use */
};

/* One that had launches. The fields are those of struct import_file. */
struct collector_file {
	const char *path;
	uint64_t launches_digest;
	bool stands_alone;
};

struct collector {
	const char *extra_counters; /* columns to take as counters, between commas; or NULL */
	struct sorter rows, samples;
	int64_t n_launches, n_samples;
	const char *step_range;	       /* the name of the range that begins each step, or NULL */
	int64_t world_size;	       /* 0 if unknown */
	VEC(struct gap_record) losses; /* without times */
	/* The periods that traces cover, and how many of the launches are theirs. */
	VEC(struct collector_window) windows;
	int64_t n_windowed_launches;
	VEC(struct collector_file) files;
	VEC(struct collector_gpu) gpus;
	struct intern gpu_labels;		    /* numbered like `gpus` */
	struct intern processes;		    /* of struct collector_process */
	VEC(struct collector_clock_age) clock_ages; /* like `processes`, but may end early */
	struct intern shapes;			    /* of struct collector_shape */
	struct intern counters;
	struct intern strings;
	struct buf scratch;
	struct intern notes;	/* for whoever imports */
	struct intern warnings; /* for them, and for every report */
};

/* Rows that do not fit in memory wait in an unnamed file in `scratch_folder`. */
void collector_init(struct collector *in, const char *scratch_folder);
void collector_free(struct collector *in);

/* Copies a row's record to `record`, and returns the range that was kept with it, or "". */
const char *collector_unpack_row(const struct collector_row *row, void *record);

/* Call after each file. Refuses one whose launches must not be added to an earlier one's. */
void collector_end_file(struct collector *in, struct import_file *file);

/* Call after the last file: names the GPUs, and checks that the files belong together. */
int collector_finish(struct collector *in, struct error *err);

/* Writes a stream for each process and each GPU. Samples that contradict each other fail here. */
int collector_write(struct collector *in, const char *job_folder, struct error *err);

/*
 * The rest is for formats. A failure goes to the file's `rc`, and a number is then 0 and a text "".
 * A row is noted as standing at the file's current position.
 */

/* Each returns the number of a GPU or a counter. A format may fill in `gpus.at[number].device`. */
int collector_gpu(struct collector *in, struct import_file *file, const char *label);
int collector_counter(struct collector *in, struct import_file *file, const char *name);

/*
 * For a GPU that a trace knows by its number on a host or in a rank, which `place` names. It keeps
 * that number as its label, unless GPUs of two places have the same one.
 */
int collector_numbered_gpu(struct collector *in, struct import_file *file, const char *place,
			   int64_t number, const char *uuid);

/* Takes the name, the chip and the numbers that are positive. The texts are copied. */
void collector_describe_gpu(struct collector *in, struct import_file *file, int gpu,
			    struct device_record known);

/* Whether the GPU has samples from between those times already. */
bool collector_has_samples(const struct collector *in, int gpu, int64_t start_ns, int64_t end_ns);

/* Each returns a copy that lives as long as the collector. */
const char *collector_text(struct collector *in, struct import_file *file, const char *text);
const char *collector_built_text(struct collector *in, struct import_file *file, struct buf *text);

/* `text` itself if it does not hold `old`, else such a copy with every `old` replaced. */
const char *collector_replaced(struct collector *in, struct import_file *file, const char *text,
			       const char *old, char replacement);

void collector_note(struct intern *notes, struct import_file *file, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* A loss that the file tells of, which makes the import incomplete. `count` is 0 if unknown. */
void collector_add_loss(struct collector *in, struct import_file *file, int64_t count,
			const char *format, ...) PRINTF_LIKE(4, 5);

/* Copies the row's strings, where NULL is "". Its `blocks` and its shape's `gpu` are not read. */
void collector_add_launch(struct collector *in, struct import_file *file, int gpu,
			  const struct launch_row *launch);
/* `record` is a call, a range, a collective or a stack. Its strings are copied. */
void collector_add_host_row(struct collector *in, struct import_file *file,
			    struct collector_process process, enum record_type type,
			    const void *record);
/* Fill in the times, the state and the values. */
void collector_add_sample(struct collector *in, struct import_file *file, int gpu,
			  enum sample_source source, struct collector_sample *sample);
