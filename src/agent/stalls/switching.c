#include "agent/stalls/switching.h"

#include <stdlib.h>

#include "agent/common/fork_guard.h"
#include "agent/common/wakeup.h"
#include "agent/stalls/cubins.h"
#include "agent/stalls/stalls.h"
#include "agent/tracing/gate.h"
#include "base/clock.h"
#include "nvidia/cuda.h"

#define POLL_NS (100 * NS_PER_US)
#define LOCK_WAIT_NS (500 * NS_PER_MS)
#define FIRST_TURN_WAIT_NS (2 * NS_PER_S)
#define EXIT_WAIT_NS (3 * NS_PER_S)
#define CAPTURE_QUIET_NS (500 * NS_PER_MS)

/*
 * How long a call is held for the GPU to empty its queue. That costs nothing while the GPU works,
 * so the hold grows to what the queue was seen to need. It is lost time if a kernel waits for the
 * very call that is held, so failed attempts become rare. Between them, a brief one is made after
 * each pause in the launches, such as a synchronization.
 */
#define FIRST_HOLD_NS (250 * NS_PER_MS)
#define LONGEST_HOLD_NS (4 * NS_PER_S)
#define BRIEF_HOLD_NS (20 * NS_PER_MS)
#define DEEP_QUEUE_NS (50 * NS_PER_MS) /* of work that was left when the call was let go */
#define PAUSE_NS (10 * NS_PER_MS)
#define BRIEF_RETRY_NS (200 * NS_PER_MS)
#define LAST_RETRY_NS (60 * NS_PER_S)
#define MOST_DOUBLINGS 8

/* Parked threads go on by themselves after GATE_MAX_PARK_NS; the switch must be over by then. */
#define LONGEST_PARK_NS (GATE_MAX_PARK_NS / 2)

#define LONGEST_EXPONENT 24

struct stall_process stall_process;

static struct stall_process *const process = &stall_process;
static _Thread_local int64_t launch_left_ns; /* 0 after a synchronization */
/* Enabling returns at once, and CUPTI then holds the launch for about 0.1 s. */
static _Thread_local struct {
	struct stall_gpu *gpu; /* NULL outside that launch */
	int64_t since_ns;
} starting;

static uint64_t bit_of(const struct stall_gpu *g)
{
	return UINT64_C(1) << (g - process->gpus);
}

static bool lock_in_time(struct stall_gpu *g)
{
	int64_t deadline_ns = clock_monotonic_ns() + LOCK_WAIT_NS;

	while (pthread_mutex_trylock(&g->lock) != 0) {
		if (clock_monotonic_ns() >= deadline_ns)
			return false;
		clock_sleep_ns(POLL_NS);
	}
	return true;
}

void switching_end_turn(struct stall_gpu *g)
{
	g->wanted = false;
	if (g->enabled)
		process->ending |= bit_of(g);
}

/* Drains or disables. The worker has the context current meanwhile, as the program does. */
static void collect(struct stall_gpu *g,
		    int (*call)(struct pc_session *, const struct pc_sink *, struct error *))
{
	struct pc_sink sink = stall_counts_sink(&g->counts);
	struct error err;
	int rc;

	if (gate_thread_is_exempt())
		cuda_set_context(g->context);
	rc = call(g->session, &sink, &err);
	if (gate_thread_is_exempt())
		cuda_set_context(NULL);
	if (rc == -EOVERFLOW && !g->has_overflowed) {
		g->has_overflowed = true;
		g->overflows++;
		g->exponent = MIN(g->exponent + 1, LONGEST_EXPONENT);
	}
	if (rc < 0 && rc != -EOVERFLOW && !*g->failure.text)
		g->failure = err;
	if (rc < 0)
		switching_end_turn(g);
}

void switching_drain(struct stall_gpu *g)
{
	if (g->enabled && process->may_call_cupti)
		collect(g, pc_session_drain);
}

static void disable(struct stall_gpu *g)
{
	switching_drain(g);
	g->wanted = false;
	g->disabled_ns = clock_monotonic_ns();
	collect(g, pc_session_disable);
	g->enabled = false;
	process->ending &= ~bit_of(g);
}

static void at_exit(void);

static void enable(struct stall_gpu *g, void *context)
{
	static atomic_bool ever_enabled;

	g->context = context;
	if (pc_session_enable(g->session, context, g->exponent, &g->failure) < 0) {
		g->wanted = false;
		return;
	}
	g->enabled_ns = clock_monotonic_ns();
	g->period_cycles = INT64_C(1) << g->exponent;
	g->has_overflowed = false;
	g->enabled = true;
	if (!atomic_exchange(&ever_enabled, true))
		(void)atexit(at_exit);
}

/* With the gate closed. */
static bool become_idle(struct stall_gpu *g, void *context, int64_t began_ns, int64_t hold_ns)
{
	while (!gate_is_empty() && clock_monotonic_ns() < began_ns + hold_ns)
		clock_sleep_ns(POLL_NS);
	if (!gate_is_empty() || !idle_probe_wait(&g->probe, context, began_ns + hold_ns))
		return false;
	if (gate_saw_others() &&
	    (gate_thread_is_exempt() || clock_monotonic_ns() - began_ns > LONGEST_PARK_NS))
		return false;
	return gate_is_empty() && process->captures == 0;
}

static void put_off(struct stall_gpu *g, int64_t hold_ns)
{
	int64_t now_ns = clock_monotonic_ns();

	g->released_ns = now_ns;
	g->retry_ns = now_ns + BRIEF_RETRY_NS;
	if (hold_ns <= BRIEF_HOLD_NS)
		return;
	g->patient_ns = now_ns + MIN(hold_ns << g->failed_attempts, LAST_RETRY_NS);
	g->failed_attempts = MIN(g->failed_attempts + 2, MOST_DOUBLINGS);
}

/* Makes `enabled` follow `wanted`. It is switched on only for a `context` that is not NULL. */
static void attempt(struct stall_gpu *g, void *context, int64_t hold_ns)
{
	int64_t began_ns = clock_monotonic_ns();
	bool on;

	if (!gate_try_close())
		return;
	g->switching = true;
	on = !g->enabled;
	if (g->wanted == on && (context || !on)) {
		if (become_idle(g, on ? context : g->context, began_ns, hold_ns) &&
		    lock_in_time(g)) {
			int64_t idle_ns = clock_monotonic_ns();

			if (process->may_call_cupti && on && g->wanted)
				enable(g, context);
			else if (process->may_call_cupti && !on && g->enabled)
				disable(g);
			if (!gate_thread_is_exempt())
				g->held_ns += clock_monotonic_ns() - idle_ns;
			pthread_mutex_unlock(&g->lock);
			g->failed_attempts = 0;
			g->retry_ns = g->patient_ns = g->released_ns = 0;
		} else {
			put_off(g, hold_ns);
		}
	}
	g->switching = false;
	gate_open();
	wakeup_try_signal();
}

static bool may_attempt(const struct stall_gpu *g, int64_t now_ns)
{
	return process->may_call_cupti && !g->probe.busy && process->captures == 0 &&
	       now_ns >= g->retry_ns;
}

static void attempt_in_call(struct stall_gpu *g, void *context)
{
	int64_t now_ns = clock_monotonic_ns(), needed_ns = g->probe.ended_ns - g->probe.began_ns;

	if (!may_attempt(g, now_ns))
		return;
	if (g->released_ns && g->probe.ended_ns - g->released_ns > DEEP_QUEUE_NS)
		g->hold_ns = MIN(MAX(g->hold_ns, needed_ns + needed_ns / 2), LONGEST_HOLD_NS);
	if (now_ns >= g->patient_ns)
		attempt(g, context, MAX(g->hold_ns, FIRST_HOLD_NS));
	else if (now_ns - launch_left_ns > PAUSE_NS)
		attempt(g, context, BRIEF_HOLD_NS);
}

void switching_off_if_quiet(struct stall_gpu *g, int64_t quiet_ns)
{
	int64_t now_ns = clock_monotonic_ns();

	if (g->enabled && !g->wanted && may_attempt(g, now_ns) && gate_is_empty() &&
	    now_ns - process->called_ns >= quiet_ns)
		attempt(g, NULL, BRIEF_HOLD_NS);
}

static struct stall_gpu *gpu_of(void *context)
{
	static _Thread_local struct {
		void *context;
		unsigned int contexts;
		int device;
	} last;

	if (last.context != context || last.contexts != process->contexts) {
		last.context = context;
		last.contexts = process->contexts;
		last.device = activity_device_of(context);
	}
	return context && last.device >= 0 && last.device < DEVICES_MAX
		       ? &process->gpus[last.device]
		       : NULL;
}

/* So that the samples of a short program begin with its first kernel. */
static void await_first_turn(struct stall_gpu *g, int64_t began_ns)
{
	int64_t deadline_ns = began_ns + FIRST_TURN_WAIT_NS;

	wakeup_signal();
	while (!g->answered && process->holds_first_launch && clock_monotonic_ns() < deadline_ns)
		clock_sleep_ns(POLL_NS);
	g->answered = true;
	g->launch_wait_ns += clock_monotonic_ns() - began_ns;
}

static void on_launch(void *context)
{
	struct stall_gpu *g = gpu_of(context);
	int64_t now_ns = clock_monotonic_ns();

	if (!g)
		return;
	g->launched_ns = now_ns;
	if (!g->answered && process->holds_first_launch)
		await_first_turn(g, now_ns);
	if (g->wanted && !g->enabled) {
		attempt_in_call(g, context);
		starting.gpu = g->enabled ? g : NULL;
		starting.since_ns = clock_monotonic_ns();
	} else if (g->enabled && g->context != context) {
		g->saw_second_context = true;
	}
}

/* The caller is about to be held or to give up CUPTI, so there will be no later chance. */
static void switch_all_off(void)
{
	for (struct stall_gpu *g = process->gpus; g < process->gpus + DEVICES_MAX; g++) {
		int64_t deadline_ns = clock_monotonic_ns() + LOCK_WAIT_NS;

		g->wanted = false;
		while (g->switching && clock_monotonic_ns() < deadline_ns)
			clock_sleep_ns(POLL_NS);
		if (g->enabled && process->may_call_cupti)
			attempt(g, NULL, FIRST_HOLD_NS);
		if (g->enabled && lock_in_time(g)) {
			switching_drain(g);
			switching_end_turn(g);
			pthread_mutex_unlock(&g->lock);
		}
	}
}

void stalls_call_entered(enum activity_calls call, void *context)
{
	if (call == CALLS_CAPTURE_BEGIN)
		process->captures++;
	if (!process->in_use || !process->may_call_cupti || call == CALLS_QUERY)
		return;
	for (int i = 0; call == CALLS_CAPTURE_BEGIN && i < DEVICES_MAX; i++)
		idle_probe_settle(&process->gpus[i].probe);
	for (uint64_t ending = process->ending; ending; ending &= ending - 1)
		attempt_in_call(&process->gpus[__builtin_ctzll(ending)], NULL);
	if (call == CALLS_KERNEL || call == CALLS_GRAPH)
		on_launch(context);
	else if (call & (CALLS_PROFILER_START | CALLS_PROFILER_STOP))
		process->called_ns = clock_monotonic_ns();
}

void stalls_call_left(enum activity_calls call)
{
	int captures = process->captures;
	int64_t uncounted_ns = process->uncounted_ns;

	while (call == CALLS_CAPTURE_END && captures > 0 &&
	       !atomic_compare_exchange_weak(&process->captures, &captures, captures - 1))
		continue;
	if (!process->in_use || call == CALLS_QUERY)
		return;
	process->called_ns = clock_monotonic_ns();
	if (starting.gpu && (call & CALLS_LAUNCH)) {
		starting.gpu->launch_wait_ns += clock_monotonic_ns() - starting.since_ns;
		starting.gpu = NULL;
	}
	if (call & CALLS_LAUNCH)
		launch_left_ns = process->called_ns;
	else if (call == CALLS_CONTEXT_SYNC)
		launch_left_ns = 0;
	if (uncounted_ns && (call == CALLS_KERNEL || call == CALLS_GRAPH) && captures == 0 &&
	    launch_left_ns - uncounted_ns > CAPTURE_QUIET_NS)
		atomic_compare_exchange_strong(&process->uncounted_ns, &uncounted_ns, 0);
}

void stalls_node_made(void)
{
	if (process->uncounted_ns && process->captures == 0)
		process->uncounted_ns = clock_monotonic_ns();
}

/* A module may take the addresses of one that was unloaded, whose samples must be read before. */
void stalls_module_changed(const void *cubin, size_t size, bool loaded)
{
	char file[1];

	if (!process->may_call_cupti)
		return;
	if (!loaded) {
		cubins_note_unloaded(cubin, size);
		process->saw_unload = true;
		return;
	}
	/* Exit handlers run in reverse, so ours comes before the one that frees CUPTI's lines. */
	if (cubins_note_loaded(cubin, size)) {
		pc_sampling_find_line(cubin, size, "", 0, file, sizeof(file));
		(void)atexit(at_exit);
	}
	if (!atomic_exchange(&process->saw_unload, false))
		return;
	for (struct stall_gpu *g = process->gpus; g < process->gpus + DEVICES_MAX; g++) {
		if (g->enabled && pthread_mutex_trylock(&g->lock) == 0) {
			switching_drain(g);
			pthread_mutex_unlock(&g->lock);
		}
	}
}

/* Destroying a context waits for its kernels anyway. */
void stalls_context_ending(void *context)
{
	process->contexts++;
	for (struct stall_gpu *g = process->gpus; g < process->gpus + DEVICES_MAX; g++) {
		if (g->probe.context == context)
			idle_probe_settle(&g->probe);
		if (!g->enabled || g->context != context || !process->may_call_cupti)
			continue;
		if (lock_in_time(g)) {
			if (g->enabled)
				disable(g);
			pthread_mutex_unlock(&g->lock);
		} else {
			stalls_abandon();
		}
	}
}

/* Switches off, and has the worker look up the last lines while CUPTI can still be called. */
static void finish(void)
{
	int64_t deadline_ns;

	if (!fork_guard_is_ours() || gate_thread_is_exempt() || !process->may_call_cupti)
		return;
	process->finishing = true;
	if (process->turns_granted) {
		switch_all_off();
		process->switched_off = true;
		deadline_ns = clock_monotonic_ns() + EXIT_WAIT_NS;
		wakeup_try_signal();
		while (!process->written && clock_monotonic_ns() < deadline_ns)
			clock_sleep_ns(POLL_NS);
	}
	stalls_abandon();
}

static void at_exit(void)
{
	int saved = errno;

	finish();
	errno = saved;
}

void stalls_step_aside(void)
{
	finish();
}

void stalls_abandon(void)
{
	process->may_call_cupti = process->holds_first_launch = false;
}

bool stalls_used_thread(int64_t thread)
{
	for (int i = 0; process->in_use && i < DEVICES_MAX; i++)
		if (process->gpus[i].probe.thread == thread)
			return true;
	return false;
}
