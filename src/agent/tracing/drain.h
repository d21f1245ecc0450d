/*
 * drain.h: moves one window's records from CUPTI's buffers into the stream. Only the worker calls
 * it.
 *
 * Each round flushes CUPTI and reads the buffers from the oldest on. One unfinished launch holds
 * back its whole buffer, so launches do not reach the stream in the order of their start. Each
 * round therefore advances the stream's settled time, before which no launch that is still to come
 * can start. Readers sort by it, so it must never pass an unfinished launch or an unread buffer.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct agent_stream;
struct budget;

#define DRAIN_STREAMS 256

enum drain_effort {
	DRAIN_ROUTINE, /* looks into a buffer that CUPTI holds back only once that is overdue */
	DRAIN_EAGER,   /* takes every launch that has finished */
	DRAIN_FORCED,  /* and gives up on the times of all that have not */
};

/* Times are on the stream's clock unless they say monotonic. */
struct drain {
	/* Which launches belong to the window: by start, then by their number among the kernels. */
	int64_t from_ns, until_ns;
	int64_t skip, quota; /* both count down */
	bool limited;	     /* the quota applies */
	uint64_t abandoned;  /* the buffers up to this serial hold launches of an earlier burst */

	struct budget *budget; /* if set, it is shown each launch that is taken */

	int64_t launches; /* taken */
	int64_t first_start_ns, last_end_ns;
	int64_t skipped_end_ns; /* of the last one that `skip` left out */
	int64_t next_start_ns;	/* of the first one left out at the far end, or 0 */

	uint64_t oldest_held;  /* serial of the oldest buffer that CUPTI holds back, or 0 */
	int64_t progress_ns;   /* monotonic: when a launch was last seen to have finished */
	int64_t collected_ns;  /* monotonic */
	char running[1024];    /* the oldest unfinished launch, once it is overdue, or "" */
	int64_t running_ns;    /* the earliest that it can have started */
	bool running_is_first; /* on its stream: no launch was taken from that */
	bool said_frozen;
	bool pending_elsewhere;	   /* an unfinished launch is on another stream than `running` */
	bool taken_over;	   /* someone else now gets CUPTI's buffers */
	int64_t takeover_since_ns; /* monotonic: since when it has looked that way */

	/* The last end seen on each stream; streams that share a slot forget each other's. */
	struct drain_stream {
		int64_t stream, end_ns;
		int64_t latest_end_ns; /* over all threads, whose buffers are read in turn */
		int64_t first_start_ns, busy_ns; /* of the launches that were taken */
	} last[DRAIN_STREAMS];
};

void drain_begin(struct drain *drain, int64_t from_ns, int64_t skip, int64_t count);
void drain_collect(struct drain *drain, struct agent_stream *stream, enum drain_effort effort);

/* The stream whose launches took the most time. */
const struct drain_stream *drain_busiest_stream(const struct drain *drain);

/* The earliest time at which a stream's last launch ended; 0 without any launch. */
int64_t drain_first_stream_end_ns(const struct drain *drain);

/* For how long nothing has finished although `running` is waiting to; 0 if there is none. */
int64_t drain_stalled_ns(const struct drain *drain);
