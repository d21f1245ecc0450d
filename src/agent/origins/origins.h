/*
 * origins.h: remembers where each launch call came from.
 *
 * The launching thread stores its stack's id in a fixed table, at the launch's correlation id. The
 * worker looks it up when CUPTI delivers the launch, without a lock.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct agent_stream;
struct launch_record;
struct shape_record;

/* As CUDA starts, before any other call here. */
void origins_init(void);
void origins_configure(void); /* between windows, after the features have changed */
bool origins_enabled(void);

/* On the launching thread. */
void origins_launch_called(uint32_t correlation);
void origins_launch_left(void);

/* On the thread that makes a graph's node, in a window or not. `original` is 0 unless it clones. */
void origins_node_made(uint64_t node, uint64_t original);

/*
 * For the worker: sets the shape's origin and range, which are valid until the next call. For a
 * replayed kernel of NCCL's it adds the operations of its capture to the stream.
 */
void origins_describe(struct agent_stream *stream, const struct launch_record *launch,
		      struct shape_record *shape);

/* For the worker, in a window: writes the sampled stacks, and any note. */
void origins_collect(struct agent_stream *stream);

/* For the worker, before a window traces and at each tick: some origins need observers. */
void origins_watch(bool tracing);
