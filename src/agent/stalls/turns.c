/* turns.c: the worker's side of PC sampling: asks for turns, drains and writes, and ends them. */
#include <stdio.h>
#include <string.h>

#include "agent/common/stream.h"
#include "agent/common/supervisor_link.h"
#include "agent/stalls/cubins.h"
#include "agent/stalls/stalls.h"
#include "agent/stalls/switching.h"
#include "agent/tracing/tracer.h"
#include "base/clock.h"

#define FIRST_EXPONENT 18 /* about a million samples a second on an H100 */

#define DRAIN_PERIOD_NS (250 * NS_PER_MS)
#define WRITE_PERIOD_NS (5 * NS_PER_S)
#define RECENT_LAUNCH_NS (500 * NS_PER_MS)
#define UNUSED_TURN_NS (1500 * NS_PER_MS)
#define QUIET_NS (500 * NS_PER_MS)
#define CLOSING_QUIET_NS (100 * NS_PER_MS)
#define CLOSE_WAIT_NS (700 * NS_PER_MS)
#define CLOSE_POLL_NS (5 * NS_PER_MS)

/*
 * The turns of a window, and the counters' time after each; the last repeats. Each switch holds the
 * program, so only the first few come quickly, for a short run to have both.
 */
static const struct {
	int64_t length_ns, rest_ns;
} schedule[] = {
	{ NS_PER_S, 3 * NS_PER_S },
	{ 2 * NS_PER_S, 12 * NS_PER_S },
	{ 4 * NS_PER_S, 26 * NS_PER_S },
};

/*
 * Many programs launch a little and then prepare on the host. So the first turn's time begins only
 * once it has the samples of 20 ms of a whole H100.
 */
#define FEW_SAMPLES 20000
#define LONGEST_IDLE_NS (3 * NS_PER_S)

enum turn_state {
	TURN_RESTING,
	TURN_ASKED,
	TURN_GRANTED, /* until it is given back, which is after sampling is off */
};

/* Times are monotonic. */
struct turn {
	enum turn_state state;
	uint32_t request; /* names it to the supervisor */
	int64_t number;
	int64_t due_ns, granted_ns, drained_ns;
	int64_t idle_ns;    /* at its start, which does not count to its length */
	int64_t written_ns; /* the end of its last record, or 0 */
	bool is_recorded;   /* the window in which it was asked for is still open */
	bool has_probe, said_second_context;

	/* In the present window. */
	size_t taken;
	bool refused, went_unused;
};

static struct {
	struct turn turns[DEVICES_MAX];
	bool prepared, open, is_closing;
	int64_t duration_ns;
	uint32_t requests;
	bool said_left_out, said_count;
	struct error refusal; /* the last that was said */
} worker;

static struct stall_process *const process = &stall_process;

void stalls_init(void)
{
	memset(process, 0, sizeof(*process));
	memset(&worker, 0, sizeof(worker));
	cubins_init();
	for (int i = 0; i < DEVICES_MAX; i++) {
		pthread_mutex_init(&process->gpus[i].lock, NULL);
		process->gpus[i].exponent = FIRST_EXPONENT;
	}
}

int stalls_prepare(struct error *err)
{
	int rc;

	if (worker.prepared)
		return process->may_call_cupti
			       ? 0
			       : error_say(err, EBUSY, "CUPTI is no longer gputap's");
	rc = pc_sampling_load(activity_library(), activity_version(), err);
	if (rc < 0)
		return rc;
	worker.prepared = true;
	process->may_call_cupti = true;
	activity_watch_modules();
	return 0;
}

static void refuse(struct agent_stream *stream, const char *cause)
{
	if (strcmp(worker.refusal.text, cause) != 0)
		agent_stream_notice(stream, "stalls are not sampled: %s", cause);
	error_format(&worker.refusal, 0, "%s", cause);
}

void stalls_open(struct agent_stream *stream, const struct message *request, bool late)
{
	bool counted_captures = worker.prepared || !late;
	struct error err;

	if (stalls_prepare(&err) < 0) {
		refuse(stream, err.text);
		return;
	}
	if (request->launch_count && !worker.said_count) {
		worker.said_count = true;
		agent_stream_notice(stream,
				    "stalls may include launches after those of --launch-count, "
				    "because samples have no time");
	}
	if (!counted_captures)
		process->uncounted_ns = clock_monotonic_ns();
	for (int i = 0; i < DEVICES_MAX; i++) {
		struct turn *t = &worker.turns[i];

		t->taken = 0;
		t->due_ns = 0;
		t->refused = t->went_unused = false;
		process->gpus[i].launched_ns = 0;
		process->gpus[i].answered = t->state != TURN_RESTING;
	}
	worker.open = true;
	process->in_use = true;
	worker.duration_ns = request->duration_ns;
	process->holds_first_launch = (!late || (request->flags & FLAG_BY_PROGRAM)) &&
				      !request->launch_skip && !process->uncounted_ns;
	tracer_watch_all_calls();
}

static void tell(enum message_type type, const struct turn *t, const char *gpu)
{
	struct message message = { .type = type, .turn = t->request };

	snprintf(message.gpu, sizeof(message.gpu), "%s", gpu);
	supervisor_link_send(&message);
}

static void ask(struct agent_stream *stream, int device, int64_t now_ns)
{
	struct stall_gpu *g = &process->gpus[device];
	struct turn *t = &worker.turns[device];
	const char *gpu;

	if (g->probe.busy)
		g->answered = true;
	if (t->refused || now_ns < t->due_ns || g->probe.busy || process->finishing ||
	    process->uncounted_ns ||
	    now_ns - g->launched_ns > RECENT_LAUNCH_NS + (g->answered ? 0 : NS_PER_S))
		return;
	gpu = devices_gpu(device);
	if (gpu && !g->session)
		g->session = pc_session_new();
	if (g->session && !t->has_probe)
		t->has_probe = idle_probe_start(&g->probe, &process->captures) == 0;
	if (!t->has_probe) {
		if (gpu)
			refuse(stream, "out of memory or threads");
		t->refused = true;
		g->answered = true;
		return;
	}
	t->state = TURN_ASKED;
	t->request = ++worker.requests * TURN_SLOTS + (uint32_t)device;
	t->is_recorded = true;
	t->written_ns = t->idle_ns = 0;
	tell(MESSAGE_TURN_WANTED, t, gpu);
}

static void withdraw(int device)
{
	struct turn *t = &worker.turns[device];

	tell(MESSAGE_TURN_OVER, t, "");
	t->state = TURN_RESTING;
	process->gpus[device].answered = true;
}

static void await_grant(int device, int64_t now_ns)
{
	struct stall_gpu *g = &process->gpus[device];
	struct turn *t = &worker.turns[device];
	uint32_t answer = supervisor_link_turn_answer(t->request);

	if (!t->is_recorded || process->finishing || !process->may_call_cupti) {
		withdraw(device);
		return;
	}
	if (answer == MESSAGE_TURN_GRANTED) {
		t->state = TURN_GRANTED;
		process->turns_granted++;
		t->granted_ns = t->drained_ns = now_ns;
		g->wanted = !process->finishing;
	}
	if (answer)
		g->answered = true;
}

/* With the lock, which the lookup of lines does not need and is too slow for. */
static void write_samples(struct agent_stream *stream, int device)
{
	struct stall_gpu *g = &process->gpus[device];
	struct turn *t = &worker.turns[device];
	int64_t start_ns = t->written_ns ? t->written_ns : g->enabled_ns;
	int64_t end_ns = MAX(g->enabled ? clock_monotonic_ns() : g->disabled_ns, start_ns);
	struct stall_counts counts = g->counts;
	struct turn_record record = { .start_ns = agent_stream_time(stream, start_ns),
				      .end_ns = agent_stream_time(stream, end_ns),
				      .period_cycles = g->period_cycles,
				      .overflows = g->overflows,
				      .held_ns =
					      g->held_ns + atomic_exchange(&g->launch_wait_ns, 0) };

	g->counts = (struct stall_counts){ 0 };
	g->overflows = g->held_ns = 0;
	pthread_mutex_unlock(&g->lock);
	t->number += !t->written_ns;
	t->written_ns = end_ns;
	record.number = t->number;
	if (t->is_recorded) {
		record.gpu = devices_gpu(device);
		stall_counts_write(&counts, record, stream, &process->may_call_cupti);
	}
	stall_counts_free(&counts);
}

static size_t place_in_schedule(const struct turn *t)
{
	return MIN(t->taken, ARRAY_SIZE(schedule) - 1);
}

static bool is_over(const struct stall_gpu *g, const struct turn *t, int64_t now_ns)
{
	int64_t length_ns = schedule[place_in_schedule(t)].length_ns + t->idle_ns;

	if (worker.duration_ns)
		length_ns = MIN(length_ns, worker.duration_ns / 3);
	if (!t->is_recorded || !worker.open || process->finishing || !process->may_call_cupti)
		return true;
	if (g->enabled_ns)
		return now_ns - g->enabled_ns >= length_ns;
	return !g->switching && now_ns - t->granted_ns >= UNUSED_TURN_NS;
}

/* With the lock, which it frees. */
static void finish_turn(struct agent_stream *stream, int device, int64_t now_ns)
{
	struct stall_gpu *g = &process->gpus[device];
	struct turn *t = &worker.turns[device];
	struct error failure = g->failure;
	bool was_used = g->enabled_ns;

	tell(MESSAGE_TURN_OVER, t, "");
	*g->failure.text = '\0';
	if (was_used && !(*failure.text && g->counts.samples.n == 0 && !t->written_ns)) {
		write_samples(stream, device);
	} else {
		g->held_ns = 0;
		pthread_mutex_unlock(&g->lock);
	}
	g->enabled_ns = 0;
	t->state = TURN_RESTING;
	process->turns_granted--;
	if (!t->is_recorded)
		return;
	t->due_ns = now_ns + schedule[place_in_schedule(t)].rest_ns;
	t->taken += was_used;
	t->went_unused |= !was_used && g->released_ns;
	t->refused = *failure.text;
	if (t->refused)
		refuse(stream, failure.text);
}

static void serve_turn(struct agent_stream *stream, int device, int64_t now_ns, bool is_last)
{
	struct stall_gpu *g = &process->gpus[device];
	struct turn *t = &worker.turns[device];

	if (pthread_mutex_trylock(&g->lock) != 0)
		return;
	if (is_over(g, t, now_ns))
		switching_end_turn(g);
	if (g->enabled && process->may_call_cupti && !process->finishing &&
	    (is_last || now_ns - t->drained_ns >= DRAIN_PERIOD_NS)) {
		switching_drain(g);
		t->drained_ns = now_ns;
		if (!t->taken && !t->written_ns && g->counts.total < FEW_SAMPLES)
			t->idle_ns = MIN(now_ns - g->enabled_ns, LONGEST_IDLE_NS);
	}
	if (g->enabled && !process->may_call_cupti) {
		g->enabled = false;
		process->ending = 0;
		g->disabled_ns = now_ns;
	}
	if (!g->wanted && !g->enabled)
		finish_turn(stream, device, now_ns);
	else if (g->enabled && (is_last || stall_counts_are_many(&g->counts) ||
				now_ns - MAX(t->written_ns, g->enabled_ns) >= WRITE_PERIOD_NS))
		write_samples(stream, device);
	else
		pthread_mutex_unlock(&g->lock);
}

/* Returns whether any turn is still granted. `is_last`: all that has been sampled is written. */
static bool serve_turns(struct agent_stream *stream, int64_t quiet_ns, bool is_last)
{
	bool any = false;

	for (int i = 0; i < DEVICES_MAX; i++) {
		struct turn *t = &worker.turns[i];

		if (t->state == TURN_ASKED)
			await_grant(i, clock_monotonic_ns());
		if (t->state != TURN_GRANTED)
			continue;
		if (!process->finishing)
			switching_off_if_quiet(&process->gpus[i], quiet_ns);
		serve_turn(stream, i, clock_monotonic_ns(), is_last);
		any |= t->state == TURN_GRANTED;
	}
	return any;
}

static void tell_of_limits(struct agent_stream *stream)
{
	for (int i = 0; i < DEVICES_MAX; i++) {
		struct turn *t = &worker.turns[i];

		if (!process->gpus[i].saw_second_context || t->said_second_context)
			continue;
		t->said_second_context = true;
		agent_stream_notice(stream,
				    "the program has several contexts on one GPU; each turn "
				    "samples the stalls of only the one that launches first");
	}
	if (cubins_were_left_out() && !worker.said_left_out) {
		worker.said_left_out = true;
		agent_stream_notice(stream,
				    "the program has more than %d MB of code with line "
				    "information; stalls in the rest have only offsets",
				    CUBINS_MOST_BYTES >> 20);
	}
}

void stalls_tick(struct agent_stream *stream, bool recording)
{
	bool is_last = process->switched_off && !process->written;

	if (!worker.prepared)
		return;
	if (!serve_turns(stream, QUIET_NS, is_last))
		cubins_free_unloaded();
	if (is_last)
		process->written = true;
	if (!worker.open)
		return;
	tell_of_limits(stream);
	for (int i = 0; recording && process->may_call_cupti && i < DEVICES_MAX; i++)
		if (worker.turns[i].state == TURN_RESTING && process->gpus[i].launched_ns)
			ask(stream, i, clock_monotonic_ns());
}

void stalls_end_turns(struct agent_stream *stream)
{
	if (!worker.open)
		return;
	worker.open = false;
	process->holds_first_launch = false;
	for (int i = 0; i < DEVICES_MAX; i++)
		if (worker.turns[i].state == TURN_ASKED)
			withdraw(i);
	worker.is_closing = true;
	serve_turns(stream, QUIET_NS, false);
}

void stalls_close(struct agent_stream *stream)
{
	int64_t deadline_ns = clock_monotonic_ns() + CLOSE_WAIT_NS;

	if (!worker.is_closing)
		return;
	worker.is_closing = false;
	/* CUPTI gives its last samples only when sampling is switched off. */
	while (serve_turns(stream, CLOSING_QUIET_NS, false) && clock_monotonic_ns() < deadline_ns)
		clock_sleep_ns(CLOSE_POLL_NS);
	serve_turns(stream, CLOSING_QUIET_NS, true);
	tell_of_limits(stream);
	for (int i = 0; i < DEVICES_MAX; i++) {
		const struct stall_gpu *g = &process->gpus[i];
		struct turn *t = &worker.turns[i];

		t->is_recorded = false;
		if (t->taken || t->refused || !g->launched_ns || g->enabled_ns)
			continue;
		refuse(stream,
		       t->went_unused
			       ? "sampling starts only while the GPU is idle, which it never "
				 "was; record from the program's start"
			       : "a process's window closed before its turn began; record for "
				 "longer");
	}
}
