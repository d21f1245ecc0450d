#include "agent/tracing/tracer.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "agent/annotations/collectives.h"
#include "agent/annotations/ranges.h"
#include "agent/common/devices.h"
#include "agent/common/fork_guard.h"
#include "agent/common/wakeup.h"
#include "agent/origins/origins.h"
#include "agent/stalls/stalls.h"
#include "agent/tracing/buffers.h"
#include "agent/tracing/correlation.h"
#include "agent/tracing/gate.h"
#include "agent/tracing/hazards.h"
#include "agent/tracing/unified_memory.h"
#include "base/error.h"
#include "control/message.h"
#include "nvidia/activity/activity.h"
#include "nvidia/cuda.h"
#include "nvidia/loader/cupti_find.h"
#include "nvidia/loader/library.h"

/* How long the program is held for the GPU to empty its queue, and how often that is tried. */
#define IDLE_WAIT_NS (60 * NS_PER_MS)
#define IDLE_POLL_NS (500 * NS_PER_US)
#define FIRST_RETRY_NS (200 * NS_PER_MS)
#define LAST_RETRY_NS (30 * NS_PER_S)
#define DISARM_WAIT_NS (2 * NS_PER_S)

/*
 * CUPTI 13.0 leaks 0.6 MB on the GPU and 0.1 MB on the host whenever it is attached and finalized.
 * So there are only so many detaches, and after the first few a series of windows shares one.
 */
#define MOST_DETACHES 12
#define PROMPT_DETACHES 4
#define SERIES_PAUSE_NS (2 * NS_PER_S)

enum tracer_state {
	TRACER_DETACHED,
	TRACER_IDLE, /* attached, with the kinds off */
	TRACER_TRACING,
	TRACER_DETACHING, /* the kinds are on, but records are thrown away */
	TRACER_ABANDONED,
};

/*
 * Who may call CUPTI during a detach. In NONE the worker does. It sets ARMED to offer CUPTI to the
 * program, and the first thread to leave a driver call changes that to RUNNING. That thread then
 * owns CUPTI until it stores DONE or FAILED. The worker takes CUPTI back only through disarm(),
 * which either withdraws the offer or waits for the result. Both sides leave ARMED by
 * compare-and-exchange, so exactly one of them wins.
 */
enum detach_state {
	DETACH_NONE,
	DETACH_ARMED,
	DETACH_RUNNING,
	DETACH_FAILED,
	DETACH_DONE
};

/* The program's threads read `setup` and use the atomics and the lock. All else is the worker's. */
static struct {
	struct tracer_setup setup;
	atomic_uint features;
	char named_cupti[PATH_MAX]; /* a copy: the program may change its environment */
	enum tracer_state state;
	int64_t retry_at_ns, retry_period_ns;
	_Atomic enum detach_state detach;
	atomic_bool tracing, gated, launches_wanted;
	atomic_bool always_gated; /* for PC sampling */
	atomic_bool contended;	  /* several threads call CUDA at once */
	atomic_bool failing, failed;
	char failure[256];    /* fixed once `failed` */
	struct error refusal; /* why CUPTI was not attached as CUDA started */
	int detaches;
	enum tracer_preference preference;
	atomic_bool counts_launches;
	_Atomic int64_t launch_calls, held_ns;
	bool lost_track, prepared;
	bool parent_was_attached; /* as it forked this process */
	/* Orders the calls of activity_watch with changes of `tracing` and `gated`. */
	pthread_mutex_t watch_lock;
	struct buffer_use uses[BUFFERS_MAX];
} tracer;

static bool has(unsigned int feature)
{
	return tracer.features & feature;
}

/* Releases before 12.6 are known to crash once CUPTI has been finalized and attached again. */
bool tracer_stays_for_good(void)
{
	return has(RESIDENT_FEATURES) || hazards_bar_detach() || tracer.lost_track ||
	       tracer.always_gated || tracer.contended || unified_memory_is_on() ||
	       tracer.detaches >= MOST_DETACHES || activity_version() < ACTIVITY_VERSION_12_6;
}

static bool must_stay(void)
{
	return tracer_stays_for_good() || !hazards_saw_enough();
}

/* The kinds of calls have callbacks inside CUPTI. Ours keep those on when the kinds go off. */
static void update_watch(void)
{
	unsigned int calls = CALLS_STREAM_WAIT;

	if (has(FEATURE_STALLS))
		calls |= CALLS_CAPTURE_BEGIN | CALLS_CAPTURE_END;
	if (has(FEATURE_PROFILER_API))
		calls |= CALLS_PROFILER_START | CALLS_PROFILER_STOP;
	if (has(FEATURE_PAGING))
		calls |= CALLS_MANAGED;
	if (tracer.tracing && tracer.launches_wanted)
		calls |= CALLS_LAUNCH;
	if (tracer.gated || tracer.always_gated)
		calls |= has(FEATURE_API_TRACE) ? CALLS_ALL : CALLS_BUT_QUERIES;
	if (!tracer.failing)
		activity_watch(calls);
}

static void set_watch(bool tracing, bool gated)
{
	pthread_mutex_lock(&tracer.watch_lock);
	tracer.tracing = tracing;
	tracer.gated = gated;
	update_watch();
	pthread_mutex_unlock(&tracer.watch_lock);
}

void tracer_watch_launches(void)
{
	if (tracer.launches_wanted)
		return;
	pthread_mutex_lock(&tracer.watch_lock);
	tracer.launches_wanted = true;
	if (tracer.tracing)
		update_watch();
	pthread_mutex_unlock(&tracer.watch_lock);
}

void tracer_watch_all_calls(void)
{
	pthread_mutex_lock(&tracer.watch_lock);
	tracer.always_gated = true;
	update_watch();
	pthread_mutex_unlock(&tracer.watch_lock);
}

/* Empties the returned buffers between windows. Their launches can still bar a detach. */
static void discard_records(void)
{
	size_t count = buffers_list(tracer.uses);

	for (size_t i = 0; i < count; i++) {
		const struct buffer_use *use = &tracer.uses[i];
		struct activity record;
		size_t offset = 0;

		if (!use->returned)
			continue;
		while (activity_next(use->buffer->bytes, use->valid_bytes, &offset, &record)) {
			if (record.type == ACTIVITY_LAUNCH)
				hazards_note_launch(&record);
		}
		buffers_recycle(use);
	}
}

/* A flush returns only buffers whose launches have all ended, so none lent means none running. */
static bool wait_for_idle_gpu(int64_t deadline_ns)
{
	while (buffers_flush(false) == 0) {
		if (buffers_lent() == 0)
			return true;
		if (clock_monotonic_ns() >= deadline_ns)
			break;
		clock_sleep_ns(IDLE_POLL_NS);
	}
	return false;
}

/* On a program's thread, as it leaves a driver call: the one place where CUPTI may be finalized. */
static void try_detach(void)
{
	int64_t began_ns = clock_monotonic_ns(), deadline_ns = began_ns + IDLE_WAIT_NS;
	bool safe;

	/* Finalizing crashes threads that are parked, and those let go would launch into it. */
	gate_close();
	safe = !gate_saw_others() && wait_for_idle_gpu(deadline_ns);
	if (safe)
		discard_records();
	if (gate_saw_others())
		tracer.contended = true;
	safe = safe && !must_stay();
	gate_open();
	if (safe)
		activity_finalize();
	tracer.held_ns += clock_monotonic_ns() - began_ns;
	tracer.detach = safe ? DETACH_DONE : DETACH_FAILED;
	wakeup_signal();
}

static void on_call_entered(enum activity_calls call, uint32_t correlation, void *context)
{
	if (!fork_guard_is_ours() || gate_thread_is_exempt())
		return;
	stalls_call_entered(call, context);
	if (call & (CALLS_PROFILER_START | CALLS_PROFILER_STOP)) {
		if (has(FEATURE_PROFILER_API))
			tracer.setup.profiler_called(call == CALLS_PROFILER_START);
		return;
	}
	if (call == CALLS_MANAGED && has(FEATURE_PAGING))
		unified_memory_allocating(tracer.tracing);
	gate_enter();
	hazards_call_entered(call);
	if ((call & CALLS_LAUNCH) && tracer.counts_launches)
		atomic_fetch_add_explicit(&tracer.launch_calls, 1, memory_order_relaxed);
	if (call == CALLS_KERNEL && tracer.tracing)
		correlation_note_kernel(correlation);
	if ((call & CALLS_LAUNCH) && tracer.tracing && tracer.launches_wanted) {
		ranges_launch_called(correlation, call == CALLS_KERNEL);
		origins_launch_called(correlation);
	}
}

static void on_call_left(enum activity_calls call)
{
	enum detach_state armed = DETACH_ARMED;

	hazards_call_left(call);
	if (call & CALLS_LAUNCH)
		origins_launch_left();
	if (!fork_guard_is_ours() || gate_thread_is_exempt())
		return;
	stalls_call_left(call);
	gate_leave();
	if (tracer.detach == DETACH_ARMED &&
	    atomic_compare_exchange_strong(&tracer.detach, &armed, DETACH_RUNNING))
		try_detach();
}

static void on_context_created(int device)
{
	if (!fork_guard_is_ours() || gate_thread_is_exempt())
		return;
	devices_note(device, tracer.tracing);
	hazards_note_context(device);
}

static void on_node_made(uint64_t node, uint64_t original)
{
	if (!fork_guard_is_ours())
		return;
	if (!original)
		stalls_node_made();
	origins_node_made(node, original);
}

static void on_context_ending(void *context)
{
	if (!fork_guard_is_ours())
		return;
	stalls_context_ending(context);
	wakeup_signal();
}

static void on_module_changed(const void *cubin, size_t size, bool loaded)
{
	if (fork_guard_is_ours())
		stalls_module_changed(cubin, size, loaded);
}

static void on_failure(const char *message)
{
	if (!fork_guard_is_ours() || atomic_exchange(&tracer.failing, true))
		return;
	snprintf(tracer.failure, sizeof(tracer.failure), "CUPTI failed and shut itself down: %s",
		 message);
	stalls_abandon();
	tracer.failed = true;
	wakeup_signal();
}

const char *tracer_failure(void)
{
	return tracer.failed ? tracer.failure : NULL;
}

static uint8_t *on_lend(size_t *size)
{
	return fork_guard_is_ours() ? buffers_lend(size) : NULL;
}

static void on_give_back(uint8_t *buffer, size_t valid_size)
{
	if (fork_guard_is_ours())
		buffers_give_back(buffer, valid_size);
}

/* Our kinds go off as we step aside, after which finalizing would break the graphs we traced. */
static bool on_claim(void)
{
	stalls_step_aside();
	if (fork_guard_is_ours())
		tracer.setup.cupti_claimed();
	return !hazards_graphs_traced();
}

static const struct activity_hooks hooks = {
	.lend = on_lend,
	.give_back = on_give_back,
	.node_made = on_node_made,
	.context_created = on_context_created,
	.context_ending = on_context_ending,
	.module_changed = on_module_changed,
	.graph_created = hazards_note_graph,
	.failed = on_failure,
	.call_entered = on_call_entered,
	.call_left = on_call_left,
};

struct cupti_choice {
	int newest_major;
	struct error refusal; /* of the first that was found and did not suit */
};

static bool try_cupti(const char *path, void *context)
{
	struct cupti_choice *choice = context;
	struct error err;
	int rc = activity_load(path, choice->newest_major, &err);

	if (rc == -ENOSYS && !choice->refusal.text[0])
		choice->refusal = err;
	return rc == 0;
}

/* Two copies of CUPTI in one process fight, so the program's own always comes first. */
static int load_cupti(struct error *err)
{
	struct cupti_hints hints = { .named = tracer.named_cupti };
	struct cupti_choice choice = { 0 };
	char loaded[PATH_MAX];

	if (activity_version())
		return 0;
	if (library_find_loaded("libcupti", loaded))
		return activity_load(loaded, INT_MAX, err);
	hints.program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
	choice.newest_major = cupti_find_newest_major(cuda_driver_version(), CUPTI_FIND_PCI_FOLDER);
	if (cupti_find(&hints, try_cupti, &choice))
		return 0;
	return error_say(err, ENOENT, "%s",
			 choice.refusal.text[0]
				 ? choice.refusal.text
				 : "no CUPTI was found; install the CUDA toolkit or pip's "
				   "nvidia-cuda-cupti, or name one with --cupti");
}

static int attach(struct error *err)
{
	int rc = load_cupti(err);

	if (rc < 0)
		return rc;
	if (activity_version() < ACTIVITY_VERSION_12_9)
		buffers_allow_excess();
	gate_reset();
	rc = activity_attach(&hooks, err);
	if (rc == -EBUSY && tracer.parent_was_attached)
		return error_say(
			err, EBUSY,
			"this process was forked after its parent had attached CUPTI; fork "
			"before the first block, or use the start method 'spawn'");
	if (rc < 0)
		return rc;
	activity_guard(on_claim);
	tracer.state = TRACER_IDLE;
	set_watch(false, false);
	return 0;
}

static void take_settings(unsigned int features, const char *named_cupti)
{
	tracer.features = features;
	snprintf(tracer.named_cupti, sizeof(tracer.named_cupti), "%s",
		 named_cupti ? named_cupti : "");
}

int tracer_init(const struct tracer_setup *setup, bool wanted, struct error *err)
{
	bool attached = tracer.state != TRACER_DETACHED && tracer.state != TRACER_ABANDONED;

	tracer = (__typeof__(tracer)){ .setup = *setup, .parent_was_attached = attached };
	take_settings(setup->features, setup->named_cupti);
	pthread_mutex_init(&tracer.watch_lock, NULL);
	hazards_init();
	unified_memory_init();
	stalls_init();
	origins_init();
	tracer.launches_wanted = origins_enabled();
	if (!wanted) {
		error_format(&tracer.refusal, 0, "the program was started with --counters-only");
		return 0;
	}
	/* A failure is said when a window meets it. */
	if (attach(&tracer.refusal) < 0)
		return 0;
	if (has(FEATURE_STALLS))
		stalls_prepare(NULL);
	return has(FEATURE_WHOLE_GRAPHS) ? activity_enable(KINDS_GRAPHS, err) : 0;
}

void tracer_configure(unsigned int features, const char *named_cupti)
{
	fork_guard_set_features(features);
	take_settings(features, named_cupti);
	origins_configure();
	if (origins_enabled())
		tracer_watch_launches();
}

void tracer_attach_late(bool idle)
{
	if (tracer.state == TRACER_DETACHED && idle)
		attach(&tracer.refusal);
	else if (tracer.state == TRACER_DETACHED)
		error_format(
			&tracer.refusal, 0,
			"the GPU was still busy when the block began, and attaching CUPTI then "
			"could hang the program; start it under 'gputap --paused'");
}

void tracer_prepare(void)
{
	if (tracer.state != TRACER_DETACHED || !tracer.detaches || tracer.prepared ||
	    (devices_used() <= 1 && !collectives_seen()))
		return;
	tracer.prepared = true;
	if (!collectives_seen_point_to_point())
		attach(NULL);
}

/* Takes CUPTI back from the program's threads. False if one of them still has it. */
static bool disarm(void)
{
	int64_t deadline_ns = clock_monotonic_ns() + DISARM_WAIT_NS;
	enum detach_state armed = DETACH_ARMED;

	atomic_compare_exchange_strong(&tracer.detach, &armed, DETACH_NONE);
	while (tracer.detach == DETACH_RUNNING && clock_monotonic_ns() < deadline_ns)
		clock_sleep_ns(IDLE_POLL_NS);
	if (tracer.detach == DETACH_RUNNING)
		return false;
	if (tracer.detach == DETACH_DONE) {
		tracer.state = TRACER_DETACHED;
		tracer.gated = false;
		tracer.detaches++;
		buffers_release();
	}
	tracer.detach = DETACH_NONE;
	return true;
}

/* The threads that were parked find `tracing` as the kinds are, and so miss no range. */
static int switch_kinds(unsigned int kinds, bool on, bool gated, struct error *err)
{
	int64_t began_ns = clock_monotonic_ns();
	int rc = 0;

	if (gated && kinds) {
		set_watch(tracer.tracing, true);
		gate_close();
	}
	if (on)
		rc = activity_enable(kinds, err);
	else
		activity_disable(kinds);
	set_watch(on && rc == 0, false);
	gate_open();
	if (gated)
		tracer.held_ns += clock_monotonic_ns() - began_ns;
	return rc;
}

int tracer_start(bool late, bool *whole, struct error *err)
{
	unsigned int kinds = has(FEATURE_API_TRACE) ? KINDS_CALLS : 0;
	bool idle = !late;
	int rc = 0;

	if (tracer.failed)
		return error_say(err, EIO, "%s", tracer.failure);
	if (tracer.state == TRACER_ABANDONED)
		return error_say(
			err, EBUSY,
			"the program's own profiler has CUPTI; turn it off to get kernels");
	if (!disarm())
		return error_say(err, EBUSY, "CUPTI is still detaching from the window before");
	if (tracer.state == TRACER_DETACHED && !tracer.detaches)
		return error_say(err, EIO, "%s", tracer.refusal.text);
	if (tracer.state == TRACER_DETACHED && collectives_seen_point_to_point())
		return error_say(
			err, EDEADLK,
			"the program began to use NCCL's send and receive after CUPTI had "
			"detached, and attaching could hang it; record with --stay-attached");
	*whole = !late || tracer.state == TRACER_DETACHING;
	if (tracer.state == TRACER_DETACHED) {
		int64_t began_ns = clock_monotonic_ns();

		rc = attach(err);
		tracer.held_ns += clock_monotonic_ns() - began_ns;
		idle = true;
	}
	if (rc < 0)
		return rc;
	if (tracer.state == TRACER_IDLE)
		kinds |= KINDS_LAUNCHES;
	rc = switch_kinds(kinds, true, late, err);
	if (rc < 0)
		return rc;
	if (tracer.state == TRACER_IDLE)
		hazards_begin_tracing(idle);
	tracer.state = TRACER_TRACING;
	return 0;
}

int tracer_start_paging(struct error *err)
{
	int rc;

	if (!unified_memory_is_wanted() || tracer.state != TRACER_TRACING || tracer.failing)
		return 0;
	set_watch(true, true);
	gate_close();
	rc = activity_configure_paging(err);
	if (rc == 0)
		rc = activity_enable(KINDS_PAGING, err);
	set_watch(true, false);
	gate_open();
	unified_memory_settle(rc == 0);
	return rc;
}

bool tracer_stop(void)
{
	bool stays = must_stay() || tracer.preference == TRACER_STAY;
	bool prompt =
		tracer.detaches < PROMPT_DETACHES || tracer.preference == TRACER_DETACH_AT_ONCE;
	unsigned int kinds =
		(has(FEATURE_API_TRACE) ? KINDS_CALLS : 0) | (stays ? KINDS_LAUNCHES : 0);

	if (tracer.state != TRACER_TRACING || tracer.failing)
		return true;
	switch_kinds(kinds, false, true, NULL);
	tracer.state = stays ? TRACER_IDLE : TRACER_DETACHING;
	tracer.retry_at_ns = prompt ? 0 : clock_monotonic_ns() + SERIES_PAUSE_NS;
	tracer.retry_period_ns = FIRST_RETRY_NS;
	return stays;
}

void tracer_advance_detach(void)
{
	enum detach_state detach = tracer.detach;

	if ((tracer.state != TRACER_DETACHING && tracer.state != TRACER_IDLE) || tracer.failing)
		return;
	if (detach == DETACH_DONE || detach == DETACH_FAILED)
		disarm();
	if (detach == DETACH_FAILED) {
		set_watch(false, false);
		tracer.retry_at_ns = clock_monotonic_ns() + tracer.retry_period_ns;
		tracer.retry_period_ns = MIN(2 * tracer.retry_period_ns, LAST_RETRY_NS);
	}
	if (detach != DETACH_NONE)
		return;
	if (buffers_lent())
		buffers_flush(false);
	discard_records();
	if (tracer.state == TRACER_DETACHING && (must_stay() || activity_take_dropped())) {
		tracer.lost_track = true;
		switch_kinds(KINDS_LAUNCHES, false, true, NULL);
		tracer.state = TRACER_IDLE;
	}
	if (tracer.state == TRACER_DETACHING && clock_monotonic_ns() >= tracer.retry_at_ns) {
		set_watch(false, true);
		tracer.detach = DETACH_ARMED; /* only now: this thread has left CUPTI */
	}
}

void tracer_prefer(enum tracer_preference preference)
{
	tracer.preference = preference;
}

bool tracer_is_detaching(void)
{
	return tracer.state == TRACER_DETACHING && !tracer.failing;
}

bool tracer_is_detached(void)
{
	return tracer.state == TRACER_DETACHED;
}

void tracer_give_up_detach(void)
{
	if (!disarm() || !tracer_is_detaching())
		return;
	switch_kinds(KINDS_LAUNCHES, false, true, NULL);
	tracer.state = TRACER_IDLE;
}

int64_t tracer_take_held_ns(void)
{
	return atomic_exchange(&tracer.held_ns, 0);
}

void tracer_count_launches(void)
{
	tracer.counts_launches = true;
}

int64_t tracer_launch_calls(void)
{
	return tracer.launch_calls;
}

void tracer_lose_track(void)
{
	tracer.lost_track = true;
}

void tracer_hand_over(void)
{
	if (disarm() && tracer.state != TRACER_DETACHED && tracer.state != TRACER_ABANDONED &&
	    !tracer.failing) {
		switch_kinds(KINDS_LAUNCHES | (has(FEATURE_WHOLE_GRAPHS) ? KINDS_GRAPHS : 0) |
				     (unified_memory_is_on() ? KINDS_PAGING : 0),
			     false, true, NULL);
		buffers_flush(true);
		discard_records();
		activity_unsubscribe();
	}
	tracer_abandon();
}

void tracer_abandon(void)
{
	stalls_abandon();
	disarm();
	pthread_mutex_lock(&tracer.watch_lock);
	tracer.tracing = tracer.gated = false;
	pthread_mutex_unlock(&tracer.watch_lock);
	tracer.state = TRACER_ABANDONED;
}
