#include "report/cost/cost.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "recording/joins.h"
#include "report/checks/launch_reader.h"
#include "report/cost/comparison.h"
#include "report/each_host_row.h"
#include "report/report.h"
#include "report/steps.h"

/* The estimate reads no more, since a steady state repeats itself. */
#define MOST_LAUNCHES 500000
/* A pause shorter than this is only the time that tracing takes to start or end. */
#define SHORTEST_PAUSE_NS (10 * NS_PER_MS)
/* Paces that differ by this factor, beyond what tracing costs, are of different work. */
#define UNLIKE_PACE 2

static const struct interval unknown = { NAN, NAN, NAN };

struct schedule {
	VEC(struct stretch) stretches;
	struct span within;
	int64_t shift_ns;
	double traced_ns, attached_ns, all_ns, switching_ns;
	int64_t bursts;
	bool failed;
};

/* Its times are on the host's clock. */
static void add_stretch(struct schedule *s, int64_t from_ns, int64_t to_ns, bool traced,
			bool attached)
{
	struct span span = { MAX(from_ns + s->shift_ns, s->within.from_ns),
			     MIN(to_ns + s->shift_ns, s->within.to_ns) };
	double length_ns = (double)(span.to_ns - span.from_ns);

	if (length_ns <= (traced ? 0 : SHORTEST_PAUSE_NS))
		return;
	s->all_ns += length_ns;
	s->traced_ns += traced ? length_ns : 0;
	s->attached_ns += attached ? length_ns : 0;
	s->failed |= vec_push(&s->stretches, (struct stretch){ span, traced, attached }) < 0;
}

/* After a window without bursts nothing tells whether CUPTI stayed, so it is taken to have. */
static void read_schedule(struct schedule *s, const struct job_process *process)
{
	bool attached = false;
	size_t next = 0;

	vec_each (window, &process->windows) {
		int64_t from_ns = window->start_ns;
		bool traced = !window->untraced && !window->in_bursts;

		/* Under --keep, the burst before the first pause may be gone. */
		attached |= window->in_bursts && next == 0;
		for (; window->in_bursts && next < process->bursts.n; next++) {
			const struct job_burst *burst = &process->bursts.at[next];

			if (burst->start_ns > window->end_ns)
				break;
			add_stretch(s, from_ns, burst->start_ns, false, attached);
			add_stretch(s, burst->start_ns, burst->end_ns, true, false);
			if (burst->end_ns + s->shift_ns > s->within.from_ns &&
			    burst->start_ns + s->shift_ns < s->within.to_ns) {
				s->switching_ns += (double)burst->switching_ns;
				s->bursts++;
			}
			from_ns = MAX(from_ns, burst->end_ns);
			attached = !burst->detached;
		}
		add_stretch(s, from_ns, window->end_ns, traced, !traced && attached);
		attached |= traced;
	}
}

/* Ends the reading at the first call, which shows whose calls they are. */
static int note_call(void *context, const struct walk_item *item, struct error *err)
{
	struct overhead_meter *meter = context;

	(void)err;
	meter->traces_calls = item->call->domain != CALL_MPI;
	return 1;
}

static int meter_launches(struct overhead_meter *meter, const struct job *job,
			  const struct steps_part *part, struct error *err)
{
	struct launch_query query = { part->span, part->gpu, part->process };
	struct host_row_query calls = { RECORD_BIT(RECORD_CALL), part->span, part->process };
	struct launch_reader *reader = NULL;
	const struct walk_item *item;
	int rc = each_host_row(job, calls, note_call, meter, err);

	if (rc >= 0)
		rc = launch_reader_open(&reader, job, query, err);
	while (rc >= 0 && meter->launches < MOST_LAUNCHES &&
	       (rc = launch_reader_next(reader, &item, err)) > 0) {
		int follows_untraced = launch_reader_follows_untraced(reader);
		struct overhead_launch launch;

		if (follows_untraced < 0)
			rc = error_no_memory(err);
		else if (follows_untraced)
			overhead_pause(meter);
		if (*item->memo < 0)
			*item->memo = overhead_has_operator(item->shape);
		launch = overhead_launch_of(item->launch, item->shape, *item->memo);
		overhead_add(meter, &launch);
	}
	launch_reader_close(reader);
	return MIN(rc, 0);
}

static double step_ns_of(const struct steps_part *part)
{
	return part->count > 0 ? part->median_ns : 0;
}

/* Where start-up ended in a pause, only the counters show when the steps began. */
static int64_t steady_from_ns(const struct pace *pace, const struct steps_part *part)
{
	int64_t piece_ns = (int64_t)comparison_piece_ns(pace, step_ns_of(part));
	int64_t from_ns = part->started_ns;
	double least = pace->is_programs_own ? pace_within(pace, part->span) / UNLIKE_PACE : 0;

	while (least > 0 && from_ns + piece_ns < part->span.from_ns &&
	       pace_within(pace, (struct span){ from_ns, from_ns + piece_ns }) < least)
		from_ns += piece_ns;
	return from_ns;
}

static double unseen_share(const struct schedule *s, const struct pace *pace, double slowdown)
{
	double most = NAN, all = 0, unseen = 0;

	vec_each (stretch, &s->stretches)
		if (stretch->traced)
			most = fmax(most, pace_mean(pace, stretch->span));
	vec_each (stretch, &s->stretches) {
		double own = fmax(pace_mean(pace, stretch->span), 0);
		double work = own * (double)(stretch->span.to_ns - stretch->span.from_ns);

		all += work;
		unseen += own > UNLIKE_PACE * (1 + slowdown) * most ? work : 0;
	}
	return all > 0 ? unseen / all : 0;
}

/* What one bound of the intervals gives. The inputs are sums over the metered launches. */
struct outcome {
	double traced, resident, whole, idle_share;
};

static struct outcome work_out(const struct schedule *s, double elapsed_ns, double added_ns,
			       double idle_ns, double resident_ns, double measured, double held)
{
	double untraced_ns = s->all_ns - s->traced_ns, plain_ns;
	struct outcome o = { .traced = added_ns / (elapsed_ns - added_ns),
			     .resident = resident_ns / (elapsed_ns - added_ns),
			     .idle_share = idle_ns / elapsed_ns };

	/* The untraced pace, against which it was measured, includes what stays of CUPTI. */
	if (!isnan(measured)) {
		o.traced = (1 + measured) * (1 + o.resident * s->attached_ns / untraced_ns) - 1;
		o.traced = fmax(o.traced, 0);
		o.idle_share =
			fmax(o.traced / (1 + o.traced) - (added_ns - idle_ns) / elapsed_ns, 0);
	}
	plain_ns = s->traced_ns / (1 + o.traced) + s->attached_ns / (1 + o.resident) +
		   (untraced_ns - s->attached_ns);
	o.whole = s->all_ns / fmax(plain_ns - held * s->switching_ns, plain_ns / 2) - 1;
	o.resident = s->attached_ns * o.resident / (1 + o.resident) / plain_ns;
	return o;
}

#define INTERVAL_OF(member)                                                 \
	((struct interval){ likely.member, fmin(low.member, likely.member), \
			    fmax(high.member, likely.member) })

/* A program loses none of the time of a switch if its GPU has work queued, and else up to all. */
static void conclude(struct cost *c, const struct schedule *s, const struct overhead_meter *meter,
		     struct interval measured)
{
	struct overhead o = overhead_of(meter);
	double elapsed_ns = (double)meter->elapsed_ns;
	struct outcome likely = work_out(s, elapsed_ns, o.added_ns.value, o.idle_ns.value,
					 o.resident_ns.value, measured.value, 0.5);
	struct outcome low = work_out(s, elapsed_ns, o.added_ns.low, o.idle_ns.low,
				      o.resident_ns.low, measured.low, 0);
	struct outcome high = work_out(s, elapsed_ns, o.added_ns.high, o.idle_ns.high,
				       o.resident_ns.high, measured.high, 1);

	c->method = isnan(measured.value) ? COST_ESTIMATED : COST_MEASURED;
	c->slowdown = INTERVAL_OF(whole);
	c->traced_slowdown = INTERVAL_OF(traced);
	c->idle_share = INTERVAL_OF(idle_share);
	c->resident = likely.resident;
}

static bool traces_nothing(const struct job *job)
{
	vec_each (window, &job->windows)
		if (!window->untraced)
			return false;
	return job->windows.n > 0 && !(job->types & RECORD_BIT(RECORD_LAUNCH)) &&
	       !*job_fact(job, FACT_IDS_CHECKED);
}

static bool has_pauses(const struct job_process *process)
{
	vec_each (window, &process->windows)
		if (window->untraced || window->in_bursts)
			return true;
	return false;
}

static int judge_part(struct cost *c, const struct report *r, const struct steps_part *part,
		      const struct pace *pace, struct error *err)
{
	const struct job_process *process = &r->job->processes.at[part->process];
	struct schedule s = { .within = { r->summary->start_ns, r->summary->end_ns },
			      .shift_ns = job_shift_ns(r->job, process->host) };
	struct overhead_meter meter = { 0 };
	struct comparison comparison = { .slowdown = unknown };
	int rc;

	/* The bursts of start-up are long and nearly empty, so a step's slowdown is not theirs. */
	if (process->bursts.n > 0 && process->bursts.at->number == 1 &&
	    process->bursts.at->end_ns + s.shift_ns > s.within.from_ns)
		s.within.from_ns = MAX(s.within.from_ns, steady_from_ns(pace, part));
	read_schedule(&s, process);
	rc = s.failed ? error_no_memory(err) : meter_launches(&meter, r->job, part, err);
	if (rc == 0 && pace->is_programs_own &&
	    comparison_make(&comparison, pace, s.stretches.at, s.stretches.n, step_ns_of(part)) < 0)
		rc = error_no_memory(err);
	if (rc == 0 && s.traced_ns > 0 && meter.elapsed_ns > 0) {
		c->traced_share = s.traced_ns / s.all_ns;
		c->bursts = s.bursts;
		c->comparisons = comparison.count;
		conclude(c, &s, &meter, comparison.slowdown);
		if (s.bursts > 0 && pace->is_programs_own)
			c->unseen_share = unseen_share(&s, pace, c->traced_slowdown.high);
	}
	vec_free(&s.stretches);
	return rc;
}

int cost_build(struct cost *out, const struct report *r, struct error *err)
{
	const struct steps_part *part = steps_main(r->steps);
	long long budget_ppm = strtoll(job_fact(r->job, FACT_BUDGET), NULL, 10);
	struct pace pace = { 0 };
	int rc = 0;

	*out = (struct cost){ .slowdown = unknown,
			      .traced_slowdown = unknown,
			      .traced_share = NAN,
			      .omits_stalls = r->summary->stalls != NULL,
			      .budget = (double)MAX(budget_ppm, 0) / 1e6 };
	if (r->job->imported)
		return 0;
	if (traces_nothing(r->job)) {
		out->method = COST_UNTRACED;
		out->slowdown = (struct interval){ 0 };
		out->traced_share = 0;
		return 0;
	}
	if (part && has_pauses(&r->job->processes.at[part->process]))
		rc = pace_read(&pace, r->summary, part->gpu, err);
	if (part && rc == 0)
		rc = judge_part(out, r, part, &pace, err);
	pace_free(&pace);
	return rc;
}
