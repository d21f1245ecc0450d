/* rules.h: the functions that the table of rules in findings.c names. */
#pragma once
#include "report/findings/findings.h"
#include "report/findings/wording.h"
#include "report/findings/workload.h"

#define RULE_LEAST_SHARE 0.005 /* a smaller part of a whole is left out of a list */

/* What a rule fills in. One that has nothing to say leaves `title` empty. */
struct draft {
	struct finding finding;
	struct buf title, text, remedy, where; /* a rule that runs out of memory sets text.failed */
	struct buf places;		       /* claim.c keeps its list of lines here */

	struct workload *work; /* what the rules before this one have left of it */
	struct findings *out;  /* and what they have found */

	/* Only findings.c uses these. */
	const struct rule *rule;
	bool failed;
};

/* Keeps the finding and starts another, for a rule that has several. The last one needs no call. */
void draft_next(struct draft *d);

void draft_show_step(struct draft *d); /* a typical step is the finding's example */
void draft_suggest(struct draft *d, const char *in_pytorch, const char *elsewhere); /* a remedy */
const char *draft_per_step(const struct draft *d); /* " a step" or " in all" */

/* rules_health.c */
void rule_missing_data(struct draft *d, const struct report *r);
void rule_shared_gpu(struct draft *d, const struct report *r);
void rule_few_samples(struct draft *d, const struct report *r);
void rule_tracing_cost(struct draft *d, const struct report *r);
void rule_unseen_work(struct draft *d, const struct report *r);

/* rules_transfers.c */
void rule_page_faults(struct draft *d, const struct report *r);
void rule_pageable_copy(struct draft *d, const struct report *r);
void rule_exposed_copy(struct draft *d, const struct report *r);
void rule_straggler(struct draft *d, const struct report *r);
void rule_exposed_communication(struct draft *d, const struct report *r);

/* rules_idle.c */
void rule_synchronize(struct draft *d, const struct report *r);
void rule_host_wait(struct draft *d, const struct report *r);
void rule_launch_bound(struct draft *d, const struct report *r);
void rule_rare_stalls(struct draft *d, const struct report *r);

/* rules_kernels.c */
void rule_no_tensor_cores(struct draft *d, const struct report *r);
void rule_unaligned_gemm(struct draft *d, const struct report *r);
void rule_small_kernels(struct draft *d, const struct report *r);
void rule_copy_kernels(struct draft *d, const struct report *r);
void rule_cast_kernels(struct draft *d, const struct report *r);
void rule_far_below_peak(struct draft *d, const struct report *r);

/* rules_stalls.c */
void rule_register_spills(struct draft *d, const struct report *r);
void rule_uncoalesced_loads(struct draft *d, const struct report *r);
void rule_uncoalesced_stores(struct draft *d, const struct report *r);
void rule_bank_conflicts(struct draft *d, const struct report *r);
void rule_barrier_wait(struct draft *d, const struct report *r);
void draft_add_stalls(struct draft *d, const struct summary_row *row); /* its top reason, if any */
bool draft_waits_elsewhere(const struct draft *d, const struct summary_row *row);

/* rules_clocks.c */
void rule_power_limit(struct draft *d, const struct report *r);
void rule_thermal_limit(struct draft *d, const struct report *r);

/* rules_notes.c */
void rule_overlap_slowdown(struct draft *d, const struct report *r);
void rule_near_limit(struct draft *d, const struct report *r);
void rule_top_kernel(struct draft *d, const struct report *r);
