/*
 * window.h: opens and closes this process's windows.
 *
 * A window's record makes a claim on which reports rely: unless it is marked WINDOW_UNTRACED, every
 * launch of this process between its start and its end is in the stream, or is counted in a gap. A
 * launch that was missed silently would have its counters attributed to other kernels. So the
 * record's start moves past launches that were skipped or may have begun before tracing did, and
 * its end stops short of those that were left out. The record is written again whenever it changes.
 *
 * Under --budget the window stays open and is marked WINDOW_BURSTS. Tracing then starts and ends
 * within it as bursts.h decides, and each burst's record makes that claim for its own time, less
 * its skew.
 *
 * Only the worker changes the phase. It goes through the four phases in order, except that
 * window_yield returns from CLOSING to OPEN, since the samplers go on. The program's threads poll
 * the phase while they are held in cudaProfilerStart or cudaProfilerStop.
 */
#pragma once
#include <stdatomic.h>

#include "agent/bursts.h"
#include "agent/tracing/drain.h"
#include "control/message.h"
#include "recording/records.h"

struct agent_stream;

enum window_phase {
	WINDOW_CLOSED,
	WINDOW_OPENING,
	WINDOW_OPEN,
	WINDOW_CLOSING, /* takes no new launches, and waits for the last ones */
};

enum window_end {
	END_REQUESTED,	   /* by the supervisor, a limit or a failure */
	END_PROFILER_STOP, /* the program's thread waits until the phase changes */
	END_YIELD,	   /* to the program's own profiler, which waits for that */
	END_EXIT,
	END_BURST, /* only the tracing ends, and the window stays open */
};

/* The worker's, but for the two atomics. */
struct window {
	_Atomic enum window_phase phase;
	atomic_bool exiting; /* cuts every wait short */

	struct agent_stream *stream;
	unsigned int features;
	struct window_record record; /* window_reset zeroes this and all that follows */
	struct drain drain;
	struct bursts bursts;
	bool traced; /* at this moment */
	bool whole;  /* no launch of ours can have run untraced since the window or burst began */
	bool said_first_work, said_stall, described_cupti;
	int64_t recorded_launches;
	int64_t earlier_launches; /* in the bursts before the drain's */
	int64_t progress_ns;	  /* monotonic: when progress was last reported */
	char refusal[1024];	  /* why launches cannot be recorded, so that it is said once */
};

/* `late`: CUDA has started, and the program may be launching. */
void window_open(struct window *w, const struct message *request, bool late);

/* Collects and writes. Returns why the window must close now, or NULL. */
const char *window_tick(struct window *w);

/* How long the worker may sleep, if not for `tick_ns`. */
int64_t window_sleep_ns(const struct window *w, int64_t tick_ns);

void window_close(struct window *w, enum window_end end, const char *reason);

/* In an open window: all that was launched before tracing began has ended. */
void window_note_idle(struct window *w);

/* In an open window: puts the launches that have finished on storage. */
void window_flush(struct window *w);

/* While it is closed: forgets the earlier windows, for a new stream. */
void window_reset(struct window *w);

/* Stops tracing for good, because the program's own profiler wants CUPTI. */
void window_yield(struct window *w);

/* Says, once for each cause, that launches are not recorded. */
void window_refuse(struct window *w, const char *cause);
