/*
 * checkpoint.h: where the recomputation of torch.utils.checkpoint belongs. Without use_reentrant it
 * runs inside the first backward node that needs a saved tensor, whose forward stack ends in just
 * one of the modules that are recomputed.
 */
#pragma once
#include <stddef.h>

struct origin;

/*
 * The frames from `inner` on ran inside a backward node. If they are a recomputation, it removes
 * those between them and the call of checkpoint().
 */
void checkpoint_place_recomputation(struct origin *origin, size_t inner);
