/*
 * sampling.h: reads the Python stacks of the launching threads while a window traces, so that a
 * report can tell what the host did while the GPU waited. The threads are not stopped or signalled.
 */
#pragma once
#include "agent/origins/stacks.h"

struct agent_stream;

void sampling_init(void);

/* The calling thread is sampled from its first launch with Python frames until it ends. */
void sampling_note_launch(stack_id stack);

/* For the worker, in a window: moves the samples to the stream, and keeps the sampling going. */
void sampling_collect(struct agent_stream *stream);
