/*
 * tracer.h: switches CUPTI's tracing on and off without harming the program. Unless a function says
 * otherwise, only the worker calls it.
 *
 * Tracing has two levels. CUPTI is attached or not, and while it is attached its activity kinds are
 * on or off. Launches stay slower with the kinds off, and only detaching (cuptiFinalize) gives them
 * their full speed back. These are the states:
 *
 *   DETACHED  -> IDLE       attach: as CUDA starts, at the first block, or after a detach
 *   IDLE      -> TRACING    tracer_start switches the kinds on
 *   TRACING   -> IDLE       tracer_stop, if CUPTI stays: it switches the kinds off
 *   TRACING   -> DETACHING  tracer_stop otherwise: launches are traced, and their records discarded
 *   DETACHING -> DETACHED   a thread of the program has finalized CUPTI
 *   DETACHING -> TRACING    the next window came first
 *   DETACHING -> IDLE       detaching has become unsafe, or was given up
 *   any       -> ABANDONED  the program's own profiler has CUPTI, or the process exits
 *
 * Detaching is safe only under these conditions, and where they cannot be met CUPTI stays:
 *
 * - Attaching again, which waits for all running kernels, would not hang the program (hazards.h).
 * - It happens in the exit callback of a driver call, so on a thread of the program.
 * - No kernel is running or queued. cuptiFinalize waits for them all, and one that waits for a
 *   later launch would hang the program. The GPU is known to be idle when a flush has returned
 *   every buffer, which holds only as long as no launch was dropped or forced out.
 * - No other thread is calling CUDA, since finalizing would crash it. The gate finds that out.
 *
 * The program's threads do two things to CUPTI: they detach it, and the first range in a window
 * turns on the launch callbacks (tracer_watch_launches). Nearly any CUPTI call attaches it again,
 * so the worker must make none while a detach is armed or after it is done; see enum detach_state.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct error;

struct tracer_setup {
	unsigned int features;		     /* enum agent_feature */
	const char *named_cupti;	     /* or NULL */
	void (*profiler_called)(bool start); /* on the program's thread, which it may hold */
	void (*cupti_claimed)(void);	     /* likewise: its own profiler is starting */
};

/* Attaches if launches are `wanted`. Call it while CUDA starts, when no kernel can be running. */
int tracer_init(const struct tracer_setup *setup, bool wanted, struct error *err);

/* Between windows, for a block (block.h): replaces these two of the setup. */
void tracer_configure(unsigned int features, const char *named_cupti);

/* Attaches while CUDA runs, if the GPUs were `idle` just now. A window says why it did not. */
void tracer_attach_late(bool idle);

/*
 * After a detach, a program may begin to use a second GPU or NCCL, whose kernels wait for each
 * other. This attaches again before they run. Call it on every tick while launches may be wanted.
 */
void tracer_prepare(void);

/*
 * `late`: the program may be launching. *whole is set if every launch that has not finished yet is
 * being traced, as it is when tracing never really stopped.
 */
int tracer_start(bool late, bool *whole, struct error *err);

/* Call it on every tick of a traced window; see unified_memory.h. It fails at most once. */
int tracer_start_paging(struct error *err);

/*
 * Returns whether CUPTI stays attached; then tracing has ended. Follow it with
 * tracer_advance_detach on every tick, once the last records have been taken.
 */
bool tracer_stop(void);
void tracer_advance_detach(void);

/* What the next tracer_stop does where detaching is safe. Bursts save their few detaches. */
enum tracer_preference {
	TRACER_AS_USUAL,
	TRACER_STAY,
	TRACER_DETACH_AT_ONCE, /* without waiting to see if another window follows */
};

void tracer_prefer(enum tracer_preference preference);
bool tracer_stays_for_good(void); /* detaching will never be safe, or allowed */
bool tracer_is_detaching(void);
bool tracer_is_detached(void);
void tracer_give_up_detach(void); /* switches the kinds off instead, unless it is done */

/* The longest that switching and detaching can have held the program since the last call. */
int64_t tracer_take_held_ns(void);

/* From the first on, the second counts the launch calls that CUPTI reports, traced or not. */
void tracer_count_launches(void);
int64_t tracer_launch_calls(void);

/* A launch may be running that CUPTI has forgotten or that may never end, so CUPTI stays. */
void tracer_lose_track(void);

/* CUPTI's words, if it has failed and finalized itself. Then nothing may call it. */
const char *tracer_failure(void);

/* Leaves CUPTI to the program's own profiler, with nothing of ours in it. After tracer_stop. */
void tracer_hand_over(void);

/* CUPTI was taken from us, or the process exits: never call it again. */
void tracer_abandon(void);

/* From any thread: annotations need the launch calls' ids from now on, in every window. */
void tracer_watch_launches(void);

/* While CUPTI is attached: from now on it stays so, and every driver call passes the gate. */
void tracer_watch_all_calls(void);
