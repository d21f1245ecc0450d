#include "agent/origins/origins.h"

#include <string.h>

#include "agent/annotations/collectives.h"
#include "agent/annotations/ranges.h"
#include "agent/common/fork_guard.h"
#include "agent/common/stream.h"
#include "agent/native/frames.h"
#include "agent/native/native_stacks.h"
#include "agent/native/unwind.h"
#include "agent/origins/captures.h"
#include "agent/origins/python.h"
#include "agent/origins/sampling.h"
#include "agent/pytorch/operators.h"
#include "base/buf.h"
#include "control/message.h"
#include "recording/origins/origin.h"

#define LAUNCH_SLOTS (1 << 19)

/* The correlation id in the high half, and the stack's id in the low. */
static _Atomic uint64_t launches[LAUNCH_SLOTS];
static atomic_bool enabled;
static bool has_readers;

/* The launch call that this thread is in. A node that it captures has the same stack. */
static _Thread_local struct {
	bool entered;
	stack_id stack;
} call;

void origins_init(void)
{
	captures_init();
	sampling_init();
	has_readers = false;
	origins_configure();
}

void origins_configure(void)
{
	bool wanted = fork_guard_features() & FEATURE_ORIGINS;

	if (wanted && !has_readers) {
		python_init();
		unwind_init();
		has_readers = true;
	}
	enabled = wanted;
}

bool origins_enabled(void)
{
	return enabled;
}

void origins_launch_called(uint32_t correlation)
{
	if (!enabled)
		return;
	call.stack = operators_stack();
	call.entered = true;
	sampling_note_launch(call.stack);
	atomic_store_explicit(&launches[correlation % LAUNCH_SLOTS],
			      (uint64_t)correlation << 32 | call.stack, memory_order_release);
}

void origins_launch_left(void)
{
	call.entered = false;
}

void origins_node_made(uint64_t node, uint64_t original)
{
	struct capture capture = { 0 };

	if (original) {
		captures_copy(node, original);
		return;
	}
	if (enabled) {
		operators_watch_capture();
		capture.stack = call.entered ? call.stack : operators_stack();
	}
	capture.range = ranges_current_path();
	capture.operations = collectives_node_captured();
	captures_add(node, capture);
}

static stack_id stack_of_call(uint32_t correlation)
{
	uint64_t slot = launches[correlation % LAUNCH_SLOTS];

	return slot >> 32 == correlation ? (stack_id)slot : STACK_EMPTY;
}

/* A node lies in the ranges of its graph's launch, and then in the further ones of its capture. */
static const char *join_ranges(const char *launched, const char *captured)
{
	static struct buf joined;
	const char separator[] = { RANGE_SEPARATOR, '\0' };

	for (const char *name = launched; *name && *captured;) {
		size_t length = strcspn(name, separator);

		if (strcspn(captured, separator) != length || memcmp(name, captured, length) != 0)
			break;
		name += length + (name[length] != '\0');
		captured += length + (captured[length] != '\0');
	}
	if (!launched[0] || !captured[0])
		return launched[0] ? launched : captured;
	buf_clear(&joined);
	buf_add_text(&joined, launched);
	buf_add_char(&joined, RANGE_SEPARATOR);
	buf_add_text(&joined, captured);
	return buf_text(&joined);
}

void origins_describe(struct agent_stream *stream, const struct launch_record *launch,
		      struct shape_record *shape)
{
	stack_id stack = enabled ? stack_of_call((uint32_t)launch->correlation) : STACK_EMPTY;
	bool is_node = shape->graph && shape->kind != LAUNCH_GRAPH;
	struct capture capture;

	shape->range = ranges_path_of((uint32_t)launch->correlation);
	if (is_node && captures_find((uint64_t)launch->graph_node, &capture)) {
		stack = capture.stack;
		shape->range = join_ranges(shape->range, capture.range);
		if (capture.operations && shape->kind == LAUNCH_KERNEL &&
		    collectives_add_replayed(capture.operations, launch, &stream->batch) < 0)
			agent_stream_loss(stream, GAP_ANNOTATIONS, stream->written_ns, 1,
					  "out of memory");
	} else if (is_node) {
		stack = stacks_mark(stack, ORIGIN_CAPTURE_UNSEEN);
	}
	shape->origin = enabled ? stacks_text(stack) : "";
}

void origins_watch(bool tracing)
{
	if (enabled)
		operators_watch(tracing);
}

void origins_collect(struct agent_stream *stream)
{
	const char *notes[] = { python_take_note(), operators_take_note(), frames_take_note() };

	for (size_t i = 0; i < ARRAY_SIZE(notes); i++) {
		if (notes[i])
			agent_stream_notice(stream, "%s", notes[i]);
	}
	native_stacks_refresh();
	if (enabled)
		sampling_collect(stream);
}
