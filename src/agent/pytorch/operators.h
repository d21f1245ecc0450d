/*
 * operators.h: the PyTorch operators and backward nodes that are open on each thread.
 *
 * A backward node runs on a thread without Python frames. So when an operator has made nodes, its
 * stack is filed under their numbers, and a node's launches start from that stack.
 *
 * Observing costs the program time in every operator. So the observer is suspended while all
 * launches come from places whose operators it has seen (places.h), and autograd is not in use.
 */
#pragma once
#include <stdbool.h>

#include "agent/origins/stacks.h"

/*
 * For the worker: starts or stops observing. While PyTorch is not loaded, each start looks for it
 * again. A stopped observer costs the program nothing.
 */
void operators_watch(bool on);

/* On a thread that captures a graph's node: observes for a while, even outside a window. */
void operators_watch_capture(void);

/* What the user should be told, once; or NULL. */
const char *operators_take_note(void);

/* The stack of a launch on this thread: its Python or else its native frames, and its operators. */
stack_id operators_stack(void);
