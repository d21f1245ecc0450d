#include "agent/window.h"

#include <stdio.h>
#include <string.h>

#include "agent/annotations/annotations.h"
#include "agent/annotations/ranges.h"
#include "agent/common/devices.h"
#include "agent/common/stream.h"
#include "agent/common/supervisor_link.h"
#include "agent/origins/origins.h"
#include "agent/stalls/stalls.h"
#include "agent/tracing/buffers.h"
#include "agent/tracing/counted_kernels.h"
#include "agent/tracing/tracer.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "nvidia/activity/activity.h"
#include "recording/joins.h"
#include "recording/spool.h"

#define WRITE_PERIOD_NS (500 * NS_PER_MS)
#define STUCK_NS (2 * NS_PER_S)
#define STALL_NOTICE_NS (30 * NS_PER_S)
#define CLOSE_POLL_NS (5 * NS_PER_MS)
#define CLOSE_STALL_NS NS_PER_S
#define CLOSE_OVERRUN_NS (200 * NS_PER_MS)
#define STORAGE_WAIT_NS (2 * NS_PER_S)

/* cudaProfilerStart and Stop hold the program this long, so that no sample spans their edge. */
#define EDGE_NS WINDOW_LEAD_NS

static int64_t now(const struct window *w)
{
	return identity_now_ns(&w->stream->identity);
}

static void put_record(struct window *w)
{
	batch_add(&w->stream->batch, RECORD_WINDOW, &w->record);
}

static bool in_burst(const struct window *w)
{
	return w->bursts.phase == BURST_TRACING;
}

static bool between_bursts(const struct window *w)
{
	return w->bursts.phase != BURSTS_OFF && !in_burst(w);
}

static int64_t traced_from_ns(const struct window *w)
{
	return in_burst(w) ? w->bursts.record.start_ns : w->record.start_ns;
}

void window_refuse(struct window *w, const char *cause)
{
	if (strcmp(w->refusal, cause) == 0)
		return;
	agent_stream_notice(w->stream, "kernels are not recorded: %s", cause);
	snprintf(w->refusal, sizeof(w->refusal), "%s", cause);
}

static void describe_cupti(struct window *w)
{
	struct units_text version;

	if (w->described_cupti)
		return;
	w->described_cupti = true;
	snprintf(version.text, sizeof(version.text), "%u", activity_version());
	batch_add(&w->stream->batch, RECORD_FACT,
		  &(struct fact_record){ "cupti_version", version.text });
	batch_add(&w->stream->batch, RECORD_FACT,
		  &(struct fact_record){ "cupti_path", activity_path() });
	batch_add(&w->stream->batch, RECORD_FACT, &(struct fact_record){ FACT_IDS_CHECKED, "yes" });
}

static void start_paging(struct window *w)
{
	struct error err;

	if (tracer_start_paging(&err) < 0)
		agent_stream_notice(w->stream, "page faults of managed memory are not recorded: %s",
				    err.text);
}

static bool start_tracing(struct window *w, const struct message *request, bool late)
{
	struct error err;

	if (late) {
		devices_poll();
		devices_await_samplers();
	}
	buffers_reset_first_loan();
	/* Before the first launch is traced, so that none misses its ranges or its collective. */
	annotations_start();
	origins_watch(true);
	if (ranges_begin_window())
		tracer_watch_launches();
	if (tracer_start(late, &w->whole, &err) < 0) {
		annotations_stop(w->stream);
		window_refuse(w, err.text);
		return false;
	}
	describe_cupti(w);
	start_paging(w);
	if (request->flags & FLAG_STALLS)
		stalls_open(w->stream, request, late);
	drain_begin(&w->drain, 0, request->launch_skip, request->launch_count);
	return true;
}

static void begin_burst(struct window *w, int64_t start_ns)
{
	w->drain.budget = &w->bursts.budget;
	w->drain.abandoned = w->bursts.abandoned;
	w->bursts.began_whole = w->whole;
	w->bursts.awaits_launch = !w->said_first_work;
	bursts_note_start(&w->bursts, start_ns, now(w));
}

void window_open(struct window *w, const struct message *request, bool late)
{
	/* A window that counts launches must see them all. */
	bool budgeted = request->budget_ppm > 0 && !request->launch_skip && !request->launch_count;

	w->phase = WINDOW_OPENING;
	counted_kernels_choose(request->counted);
	if (budgeted) {
		bursts_open(&w->bursts, (double)request->budget_ppm / 1e6, request->work_changes);
		bursts_prepare(&w->bursts, now(w), w->features & FEATURE_API_TRACE);
	}
	w->traced = (request->flags & FLAG_TRACE) && start_tracing(w, request, late);
	w->record = (struct window_record){
		.start_ns = late ? now(w) : w->stream->identity.record.start_ns,
		.number = request->window,
		.flags = w->traced ? 0 : WINDOW_UNTRACED,
	};
	w->drain.from_ns = late ? w->record.start_ns : 0;
	w->said_first_work = w->said_stall = false;
	if (budgeted && w->traced) {
		w->record.flags = WINDOW_UNTRACED | WINDOW_BURSTS;
		begin_burst(w, w->record.start_ns);
	}
	w->recorded_launches = w->earlier_launches = 0;
	put_record(w);
	agent_stream_write(w->stream);
	supervisor_link_send(&(struct message){ .type = MESSAGE_OPENED,
						.window = request->window,
						.flags = w->traced ? FLAG_TRACE : 0 });
	if (late && (w->features & FEATURE_PROFILER_API))
		clock_sleep_ns(EDGE_NS);
	w->phase = WINDOW_OPEN;
}

/* Moves the start past launches that were left out or may have run untraced. */
static void settle_start(struct window *w)
{
	const struct drain *drain = &w->drain;
	int64_t issued_ns = agent_stream_time(w->stream, buffers_first_loan_ns());
	int64_t start_ns = MAX(traced_from_ns(w), drain->skipped_end_ns);

	if (!w->whole && !drain->skipped_end_ns) {
		/* The GPU may have been idle before a launch that did not have to queue. */
		bool queued = drain->first_start_ns - issued_ns > EDGE_NS / 2;

		start_ns = MAX(start_ns, drain->first_start_ns - (queued ? 0 : WINDOW_LEAD_NS));
	}
	w->whole = true;
	if (in_burst(w)) {
		w->bursts.record.start_ns = start_ns;
		batch_add(&w->stream->batch, RECORD_BURST, &w->bursts.record);
	} else if (start_ns != w->record.start_ns) {
		w->record.start_ns = start_ns;
		put_record(w);
	}
}

static void collect(struct window *w, enum drain_effort effort)
{
	bool first = w->drain.launches == 0;

	drain_collect(&w->drain, w->stream, effort);
	if (first && w->drain.launches)
		settle_start(w);
}

/* The first buffer is borrowed by the first launch, unless calls are traced or launches skipped. */
static void report_first_work(struct window *w)
{
	bool borrowed =
		buffers_first_loan_ns() && !w->drain.skip && !(w->features & FEATURE_API_TRACE);

	if (w->said_first_work || !(borrowed || w->drain.launches))
		return;
	w->said_first_work = true;
	supervisor_link_say(MESSAGE_FIRST_WORK, (uint32_t)w->record.number, "");
}

static void report_progress(struct window *w)
{
	struct message message = {
		.type = MESSAGE_PROGRESS,
		.window = (uint32_t)w->record.number,
		.bytes = spool_bytes(w->stream->spool),
	};
	int64_t stalled_ns = w->traced ? drain_stalled_ns(&w->drain) : 0;

	message.launches = w->earlier_launches + (w->traced ? w->drain.launches : 0);
	if (stalled_ns >= STUCK_NS) {
		message.stuck_ns = stalled_ns;
		snprintf(message.text, sizeof(message.text), "%s", w->drain.running);
	}
	if (stalled_ns >= STALL_NOTICE_NS && !w->said_stall) {
		w->said_stall = true;
		agent_stream_notice(w->stream, "the GPU stayed in one launch for more than %s: %s",
				    units_time(STALL_NOTICE_NS).text, w->drain.running);
	}
	supervisor_link_send(&message);
	w->progress_ns = clock_monotonic_ns();
}

/*
 * Untraced launches are queued on either side of a burst, and a stream with a short queue is the
 * first to run traced ones. So the burst is the time in which its busiest stream did. One without
 * any launch vouches for nothing, unless the GPU is known to have been idle as it began.
 */
static void close_burst(struct window *w, int64_t end_ns, int64_t stopped_ns)
{
	const struct drain_stream *busiest = drain_busiest_stream(&w->drain);
	struct burst_record *record = &w->bursts.record;

	if (!in_burst(w))
		return;
	if (!w->whole)
		end_ns = record->start_ns;
	if (!w->bursts.began_whole && busiest->first_start_ns > w->drain.first_start_ns)
		record->start_ns = MAX(record->start_ns, busiest->first_start_ns);
	end_ns = MIN(end_ns, MAX(stopped_ns, busiest->latest_end_ns));
	bursts_note_end(&w->bursts, w->stream, end_ns,
			bursts_skew_ns(&w->bursts, &w->drain, stopped_ns, end_ns, now(w)));
	w->earlier_launches += w->drain.launches;
	w->traced = false;
}

/* Our part of the window ends here. The samplers go on. NULL: CUPTI failed, or was taken. */
static void end_tracing(struct window *w, int64_t end_ns, const char *failure)
{
	failure = failure ? failure : tracer_failure();
	close_burst(w, end_ns, end_ns);
	w->bursts.phase = BURSTS_OFF;
	window_refuse(
		w,
		failure ? failure
			: "the program started a profiler of its own, and CUPTI serves only one; "
			  "counters go on");
	w->traced = false;
	w->record.end_ns = MAX(end_ns, w->record.start_ns);
	w->record.reason = failure ? failure : "the program started a profiler of its own";
	put_record(w);
	supervisor_link_say(MESSAGE_TRACING_ENDED, (uint32_t)w->record.number, "");
}

/* CUPTI failed, or was taken by a way that we could not see. The last launches went with it. */
static void note_takeover(struct window *w)
{
	annotations_stop(w->stream);
	tracer_abandon();
	agent_stream_loss(w->stream, GAP_DROPPED, w->drain.progress_ns, 0,
			  tracer_failure() ? "CUPTI failed"
					   : "the program's own profiler took CUPTI");
	end_tracing(w, w->drain.last_end_ns, NULL);
}

/* Collects until every launch of the window has finished. False if one takes too long for that. */
static bool await_last_launches(struct window *w)
{
	uint64_t last = buffers_last_serial();
	const struct drain *drain = &w->drain;
	int64_t began_ns = now(w);

	for (;; clock_sleep_ns(CLOSE_POLL_NS)) {
		int64_t moved_ns;

		collect(w, DRAIN_EAGER);
		if (!drain->oldest_held || drain->oldest_held > last)
			return true;
		if (drain->limited && drain->quota == 0 &&
		    (drain->next_start_ns || now(w) - began_ns > CLOSE_OVERRUN_NS))
			return true;
		moved_ns = drain->running[0] ? drain->running_ns : drain->last_end_ns;
		if (moved_ns > drain->until_ns && !drain->pending_elsewhere &&
		    now(w) - began_ns > CLOSE_OVERRUN_NS)
			return true;
		if (w->exiting || drain->taken_over ||
		    now(w) - MAX(moved_ns, began_ns) > CLOSE_STALL_NS)
			return false;
	}
}

/* Its work is in the samples, so they must not be shared among the launches that we know. */
static void give_up_on_running(struct window *w)
{
	struct agent_stream *stream = w->stream;
	int64_t since_ns =
		MAX(w->drain.running_ns, traced_from_ns(w)) - agent_stream_time(stream, 0);

	agent_stream_loss(stream, GAP_UNTIMED, since_ns, 1, w->drain.running);
	agent_stream_notice(
		stream, "a launch was still running when the window closed, and is not counted: %s",
		w->drain.running);
}

/* Returns the time up to which every launch of this process is in the stream. */
static int64_t finish_tracing(struct window *w, enum window_end end)
{
	struct drain *drain = &w->drain;
	int64_t end_ns = now(w);
	bool finished = false, stays = true;

	if (end != END_EXIT) {
		stays = tracer_stop();
		if (end == END_PROFILER_STOP) {
			clock_sleep_ns(EDGE_NS);
			end_ns = now(w);
		}
		/* While the kinds stay on, records keep coming and only time can end the window. */
		if (!stays)
			drain->until_ns = end_ns;
		if (end != END_BURST)
			w->phase = WINDOW_CLOSING;
		finished = await_last_launches(w);
		if (!finished)
			tracer_lose_track();
		if (!finished && stays && end == END_BURST)
			w->bursts.abandoned = buffers_last_serial();
	}
	if (w->exiting && !finished)
		collect(w, DRAIN_FORCED);
	annotations_stop(w->stream);
	if (drain->limited && drain->quota == 0 && (drain->next_start_ns || drain->oldest_held))
		return drain->next_start_ns ? MIN(drain->next_start_ns, end_ns)
					    : drain->last_end_ns;
	if (end == END_EXIT)
		return now(w);
	if (!finished && !w->exiting && !drain->running[0])
		return drain->last_end_ns;
	if (!finished && !w->exiting && end == END_BURST)
		return drain->running_ns;
	if (!finished && !w->exiting)
		give_up_on_running(w);
	if (!stays)
		return end_ns;
	/* The program has gone on, so a stream with an empty queue may run untraced launches. */
	return MAX(end_ns,
		   end == END_REQUESTED ? drain_first_stream_end_ns(drain) : drain->last_end_ns);
}

/*
 * A burst in which no launch has finished has cost nothing and shown nothing, as when the program
 * starts up, sleeps or runs long kernels. It stays on, and its time begins with the first one.
 */
static void end_burst_if_due(struct window *w)
{
	struct bursts *b = &w->bursts;
	int64_t stopped_ns = now(w), end_ns;

	if (!b->awaits_launch &&
	    !budget_burst_is_over(&b->budget, stopped_ns - b->outcome.start_ns))
		return;
	collect(w, DRAIN_EAGER);
	if (b->awaits_launch || w->drain.launches == 0) {
		bursts_restart_clock(b, stopped_ns);
		b->awaits_launch = w->drain.launches == 0;
		return;
	}
	bursts_prepare_end(b, now(w));
	end_ns = finish_tracing(w, END_BURST);
	if (w->drain.taken_over)
		note_takeover(w);
	else
		close_burst(w, end_ns, stopped_ns);
	agent_stream_write(w->stream);
}

static void start_burst_if_due(struct window *w)
{
	struct message request;

	supervisor_link_request(&request);
	w->stream->settled_ns = MAX(w->stream->settled_ns, now(w));
	if (!bursts_pause(&w->bursts, w->stream, request.work_changes) || w->exiting)
		return;
	bursts_prepare(&w->bursts, now(w), w->features & FEATURE_API_TRACE);
	request.launch_skip = request.launch_count = 0;
	w->traced = start_tracing(w, &request, true);
	if (!w->traced) {
		end_tracing(w, now(w), w->refusal);
		return;
	}
	w->drain.from_ns = now(w);
	w->recorded_launches = 0;
	begin_burst(w, w->drain.from_ns);
}

const char *window_tick(struct window *w)
{
	struct agent_stream *stream = w->stream;
	bool quiet = true;

	if (w->traced) {
		start_paging(w);
		report_first_work(w);
		collect(w, DRAIN_ROUTINE);
		quiet = w->drain.launches == w->recorded_launches;
		w->recorded_launches = w->drain.launches;
		if (w->drain.taken_over)
			note_takeover(w);
	}
	if (in_burst(w))
		end_burst_if_due(w);
	if (between_bursts(w))
		start_burst_if_due(w);
	/* Writing as soon as the program pauses leaves less for an _exit or a kill to lose. */
	if ((quiet && stream->batch.launches.n) ||
	    clock_monotonic_ns() - stream->written_ns >= WRITE_PERIOD_NS)
		agent_stream_write(stream);
	if (clock_monotonic_ns() - w->progress_ns >= WRITE_PERIOD_NS)
		report_progress(w);
	if (!w->traced || !w->drain.limited || w->drain.quota > 0)
		return NULL;
	supervisor_link_say(MESSAGE_LIMIT, (uint32_t)w->record.number, "");
	return "the launch count was reached";
}

int64_t window_sleep_ns(const struct window *w, int64_t tick_ns)
{
	return MIN(tick_ns, bursts_sleep_ns(&w->bursts, now(w)));
}

void window_close(struct window *w, enum window_end end, const char *reason)
{
	struct agent_stream *stream = w->stream;

	if (end == END_PROFILER_STOP)
		supervisor_link_say(MESSAGE_PROFILER_STOP, (uint32_t)w->record.number, reason);
	if (w->traced && tracer_failure())
		note_takeover(w);
	stalls_end_turns(stream);
	if (!w->record.end_ns) {
		int64_t end_ns = w->traced ? finish_tracing(w, end) : now(w);

		close_burst(w, end_ns, end_ns);
		w->bursts.phase = BURSTS_OFF;
		w->record.end_ns = MAX(end_ns, w->record.start_ns);
		w->record.reason = reason;
		put_record(w);
	}
	w->phase = WINDOW_CLOSING;
	stalls_close(stream);
	report_progress(w);
	if (end != END_EXIT) {
		agent_stream_write(stream);
		spool_sync(stream->spool, w->exiting ? 0 : STORAGE_WAIT_NS);
		supervisor_link_say(MESSAGE_CLOSED, (uint32_t)w->record.number, "");
	}
	w->phase = WINDOW_CLOSED;
}

void window_note_idle(struct window *w)
{
	if (!w->traced || w->whole || in_burst(w))
		return;
	w->whole = true;
	w->record.start_ns = w->drain.from_ns = now(w);
	put_record(w);
}

void window_flush(struct window *w)
{
	if (w->traced)
		collect(w, DRAIN_EAGER);
	agent_stream_write(w->stream);
	spool_sync(w->stream->spool, STORAGE_WAIT_NS);
}

void window_reset(struct window *w)
{
	size_t kept = offsetof(struct window, record);

	memset((char *)w + kept, 0, sizeof(*w) - kept);
}

void window_yield(struct window *w)
{
	if (w->phase == WINDOW_OPEN && w->traced) {
		end_tracing(w, finish_tracing(w, END_YIELD), NULL);
		w->phase = WINDOW_OPEN;
	} else if (between_bursts(w)) {
		end_tracing(w, now(w), NULL);
	}
	tracer_hand_over();
}
