/*
 * bursts.h: the agent's state under --budget, in which a window is traced only in bursts. It
 * follows control/budget.h, and keeps each burst's record. window.c switches the tracing. Only the
 * worker uses it, and its times are on the stream's clock.
 */
#pragma once
#include "agent/tracing/drain.h"
#include "control/budget.h"

struct agent_stream;

enum burst_phase {
	BURSTS_OFF, /* no window is open, or it is not traced in bursts */
	BURST_TRACING,
	BURST_DETACHING, /* its record has ended, but CUPTI traces on until it has detached */
	BURST_PAUSING,
};

struct bursts {
	enum burst_phase phase;
	struct budget budget;
	struct burst_record record;
	struct burst_outcome outcome; /* of the present burst, as far as it is known */
	int64_t next_ns;	      /* when pausing: the start of the next burst */
	int64_t changes;	      /* of the work, as the supervisor last counted them */
	bool changed;		      /* since the last burst began */
	int64_t phase_ns,
		phase_calls; /* when tracing last began or ended; the launch calls by then */
	bool began_whole;    /* no untraced launch can have been queued as it began */
	bool awaits_launch;  /* its time does not run yet */
	bool said_too_small;
	uint64_t abandoned; /* serial of the last buffer that a burst did not wait for */
	bool has_worked[DRAIN_STREAMS]; /* like drain.last: in a burst after start-up */
};

void bursts_open(struct bursts *b, double slowdown, int64_t changes);

/* Before tracing starts, and again once it has. */
void bursts_prepare(struct bursts *b, int64_t now_ns, bool traces_calls);
void bursts_note_start(struct bursts *b, int64_t start_ns, int64_t now_ns);
void bursts_restart_clock(struct bursts *b, int64_t now_ns);

/* Around the end of tracing. The first tells the tracer whether CUPTI should detach. */
void bursts_prepare_end(struct bursts *b, int64_t now_ns);
void bursts_note_end(struct bursts *b, struct agent_stream *stream, int64_t end_ns,
		     int64_t skew_ns);

/* For a burst's record. Tracing stopped at `stopped_ns`, and its launches ran until `end_ns`. */
int64_t bursts_skew_ns(struct bursts *b, const struct drain *drain, int64_t stopped_ns,
		       int64_t end_ns, int64_t now_ns);

/* Between bursts, on every tick. True when the next one is due. */
bool bursts_pause(struct bursts *b, struct agent_stream *stream, int64_t changes);

/* How long the worker may sleep without missing the start or end of a burst. */
int64_t bursts_sleep_ns(const struct bursts *b, int64_t now_ns);
