#include "agent/tracing/hazards.h"

#include <stdatomic.h>

#include "agent/annotations/collectives.h"
#include "agent/common/devices.h"
#include "agent/common/supervisor_link.h"
#include "base/clock.h"
#include "nvidia/cuda.h"

/* A launch that takes longer may be waiting for the host. */
#define LONG_LAUNCH_NS (100 * NS_PER_MS)

/* The first ends the launches that were not traced, and the second a round of traced ones. */
#define SYNCS_NEEDED 2

/* From these on, NVIDIA's notes let a cooperative launch be traced under MPS. */
#define MPS_SAFE_MAJOR 9
#define MPS_SAFE_DRIVER 13000

static struct {
	int driver;
	atomic_bool may_wait, has_graphs, graphs_traced;
	atomic_int syncs_missing;
	atomic_uint period; /* counts the times that tracing began */
	bool saw_launch;
	int64_t context, stream; /* of the first launch */
} hazards;

static _Thread_local unsigned int period_of_sync;

void hazards_init(void)
{
	hazards = (__typeof__(hazards)){ .driver = cuda_driver_version() };
}

void hazards_begin_tracing(bool idle)
{
	hazards.period++;
	hazards.syncs_missing = idle ? 0 : SYNCS_NEEDED;
}

void hazards_note_launch(const struct activity *record)
{
	const struct shape_record *shape = &record->shape;

	if (!hazards.saw_launch) {
		hazards.saw_launch = true;
		hazards.context = shape->context;
		hazards.stream = shape->stream;
	}
	if (shape->graph && !hazards.graphs_traced)
		hazards.graphs_traced = true;
	if (!hazards.may_wait &&
	    (shape->context != hazards.context || shape->stream != hazards.stream ||
	     (shape->kind == LAUNCH_KERNEL &&
	      record->launch.end_ns - record->launch.start_ns > LONG_LAUNCH_NS)))
		hazards.may_wait = true;
}

void hazards_note_context(int device)
{
	int major = devices_major_under_mps(device);

	if (major && (major < MPS_SAFE_MAJOR || hazards.driver < MPS_SAFE_DRIVER ||
		      activity_version() < ACTIVITY_VERSION_13_0))
		supervisor_link_say(
			MESSAGE_NOTICE, 0,
			"the program runs under MPS, where tracing a cooperative launch can hang "
			"it; if it makes such launches, record with --counters-only");
}

void hazards_note_graph(void)
{
	hazards.has_graphs = true;
}

void hazards_call_entered(enum activity_calls call)
{
	if (call == CALLS_STREAM_WAIT)
		hazards.may_wait = true;
	else if (call == CALLS_CONTEXT_SYNC)
		period_of_sync = hazards.period;
}

void hazards_call_left(enum activity_calls call)
{
	if (call == CALLS_CONTEXT_SYNC && period_of_sync == hazards.period &&
	    hazards.syncs_missing > 0)
		hazards.syncs_missing--;
}

bool hazards_graphs_traced(void)
{
	return hazards.graphs_traced;
}

bool hazards_bar_detach(void)
{
	return hazards.may_wait || hazards.has_graphs || hazards.graphs_traced ||
	       devices_used() > 1 || collectives_seen();
}

bool hazards_saw_enough(void)
{
	return hazards.saw_launch && hazards.syncs_missing <= 0;
}
