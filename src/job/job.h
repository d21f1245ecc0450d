/*
 * job.h: one job as its recordings describe it: who ran, on which GPUs, when, and what is missing.
 * Launches and samples stay on disk; walk.h reads them. Once loaded, threads may share a job.
 *
 * Times here are on the clock of their host. Add job_host.shift_ns (job_shift_ns does) to compare
 * them with what a walk gives; only the job's own span and windows have it already. Strings come
 * from files: never NULL, and never to be trusted.
 */
#pragma once
#include <stdbool.h>

#include "recording/batch.h"

struct error;
struct reader;

#define JOB_NONE (-1) /* in place of an index */
#define JOB_GPU_TYPES (RECORD_BIT(RECORD_LAUNCH) | RECORD_BIT(RECORD_SAMPLE))
#define JOB_MAX_GPUS 100000
#define JOB_MAX_STREAM_GPUS 4096
#define JOB_MAX_COUNTERS 1024

/* A stretch of time: from_ns up to, not including, to_ns. */
struct span {
	int64_t from_ns, to_ns;
};

#define SPAN_ALL ((struct span){ INT64_MIN, INT64_MAX })

struct job_host {
	const char *name; /* "" in an import */
	const char *boot_id;
	int64_t shift_ns; /* walks add it to every time; 0 until hosts are aligned */
	/* Under --keep, some stream lacks what came before this, so walks leave that out; or 0. */
	int64_t kept_from_ns;
};

struct job_window {
	int64_t number;
	int64_t start_ns, end_ns; /* an open one ends where its data ends */
	bool open;
	bool untraced;
	bool in_bursts; /* under --budget: it was traced only during its streams' bursts */
	const char *reason;
};

struct job_burst {
	int64_t start_ns, end_ns; /* an open one ends where its data ends */
	int64_t number;
	int64_t switching_ns, skew_ns;
	bool detached, after_change; /* see enum burst_flag */
};

/* A program under `gputap record`, or a process of it that used CUDA; often both. */
struct job_process {
	int host;
	int64_t pid;
	int64_t rank, local_rank; /* -1 if unknown */
	const char *program, *command;
	int64_t start_ns, end_ns; /* end_ns is the last sign of life unless `ended` */
	int64_t exit_status;	  /* -1 if unknown */
	int64_t signal;
	bool ended, supervised, used_cuda, imported;
	bool complete;
	VEC(struct job_window) windows; /* of its agent, in time order */
	VEC(struct job_burst) bursts;	/* the same */
	VEC(int) gpus;
};

struct job_gpu {
	struct device_record device; /* all that any stream knew */
	bool has_machine_index;	     /* a sampler gave `index`; otherwise it is the lowest seen */
	int host;
	const char *label; /* "0", or "node2:0" in a job of several hosts; unique */
	VEC(int) streams;  /* those that hold its launches or samples */
	VEC(int) processes;
};

struct job_counter {
	const char *name, *unit;
	enum counter_kind kind;
	enum sample_source source; /* the finest that gave it */
	int part_of;		   /* a counter, or JOB_NONE */
};

struct job_gap {
	int64_t start_ns, end_ns;
	enum gap_kind kind;
	int stream;
	int gpu; /* JOB_NONE: every GPU of the stream */
	int64_t count;
	const char *cause;
};

struct job_fact {
	int stream;
	const char *key, *value;
};

struct job_stream {
	struct reader *reader;
	struct stream_record identity;
	int host;
	int process;		/* JOB_NONE for a sampler */
	int64_t shift_ns;	/* from the stream's clock to its host's */
	uint32_t types;		/* RECORD_BIT of all that it holds */
	int64_t last_ns;	/* its last sign of life */
	int64_t frozen_from_ns; /* on its own clock: launches' ids are wrong from then on; or 0 */
	int64_t kept_from_ns;	/* on its own clock: its host's, or a launch's start before it */
	bool ended;
	VEC(struct job_window) windows;
	VEC(struct job_burst) bursts; /* in time order */
	VEC(int) gpus;
	_Atomic(bool) *damaged; /* for each chunk; walks set it when they find out */
};

struct job {
	const char *name; /* the first job folder's, without its prefix */
	VEC(const char *) folders;
	VEC(struct job_host) hosts;
	VEC(struct job_process) processes; /* by rank, then host and pid */
	VEC(struct job_gpu) gpus;	   /* by host, then index */
	VEC(struct job_counter) counters;  /* of all GPUs and sources */
	VEC(struct job_stream) streams;
	VEC(struct job_window) windows; /* each number once, spanning all streams */
	VEC(struct job_gap) gaps;	/* by start */
	VEC(struct job_fact) facts;
	VEC(const char *) notices; /* the writers' and the loader's own, each once */
	VEC(const char *) notes;   /* of no harm to the figures: older jobs that were left out */

	int64_t start_ns, end_ns; /* span of all launches and samples; --from 0 is start_ns */
	int64_t world_size;	  /* 0 if unknown */
	int64_t keep_ns;	  /* from --keep, or 0 */
	int64_t unreadable_streams;
	uint32_t types; /* RECORD_BIT of all that it holds */
	bool imported;
	bool hosts_aligned;	    /* whoever sets the hosts' shifts sets this */
	int64_t alignment_error_ns; /* how far off aligned hosts may still be */

	struct intern strings;
	struct intern gpu_names, counter_names; /* numbered like `gpus` and `counters` */
};

/*
 * Loads the newest job of each recording (or job folder) as one job. -EBADMSG if a path is no
 * recording, -EPROTONOSUPPORT if it is from a newer format. Damage is no error: see health.h.
 */
int job_load(struct job **out, char *const *paths, size_t count, struct error *err);
void job_free(struct job *job); /* accepts NULL and half-built jobs */

/* Sets start_ns and end_ns. Call it again once the hosts' shifts have changed. */
void job_measure_span(struct job *job);

/* Each returns an index or JOB_NONE. */
int job_find_gpu(const struct job *job, const char *gpu);
int job_find_counter(const struct job *job, const char *name);

/* The first value that any stream gave for `key`, or "". */
const char *job_fact(const struct job *job, const char *key);

static inline int64_t job_shift_ns(const struct job *job, int host)
{
	return job->hosts.at[host].shift_ns;
}

/* The host's shift that applies to a stream: all streams of one GPU move together. */
int64_t job_stream_shift_ns(const struct job *job, const struct job_stream *stream);

/* Chunks and stretches of the file that were found damaged so far. */
int64_t job_stream_damage(const struct job_stream *stream);
bool job_stream_is_open(const struct job_stream *stream);  /* it stops inside a window */
bool job_stream_is_whole(const struct job_stream *stream); /* neither that, nor torn or damaged */
bool job_stream_has_gpu(const struct job_stream *stream, int gpu);

/* A gap that names no GPU concerns all those of its stream. */
bool job_gap_concerns(const struct job *job, const struct job_gap *gap, int gpu);

int span_compare(const void *left, const void *right); /* by start, for vec_sort */

bool job_lost_its_start(const struct job *job); /* --keep has cut some of it off */

/* The time within `span` in which any process was traced. NaN when out of memory. */
double job_traced_ns(const struct job *job, struct span span);

/* The time that belongs to one of job.windows. */
struct span job_window_span(const struct job *job, const struct job_window *window);

/*
 * Turns --from, --to (from the job's start; negative if not given) and --window (0 if not given)
 * into a span. -EINVAL, with the choices, if that holds nothing of the job.
 */
int job_select(const struct job *job, int64_t from_ns, int64_t to_ns, int64_t window,
	       struct span *out, struct error *err);
