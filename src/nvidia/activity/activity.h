/*
 * activity.h: CUPTI's activity and callback APIs, in the agent's terms. One client per process.
 * Any call but activity_load, activity_version and activity_path attaches CUPTI to the process,
 * also after activity_finalize.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "recording/records.h"

struct error;

/* What cuptiGetVersion gives for these releases. */
enum {
	ACTIVITY_VERSION_11_1 = 14,
	ACTIVITY_VERSION_12_0 = 19,
	ACTIVITY_VERSION_12_6 = 24,
	ACTIVITY_VERSION_12_8 = 26,
	ACTIVITY_VERSION_12_9 = 27,
	ACTIVITY_VERSION_13_0 = 130000,
};

enum activity_kinds {
	KINDS_LAUNCHES = 1, /* kernels, copies and memsets, without serializing them */
	KINDS_GRAPHS = 2,   /* whole graphs; crashes CUPTI if switched on once a graph exists */
	KINDS_CALLS = 4,
	KINDS_PAGING = 8, /* needs activity_configure_paging; switching it off can block for 2 s */
};

/* Driver calls, as a set to watch and as what a hook is told. */
enum activity_calls {
	CALLS_KERNEL = 1,
	CALLS_OTHER_WORK = 16, /* copies and memsets */
	CALLS_GRAPH = 256,
	CALLS_LAUNCH = CALLS_KERNEL | CALLS_OTHER_WORK | CALLS_GRAPH,
	CALLS_PROFILER_START = 2,
	CALLS_PROFILER_STOP = 4,
	CALLS_OTHER = 8,
	CALLS_CONTEXT_SYNC = 32,
	CALLS_STREAM_WAIT = 64, /* for a value in memory, a semaphore or a function on the host */
	CALLS_MANAGED = 128,	/* allocates managed memory */
	CALLS_CAPTURE_BEGIN = 512,
	CALLS_CAPTURE_END = 1024,
	CALLS_QUERY = 2048,   /* frequent, and of no concern to the tracing of launches */
	CALLS_RUNTIME = 4096, /* all calls of the runtime; the hooks are not told of them */
	CALLS_BUT_QUERIES = CALLS_QUERY - 1,
	CALLS_ALL = 2 * CALLS_RUNTIME - 1,
};

/* All run on the program's threads, or on CUPTI's. errno is restored after them. */
struct activity_hooks {
	uint8_t *(*lend)(size_t *size); /* zeroed and 8-byte aligned, or NULL */
	void (*give_back)(uint8_t *buffer, size_t valid_size);
	void (*context_created)(int device);
	void (*context_ending)(void *context);
	void (*module_changed)(const void *cubin, size_t size, bool loaded);
	void (*graph_created)(void);
	/* `original` is 0 unless the node is a clone. */
	void (*node_made)(uint64_t node, uint64_t original);
	void (*failed)(const char *message); /* CUPTI gives up, and finalizes itself */
	void (*call_entered)(enum activity_calls call, uint32_t correlation, void *context);
	void (*call_left)(enum activity_calls call);
};

/* Loads this CUPTI, unless it is of a CUDA after `newest_major`. Then it stays for good. */
int activity_load(const char *path, int newest_major, struct error *err);
uint32_t activity_version(void); /* 0 until one is loaded */
const char *activity_path(void);
void *activity_library(void); /* its handle */

/*
 * Becomes CUPTI's one subscriber. In a process that has contexts it waits for their kernels.
 * -EBUSY if another tool is the subscriber; then make no other call.
 */
int activity_attach(const struct activity_hooks *hooks, struct error *err);

int activity_enable(unsigned int kinds, struct error *err); /* all of them or none */
void activity_disable(unsigned int kinds);
int activity_configure_paging(struct error *err);

/*
 * Adds to the calls that are watched until CUPTI detaches. None is ever taken away: if a callback
 * goes off between a call's entry and its exit, that thread's correlation id never changes again.
 */
void activity_watch(unsigned int calls);
void activity_watch_modules(void);
int activity_device_of(void *context); /* -1 if it is none */

/* A forced flush returns unfinished launches too, and they never get their times. */
int activity_flush(bool forced, struct error *err);
size_t activity_take_dropped(void);

void activity_unsubscribe(void);

/*
 * From now on `hook` runs first, on the caller's thread, whenever other code starts to use
 * CUPTI or finalizes it. If it returns false, finalizing is skipped and reported as done.
 */
void activity_guard(bool (*hook)(void));

/* Waits for every running kernel. Safe only inside call_left. */
void activity_finalize(void);

enum activity_type {
	ACTIVITY_OTHER,
	ACTIVITY_LAUNCH,
	ACTIVITY_CALL,
	ACTIVITY_PAGING,
};

/* One record. Times are CLOCK_REALTIME, and strings live until activity_finalize. */
struct activity {
	enum activity_type type;
	bool pending; /* seen in a buffer that CUPTI still has, and not finished yet */
	int device;
	struct shape_record shape; /* without gpu and range */
	struct launch_record launch;
	struct call_record call;
	struct paging_record paging; /* without gpu */
	char text[96];
};

/* Whether activity_next can look into a buffer that a flush has sealed but not returned. */
bool activity_can_peek(void);

/* Reads the record at *offset and moves past it. False at the end. For one thread at a time. */
bool activity_next(const uint8_t *buffer, size_t size, size_t *offset, struct activity *out);
