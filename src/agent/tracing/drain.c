#include "agent/tracing/drain.h"

#include <stdio.h>

#include "agent/annotations/annotations.h"
#include "agent/annotations/ranges.h"
#include "agent/common/devices.h"
#include "agent/common/fork_guard.h"
#include "agent/common/stream.h"
#include "agent/origins/origins.h"
#include "agent/stalls/stalls.h"
#include "agent/tracing/buffers.h"
#include "agent/tracing/correlation.h"
#include "agent/tracing/counted_kernels.h"
#include "agent/tracing/hazards.h"
#include "agent/tracing/tracer.h"
#include "agent/tracing/unified_memory.h"
#include "base/clock.h"
#include "control/budget.h"
#include "nvidia/activity/activity.h"
#include "recording/joins.h"

#define OVERDUE_NS NS_PER_S
#define TAKEOVER_NS (3 * NS_PER_S)
#define SETTLE_MARGIN_NS NS_PER_MS

/*
 * A forced flush costs the running kernel its times, so it is the last resort: when the pool runs
 * out, or when a long stall may hide launches that have finished.
 */
#define FORCE_WHEN_FULL_NS (2 * NS_PER_S)
#define FORCE_WITHOUT_PEEK_NS (10 * NS_PER_S)
#define FORCE_WHEN_HIDING_NS (60 * NS_PER_S)

/* CUPTI stamps launches in order. With more than a stream can queue behind one, some have ended. */
#define QUEUE_DEPTH 4096

/* One round over the buffers. */
struct round {
	struct drain *drain;
	struct agent_stream *stream;
	const struct buffer *buffer;
	int64_t now_ns;
	int64_t settled_ns; /* on the stream's clock: nothing still to come starts before it */
	int64_t own_thread; /* whose CUDA calls are not the program's */
	int64_t pending, pending_stream;
	int64_t pending_elsewhere; /* on another stream than the oldest */
	bool named;		   /* in->running was set in this round */
};

static struct buffer_use uses[BUFFERS_MAX];

void drain_begin(struct drain *drain, int64_t from_ns, int64_t skip, int64_t count)
{
	*drain = (struct drain){ .from_ns = from_ns,
				 .until_ns = INT64_MAX,
				 .skip = skip,
				 .quota = count,
				 .limited = count > 0 };
	drain->progress_ns = drain->collected_ns = clock_monotonic_ns();
}

static bool is_in_window(struct drain *drain, const struct activity *record)
{
	const struct launch_record *launch = &record->launch;
	bool counts =
		!launch_is_copy(record->shape.kind) && counted_kernels_include(record->shape.name);

	if (launch->start_ns < drain->from_ns || drain->skip > 0) {
		drain->skip -= counts && launch->start_ns >= drain->from_ns;
		drain->skipped_end_ns = MAX(drain->skipped_end_ns, launch->end_ns);
		return false;
	}
	if (launch->start_ns > drain->until_ns || (drain->limited && drain->quota == 0)) {
		if (!drain->next_start_ns || launch->start_ns < drain->next_start_ns)
			drain->next_start_ns = launch->start_ns;
		return false;
	}
	drain->quota -= counts && drain->limited;
	return true;
}

/* An unfinished launch starts after it was made, and after the last one on its stream has ended. */
static int64_t earliest_start_ns(const struct round *round, const struct activity *record)
{
	size_t slot = (size_t)record->shape.stream % DRAIN_STREAMS;
	int64_t made_ns = agent_stream_time(round->stream, round->buffer->lent_ns);
	const struct drain *drain = round->drain;

	if (drain->last[slot].stream != record->shape.stream)
		return made_ns;
	return MAX(made_ns, drain->last[slot].end_ns);
}

static void name_running(struct round *round, const struct activity *record)
{
	struct drain *drain = round->drain;

	if (round->named)
		return;
	snprintf(drain->running, sizeof(drain->running), "%s", record->shape.name);
	drain->running_ns = earliest_start_ns(round, record);
	drain->running_is_first =
		!drain->last[(size_t)record->shape.stream % DRAIN_STREAMS].busy_ns;
	drain->progress_ns = MAX(drain->progress_ns, round->buffer->lent_ns);
	round->named = true;
}

static void take_untimed(struct round *round, const struct activity *record)
{
	const struct drain *drain = round->drain;

	name_running(round, record);
	if (drain->skip == 0 && !(drain->limited && drain->quota == 0))
		agent_stream_loss(round->stream, GAP_UNTIMED, round->buffer->lent_ns, 1,
				  record->shape.name);
}

static void forget_call(struct round *round, struct activity *record)
{
	if (!round->drain->said_frozen)
		agent_stream_notice(round->stream,
				    "CUPTI gave a thread's launches all one correlation id, so "
				    "their ranges, origins and collectives are not known");
	round->drain->said_frozen = true;
	record->launch.correlation = 0;
	record->shape.range = ranges_seen() ? RANGE_UNKNOWN : "";
	record->shape.origin = "";
}

static void take_launch(struct round *round, struct activity *record)
{
	size_t slot = (size_t)record->shape.stream % DRAIN_STREAMS;
	struct launch_record *launch = &record->launch;
	struct batch *batch = &round->stream->batch;
	struct drain *drain = round->drain;

	hazards_note_launch(record);
	record->shape.gpu = devices_gpu(record->device);
	if (!record->shape.gpu)
		return;
	if (!agent_stream_convert(round->stream, &launch->start_ns, &launch->end_ns)) {
		take_untimed(round, record);
		return;
	}
	drain->progress_ns = round->now_ns;
	drain->last[slot].stream = record->shape.stream;
	drain->last[slot].end_ns = launch->end_ns;
	drain->last[slot].latest_end_ns = MAX(drain->last[slot].latest_end_ns, launch->end_ns);
	if (!round->named)
		drain->running[0] = '\0';
	if (round->buffer->serial <= drain->abandoned || !is_in_window(drain, record))
		return;
	origins_describe(round->stream, launch, &record->shape);
	if (correlation_is_frozen((uint32_t)launch->correlation))
		forget_call(round, record);
	launch->shape = batch_add_shape(batch, &record->shape);
	if (launch->shape < 0 || vec_push(&batch->launches, *launch) < 0) {
		agent_stream_loss(round->stream, GAP_DROPPED, round->buffer->lent_ns, 1,
				  "out of memory");
		return;
	}
	if (drain->launches++ == 0 || launch->start_ns < drain->first_start_ns)
		drain->first_start_ns = launch->start_ns;
	drain->last_end_ns = MAX(drain->last_end_ns, launch->end_ns);
	if (!drain->last[slot].busy_ns || launch->start_ns < drain->last[slot].first_start_ns)
		drain->last[slot].first_start_ns = launch->start_ns;
	drain->last[slot].busy_ns += launch->end_ns - launch->start_ns;
	if (drain->budget)
		budget_add_launch(drain->budget, launch, &record->shape);
}

static void take_call(struct round *round, struct call_record *call)
{
	if (!agent_stream_convert(round->stream, &call->start_ns, &call->end_ns) ||
	    call->start_ns < round->drain->from_ns || call->start_ns > round->drain->until_ns ||
	    call->thread == round->own_thread ||
	    (call->domain == CALL_CUDA_DRIVER &&
	     (devices_used_thread(call->thread) || stalls_used_thread(call->thread))))
		return;
	if (batch_add(&round->stream->batch, RECORD_CALL, call) < 0)
		agent_stream_loss(round->stream, GAP_ANNOTATIONS, round->buffer->lent_ns, 1,
				  "out of memory");
}

static void take_paging(struct round *round, const struct activity *record)
{
	if (unified_memory_take(round->stream, record, round->drain->from_ns) < 0)
		agent_stream_loss(round->stream, GAP_ANNOTATIONS, round->buffer->lent_ns, 1,
				  "out of memory");
}

static void note_pending(struct round *round, const struct activity *record)
{
	round->pending++;
	if (record->type != ACTIVITY_LAUNCH)
		return;
	round->settled_ns = MIN(round->settled_ns, earliest_start_ns(round, record));
	if (!round->named)
		round->pending_stream = record->shape.stream;
	round->pending_elsewhere +=
		!record->shape.graph && record->shape.stream != round->pending_stream;
	name_running(round, record);
}

/* Launches are counted in the order of their calls, so then none may pass an unfinished one. */
static bool is_counting(const struct drain *drain)
{
	return drain->skip > 0 || (drain->limited && drain->quota > 0);
}

static void read_buffer(struct round *round, const struct buffer_use *use)
{
	struct buffer *buffer = use->buffer;
	struct activity record;
	size_t offset = 0;

	round->buffer = buffer;
	for (size_t i = 0; i < buffer->max_records &&
			   activity_next(buffer->bytes, use->valid_bytes, &offset, &record);
	     i++) {
		uint64_t bit = UINT64_C(1) << (i % 64);

		if (record.pending) {
			note_pending(round, &record);
			if (is_counting(round->drain))
				return;
		} else if (!(buffer->taken[i / 64] & bit)) {
			buffer->taken[i / 64] |= bit;
			if (record.type == ACTIVITY_LAUNCH)
				take_launch(round, &record);
			else if (record.type == ACTIVITY_CALL)
				take_call(round, &record.call);
			else if (record.type == ACTIVITY_PAGING)
				take_paging(round, &record);
			if (batch_is_full(&round->stream->batch))
				agent_stream_write(round->stream);
		}
	}
}

/* A buffer with nothing unfinished in it comes back at a flush, unless it now goes elsewhere. */
static void check_takeover(struct round *round, bool looked)
{
	struct drain *drain = round->drain;

	if (!looked || round->pending || drain->progress_ns == round->now_ns)
		drain->takeover_since_ns = 0;
	else if (!drain->takeover_since_ns)
		drain->takeover_since_ns = round->now_ns;
	else if (round->now_ns - drain->takeover_since_ns > TAKEOVER_NS)
		drain->taken_over = true;
}

static bool must_force(const struct round *round, int64_t oldest_ns)
{
	int64_t stalled_ns = round->now_ns - MAX(round->drain->progress_ns, oldest_ns);
	size_t lent = buffers_lent();

	return lent > BUFFERS_USUAL ||
	       (lent > BUFFERS_USUAL * 3 / 4 && stalled_ns > FORCE_WHEN_FULL_NS) ||
	       (lent && !activity_can_peek() && stalled_ns > FORCE_WITHOUT_PEEK_NS) ||
	       (round->pending_elsewhere > QUEUE_DEPTH && stalled_ns > FORCE_WHEN_FULL_NS) ||
	       (round->pending_elsewhere && stalled_ns > FORCE_WHEN_HIDING_NS);
}

/* Returns whether a forced flush should follow. */
static bool collect_once(struct drain *drain, struct agent_stream *stream, enum drain_effort effort)
{
	struct round round = { .drain = drain,
			       .stream = stream,
			       .now_ns = clock_monotonic_ns(),
			       .own_thread = fork_guard_thread_id() };
	uint64_t sealed = buffers_last_serial();
	int64_t oldest_ns = round.now_ns;
	bool looked = false;
	size_t count, dropped;

	if (tracer_failure() || buffers_flush(effort == DRAIN_FORCED) < 0) {
		drain->taken_over = true; /* CUPTI is finalized, and its strings are gone */
		return false;
	}
	identity_watch_clock(&stream->identity, &stream->batch);
	annotations_collect(stream);
	count = buffers_list(uses);
	drain->oldest_held = 0;
	round.settled_ns = agent_stream_time(stream, round.now_ns);
	for (const struct buffer_use *use = uses; use < uses + count; use++) {
		bool due = effort != DRAIN_ROUTINE || is_counting(drain) ||
			   round.now_ns - use->buffer->lent_ns > OVERDUE_NS;

		if (use->returned) {
			read_buffer(&round, use);
			buffers_recycle(use);
			continue;
		}
		if (!drain->oldest_held) {
			drain->oldest_held = use->buffer->serial;
			oldest_ns = MIN(oldest_ns, use->buffer->lent_ns);
		}
		if (due && use->buffer->serial <= sealed && activity_can_peek()) {
			read_buffer(&round, use);
			looked = true;
		} else {
			round.settled_ns = MIN(round.settled_ns,
					       agent_stream_time(stream, use->buffer->lent_ns));
		}
		if (is_counting(drain)) {
			round.settled_ns =
				MIN(round.settled_ns, agent_stream_time(stream, oldest_ns));
			break;
		}
	}
	origins_collect(stream); /* last, since naming the launches may have given a note */
	dropped = activity_take_dropped();
	if (dropped || effort == DRAIN_FORCED)
		tracer_lose_track();
	if (dropped)
		agent_stream_loss(stream, GAP_DROPPED, MIN(drain->collected_ns, oldest_ns),
				  (int64_t)dropped,
				  "launches came faster than they could be recorded");
	check_takeover(&round, looked);
	stream->settled_ns = MAX(stream->settled_ns, round.settled_ns - SETTLE_MARGIN_NS);
	if (drain->budget)
		budget_settle(drain->budget, round.settled_ns);
	drain->collected_ns = round.now_ns;
	drain->pending_elsewhere = round.pending_elsewhere > 0;
	return must_force(&round, oldest_ns);
}

void drain_collect(struct drain *drain, struct agent_stream *stream, enum drain_effort effort)
{
	if (!drain->taken_over && collect_once(drain, stream, effort))
		collect_once(drain, stream, DRAIN_FORCED);
}

const struct drain_stream *drain_busiest_stream(const struct drain *drain)
{
	const struct drain_stream *busiest = drain->last;

	for (const struct drain_stream *s = drain->last; s < drain->last + DRAIN_STREAMS; s++)
		if (s->busy_ns > busiest->busy_ns)
			busiest = s;
	return busiest;
}

int64_t drain_first_stream_end_ns(const struct drain *drain)
{
	int64_t end_ns = drain->last_end_ns;

	for (const struct drain_stream *s = drain->last; s < drain->last + DRAIN_STREAMS; s++)
		if (s->busy_ns > 0)
			end_ns = MIN(end_ns, s->latest_end_ns);
	return end_ns;
}

int64_t drain_stalled_ns(const struct drain *drain)
{
	return drain->running[0] ? drain->collected_ns - drain->progress_ns : 0;
}
