#include "agent/pytorch/checkpoint.h"

#include <string.h>

#include "recording/origins/origin.h"

#define CHECKPOINT_FILE "/torch/utils/checkpoint.py"

/* Returns the index after the last such frame from `first` to before `end`, or 0. */
static size_t after_frame(const struct origin *origin, size_t first, size_t end, const char *name)
{
	for (; end > first; end--) {
		const struct origin_frame *frame = &origin->frames.at[end - 1];
		const char *dot = strrchr(frame->function, '.');

		if (strstr(frame->file, CHECKPOINT_FILE) &&
		    strcmp(dot ? dot + 1 : frame->function, name) == 0)
			break;
	}
	return end > first ? end : 0;
}

void checkpoint_place_recomputation(struct origin *origin, size_t inner)
{
	size_t kept = after_frame(origin, 0, inner, "checkpoint");

	if (!after_frame(origin, inner, origin->frames.n, "recompute_fn"))
		return;
	if (!kept) {
		origin->marks |= ORIGIN_INFERRED;
		return;
	}
	memmove(origin->frames.at + kept, origin->frames.at + inner,
		(origin->frames.n - inner) * sizeof(*origin->frames.at));
	origin->frames.n -= inner - kept;
}
