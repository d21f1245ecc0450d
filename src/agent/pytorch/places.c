#include "agent/pytorch/places.h"

#include <stdatomic.h>

#include "agent/native/frames.h"
#include "agent/native/native_stacks.h"
#include "agent/native/objects.h"
#include "agent/origins/cpython.h"
#include "agent/pytorch/entry_points.h"

#define SLOTS (1 << 15)
#define MAX_PROBES 16
#define ID_MASK ((UINT64_C(1) << 24) - 1)
#define COUNT_MASK UINT64_C(0xff)
#define AMBIGUOUS STACK_FULL

/* A slot has the high bits of a place's hash, and its stack's id. It is never emptied. */
static _Atomic uint64_t slots[SLOTS];

/* A hash of the place's native part, with the number of entry points in its low bits. */
static uint64_t digest_frames(const struct native_frame *frames, size_t count)
{
	uint64_t hash = 1, operators = 0;

	while (count--) {
		const struct native_frame *frame = &frames[count];
		uintptr_t entry_point = entry_points_find(frame->address);

		/* The agent's own frames differ between learning and recalling. */
		if (frame->object && frame->object->kind == OBJECT_HIDDEN)
			continue;
		if (entry_point || !operators)
			hash = cpython_mix(hash, entry_point ? entry_point : frame->address);
		operators += entry_point != 0;
	}
	return (hash & ~COUNT_MASK) | operators;
}

/* 0 if the place is not known. */
static uint64_t current_digest(stack_id python)
{
	if (python == STACK_EMPTY || python == STACK_FULL || cpython_may_hold_gil())
		return 0;
	return native_stack_digest(cpython_address(), digest_frames, python);
}

/* The slot that has the hash, or the empty one where it would go, or NULL. */
static _Atomic uint64_t *find_slot(uint64_t hash, stack_id *id)
{
	for (uint64_t i = 0; i < MAX_PROBES; i++) {
		_Atomic uint64_t *slot = &slots[(hash + i) % SLOTS];
		uint64_t entry = atomic_load_explicit(slot, memory_order_acquire);

		*id = (stack_id)(entry & ID_MASK);
		if (!entry || !((entry ^ hash) & ~ID_MASK))
			return slot;
	}
	return NULL;
}

enum place_result places_learn(stack_id python, size_t operators, stack_id stack)
{
	uint64_t digest = current_digest(python), hash = cpython_mix(digest, python), empty = 0;
	stack_id known;
	_Atomic uint64_t *slot = digest ? find_slot(hash, &known) : NULL;

	/* With more entry points than operators, observing began inside the outer ones. */
	if (!slot || (digest & COUNT_MASK) > operators)
		return PLACE_NEEDS_OBSERVER;
	if ((digest & COUNT_MASK) < operators || (known != STACK_EMPTY && known != stack))
		stack = AMBIGUOUS;
	if (known == STACK_EMPTY)
		atomic_compare_exchange_strong(slot, &empty, (hash & ~ID_MASK) | stack);
	else if (known != stack)
		*slot = (hash & ~ID_MASK) | stack;
	if (stack == AMBIGUOUS)
		return PLACE_NEEDS_OBSERVER;
	return known == stack ? PLACE_FAMILIAR : PLACE_NEW;
}

stack_id places_recall(stack_id python)
{
	uint64_t digest = current_digest(python);
	stack_id known;

	if (!digest || !find_slot(cpython_mix(digest, python), &known) || known == AMBIGUOUS)
		return STACK_EMPTY;
	return known;
}
