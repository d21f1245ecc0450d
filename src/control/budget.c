#include "control/budget.h"

#include <string.h>

#include "base/clock.h"
#include "base/macros.h"
#include "recording/frame.h"

/* A burst holds whole steps if this share of the kernels ran this often. */
#define REPEATED_SHARE 0.9
#define FEWEST_STEPS 4
#define FEWEST_DEAR_STEPS 2
#define MOST_STEPS 16

/* A burst ends early once the budget needs this long to make up for it. */
#define LONGEST_DEBT_NS (20 * NS_PER_S)
/* A burst that outlasts its length by more has been stopped, as when its job is suspended. */
#define LONGEST_OVERRUN_NS (2 * NS_PER_S)
/* Regular bursts leave a part of the budget, which is saved up to a limit for changes of work. */
#define REGULAR_SHARE 0.8
#define LONGEST_SAVING_NS (60 * NS_PER_S)
/* Where CUPTI's staying leaves less, bursts still get this share of the budget. */
#define LEAST_SHARE 0.25
/* Start-up launches slowly. If CUPTI's staying takes this share even then, it will take more. */
#define DEAR_STAYING_SHARE 0.25
/* A slow host pays most of the high estimate of staying, and a fast one next to none of it. */
#define DOUBTFUL_BUDGETS 4
#define MOST_EARLY_BURSTS 3
#define LONGEST_PERIOD_NS (INT64_C(1) << 52)

/* A process can detach only 12 times. The pauses double, and after the fourth grow fourfold. */
#define EARLY_DETACHES 4
#define MOST_DOUBLINGS 20

#define MOST_PROBES 16
#define MOST_UNMETERED 65536

void budget_init(struct budget *b, double slowdown)
{
	vec_free(&b->unmetered);
	memset(b, 0, sizeof(*b));
	b->slowdown = slowdown;
	b->length_ns = BUDGET_SHORTEST_BURST_NS;
	b->period_ns = BUDGET_SHORTEST_PERIOD_NS;
}

/* A name whose slot was freed may then stand twice for one burst, which only errs to a longer one.
 */
void budget_begin_burst(struct budget *b, bool traces_calls)
{
	for (struct budget_name *name = b->names; name < b->names + BUDGET_NAMES; name++)
		*name = (struct budget_name){ .hash = name->count ? name->hash : 0 };
	b->meter = (struct overhead_meter){ .traces_calls = traces_calls };
	vec_free(&b->unmetered);
}

static int compare_starts(const void *a, const void *b)
{
	const struct overhead_launch *x = a, *y = b;

	return COMPARE(x->record.start_ns, y->record.start_ns);
}

void budget_settle(struct budget *b, int64_t settled_ns)
{
	size_t kept = 0;

	vec_sort(&b->unmetered, compare_starts);
	vec_each (l, &b->unmetered) {
		if (l->record.start_ns < settled_ns)
			overhead_add(&b->meter, l);
		else
			b->unmetered.at[kept++] = *l;
	}
	b->unmetered.n = kept;
	if (settled_ns == INT64_MAX)
		vec_free(&b->unmetered);
}

void budget_add_launch(struct budget *b, const struct launch_record *launch,
		       const struct shape_record *shape)
{
	uint64_t checksum = frame_checksum(shape->name, strlen(shape->name));
	uint32_t hash = (uint32_t)(checksum >> 32) | 1;
	struct overhead_launch l = overhead_launch_of(launch, shape, overhead_has_operator(shape));

	if (b->unmetered.n == MOST_UNMETERED)
		budget_settle(b, INT64_MAX);
	if (vec_push(&b->unmetered, l) < 0)
		overhead_add(&b->meter, &l);
	for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
		struct budget_name *name = &b->names[(checksum + probe) % BUDGET_NAMES];

		if (name->hash && name->hash != hash)
			continue;
		*name = (struct budget_name){ hash, name->count + 1 };
		return;
	}
}

static bool kernels_repeat(const struct budget *b, uint32_t times, bool with_last)
{
	int names = 0, repeated = 0;

	for (const struct budget_name *name = b->names; name < b->names + BUDGET_NAMES; name++) {
		names += with_last ? name->hash != 0 : name->count > 0;
		repeated += name->count >= times;
	}
	return names > 0 && repeated >= REPEATED_SHARE * names;
}

static bool owes_long(const struct budget *b, double slowdown)
{
	return overhead_of(&b->meter).added_ns.high > slowdown * LONGEST_DEBT_NS;
}

static double left_for_bursts(const struct budget *b, double resident)
{
	return MAX(b->slowdown - resident, LEAST_SHARE * b->slowdown);
}

/*
 * A kernel of the last burst that this one lacks is of start-up, or of another part of the step.
 * The next burst would tell which. Where that is far off, less evidence has to do.
 */
bool budget_saw_whole_steps(const struct budget *b)
{
	return owes_long(b, left_for_bursts(b, budget_resident_slowdown(b, 0).value))
		       ? kernels_repeat(b, FEWEST_DEAR_STEPS, false)
		       : kernels_repeat(b, FEWEST_STEPS, true);
}

bool budget_burst_is_over(const struct budget *b, int64_t elapsed_ns)
{
	return elapsed_ns >= b->length_ns ||
	       (elapsed_ns >= BUDGET_SHORTEST_BURST_NS && owes_long(b, b->slowdown));
}

struct interval budget_resident_slowdown(const struct budget *b, int64_t elapsed_ns)
{
	struct overhead o = overhead_of(&b->meter);
	double traced_ns = (double)MAX(elapsed_ns, b->meter.elapsed_ns);

	if (traced_ns <= o.added_ns.value)
		return (struct interval){ 0 };
	/* The more tracing costs on this host, the less of the time is the program's own. */
	return (struct interval){ o.resident_ns.value / (traced_ns - o.added_ns.value),
				  o.resident_ns.low / (traced_ns - o.added_ns.low),
				  o.resident_ns.high / (traced_ns - o.added_ns.high) };
}

bool budget_is_in_doubt(const struct budget *b, int64_t elapsed_ns)
{
	struct interval resident = budget_resident_slowdown(b, elapsed_ns);

	return resident.value >= b->slowdown || resident.high >= DOUBTFUL_BUDGETS * b->slowdown;
}

/* Only whole steps show whether the program does anything that bars attaching again. */
bool budget_wants_detach(const struct budget *b, int64_t elapsed_ns)
{
	return budget_saw_whole_steps(b) &&
	       (budget_resident_slowdown(b, elapsed_ns).value > b->slowdown / 2 ||
		budget_is_in_doubt(b, elapsed_ns));
}

/*
 * A host that runs ahead makes a burst's calls at the pace of the untraced ones that it waits for,
 * so their pace is taken on the GPU. One reading can be off by much, and the least counts.
 */
static double measured_loss(struct budget *b, const struct burst_outcome *o)
{
	double least = 1;

	if (o->calls > 0 && o->gpu_ns > 2 * o->skew_ns && o->untraced_rate > 0 &&
	    budget_saw_whole_steps(b))
		b->losses[b->readings++ % BUDGET_READINGS] =
			1 - (double)o->calls / (double)o->gpu_ns / o->untraced_rate;
	for (int i = 0; i < MIN(b->readings, BUDGET_READINGS); i++)
		least = MIN(least, b->losses[i]);
	return b->readings > 0 ? MAX(least, 0) : 0;
}

/* All CUDA streams are to be traced at once for half of a burst. */
static void adapt_length(struct budget *b, int64_t skew_ns)
{
	if (b->meter.launches == 0)
		return;
	if (owes_long(b, b->slowdown) || kernels_repeat(b, MOST_STEPS, true))
		b->length_ns = MAX(b->length_ns / 2, BUDGET_SHORTEST_BURST_NS);
	else if (!kernels_repeat(b, FEWEST_STEPS, true))
		b->length_ns = MIN(b->length_ns * 2, BUDGET_LONGEST_BURST_NS);
	while (!owes_long(b, b->slowdown) &&
	       b->length_ns < MIN(2 * skew_ns, BUDGET_LONGEST_BURST_NS))
		b->length_ns *= 2;
}

static int64_t pause_after_detach_ns(int detaches)
{
	int doublings = detaches + MAX(detaches - EARLY_DETACHES, 0);

	return BUDGET_SHORTEST_PERIOD_NS << MIN(doublings, MOST_DOUBLINGS);
}

void budget_end_burst(struct budget *b, const struct burst_outcome *o)
{
	int64_t elapsed_ns = MAX(o->end_ns - o->start_ns, 1), length_ns = b->length_ns;
	int64_t slowed_ns = MIN(MAX(elapsed_ns, o->gpu_ns), length_ns + LONGEST_OVERRUN_NS);
	double resident = o->detached ? 0 : budget_resident_slowdown(b, elapsed_ns).value;
	double allowed = left_for_bursts(b, resident) / (1 + b->slowdown);
	double loss = measured_loss(b, o);
	double estimated_ns = overhead_of(&b->meter).added_ns.high;
	double tracing_ns, owed_ns, arrears_ns, next_owed_ns;

	/* Tracing stays on while CUPTI waits to detach, but those launches are not metered. */
	if (o->detached && b->meter.elapsed_ns > 0)
		estimated_ns *= MAX((double)elapsed_ns / (double)b->meter.elapsed_ns, 1);
	tracing_ns = MAX(estimated_ns, loss * (double)slowed_ns);
	owed_ns = MIN((tracing_ns + (double)o->switching_ns) / allowed, (double)LONGEST_PERIOD_NS);
	arrears_ns = loss * (double)b->unmeasured_ns / allowed;
	b->unmeasured_ns = b->readings == 0 ? MIN(b->unmeasured_ns + elapsed_ns, NS_PER_S) : 0;
	b->paid_ns = MAX(b->paid_ns ? b->paid_ns : o->start_ns, o->start_ns - LONGEST_SAVING_NS) +
		     (int64_t)(owed_ns + arrears_ns);
	b->detaches += o->detached;
	if (o->detached)
		b->paid_ns = MAX(b->paid_ns, o->start_ns + pause_after_detach_ns(b->detaches));
	adapt_length(b, o->skew_ns);
	b->awaits_steps = !o->stays_for_good && b->early_bursts < MOST_EARLY_BURSTS &&
			  b->length_ns > length_ns && !budget_saw_whole_steps(b) &&
			  resident > DEAR_STAYING_SHARE * b->slowdown;
	if (budget_next_burst_ns(b, o->end_ns, false) < b->paid_ns)
		b->early_bursts++;
	next_owed_ns =
		owed_ns + tracing_ns / allowed * ((double)b->length_ns / (double)length_ns - 1);
	b->period_ns = MAX(BUDGET_SHORTEST_PERIOD_NS, 2 * b->length_ns);
	while ((double)b->period_ns * REGULAR_SHARE < next_owed_ns &&
	       b->period_ns < LONGEST_PERIOD_NS)
		b->period_ns *= 2;
}

int64_t budget_next_burst_ns(const struct budget *b, int64_t now_ns, bool changed)
{
	int64_t period_ns = changed || b->awaits_steps ? BUDGET_SHORTEST_PERIOD_NS : b->period_ns;
	int64_t from_ns = b->awaits_steps ? now_ns : MAX(now_ns, b->paid_ns);

	return (from_ns / period_ns + 1) * period_ns;
}
