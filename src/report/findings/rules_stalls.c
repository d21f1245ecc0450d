/*
 * rules_stalls.c: findings on what a kernel's warps wait for. Warps always wait for something, so
 * each rule needs the counters to show a cause too. There is a finding for each function.
 */
#include <math.h>
#include <string.h>

#include "report/findings/claim.h"
#include "report/stalls/stalls.h"

#define GLOBAL_STALLS "stall_long_scoreboard+stall_lg_throttle+stall_drain"
#define SHARED_STALLS "stall_short_scoreboard+stall_mio_throttle"
#define BARRIER_STALLS "stall_barrier"

#define LOAD_SECTORS "global_load_sectors"
#define STORE_SECTORS "global_store_sectors"
#define MEMORY_INSTRUCTIONS "load_store_instructions"
#define CONFLICT_RATE "shared_conflict_rate"
#define LOCAL_SHARE "local_memory_share"

#define LEAST_STALL_PCT 20
#define NEAR_PEAK_PCT 75
#define LEAST_CONFLICT_PCT 50
#define LEAST_LOCAL_PCT 25

/* Adjacent threads touch 4 sectors with 4 bytes each, and 16 with the widest access. */
#define MANY_SECTORS 6
#define TOO_MANY_SECTORS 20
#define WASTEFUL_L1_PER_DRAM 3

struct cause {
	claim_share_fn *share;
	const char *stalls, *waits; /* the reasons through which it shows, and those in words */
	const char *title, *remedy;
	const char *metric; /* that shows it; NULL if the stalls alone do */
	void (*explain)(struct draft *d, const struct summary_row *row, const char *metric);
};

/* The share of the time above what the row's reads or tensor work take at the peak. */
static double share_if_stalled(const struct workload *w, const struct workload_row *at,
			       const char *stalls)
{
	const struct stall_function *f = stalls_of_row(w->summary, at->row);
	double read_share, tensor_share;

	if (!stalls_can_tell(f) || at->class.kind == KERNEL_COMMUNICATION ||
	    stalls_metric(f, stalls).low < LEAST_STALL_PCT)
		return 0;
	tensor_share = workload_sure_figure(w, at->row, METRIC_TENSOR).low / 100;
	if (workload_sure_figure(w, at->row, METRIC_DRAM_PEAK).high >= NEAR_PEAK_PCT ||
	    100 * tensor_share >= NEAR_PEAK_PCT)
		return 0;
	read_share = workload_sure_figure(w, at->row, METRIC_DRAM_READ).low /
		     (double)w->summary->job->gpus.at[at->row->gpu].device.peak_dram_bytes_per_s;
	return 1 - fmax(fmax(isfinite(read_share) ? read_share : 0, tensor_share), 0);
}

/*
 * The instructions include those for shared memory and for the other direction, so the sectors for
 * each are too few. A middling number is also what wide accesses have, but those waste no bytes.
 */
static bool is_uncoalesced(const struct workload *w, const struct workload_row *at,
			   const char *counter)
{
	double sectors = workload_sure_figure(w, at->row, counter).low;
	double each = sectors / workload_sure_figure(w, at->row, MEMORY_INSTRUCTIONS).high;
	struct figure dram = workload_sure_figure(w, at->row, METRIC_DRAM);

	if (!isfinite(each) || each < MANY_SECTORS)
		return false;
	if (each > TOO_MANY_SECTORS)
		return true;
	return at->class.kind != KERNEL_PRODUCT && at->class.kind != KERNEL_ATTENTION &&
	       !(dram.caveats & CAVEAT_IN_L2) && dram.low > 0 &&
	       sectors * SECTOR_BYTES / tally_mean_ns(&at->row->tally) * 1e9 >
		       WASTEFUL_L1_PER_DRAM * dram.high;
}

static double spills(const struct workload *w, const struct workload_row *at)
{
	return workload_sure_figure(w, at->row, LOCAL_SHARE).low >= LEAST_LOCAL_PCT
		       ? share_if_stalled(w, at, GLOBAL_STALLS)
		       : 0;
}

static double loads_apart(const struct workload *w, const struct workload_row *at)
{
	return is_uncoalesced(w, at, LOAD_SECTORS) ? share_if_stalled(w, at, GLOBAL_STALLS) : 0;
}

static double stores_apart(const struct workload *w, const struct workload_row *at)
{
	return is_uncoalesced(w, at, STORE_SECTORS) ? share_if_stalled(w, at, GLOBAL_STALLS) : 0;
}

static double conflicts(const struct workload *w, const struct workload_row *at)
{
	return workload_sure_figure(w, at->row, CONFLICT_RATE).low >= LEAST_CONFLICT_PCT
		       ? share_if_stalled(w, at, SHARED_STALLS)
		       : 0;
}

static double waits_at_barrier(const struct workload *w, const struct workload_row *at)
{
	const struct stall_count *top = stalls_top_reason(stalls_of_row(w->summary, at->row));

	if (!top || !stall_metric_has(BARRIER_STALLS, top->reason) ||
	    workload_limit(w, at->row, at->class.kind).verdict != VERDICT_LATENCY)
		return 0;
	return share_if_stalled(w, at, BARRIER_STALLS);
}

static void explain_spills(struct draft *d, const struct summary_row *row, const char *metric)
{
	buf_printf(&d->text,
		   " Local memory is %.0f%% of its traffic in L1. That is registers that were "
		   "spilled, or arrays that are indexed at run time.",
		   summary_figure_named(d->work->summary, row, metric).value);
}

static void explain_sectors(struct draft *d, const struct summary_row *row, const char *metric)
{
	const struct summary *s = d->work->summary;

	buf_printf(&d->text,
		   " Its %s touch %.0f sectors of 32 bytes for each memory instruction of a warp, "
		   "where 32 adjacent floats take 4. Wide accesses to data that is used many times "
		   "can look the same.",
		   strcmp(metric, LOAD_SECTORS) == 0 ? "loads" : "stores",
		   summary_figure_named(s, row, metric).value /
			   summary_figure_named(s, row, MEMORY_INSTRUCTIONS).value);
}

static void explain_conflicts(struct draft *d, const struct summary_row *row, const char *metric)
{
	buf_printf(&d->text,
		   " %.0f%% of its accesses to shared memory are repeats, because threads of a "
		   "warp use different words of one bank.",
		   summary_figure_named(d->work->summary, row, metric).value);
}

static void explain_barrier(struct draft *d, const struct summary_row *row, const char *metric)
{
	(void)row;
	(void)metric;
	buf_add_text(&d->text, " A block's warps wait for the slowest of them.");
}

/* The line inside the kernel replaces that of its launch. */
static void describe(struct draft *d, const struct report *r, const struct claim *claim,
		     const struct cause *cause)
{
	const struct summary_row *row = claim->longest->row;
	const struct stall_function *f = stalls_of_row(r->summary, row);
	const struct stall_line *line = stalls_top_line(f, cause->stalls);

	buf_printf(&d->title, "%s in ", cause->title);
	wording_kernel(&d->title, r, row->name);
	claim_describe(d, r, claim);
	cause->explain(d, row, cause->metric);
	buf_printf(&d->text, " Its warps wait %s in %.0f%% of its PC samples, most of all at ",
		   cause->waits, stalls_metric(f, cause->stalls).value);
	stalls_add_place(&d->text, line);
	buf_add_char(&d->text, '.');
	if (line->line > 0) {
		buf_clear(&d->where);
		stalls_add_place(&d->where, line);
		d->finding.more_places = 0;
	}
	buf_add_text(&d->remedy, cause->remedy);
	d->finding.metric = cause->metric;
}

static void find(struct draft *d, const struct report *r, const struct cause *cause)
{
	const struct workload *w = d->work;

	for (size_t first = 0, end; r->summary->stalls && first < w->rows.n; first = end) {
		struct claim claim;
		double time_ns;

		end = workload_end_of_name(w, first, &time_ns);
		if (time_ns > w->least_ns &&
		    claim_rows(d, first, end - first, cause->share,
			       workload_mean(w, w->part->split.compute_ns), &claim)) {
			describe(d, r, &claim, cause);
			draft_next(d);
		}
	}
}

void rule_register_spills(struct draft *d, const struct report *r)
{
	find(d, r,
	     &(struct cause){ spills, GLOBAL_STALLS, "for memory", "Spills to local memory",
			      "fewer live values", LOCAL_SHARE, explain_spills });
}

void rule_uncoalesced_loads(struct draft *d, const struct report *r)
{
	find(d, r,
	     &(struct cause){ loads_apart, GLOBAL_STALLS, "for memory", "Uncoalesced loads",
			      "read adjacent addresses", LOAD_SECTORS, explain_sectors });
}

void rule_uncoalesced_stores(struct draft *d, const struct report *r)
{
	find(d, r,
	     &(struct cause){ stores_apart, GLOBAL_STALLS, "for memory", "Uncoalesced stores",
			      "write adjacent addresses", STORE_SECTORS, explain_sectors });
}

void rule_bank_conflicts(struct draft *d, const struct report *r)
{
	find(d, r,
	     &(struct cause){ conflicts, SHARED_STALLS, "for shared memory or special math",
			      "Bank conflicts", "pad the shared array", CONFLICT_RATE,
			      explain_conflicts });
}

void rule_barrier_wait(struct draft *d, const struct report *r)
{
	find(d, r,
	     &(struct cause){ waits_at_barrier, BARRIER_STALLS, "at barriers", "Waits at a barrier",
			      "balance the warps' work", NULL, explain_barrier });
}

/* Whether the row's PC samples show that global memory is not what it mostly waits for. */
bool draft_waits_elsewhere(const struct draft *d, const struct summary_row *row)
{
	const struct stall_function *f = stalls_of_row(d->work->summary, row);

	return stalls_can_tell(f) && !stall_metric_has(GLOBAL_STALLS, stalls_top_reason(f)->reason);
}

void draft_add_stalls(struct draft *d, const struct summary_row *row)
{
	const struct summary *s = d->work->summary;
	const struct stall_function *f = stalls_of_row(s, row);
	const struct stall_count *top = stalls_top_reason(f);

	if (!stalls_can_tell(f))
		return;
	buf_add_text(&d->text, " Most often a warp ");
	stalls_describe(&d->text, f);
	buf_add_char(&d->text, '.');
	if (stall_metric_has(GLOBAL_STALLS "+" SHARED_STALLS, top->reason) &&
	    job_find_counter(s->job, MEMORY_INSTRUCTIONS) == JOB_NONE)
		buf_add_text(&d->text, " Half a minute with --stalls -m access may tell why.");
}
