/* unwind.h: the slow way to a thread's return addresses, which also says where each one lies. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct loaded_object;

struct return_slot {
	uintptr_t word; /* as it lies on the stack, where Arm may have signed it */
	uint32_t at;	/* in words above the base */
};

/*
 * Loads the compiler's unwinder. Without it, stacks are empty. Not for a launching thread, which a
 * library's constructor may be waiting for with the loader's lock held.
 */
void unwind_init(void);

/*
 * The slots above `base`, an address in a frame of the caller's; innermost first. Unless `last` is
 * NULL they end with the first that lies in that object, and there are none without one.
 */
size_t unwind_stack(const uintptr_t *base, const struct loaded_object *last,
		    struct return_slot *slots, size_t room);

/* An address inside the call instruction. */
uintptr_t unwind_call_address(struct return_slot slot);
