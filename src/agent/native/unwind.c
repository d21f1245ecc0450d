#include "agent/native/unwind.h"

#include <unwind.h>

#include "agent/native/objects.h"
#include "nvidia/loader/library.h"

#define MAX_STACK_WORDS (1U << 30)
#define ARM_ADDRESS_BITS 48
#define ARM_FRAME_POINTER 29

static struct api {
	FUNCTION(_Unwind_Backtrace);
	FUNCTION(_Unwind_GetIP);
	FUNCTION(_Unwind_GetCFA);
	FUNCTION(_Unwind_GetGR);
} api;

static const struct symbol symbols[] = {
	SYMBOL(struct api, _Unwind_GetIP),
	SYMBOL(struct api, _Unwind_GetCFA),
	SYMBOL(struct api, _Unwind_GetGR),
	SYMBOL(struct api, _Unwind_Backtrace), /* last, so that it stands for all */
	{ 0 },
};

struct walk_state {
	const uintptr_t *base;
	uintptr_t callee_frame_pointer;
	struct return_slot *slots;
	size_t count, room;
	const struct loaded_object *last; /* NULL once it is reached */
};

/* glibc's backtrace() loads the same library, but does not tell where the frames are. */
void unwind_init(void)
{
	void *handle = library_open("libgcc_s.so.1", NULL);

	if (handle)
		library_bind(handle, "libgcc_s", symbols, &api, NULL);
}

static uintptr_t plain_address(uintptr_t word)
{
#if defined(__aarch64__)
	return word & ((UINT64_C(1) << ARM_ADDRESS_BITS) - 1);
#else
	return word;
#endif
}

uintptr_t unwind_call_address(struct return_slot slot)
{
	return plain_address(slot.word) - 1;
}

/* x86-64 keeps it at the top of the callee's frame, and Arm after the saved frame pointer. */
static uintptr_t slot_address(struct walk_state *state, struct _Unwind_Context *context)
{
#if defined(__aarch64__)
	uintptr_t address = state->callee_frame_pointer + sizeof(uintptr_t);

	state->callee_frame_pointer = api._Unwind_GetGR(context, ARM_FRAME_POINTER);
	return address;
#else
	(void)state;
	return api._Unwind_GetCFA(context) - sizeof(uintptr_t);
#endif
}

/* A frame whose return address is not in its usual place, as after a signal, ends the stack. */
__attribute__((no_sanitize("address"))) static _Unwind_Reason_Code
visit(struct _Unwind_Context *context, void *argument)
{
	struct walk_state *state = argument;
	uintptr_t base = (uintptr_t)state->base, address = slot_address(state, context);
	uintptr_t at = (address - base) / sizeof(uintptr_t);

	if (address < base && !state->count)
		return _URC_NO_REASON;
	if (at >= MAX_STACK_WORDS || address >= api._Unwind_GetCFA(context) ||
	    (state->count && at <= state->slots[state->count - 1].at) ||
	    plain_address(state->base[at]) != api._Unwind_GetIP(context))
		return _URC_END_OF_STACK;
	state->slots[state->count++] = (struct return_slot){ state->base[at], (uint32_t)at };
	address = unwind_call_address(state->slots[state->count - 1]);
	if (state->last && address >= state->last->start && address < state->last->end) {
		state->last = NULL;
		return _URC_END_OF_STACK;
	}
	return state->count < state->room ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t unwind_stack(const uintptr_t *base, const struct loaded_object *last,
		    struct return_slot *slots, size_t room)
{
	struct walk_state state = { .base = base, .slots = slots, .room = room, .last = last };

	if (!api._Unwind_Backtrace)
		return 0;
	/* Before glibc 2.35 or GCC 12 the unwinder calls dl_iterate_phdr. */
	library_lock_walks();
	api._Unwind_Backtrace(visit, &state);
	library_unlock_walks();
	return state.last ? 0 : state.count;
}
