/* rules_transfers.c: findings on data that travels to the GPU, from the host or from other ranks.
 */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "job/process_label.h"
#include "report/findings/claim.h"
#include "report/paging.h"
#include "report/ranks.h"

#define BULK_BYTES                                                                                 \
	65536		   /* the time of a smaller copy is latency, which pinning does not change \
			    */
#define NOTABLE_FAULTS 0.1 /* of a kernel's time */
#define NOTABLE_EXPOSED 0.05 /* of a step */

/* Its rates say nothing about a kernel that waits for pages, so no later rule may judge it. */
static void claim_faulting(struct draft *d, const struct paging_kernel *kernel)
{
	if ((double)kernel->fault_ns < NOTABLE_FAULTS * (double)kernel->row->tally.time_ns)
		return;
	d->text.failed |= vec_push(&d->finding.rows, kernel->row) < 0;
	vec_each (at, &d->work->rows)
		at->is_claimed |= at->row == kernel->row;
}

/* A first touch faults only once, so the faults of start-up count too, spread over the steps. */
void rule_page_faults(struct draft *d, const struct report *r)
{
	const struct workload *w = d->work;
	const struct paging *paging = r->paging;
	double saving_ns;

	if (!w->part || !paging || paging->kernels.n == 0)
		return;
	saving_ns = workload_mean(w, paging->fault_ns) /
		    (double)(r->steps->parts.n + r->steps->skipped);
	if (saving_ns <= w->least_ns)
		return;
	vec_each (kernel, &paging->kernels)
		claim_faulting(d, kernel);
	d->finding.row = paging->kernels.at[0].row;
	d->finding.saving_ns = saving_ns;
	wording_where(&d->where, d->finding.row);
	if (paging->may_lack_events)
		buf_add_text(&d->title, "Many");
	else
		buf_add_text(&d->title,
			     wording_count((int64_t)fmin(paging->gpu_faults, 0x1p62)).text);
	buf_add_text(&d->title, " page faults in unified memory");
	buf_printf(&d->text, "Kernels wait %s%s in all while %s%s move to the GPU, most of all ",
		   paging->may_lack_events ? "up to " : "",
		   units_time((double)paging->fault_ns).text,
		   paging->may_lack_events ? "at least " : "",
		   units_bytes(paging->to_device_bytes + paging->peer_bytes).text);
	wording_kernel(&d->text, r, d->finding.row->name);
	buf_add_char(&d->text, '.');
	if (w->part->count > 0)
		buf_add_text(
			&d->text,
			" The saving spreads that over the steps, with any faults of start-up.");
	buf_add_text(&d->remedy, "cudaMemPrefetchAsync");
	draft_show_step(d);
}

static bool is_to_gpu(const struct workload_row *at)
{
	return strstr(at->steady->name, "Hto") != NULL;
}

static double is_bulk_over_the_bus(const struct workload *w, const struct workload_row *at)
{
	(void)w;
	return at->steady->kind == LAUNCH_MEMCPY && at->bytes >= BULK_BYTES * at->launches &&
	       (is_to_gpu(at) || strstr(at->steady->name, "toH"));
}

static double is_bulk_pageable(const struct workload *w, const struct workload_row *at)
{
	return at->steady->is_pageable ? is_bulk_over_the_bus(w, at) : 0;
}

/* Only the time in which no kernel ran beside the copies can be saved. */
static bool claim_copies(struct draft *d, claim_share_fn *share, struct claim *out)
{
	struct workload *w = d->work;

	if (!w->part ||
	    !claim_rows(d, 0, w->rows.n, share,
			workload_mean(w, w->part->split.copy_ns) - w->claimed_copy_ns, out))
		return false;
	w->claimed_copy_ns += out->saving_ns;
	d->finding.overlaps = false;
	return true;
}

static struct units_text rate_of(const struct claim *claim)
{
	return units_rate(claim->bytes / claim->time_ns * NS_PER_S);
}

void rule_pageable_copy(struct draft *d, const struct report *r)
{
	struct claim claim;

	if (!claim_copies(d, is_bulk_pageable, &claim))
		return;
	buf_printf(&d->title, "%s %s pageable memory, %s", units_bytes(claim.bytes).text,
		   is_to_gpu(claim.longest) ? "from" : "to", rate_of(&claim).text);
	claim_describe(d, r, &claim);
	buf_add_text(&d->text,
		     " The driver copies pageable memory through a buffer of its own, and holds up "
		     "the host meanwhile. Pinned memory may therefore shorten the idle time too.");
	draft_suggest(d, "pin_memory=True", "cudaMallocHost");
}

void rule_exposed_copy(struct draft *d, const struct report *r)
{
	struct claim claim;

	if (!claim_copies(d, is_bulk_over_the_bus, &claim))
		return;
	buf_printf(&d->title, "%s copied while no kernel runs", units_bytes(claim.bytes).text);
	claim_describe(d, r, &claim);
	buf_printf(&d->text, " The copies reach %s, and no kernel runs for %s of their time.",
		   rate_of(&claim).text, wording_percent(claim.saving_ns, claim.time_ns).text);
	/* Kernels can hide no more than their own time. */
	if (claim.saving_ns <= workload_mean(d->work, d->work->part->split.compute_ns))
		buf_add_text(&d->remedy, "copy on another stream");
	else
		buf_add_text(&d->remedy, "keep the data on the GPU");
}

static void name_rank(struct buf *out, const struct report *r, const struct rank_digest *rank)
{
	process_label(out, r->job, (int)rank->id.process, (int)rank->id.gpu);
}

static void explain_straggler(struct draft *d, const struct report *r,
			      const struct straggler *worst)
{
	buf_printf(&d->text, "Waiting takes %.0f%% of the other ranks' time. The late one ",
		   100 * worst->wait_share);
	if (worst->verdict == STRAGGLER_HELD) {
		buf_add_text(&d->text, "is itself held up by ");
		name_rank(&d->text, r, worst->held_by);
		buf_add_text(&d->remedy, "look at ");
		name_rank(&d->remedy, r, worst->held_by);
	} else if (worst->verdict == STRAGGLER_IDLE) {
		buf_add_text(&d->text, "is delayed by its host");
		buf_add_text(&d->remedy, "check its host and data");
	} else {
		buf_add_text(&d->text, worst->kernel_count > 0
					       ? "is delayed most by "
					       : "is delayed by many short kernels");
		if (worst->kernel_count > 0)
			wording_kernel(&d->text, r, worst->kernels[0].name);
		buf_add_text(&d->remedy, "check its GPU and load");
	}
	buf_add_char(&d->text, '.');
}

void rule_straggler(struct draft *d, const struct report *r)
{
	struct workload *w = d->work;
	const struct straggler *worst;

	if (!w->part || !r->ranks || r->ranks->stragglers.list.n == 0)
		return;
	worst = &r->ranks->stragglers.list.at[0];
	if (!straggler_is_named(worst))
		return;
	buf_add_text(&d->title, "The others wait for ");
	name_rank(&d->title, r, worst->late);
	explain_straggler(d, r, worst);
	d->finding.saving_ns = fmin(worst->wait_share, 1) * w->step_ns;
	/* The late rank spends that time on work of its own, and the others inside NCCL. */
	d->finding.overlaps =
		worst->late->id.process == w->part->process && worst->late->id.gpu == w->part->gpu;
	if (d->finding.overlaps)
		buf_add_text(&d->text, " The other findings are of that rank, and may count the "
				       "same time.");
	else
		w->claimed_exposed_ns = d->finding.saving_ns;
	draft_show_step(d);
}

static double communicates(const struct workload *w, const struct workload_row *at)
{
	(void)w;
	return at->class.kind == KERNEL_COMMUNICATION;
}

void rule_exposed_communication(struct draft *d, const struct report *r)
{
	const struct workload *w = d->work;
	double exposed_ns = w->part ? workload_mean(w, w->part->split.exposed_ns) : 0;
	struct claim claim;

	if (exposed_ns - w->claimed_exposed_ns <= NOTABLE_EXPOSED * w->step_ns ||
	    !claim_rows(d, 0, w->rows.n, communicates, exposed_ns - w->claimed_exposed_ns, &claim))
		return;
	d->finding.overlaps = false;
	buf_add_text(&d->title, "Communication that nothing overlaps");
	claim_describe(d, r, &claim);
	buf_printf(&d->text, " No other kernel runs for %s of that.", units_time(exposed_ns).text);
	if (w->claimed_exposed_ns > 0)
		buf_add_text(&d->text, " The saving leaves out the wait for the late rank.");
	if (r->ranks && r->ranks->take_turns) {
		buf_add_text(&d->text, " Ranks that share a GPU take turns on it, and so wait for "
				       "each other.");
		buf_add_text(&d->remedy, "a GPU for each rank");
	} else {
		buf_add_text(&d->remedy, "overlap it, or send less");
	}
}
