#include "agent/native/native_stacks.h"

#include <pthread.h>
#include <stdatomic.h>

#include "agent/native/frames.h"
#include "agent/native/objects.h"
#include "agent/native/unwind.h"
#include "recording/origins/origin.h"

#define MAX_FRAMES 128
#define MAX_STACKS 16384
#define MAX_BYTES (16 << 20)
#define EDGE_SLOTS ((uint64_t)2 * MAX_STACKS)
#define HINT_SLOTS 4096
#define MAX_HOPS 256
#define COUNT_BITS 8 /* in a step's key, below the stack's number */

/* A thread may unwind so often at first, and then once in so many launches. */
#define FIRST_UNWINDS 8192
#define LAUNCHES_PER_UNWIND 128

/*
 * The stacks form a tree. A stack hangs from the one that a search reached before it, by the index
 * at which the two differ and the word found there. The word is 0 if the two keep that return
 * address in different places, as happens beyond a frame of variable size. A root has no parent,
 * and the generation as its word. Stacks that are cut have a root of their own, with the index 1.
 */
struct edge {
	const struct remembered *parent;
	size_t index;
	uintptr_t word;
};

/* It never changes once it is in `edges`. */
struct remembered {
	struct edge edge;
	uint32_t number, count;
	uint32_t shared; /* leading slots that are the same as the parent's */
	struct native_frame *frames;
	uint64_t digest; /* of a stack that is cut */
	struct return_slot slots[];
};

/* The stack ends with the innermost frame in the object that holds `caller`. */
struct cut {
	uintptr_t caller;
	native_digest *digest;
	const struct remembered *likely; /* or NULL */
};

struct match {
	const struct remembered *stack; /* the last that was tried, or NULL */
	size_t count;			/* of its frames, from the innermost, that are there */
	struct edge missing;		/* where the search ended, unless they all are */
};

static _Thread_local struct {
	uintptr_t low, high;
	bool has_bounds;
	int64_t debt; /* in launches */
} this_thread;

static const struct remembered *_Atomic edges[EDGE_SLOTS];
static const struct remembered *by_number[MAX_STACKS];
static const struct remembered *_Atomic hints[HINT_SLOTS];
static _Atomic uintptr_t generation; /* a new one starts with an empty tree */

/* Guards all changes above, these two, and objects.h. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t stack_count, stack_bytes;

/* The slot that holds the edge's stack, or the empty one where it would go. */
static const struct remembered *_Atomic *edge_slot(struct edge edge,
						   const struct remembered **found)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash = (((uintptr_t)edge.parent + edge.index) * odd + edge.word) * odd;

	for (uint64_t i = hash >> 40;; i++) {
		const struct remembered *stack =
			atomic_load_explicit(&edges[i % EDGE_SLOTS], memory_order_acquire);

		*found = stack;
		if (!stack || (stack->edge.parent == edge.parent &&
			       stack->edge.index == edge.index && stack->edge.word == edge.word))
			return &edges[i % EDGE_SLOTS];
	}
}

static bool is_whole(struct match match)
{
	return match.stack && match.count == match.stack->count;
}

/* Reads only the `words` words from `base` up. */
__attribute__((no_sanitize("address"))) static struct match
search(const uintptr_t *base, size_t words, const struct cut *cut)
{
	struct match match = { .missing = { .index = cut != NULL, .word = generation } };
	const struct remembered *stack;

	edge_slot(match.missing, &stack);
	for (int hops = 0; stack && hops < MAX_HOPS; hops++) {
		size_t i = MIN(stack->shared, match.count);
		uintptr_t word = 0;

		for (; i < stack->count; i++) {
			word = stack->slots[i].at < words ? base[stack->slots[i].at] : 0;
			if (word != stack->slots[i].word)
				break;
		}
		match = (struct match){ stack, i, { stack, i, word } };
		if (is_whole(match))
			break;
		edge_slot(match.missing, &stack);
		if (!stack)
			edge_slot((struct edge){ match.stack, i, 0 }, &stack);
	}
	return match;
}

__attribute__((no_sanitize("address"))) static bool is_there(const struct remembered *stack,
							     const uintptr_t *base, size_t words)
{
	if (stack->slots[stack->count - 1].at >= words)
		return false;
	for (size_t i = 0; i < stack->count; i++) {
		if (base[stack->slots[i].at] != stack->slots[i].word)
			return false;
	}
	return true;
}

static const struct remembered *remember(struct edge edge, const struct return_slot *slots,
					 size_t count, const struct cut *cut)
{
	size_t size = sizeof(struct remembered) +
		      count * (sizeof(struct return_slot) + sizeof(struct native_frame));
	const struct remembered *parent = edge.parent, *other;
	const struct remembered *_Atomic *slot;
	struct remembered *stack;

	if (parent && (edge.index >= count || slots[edge.index].at != parent->slots[edge.index].at))
		edge.word = 0;
	slot = edge_slot(edge, &other);
	if (other || stack_count == MAX_STACKS || stack_bytes > MAX_BYTES)
		return NULL;
	stack = malloc(size);
	if (!stack)
		return NULL;
	*stack =
		(struct remembered){ edge, stack_count, count, 0, (void *)&stack->slots[count], 0 };
	for (size_t i = 0; i < count; i++) {
		uintptr_t address = unwind_call_address(slots[i]);

		stack->slots[i] = slots[i];
		stack->frames[i] = (struct native_frame){ objects_find(address), address };
		if (parent && i == stack->shared && i < parent->count &&
		    slots[i].at == parent->slots[i].at && slots[i].word == parent->slots[i].word)
			stack->shared++;
	}
	if (cut)
		stack->digest = cut->digest(stack->frames, count - 1);
	stack_bytes += size;
	by_number[stack_count++] = stack;
	atomic_store_explicit(slot, stack, memory_order_release);
	return stack;
}

/* Not inlined, so that a launch that needs no unwinding needs no room for it. */
__attribute__((noinline)) static struct match learn(const uintptr_t *base, const struct cut *cut)
{
	struct return_slot slots[MAX_FRAMES];
	const struct loaded_object *last = NULL;
	const struct remembered *stack;
	struct match match = { 0 };
	size_t count;

	if (cut) {
		pthread_mutex_lock(&lock);
		last = objects_find(cut->caller);
		pthread_mutex_unlock(&lock);
	}
	count = cut && !last ? 0 : unwind_stack(base, last, slots, MAX_FRAMES);
	if (!count)
		return match;
	pthread_mutex_lock(&lock);
	generation += objects_drop_unloaded();
	match = search(base, slots[count - 1].at + 1, cut);
	stack = is_whole(match) ? NULL : remember(match.missing, slots, count, cut);
	pthread_mutex_unlock(&lock);
	return stack ? (struct match){ .stack = stack, .count = count } : match;
}

/* 0 on a stack that the program made itself, whose end is not known. */
static size_t words_above(const uintptr_t *base)
{
	uintptr_t here = (uintptr_t)base;
	pthread_attr_t attributes;

	if (!this_thread.has_bounds && pthread_getattr_np(pthread_self(), &attributes) == 0) {
		void *low = NULL;
		size_t size = 0;

		pthread_attr_getstack(&attributes, &low, &size);
		pthread_attr_destroy(&attributes);
		this_thread.low = (uintptr_t)low;
		this_thread.high = this_thread.low + size;
	}
	this_thread.has_bounds = true;
	if (here < this_thread.low || here >= this_thread.high)
		return 0;
	return (this_thread.high - here) / sizeof(uintptr_t);
}

/* Where unwinding is not affordable, it has only the inner frames that are known to match. */
__attribute__((noinline)) static struct match current_match(const struct cut *cut)
{
	const uintptr_t *base = __builtin_frame_address(0);
	size_t words = words_above(base);
	struct match match;

	this_thread.debt -= this_thread.debt > 0;
	if (cut && cut->likely && is_there(cut->likely, base, words))
		return (struct match){ .stack = cut->likely, .count = cut->likely->count };
	match = search(base, words, cut);
	if (!is_whole(match) && this_thread.debt < (int64_t)FIRST_UNWINDS * LAUNCHES_PER_UNWIND) {
		this_thread.debt += LAUNCHES_PER_UNWIND;
		match = learn(base, cut);
	}
	return match;
}

static uint64_t current_key(void)
{
	struct match match = current_match(NULL);

	return match.stack ? (uint64_t)match.stack->number << COUNT_BITS | match.count : 0;
}

static void add_frames(struct origin *origin, uint64_t key)
{
	const struct remembered *stack = by_number[key >> COUNT_BITS];
	size_t count = key % (1 << COUNT_BITS);

	if (count < stack->count || count == MAX_FRAMES)
		origin->marks |= ORIGIN_TRUNCATED;
	frames_add_named(origin, stack->frames, count);
}

static void add_operators(struct origin *origin, uint64_t key)
{
	frames_add_operators(origin, by_number[key >> COUNT_BITS]->frames, key % (1 << COUNT_BITS));
}

stack_id native_stack(void)
{
	uint64_t key = current_key();

	return key ? stacks_extend(STACK_EMPTY, add_frames, key) : STACK_EMPTY;
}

stack_id native_stack_operators(stack_id frames)
{
	uint64_t key = current_key();

	return key ? stacks_extend(frames, add_operators, key) : frames;
}

uint64_t native_stack_digest(uintptr_t caller, native_digest *digest, uint32_t hint)
{
	struct cut cut = { caller, digest, hints[hint % HINT_SLOTS] };
	struct match match = current_match(&cut);

	if (!is_whole(match))
		return 0;
	if (match.stack != cut.likely)
		atomic_store_explicit(&hints[hint % HINT_SLOTS], match.stack, memory_order_release);
	return match.stack->digest;
}

/* A stack's text is made only once, so stacks whose names came too late must be learned anew. */
void native_stacks_refresh(void)
{
	bool caught_up = frames_caught_up();

	pthread_mutex_lock(&lock);
	generation += objects_drop_unloaded() || caught_up;
	pthread_mutex_unlock(&lock);
}
