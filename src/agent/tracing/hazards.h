/*
 * hazards.h: whether CUPTI could attach again without hanging the program, judged by what it did.
 *
 * Attaching holds up launches until all running kernels have ended, so it hangs a program in which
 * a kernel waits for a later launch. What a kernel waits for cannot be seen. So CUPTI detaches only
 * from a program that has put all its work on one stream of one GPU, in short launches, without
 * NCCL and without calls that make a stream wait. Graphs keep it too: their nodes' ids last only
 * while it is attached, and finalizing can break them.
 */
#pragma once
#include <stdbool.h>

#include "nvidia/activity/activity.h"

void hazards_init(void);

/*
 * Tracing begins. Unless `idle`, launches that were never traced may still be running, and only a
 * synchronization of the whole context shows that they have ended.
 */
void hazards_begin_tracing(bool idle);

/* For the thread that reads CUPTI's buffers: every launch, also those outside the window. */
void hazards_note_launch(const struct activity *record);

/* On the program's threads. */
void hazards_note_context(int device); /* warns if tracing there can hang under MPS */
void hazards_note_graph(void);
void hazards_call_entered(enum activity_calls call);
void hazards_call_left(enum activity_calls call);

bool hazards_graphs_traced(void);

/* A detach needs both: no hazard, which would bar it for good, and enough seen to know that. */
bool hazards_bar_detach(void);
bool hazards_saw_enough(void);
