#include "agent/pytorch/operators.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/fork_guard.h"
#include "agent/native/native_stacks.h"
#include "agent/origins/cpython.h"
#include "agent/origins/python.h"
#include "agent/pytorch/checkpoint.h"
#include "agent/pytorch/libtorch.h"
#include "agent/pytorch/places.h"
#include "agent/pytorch/signatures.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "control/message.h"
#include "recording/origins/origin.h"

#define MAX_DEPTH 24
#define SHAPE_WORDS 192		/* of all of a thread's open operators */
#define FORWARD_SLOTS (1 << 18) /* nodes that can wait for their backward pass */
#define NEAR_BYTES (16 << 10)
#define CAPTURE_PAUSE_NS (2 * NS_PER_S) /* after which a capture is taken to be over */
#define EXIT_WAIT_NS NS_PER_S

/* In launches. */
#define FIRST_FAMILIAR 8192 /* in a row, to suspend the observer for the first time */
#define LEARNING_PAUSE 1024 /* after something that needs the observer */
#define UNSURE_LAUNCHES 256 /* after resuming, which may be inside calls that were not observed */

#define ATEN_PREFIX "aten::"
/* The engine's range around a node, and around the sums and casts of the node's results. */
#define EVALUATION_PREFIX "autograd::engine::evaluate_function: "

enum call_kind {
	CALL_ATEN,
	CALL_OTHER, /* an extension's operator, or an autograd.Function */
	CALL_NODE,
	CALL_EVALUATION,
};

struct open_call {
	const struct record_function *call;
	const char *name;
	enum call_kind kind;
	uint16_t shapes_at, shapes_end;
	int64_t first_sequence; /* -1: the call around it files the nodes that it makes */
	/* Of a node, and then of its evaluation too. */
	stack_id forward, frames_outside;
};

struct thread {
	size_t depth;
	unsigned int watch;    /* the last in which a call started here */
	stack_id last_forward; /* of the node that ran last */
	stack_id unobserved;   /* the Python stack of its last launch while suspended */
	int64_t sequence;      /* that of its next node, when it last looked */
	struct open_call open[MAX_DEPTH];
	int64_t shapes[SHAPE_WORDS];
};

static _Thread_local struct thread this_thread;

/* forward_tag in the high half, and the stack's id in the low. */
static _Atomic uint64_t forwards[FORWARD_SLOTS];

static struct {
	pthread_mutex_t lock; /* also keeps PyTorch's own lock free across fork and at exit */
	atomic_bool present, watching, has_note;
	atomic_uint watch; /* counts the starts */
	_Atomic int64_t captured_until_ns;
	bool usable, wanted;
	char note[512];
} pytorch = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct {
	atomic_bool on;		  /* set before the observer goes, cleared after it is back */
	atomic_bool possible;	  /* no more after a backward pass, since others will follow */
	_Atomic int64_t familiar; /* launches in a row; negative while learning pauses */
	int64_t familiar_needed;
	atomic_int unsure; /* launches left */
} suspension = { .familiar_needed = FIRST_FAMILIAR };

static void pause_learning(void)
{
	if (suspension.possible)
		atomic_store_explicit(&suspension.familiar, -LEARNING_PAUSE, memory_order_relaxed);
}

static _Atomic uint64_t *forward_slot(struct node_id node)
{
	const uint64_t thread_stride = 40503;

	return &forwards[((uint64_t)node.sequence + node.thread * thread_stride) % FORWARD_SLOTS];
}

/* With the slot, this tells the node apart from all others that can be alive. */
static uint64_t forward_tag(struct node_id node)
{
	return ((node.thread << 16) + (uint64_t)node.sequence / FORWARD_SLOTS + 1) << 32;
}

static stack_id find_forward(struct node_id node)
{
	uint64_t slot = atomic_load_explicit(forward_slot(node), memory_order_relaxed);

	return slot - (stack_id)slot == forward_tag(node) ? (stack_id)slot : STACK_EMPTY;
}

/* The key has two stacks, of which the first is the outer part of the second. */
static void add_inner_frames(struct origin *origin, uint64_t key)
{
	struct origin outer = { 0 }, whole = { 0 };
	size_t inner = origin->frames.n;

	stacks_expand((stack_id)(key >> 32), &outer);
	stacks_expand((stack_id)key, &whole);
	for (size_t i = outer.frames.n; i < whole.frames.n; i++)
		origin_add(origin, &whole.frames.at[i]);
	origin->marks |= whole.marks;
	checkpoint_place_recomputation(origin, inner);
	origin_free(&outer);
	origin_free(&whole);
}

/*
 * Where the thread's calls from *first on were made. In a backward node that is the node's forward
 * stack, and then any Python frames inside the node.
 */
static stack_id caller_stack(const struct thread *thread, stack_id python, size_t *first)
{
	for (*first = thread->depth; *first > 0; --*first) {
		const struct open_call *node = &thread->open[*first - 1];
		stack_id stack;

		if (node->kind != CALL_NODE && node->kind != CALL_EVALUATION)
			continue;
		stack = signatures_add_node(node->forward, node->name);
		if (python == node->frames_outside)
			return stack;
		return stacks_extend(stack, add_inner_frames,
				     (uint64_t)node->frames_outside << 32 | python);
	}
	return python == STACK_EMPTY ? native_stack() : python;
}

/* A coroutine library may switch stacks inside a call, which then has not ended in order. */
static inline struct thread *current_thread(void)
{
	struct thread *thread = &this_thread;
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	__asm__("" : "+r"(thread)); /* or GCC calls __tls_get_addr again at every use */
	while (thread->depth && (uintptr_t)thread->open[thread->depth - 1].call < here)
		thread->depth--;
	return thread;
}

/* A call that is not in a frame just above may end on another thread, and is left out. */
static inline struct open_call *push(struct thread *thread, const struct record_function *call)
{
	uintptr_t distance = (uintptr_t)call - (uintptr_t)__builtin_frame_address(0);
	struct open_call *open = &thread->open[thread->depth];

	if (thread->depth == MAX_DEPTH || distance > NEAR_BYTES || !fork_guard_is_ours())
		return NULL;
	open->call = call;
	open->name = libtorch_name(call);
	open->shapes_at = open->shapes_end = thread->depth ? open[-1].shapes_end : 0;
	open->first_sequence = -1;
	thread->depth++;
	thread->watch = atomic_load_explicit(&pytorch.watch, memory_order_relaxed);
	return open;
}

/* For a constant prefix it needs no call, and reads nothing beyond the first difference. */
static inline bool starts_with(const char *name, const char *prefix)
{
#pragma GCC unroll 8
	for (size_t i = 0; i < strlen(prefix); i++) {
		if (name[i] != prefix[i])
			return false;
	}
	return true;
}

static void on_operator(const struct record_function *call)
{
	struct thread *thread = current_thread();
	struct open_call *open = push(thread, call);

	if (!open)
		return;
	if (starts_with(open->name, ATEN_PREFIX)) {
		open->kind = CALL_ATEN;
	} else if (starts_with(open->name, EVALUATION_PREFIX)) {
		open->kind = CALL_EVALUATION;
		open->name += strlen(EVALUATION_PREFIX);
		open->forward = open->frames_outside = STACK_EMPTY;
		return;
	} else {
		open->kind = CALL_OTHER;
	}
	/* Within an operator of ATen, the Python stack stays the same. */
	if (open == thread->open || open[-1].kind != CALL_ATEN)
		open->first_sequence = libtorch_next_sequence();
	if (libtorch_input_count(call))
		open->shapes_end += signatures_read_shapes(call, thread->shapes + open->shapes_at,
							   SHAPE_WORDS - open->shapes_at);
}

static void on_node(const struct record_function *call)
{
	struct thread *thread = current_thread();
	struct open_call *open = push(thread, call);
	struct node_id node = libtorch_node(call);
	int saved = errno;

	if (!open)
		return;
	if (suspension.possible)
		suspension.possible = false;
	open->kind = CALL_NODE;
	open->frames_outside = python_stack();
	/* AccumulateGrad runs straight after the last node that has a gradient for it. */
	if (node.sequence >= 0)
		open->forward = thread->last_forward = find_forward(node);
	else if (thread->last_forward != STACK_EMPTY)
		open->forward = stacks_mark(thread->last_forward, ORIGIN_INFERRED);
	else
		open->forward = STACK_EMPTY;
	if (open != thread->open && open[-1].kind == CALL_EVALUATION) {
		open[-1].forward = open->forward;
		open[-1].frames_outside = open->frames_outside;
	}
	errno = saved;
}

static void file_node(struct node_id node, stack_id stack)
{
	if (find_forward(node) == STACK_EMPTY)
		atomic_store_explicit(forward_slot(node), forward_tag(node) | stack,
				      memory_order_relaxed);
}

/* Files the thread's stack under those of its new nodes that no inner call has filed. */
__attribute__((noinline)) static void file_nodes(struct thread *thread, int64_t first, int64_t end)
{
	struct node_id node = { libtorch_thread(), MAX(first, end - FORWARD_SLOTS) };
	int saved = errno;
	size_t inside;
	stack_id stack = caller_stack(thread, python_stack(), &inside);

	for (; node.sequence < end; node.sequence++)
		file_node(node, stack);
	thread->sequence = end;
	pause_learning();
	errno = saved;
}

static void on_end(const struct record_function *call)
{
	struct thread *thread = current_thread();
	int64_t first, end;

	if (!thread->depth || thread->open[thread->depth - 1].call != call)
		return;
	first = thread->open[--thread->depth].first_sequence;
	end = first < 0 ? first : libtorch_next_sequence();
	if (end > first && fork_guard_is_ours())
		file_nodes(thread, first, end);
}

static void lock(void)
{
	pthread_mutex_lock(&pytorch.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&pytorch.lock);
}

/* With the lock. Only removing the observer needs what PyTorch keeps for the calling thread. */
static void observe(bool on)
{
	static const struct libtorch_observer observers[] = {
		{ on_operator, on_node, on_end, .needs_inputs = false },
		{ on_operator, on_node, on_end, .needs_inputs = true },
	};
	bool shapes = fork_guard_features() & FEATURE_SHAPES;

	if (!pytorch.usable || on == pytorch.watching)
		return;
	libtorch_observe(on ? &observers[shapes] : NULL);
	pytorch.watch += on;
	pytorch.watching = on;
}

/*
 * With the lock. A thread's first use of the observers waits for the loader's lock, which a library
 * that launches as it is loaded holds. So it comes before launches begin to wait for ours.
 */
static void suspend(void)
{
	libtorch_copy_observers();
	suspension.on = true;
}

/* With the lock. A program that needs the observer now and then soon keeps it. */
static void resume(void)
{
	if (!suspension.on)
		return;
	suspension.familiar_needed *= 2;
	suspension.unsure = UNSURE_LAUNCHES;
	pause_learning();
	observe(pytorch.wanted);
	suspension.on = false;
}

static stack_id stack_from_symbols(stack_id python)
{
	if (python == STACK_EMPTY)
		return native_stack_operators(native_stack());
	return cpython_may_hold_gil() ? python : native_stack_operators(python);
}

static stack_id observed_stack(const struct thread *thread, stack_id python)
{
	size_t first;
	stack_id stack = caller_stack(thread, python, &first);

	/* Calls may have been left out, and no outer one must pass for the innermost. */
	if (thread->depth == MAX_DEPTH)
		return stacks_mark(stack, ORIGIN_TRUNCATED);
	for (size_t i = first; i < thread->depth; i++) {
		const struct open_call *open = &thread->open[i];

		stack = signatures_add_operator(stack, open->name, thread->shapes + open->shapes_at,
						open->shapes_end - open->shapes_at);
	}
	return stack;
}

/* An operator makes its node before it launches, so the last one is most likely this launch's. */
static void file_unobserved_node(stack_id python)
{
	int64_t sequence = python == STACK_EMPTY ? 0 : libtorch_next_sequence();

	if (sequence > 0)
		file_node((struct node_id){ libtorch_thread(), sequence - 1 },
			  stacks_mark(python, ORIGIN_INFERRED));
}

static stack_id stack_while_suspended(struct thread *thread, stack_id python)
{
	stack_id stack = places_recall(python);
	int64_t sequence = libtorch_next_sequence();
	bool made_node = sequence != thread->sequence;

	thread->unobserved = python;
	if (stack != STACK_EMPTY && !made_node && !libtorch_thread_is_profiled())
		return stack;
	lock();
	resume();
	unlock();
	thread->sequence = sequence;
	if (made_node)
		file_unobserved_node(python);
	return stack != STACK_EMPTY ? stack
				    : stacks_mark(stack_from_symbols(python), ORIGIN_INFERRED);
}

static stack_id stack_after_resuming(const struct thread *thread, stack_id python)
{
	stack_id stack =
		thread->depth ? observed_stack(thread, python) : stack_from_symbols(python);

	suspension.unsure--;
	if (thread->depth &&
	    (python != thread->unobserved || thread->open->kind == CALL_EVALUATION))
		return stack;
	return stacks_mark(stack, ORIGIN_INFERRED);
}

static void learn_place(struct thread *thread, stack_id python, stack_id stack)
{
	bool has_shapes = thread->depth && thread->open[thread->depth - 1].shapes_end;
	enum place_result result = PLACE_NEEDS_OBSERVER;

	if (suspension.familiar++ < 0)
		return;
	thread->sequence = libtorch_next_sequence();
	if (python != STACK_EMPTY && !has_shapes && !libtorch_thread_is_profiled())
		result = places_learn(python, thread->depth, stack);
	if (result == PLACE_NEW)
		suspension.familiar = 0;
	else if (result == PLACE_NEEDS_OBSERVER)
		pause_learning();
}

stack_id operators_stack(void)
{
	struct thread *thread = current_thread();
	stack_id stack, python = python_stack();

	if (suspension.on)
		return stack_while_suspended(thread, python);
	if (suspension.unsure > 0)
		return stack_after_resuming(thread, python);
	/* PyTorch is unknown, or observing began inside this operator, as when it starts CUDA. */
	if (pytorch.present && !thread->depth &&
	    (!pytorch.watching || thread->watch != pytorch.watch)) {
		pause_learning();
		return stack_from_symbols(python);
	}
	stack = observed_stack(thread, python);
	if (suspension.possible)
		learn_place(thread, python, stack);
	return stack;
}

/*
 * After we have changed the observers, a thread's next operator copies them under PyTorch's lock,
 * which a child may inherit held. So a thread that may have run operators copies them beforehand.
 */
static void prepare_fork(void)
{
	int saved = errno;

	lock();
	if (pytorch.usable && fork_guard_is_ours() &&
	    (this_thread.watch || fork_guard_thread_id() == getpid()))
		libtorch_copy_observers();
	errno = saved;
}

static void *stop_for_good(void *unused)
{
	lock();
	libtorch_observe(NULL);
	pytorch.usable = false;
	pytorch.watching = false;
	suspension.on = false;
	unlock();
	return unused;
}

/*
 * It runs before PyTorch's list of observers is destroyed, being registered after that was made.
 * A thread copies the list for its first operator even then, which is harmless only if it is empty.
 */
static void leave_pytorch(void)
{
	struct timespec deadline = clock_timespec(clock_realtime_ns() + EXIT_WAIT_NS);
	int saved = errno;
	pthread_t thread;

	/* What PyTorch keeps for the exiting thread has been destroyed, so another one calls it. */
	if (fork_guard_is_ours() && thread_start(&thread, "gputap-exit", stop_for_good, NULL) == 0)
		pthread_timedjoin_np(thread, NULL, &deadline);
	errno = saved;
}

static void load(void)
{
	struct error err;
	int rc = libtorch_load(&err);

	if (rc == -ENOENT)
		return;
	pytorch.present = true;
	pytorch.usable = rc == 0 && pthread_atfork(prepare_fork, unlock, unlock) == 0 &&
			 atexit(leave_pytorch) == 0;
	suspension.possible = pytorch.usable && libtorch_has_entry_points();
	if (rc == 0)
		return;
	snprintf(pytorch.note, sizeof(pytorch.note),
		 "%.200s, so operators are named from native stacks, without shapes, and the "
		 "backward pass has no lines",
		 err.text);
	pytorch.has_note = true;
}

void operators_watch(bool on)
{
	bool capturing = clock_monotonic_ns() < pytorch.captured_until_ns;

	lock();
	pytorch.wanted = on || capturing;
	if (pytorch.wanted && !pytorch.present)
		load();
	/* A node that is captured without its operators would lack them in every replay. */
	if (capturing || (fork_guard_features() & FEATURE_SHAPES))
		resume();
	else if (pytorch.watching && suspension.possible &&
		 suspension.familiar >= suspension.familiar_needed)
		suspend();
	observe(pytorch.wanted && !suspension.on);
	unlock();
}

void operators_watch_capture(void)
{
	int64_t now_ns = clock_monotonic_ns();
	bool was_watching = pytorch.watching;

	if (atomic_exchange(&pytorch.captured_until_ns, now_ns + CAPTURE_PAUSE_NS) >= now_ns)
		return;
	operators_watch(true);
	if (!was_watching && pytorch.watching)
		file_unobserved_node(python_stack());
}

const char *operators_take_note(void)
{
	return atomic_exchange(&pytorch.has_note, false) ? pytorch.note : NULL;
}
