/*
 * native_stacks.h: a thread's native stack, in a fraction of the time that unwinding takes.
 *
 * A stack is unwound once, and remembered with the places of its return addresses. A later launch
 * has that stack if all those places hold the same addresses again. Nothing is guessed from the
 * kernel or from the depth of the stack, so one kernel launched from two lines has two stacks.
 */
#pragma once
#include <stddef.h>

#include "agent/origins/stacks.h"

struct native_frame;

/* It has native frames, with the lines that their debug information gives. */
stack_id native_stack(void);

/* `frames`, and the operators and the backward node whose functions are on the native stack. */
stack_id native_stack_operators(stack_id frames);

/* `frames` start with the innermost. */
typedef uint64_t native_digest(const struct native_frame *frames, size_t count);

/*
 * What `digest` made of the frames inside the innermost one of the ELF object that holds `caller`,
 * or 0 if they are not known. It runs once for each such stack, so these two must never change.
 * The stack that was last found with the same `hint` is tried first.
 */
uint64_t native_stack_digest(uintptr_t caller, native_digest *digest, uint32_t hint);

/* For the worker, now and then. */
void native_stacks_refresh(void);
