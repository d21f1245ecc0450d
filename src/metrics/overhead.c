#include "metrics/overhead.h"

#include <string.h>

#include "base/macros.h"
#include "recording/origins/origin.h"

/* Queued kernels follow each other this closely, so only the rest of a gap is the host's. */
#define QUEUED_GAP_NS 2500
/* A framework launches at least this often. Slower launches were set by the GPU's pace. */
#define HOST_PACE_NS 50000
/* The host cannot be more launches ahead than CUDA queues. */
#define QUEUE_DEPTH 1024
/* The worst that was measured, on a graph of empty kernels, is 72% of the traced time. */
#define LARGEST_SHARE 0.75

/* Nanoseconds for one launch, at each bound. docs/cost.md tells what they rest on. */
static const struct launch_cost {
	double device[OVERHEAD_BOUNDS];
	double host[OVERHEAD_BOUNDS];
	double resident[OVERHEAD_BOUNDS]; /* on the host, with tracing off */
	double origin[OVERHEAD_BOUNDS];	  /* more on the host, for an origin in PyTorch */
	double calls[OVERHEAD_BOUNDS];	  /* more on the host, while CUDA calls are traced */
} stream_cost = {
	.device = { 0, 300, 800 },
	.host = { 1100, 2000, 4000 },
	.resident = { 100, 900, 3000 },
	.origin = { 2000, 4200, 6000 },
	.calls = { 0, 2000, 6000 },
}, node_cost = {
	.device = { 50, 200, 450 },
	.host = { 450, 900, 2200 },
	.resident = { 10, 300, 550 },
	.calls = { 0, 2000, 3000 },
};

/* More on the GPU for each block of a kernel. A kernel of long blocks can hide it. */
static const double block_ns[OVERHEAD_BOUNDS] = { 0, 0.04, 0.06 };

bool overhead_has_operator(const struct shape_record *shape)
{
	const char mark[] = { ORIGIN_BEFORE_FRAME[0], ORIGIN_OPERATOR, '\0' };

	return shape->origin && strstr(shape->origin, mark);
}

/* The host has launched all nodes of a replay before the first one starts. */
static bool continues_replay(struct overhead_meter *m, const struct overhead_launch *l)
{
	if (!l->graph || l->kind == LAUNCH_GRAPH)
		return false;
	if (l->graph == m->graph && l->record.correlation == m->correlation &&
	    (l->record.correlation || l->record.graph_node != m->first_node))
		return true;
	m->graph = l->graph;
	m->correlation = l->record.correlation;
	m->first_node = l->record.graph_node;
	return false;
}

static void begin_call(struct overhead_meter *m, double room_ns)
{
	bool host_paced = m->busy_until_ns - m->busy_from_ns < m->busy_launches * HOST_PACE_NS;

	for (int bound = 0; bound < OVERHEAD_BOUNDS; bound++) {
		bool carries = !m->host_has_waited &&
			       (bound == OVERHEAD_HIGH ||
				(bound == OVERHEAD_LIKELY && (host_paced || room_ns == 0)));

		m->tracing[bound].room_ns = m->resident[bound].room_ns = room_ns;
		if (!carries)
			m->tracing[bound].pending_ns = m->resident[bound].pending_ns = 0;
	}
}

static void charge(struct overhead_account *account, double cost_ns)
{
	double due_ns = MIN(account->pending_ns + cost_ns, QUEUE_DEPTH * cost_ns);
	double shown_ns = MIN(due_ns, account->room_ns);

	account->room_ns -= shown_ns;
	account->idle_ns += shown_ns;
	account->pending_ns = due_ns - shown_ns;
}

void overhead_add(struct overhead_meter *m, const struct overhead_launch *l)
{
	bool is_node = l->graph && l->kind != LAUNCH_GRAPH;
	const struct launch_cost *cost = is_node ? &node_cost : &stream_cost;
	int64_t room_ns;

	if (!m->busy_until_ns)
		m->busy_from_ns = m->busy_until_ns = l->record.start_ns;
	room_ns = MAX(l->record.start_ns - m->busy_until_ns - QUEUED_GAP_NS, 0);
	if (!continues_replay(m, l))
		begin_call(m, (double)room_ns);
	for (int bound = 0; bound < OVERHEAD_BOUNDS; bound++) {
		charge(&m->tracing[bound], cost->host[bound] +
						   l->has_operator * cost->origin[bound] +
						   m->traces_calls * cost->calls[bound]);
		charge(&m->resident[bound], cost->resident[bound]);
		m->device_ns[bound] += cost->device[bound] + (double)l->blocks * block_ns[bound];
	}
	if (room_ns > 0) {
		m->busy_from_ns = l->record.start_ns;
		m->busy_launches = 0;
	}
	m->launches++;
	m->busy_launches++;
	m->elapsed_ns += MAX(l->record.end_ns - m->busy_until_ns, 0);
	m->busy_until_ns = MAX(m->busy_until_ns, l->record.end_ns);
	m->host_has_waited =
		!is_node && l->kind == LAUNCH_MEMCPY && l->target_memory == MEMORY_PAGEABLE;
}

void overhead_pause(struct overhead_meter *m)
{
	m->busy_until_ns = m->busy_launches = m->graph = 0;
	m->host_has_waited = true;
}

static struct interval interval_of(const struct overhead_meter *m,
				   const struct overhead_account *host, bool with_device)
{
	double ns[OVERHEAD_BOUNDS];

	for (int bound = 0; bound < OVERHEAD_BOUNDS; bound++)
		ns[bound] = MIN(host[bound].idle_ns + with_device * m->device_ns[bound],
				LARGEST_SHARE * (double)m->elapsed_ns);
	return (struct interval){ ns[OVERHEAD_LIKELY], ns[OVERHEAD_LOW], ns[OVERHEAD_HIGH] };
}

struct overhead overhead_of(const struct overhead_meter *m)
{
	return (struct overhead){ .added_ns = interval_of(m, m->tracing, true),
				  .idle_ns = interval_of(m, m->tracing, false),
				  .resident_ns = interval_of(m, m->resident, false) };
}
