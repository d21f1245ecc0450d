/*
 * records.h: the rows that a stream holds. docs/format.md specifies their encoding.
 *
 * Every field is an int64_t or a string, and its place in the struct is its column in the file:
 * add fields at the end only, with 0 or "" meaning unknown, and never renumber an enum. Strings
 * read from a file are never NULL. Times are on the stream's clock (see stream_record).
 */
#pragma once
#include <stdint.h>

#include "base/macros.h"

/* Every time in a file lies within 0..RECORD_MAX_TIME_NS, so sums of two cannot overflow. */
#define RECORD_MAX_TIME_NS (INT64_MAX / 2)
#define RECORD_MAX_NAME_BYTES (1 << 20)

enum stream_role {
	ROLE_SUPERVISOR = 1, /* one for each `gputap record`; its pid is the program's */
	ROLE_AGENT = 2,	     /* the launches of one process */
	ROLE_SAMPLER = 3,    /* the samples of one GPU */
};

/*
 * Who wrote the stream; the writer puts it into every chunk. The stream's clock is CLOCK_MONOTONIC
 * plus clock_offset_ns: the system clock as it stood at the start, without any later step.
 */
struct stream_record {
	int64_t role;
	const char *job;
	const char *host;
	const char *boot_id;
	int64_t pid;
	int64_t start_ns;
	int64_t clock_offset_ns;
	int64_t rank;	     /* -1 without a launcher */
	int64_t local_rank;  /* -1 if unknown */
	int64_t world_size;  /* 0 if unknown */
	int64_t imported;    /* 1: made by `gputap import`, so host, pid and clock say nothing */
	const char *program; /* the process's short name */
};

/* The writer finished in good order. An agent knows what its process passed to exit. */
struct end_record {
	int64_t time_ns;
	int64_t exit_status; /* -1 if unknown or ended by a signal */
	int64_t signal;
};

/* The system clock was stepped, and read realtime_ns at time_ns. */
struct anchor_record {
	int64_t time_ns;
	int64_t realtime_ns;
};

/* Keys are listed in docs/format.md: "command", "gputap_version", "cupti_version"... */
struct fact_record {
	const char *key;
	const char *value;
};

#define FACT_TRACED_PID "traced_pid"
#define FACT_BUDGET "budget_ppm"
#define FACT_STEP_RANGE "step_range"
#define FACT_CLOCK_AGE "clock_age"

/* Something that the user should know, with its remedy. Reports repeat it as a warning. */
struct notice_record {
	int64_t time_ns;
	const char *text;
};

struct device_record {
	const char *gpu; /* "GPU-" and the UUID; in an import, any label */
	const char *name;
	const char *chip; /* "GH100"; only a sampler knows it */
	int64_t index;	  /* as the writing process numbered it */
	int64_t compute_major, compute_minor;
	int64_t sms;
	int64_t warps_per_sm;
	int64_t sm_clock_hz; /* the highest */
	int64_t l2_bytes;
	int64_t memory_bytes;
	int64_t peak_dram_bytes_per_s;
};

/*
 * A late window or burst may begin this long before its first launch, so that the sample in which
 * that launch starts can be used. Only the counters tell whether the GPU was idle in that time.
 */
#define WINDOW_LEAD_NS INT64_C(2000000)

enum window_flag {
	/* This process's launches were not recorded: --counters-only, or tracing was refused. */
	WINDOW_UNTRACED = 1,
	/* With WINDOW_UNTRACED: they were recorded all the same during its bursts. */
	WINDOW_BURSTS = 2,
};

/*
 * Written when a window opens, with end_ns 0, and again when it closes; a stream's last row for a
 * number counts. A stream whose last window has no end is incomplete. An agent vouches for all of
 * its process's GPU work only inside its windows: between its stream's start and end but outside
 * them, the process may have run kernels that nobody recorded.
 */
struct window_record {
	int64_t start_ns, end_ns;
	int64_t number; /* from 1, the same across a job */
	int64_t flags;
	const char *reason; /* why it closed */
};

enum burst_flag {
	BURST_DETACHED = 1,	/* CUPTI was detached in the pause after it */
	BURST_AFTER_CHANGE = 2, /* it is the first since the counters showed other work */
};

/*
 * Under --budget, a stretch of a window in which the agent vouches for its process's GPU work. Like
 * a window it is written again whenever it changes, and has end_ns 0 while it lasts.
 */
struct burst_record {
	int64_t start_ns, end_ns;
	int64_t number; /* from 1 within the stream */
	int64_t flags;
	int64_t switching_ns; /* the longest that its start and end can have held the program */
	int64_t skew_ns;      /* for so long before its end, a CUDA stream may have run untraced */
};

/*
 * Under --keep, marks a chunk at which the file may begin once older ones are cut off. That chunk
 * repeats the stream's facts, devices and notices, and its latest window and burst.
 */
struct checkpoint_record {
	int64_t time_ns;
	int64_t keep_ns;
};

enum gap_kind {
	GAP_SAMPLES = 1, /* counters were not read */
	GAP_DROPPED = 2, /* `count` launches were lost */
	GAP_UNTIMED = 3, /* `count` launches of the kernel named in `cause` came without times */
	GAP_FOREIGN = 4, /* a process outside the job used the GPU */
	GAP_CLOCK = 5,	 /* the system clock was stepped, so times in this range are in doubt */
	GAP_ANNOTATIONS = 6, /* `count` calls, ranges or collectives were lost */
	GAP_UNTRACED = 7, /* the process that `cause` names ran in a window without being traced */
	GAP_TURN = 8,	  /* counters were not read, because the job's PC sampling had its turn */
};

struct gap_record {
	int64_t start_ns, end_ns;
	int64_t kind;
	const char *gpu; /* "": all that the stream covers */
	int64_t count;
	const char *cause;
};

enum launch_kind {
	LAUNCH_KERNEL = 1,
	LAUNCH_MEMCPY = 2,
	LAUNCH_MEMSET = 3,
	LAUNCH_GRAPH = 4, /* a whole CUDA graph, under --graphs graph */
};

static inline bool launch_is_copy(int64_t kind)
{
	return kind == LAUNCH_MEMCPY || kind == LAUNCH_MEMSET;
}

enum memory_kind {
	MEMORY_UNKNOWN = 0,
	MEMORY_PAGEABLE = 1,
	MEMORY_PINNED = 2,
	MEMORY_DEVICE = 3,
	MEMORY_ARRAY = 4,
	MEMORY_MANAGED = 5,
};

/* What repeats from launch to launch. */
struct shape_record {
	int64_t kind;
	const char *name; /* as CUDA gives it; else "memcpy HtoD" and so on, "memset", "graph 3" */
	const char *gpu;
	int64_t context, stream;
	int64_t grid_x, grid_y, grid_z;	   /* 0 for copies and memsets */
	int64_t block_x, block_y, block_z; /* 0 if unknown */
	int64_t registers;
	int64_t static_shared_bytes, dynamic_shared_bytes;
	int64_t bytes; /* of a copy or memset */
	int64_t source_memory, target_memory;
	int64_t graph;	    /* 0 outside a graph */
	const char *range;  /* NVTX ranges open at the launch call, outermost first */
	const char *origin; /* the stack of the launch call; see origin.h */
};

/* grid_x * grid_y * grid_z, which stops at INT64_MAX; 0 for copies and memsets. */
static inline int64_t shape_blocks(const struct shape_record *shape)
{
	int64_t blocks;

	if (shape->grid_x <= 0)
		return 0;
	if (__builtin_mul_overflow(shape->grid_x, MAX(shape->grid_y, 1), &blocks) ||
	    __builtin_mul_overflow(blocks, MAX(shape->grid_z, 1), &blocks))
		return INT64_MAX;
	return blocks;
}

#define RANGE_SEPARATOR '\x1f' /* between the names in shape_record.range */

/* In no particular order. Always timed: the others are counted in a GAP_UNTIMED. */
struct launch_record {
	int64_t start_ns, end_ns;
	int64_t shape; /* index into the same chunk's shapes */
	int64_t correlation;
	int64_t graph_node;
};

enum sample_source {
	SOURCE_PM = 1,	 /* CUPTI PM sampling */
	SOURCE_GPM = 2,	 /* NVML's GPU performance monitoring */
	SOURCE_NVML = 3, /* NVML's plain readings: utilization, power, clocks */
};

/* Describes a chunk's samples. A chunk with samples has exactly one. */
struct run_record {
	const char *gpu;
	int64_t window;
	int64_t source;
	int64_t interval_ns;
};

enum counter_kind {
	COUNTER_WORK = 1,   /* a count that adds up across kernels: bytes, instructions */
	COUNTER_DEVICE = 2, /* a count that does not: active cycles */
	COUNTER_GAUGE = 3,  /* a level, averaged over time: power, a percentage */
};

/* One column of a chunk's values. */
struct counter_record {
	const char *name; /* "dram_read_bytes" */
	const char *unit;
	int64_t kind;
	const char *part_of; /* the counter that includes this one, as sectors include hits */
};

/* In time order within a stream and source. Its values are in the chunk's `values`. */
struct sample_record {
	int64_t start_ns, end_ns;
};

enum call_domain {
	CALL_CUDA_RUNTIME = 1,
	CALL_CUDA_DRIVER = 2,
	CALL_MPI = 3,
};

/* A call on the host. Launches that it made have the same correlation id. */
struct call_record {
	int64_t start_ns, end_ns;
	int64_t domain;
	const char *name;
	int64_t thread;
	int64_t correlation;
	int64_t bytes;
};

/* An NVTX range on the host. A mark has no length. */
struct range_record {
	int64_t start_ns, end_ns;
	const char *name;
	const char *domain;
	int64_t thread;
	int64_t depth;
};

/* One NCCL operation as this rank issued it. Its kernel has the same correlation id, unless 0. */
struct collective_record {
	int64_t time_ns;
	const char *operation; /* "AllReduce", "Send" */
	int64_t communicator;  /* the same on all its ranks */
	int64_t sequence;      /* counts its collectives, or transfers with `peer`; -1 if unknown */
	int64_t ranks, rank;   /* within the communicator; 0 and -1 if unknown */
	int64_t peer;	       /* of a send or receive, else -1 */
	int64_t bytes;	       /* as NCCL counts them: elements of the call times their size */
	int64_t correlation;
	/*
	 * The size of the largest communicator that the process has created. Where this is 0,
	 * `ranks` and `rank` of a split communicator may be its parent's.
	 */
	int64_t most_ranks;
	int64_t graph_node; /* of a replayed kernel, whose start is then time_ns */
};

enum paging_kind {
	PAGING_GPU_FAULT = 1, /* its times are those in which the driver served the faults */
	PAGING_CPU_FAULT = 2,
	PAGING_TO_DEVICE = 3,
	PAGING_TO_HOST = 4,
	PAGING_TO_PEER = 5,
	PAGING_KINDS
};

/* Page faults or migrations of unified memory that lie close together. In no particular order. */
struct paging_record {
	int64_t start_ns, end_ns;
	int64_t kind;
	const char *gpu; /* "" for faults of the CPU; of a migration between GPUs, its target */
	int64_t count;
	int64_t bytes; /* 0 for faults */
};

#define STACK_PERIOD_NS 5000000 /* the mean time between two samples of a thread's stack */

/* Consecutive samples that found a thread in one place. The times are the first and last's. */
struct stack_record {
	int64_t start_ns, end_ns;
	int64_t thread;
	int64_t samples;
	const char *origin; /* its Python frames; see origin.h */
	const char *range;  /* as in shape_record */
};

/*
 * A stretch in which one context's program counters were sampled. A chunk with stalls has exactly
 * one. A long turn has several, each of which starts where the one before it ended.
 */
struct turn_record {
	int64_t start_ns, end_ns;
	const char *gpu;
	int64_t number;	       /* of the turn: from 1, for each process and GPU */
	int64_t period_cycles; /* between two samples of one SM */
	int64_t samples;       /* the sum over the chunk's stalls */
	int64_t dropped;       /* samples that the GPU or the agent had no room for */
	int64_t overflows;     /* of the GPU's buffer, each of which lost an unknown number */
	int64_t held_ns;       /* the program's calls, to switch sampling on and off */
};

/* The samples of the chunk's turn that found a warp in one place, for one reason. */
struct stall_record {
	const char *function; /* as CUDA names it */
	const char *file;
	int64_t line;
	int64_t offset;	    /* in the function's code; given only where there is no line */
	const char *reason; /* CUPTI's, without its prefix: "long_scoreboard" */
	int64_t samples;
};
