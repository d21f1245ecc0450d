/*
 * cpython.h: CPython's frames, code objects and strings, read by a table of their layouts. Nothing
 * here takes the GIL, counts a reference or writes to the interpreter's memory.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buf;
struct error;
struct memory_copy;

#define CPYTHON_MAX_FRAMES 200

struct cpython_frame {
	uintptr_t code;
	uintptr_t self_type; /* in a method named forward; else 0 */
	uint64_t hash;	     /* of all that cpython_describe would give */
	int32_t offset;	     /* of the instruction, in bytes */
};

struct cpython_stack {
	size_t count;
	bool truncated;					 /* the outer frames are missing */
	struct cpython_frame frames[CPYTHON_MAX_FRAMES]; /* innermost first */
};

/* 0 if this process has a CPython that is known, -ENOENT if it has no Python, or -ENOTSUP. */
int cpython_find(struct error *err);

uintptr_t cpython_address(void);     /* one in the interpreter's machine code */
uintptr_t cpython_this_thread(void); /* its PyThreadState, or 0 */

/*
 * For a thread with frames. With the GIL it must not unwind, which can wait for the loader's list
 * of libraries: a Python callback of dl_iterate_phdr holds that list while it waits for the GIL.
 */
bool cpython_may_hold_gil(void);

/* Whether `state` still is that of the thread with this pthread_t. */
bool cpython_is_thread(struct memory_copy *copy, uintptr_t state, uintptr_t thread);

/* True only if the calling thread, whose state this is, has no frames. Safe with any layout. */
bool cpython_is_idle(uintptr_t state);

/*
 * Reads frames through `frames` and all else through `objects`; NULL reads directly, which is safe
 * only for the calling thread's own state. False if the frames make no sense.
 */
bool cpython_walk(struct memory_copy *frames, struct memory_copy *objects, uintptr_t state,
		  struct cpython_stack *stack);

/*
 * For the calling thread's own state: a hash that differs whenever cpython_walk's frames would, and
 * takes half the instructions. 0 if only a walk can tell, as always before 3.12.
 */
uint64_t cpython_fingerprint(uintptr_t state);

/*
 * Appends the file, the function and the class of a module whose forward this is, each with a NUL
 * after it. Returns the line, or 0.
 */
int32_t cpython_describe(struct memory_copy *copy, const struct cpython_frame *frame,
			 struct buf *names);

static inline uint64_t cpython_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}
