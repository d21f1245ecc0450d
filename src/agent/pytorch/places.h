/*
 * places.h: the operators that the observer has seen at each place, for while it is suspended.
 *
 * A place is a launch's Python stack, the native frames from there to the first operator, and the
 * operators' entry points on the native stack. The frames after an entry point are no part of it,
 * since PyTorch takes another path there while anyone observes.
 */
#pragma once
#include <stddef.h>

#include "agent/origins/stacks.h"

enum place_result {
	PLACE_FAMILIAR,
	PLACE_NEW,
	PLACE_NEEDS_OBSERVER, /* the place does not tell its operators */
};

/* The calling thread launches inside `operators` observed operators, with the origin `stack`. */
enum place_result places_learn(stack_id python, size_t operators, stack_id stack);

/* The origin of a launch of the calling thread, or STACK_EMPTY if only the observer can tell it. */
stack_id places_recall(stack_id python);
