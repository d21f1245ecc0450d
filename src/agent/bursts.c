#include "agent/bursts.h"

#include <stdio.h>

#include "agent/common/stream.h"
#include "agent/common/supervisor_link.h"
#include "agent/tracing/tracer.h"
#include "base/clock.h"

/* A detach that takes longer is given up, since tracing costs its full price meanwhile. */
#define DETACH_WAIT_NS NS_PER_S
#define DETACH_POLL_NS (10 * NS_PER_MS)
/* The estimate of what CUPTI's staying costs can be this many times the truth. */
#define ESTIMATE_ERROR 2

void bursts_open(struct bursts *b, double slowdown, int64_t changes)
{
	if (b->budget.slowdown != slowdown)
		budget_init(&b->budget, slowdown);
	b->changes = changes;
	b->changed = false;
	b->phase_ns = 0;
	tracer_count_launches();
	tracer_take_held_ns();
}

/* Launch calls a nanosecond since the last time, or 0. */
static double take_rate(struct bursts *b, int64_t now_ns)
{
	int64_t calls = tracer_launch_calls(), since_ns = now_ns - b->phase_ns;
	double rate = b->phase_ns && since_ns > 0
			      ? (double)(calls - b->phase_calls) / (double)since_ns
			      : 0;

	b->phase_ns = now_ns;
	b->phase_calls = calls;
	return rate;
}

void bursts_prepare(struct bursts *b, int64_t now_ns, bool traces_calls)
{
	double rate = take_rate(b, now_ns);

	/* A detached CUPTI counts no calls. */
	b->outcome = (struct burst_outcome){ .start_ns = now_ns,
					     .untraced_rate = b->outcome.detached ? 0 : rate };
	budget_begin_burst(&b->budget, traces_calls);
}

void bursts_note_start(struct bursts *b, int64_t start_ns, int64_t now_ns)
{
	b->record = (struct burst_record){ .start_ns = start_ns,
					   .number = b->record.number + 1,
					   .flags = b->changed ? BURST_AFTER_CHANGE : 0 };
	take_rate(b, now_ns);
	b->changed = false;
	b->phase = BURST_TRACING;
}

void bursts_restart_clock(struct bursts *b, int64_t now_ns)
{
	b->outcome.start_ns = now_ns;
}

void bursts_prepare_end(struct bursts *b, int64_t now_ns)
{
	b->outcome.calls = tracer_launch_calls() - b->phase_calls;
	b->outcome.end_ns = now_ns;
	tracer_prefer(budget_wants_detach(&b->budget, now_ns - b->outcome.start_ns)
			      ? TRACER_DETACH_AT_ONCE
			      : TRACER_STAY);
}

/*
 * A stream with a short queue runs out of traced launches before the busiest one does, and one that
 * works only now and then may have had none. One that has not yet finished its first may have run
 * its backlog all the time.
 */
int64_t bursts_skew_ns(struct bursts *b, const struct drain *drain, int64_t stopped_ns,
		       int64_t end_ns, int64_t now_ns)
{
	int64_t whole_until_ns = MAX(stopped_ns, drain_first_stream_end_ns(drain));

	for (size_t i = 0; i < DRAIN_STREAMS && !b->began_whole; i++) {
		if (b->has_worked[i] && !drain->last[i].busy_ns)
			whole_until_ns = stopped_ns;
		b->has_worked[i] |= drain->last[i].busy_ns > 0;
	}
	if (!b->began_whole && drain->running[0] && drain->running_is_first)
		return now_ns - b->record.start_ns;
	return MAX(end_ns - whole_until_ns, 0);
}

void bursts_note_end(struct bursts *b, struct agent_stream *stream, int64_t end_ns, int64_t skew_ns)
{
	tracer_prefer(TRACER_AS_USUAL);
	budget_settle(&b->budget, INT64_MAX);
	b->record.end_ns = MAX(end_ns, b->record.start_ns);
	b->record.skew_ns = b->outcome.skew_ns = skew_ns;
	b->outcome.gpu_ns = b->record.end_ns - b->record.start_ns;
	batch_add(&stream->batch, RECORD_BURST, &b->record);
	b->phase = BURST_DETACHING;
}

static void warn_if_too_small(struct bursts *b)
{
	int64_t elapsed_ns = b->outcome.end_ns - b->outcome.start_ns;
	struct interval resident = budget_resident_slowdown(&b->budget, elapsed_ns);
	double of_bursts = b->budget.slowdown / 4;
	char text[400];

	if (b->said_too_small || b->outcome.detached ||
	    !budget_is_in_doubt(&b->budget, elapsed_ns) || !budget_saw_whole_steps(&b->budget))
		return;
	b->said_too_small = true;
	snprintf(text, sizeof(text),
		 "the budget of %g%% %s be kept at the program's present rate of launches: CUPTI "
		 "has to stay attached between bursts, and the slowdown is an estimated %.3g%%, "
		 "and up to %.3g%%; --counters-only costs nothing",
		 100 * b->budget.slowdown,
		 resident.value > ESTIMATE_ERROR * b->budget.slowdown ? "cannot" : "may not",
		 100 * (resident.value + of_bursts), 100 * (resident.high + of_bursts));
	supervisor_link_say(MESSAGE_NOTICE, 0, text);
}

static void settle_cost(struct bursts *b, struct agent_stream *stream, int64_t now_ns)
{
	b->outcome.detached = tracer_is_detached();
	b->outcome.stays_for_good = tracer_stays_for_good();
	if (b->outcome.detached) {
		b->outcome.end_ns = now_ns;
		b->record.flags |= BURST_DETACHED;
	}
	b->outcome.switching_ns = b->record.switching_ns = tracer_take_held_ns();
	batch_add(&stream->batch, RECORD_BURST, &b->record);
	warn_if_too_small(b);
	budget_end_burst(&b->budget, &b->outcome);
	take_rate(b, now_ns);
	b->next_ns = budget_next_burst_ns(&b->budget, now_ns, false);
	b->phase = BURST_PAUSING;
}

bool bursts_pause(struct bursts *b, struct agent_stream *stream, int64_t changes)
{
	int64_t now_ns = identity_now_ns(&stream->identity);

	if (b->phase == BURST_DETACHING && now_ns - b->outcome.end_ns > DETACH_WAIT_NS)
		tracer_give_up_detach();
	tracer_advance_detach();
	if (b->phase == BURST_DETACHING && !tracer_is_detaching())
		settle_cost(b, stream, now_ns);
	if (b->phase != BURST_PAUSING)
		return false;
	if (changes != b->changes) {
		b->changes = changes;
		b->changed = true;
		b->next_ns = MIN(b->next_ns, budget_next_burst_ns(&b->budget, now_ns, true));
	}
	return now_ns >= b->next_ns;
}

int64_t bursts_sleep_ns(const struct bursts *b, int64_t now_ns)
{
	int64_t end_ns = b->outcome.start_ns + b->budget.length_ns;

	if (b->phase == BURST_DETACHING)
		return DETACH_POLL_NS;
	if (b->phase == BURST_PAUSING)
		return MAX(b->next_ns - now_ns, 0);
	return b->phase == BURST_TRACING && end_ns > now_ns ? end_ns - now_ns : INT64_MAX;
}
