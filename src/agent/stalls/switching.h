/*
 * switching.h: switches PC sampling on and off without harming the program. Only stalls/ uses it.
 *
 * Enabling it from a helper thread while the program launches hangs the program. It works from the
 * launching thread between two steps, and so a switch brings that situation about:
 *
 * - It runs on a thread of the program, at the entry of a driver call. The worker only switches
 *   off, and only once the program has stopped calling CUDA.
 * - The gate is closed, and no other thread is inside the driver.
 * - No stream is being captured. In a job that was not started with --stalls, a capture may have
 *   begun before captures were counted. It shows in the nodes that it makes, so no turn is asked
 *   for until a launch has returned that made none, a while after the last such node.
 * - The context has finished all its work, so that CUPTI cannot wait for a kernel which itself
 *   waits for a later launch. The wait for that has a deadline, after which the switch is put off.
 *
 * The worker says what it wants in `wanted`, and a switch makes `enabled` follow. The lock is held
 * across every call on the session. The worker only tries it, and the program waits for it with a
 * deadline, because CUPTI may call back or need a lock of the driver's.
 */
#pragma once
#include <pthread.h>

#include "agent/common/devices.h"
#include "agent/stalls/counts.h"
#include "agent/stalls/idle_probe.h"
#include "base/error.h"

/* One for each of CUDA's devices. Times are monotonic. */
struct stall_gpu {
	atomic_bool wanted, enabled;
	atomic_bool switching; /* an attempt is under way */
	atomic_bool answered;  /* the first launch need not wait any longer for its turn */
	atomic_bool saw_second_context;
	_Atomic int64_t launched_ns;	/* the entry of the last kernel or graph launch, or 0 */
	_Atomic int64_t launch_wait_ns; /* for a turn and for CUPTI's start; not written yet */
	void *_Atomic context;		/* the one that is sampled, or was last */
	struct idle_probe probe;

	/* Under the lock. */
	pthread_mutex_t lock;
	struct pc_session *session;
	struct stall_counts counts;
	int exponent; /* of the next turn's period */
	int64_t period_cycles;
	int64_t enabled_ns, disabled_ns; /* the first is 0 until the turn has begun */
	int64_t held_ns, overflows;	 /* that are not written yet */
	bool has_overflowed;		 /* in this turn */
	struct error failure;		 /* "" unless CUPTI has refused */

	/* When to try next. They change only while the gate is closed. */
	_Atomic int64_t retry_ns, patient_ns, hold_ns, released_ns;
	int failed_attempts;
};

extern struct stall_process {
	struct stall_gpu gpus[DEVICES_MAX];
	atomic_bool in_use;	    /* a window has wanted stalls */
	atomic_bool may_call_cupti; /* from stalls_prepare until it is abandoned, or the exit */
	atomic_bool holds_first_launch;
	/* At the exit, in this order: no turn begins; sampling is off; its samples are written. */
	atomic_bool finishing, switched_off, written;
	atomic_bool saw_unload;
	atomic_int captures, turns_granted;
	_Atomic int64_t uncounted_ns;  /* the last sign of an uncounted capture; 0: there is none */
	_Atomic uint64_t ending;       /* a bit for each GPU on which a turn is to end */
	_Atomic int64_t called_ns;     /* the last exit from a driver call */
	_Atomic unsigned int contexts; /* changes whenever one is destroyed */
} stall_process;

/* Both need the lock. An overflow or a failure ends the turn. */
void switching_drain(struct stall_gpu *g);
void switching_end_turn(struct stall_gpu *g);

/* For the worker: switches off if the program has made no driver call for `quiet_ns`. */
void switching_off_if_quiet(struct stall_gpu *g, int64_t quiet_ns);
