/*
 * attribution.h: applies a fit (fit.h) to one GPU's timeline, in a single pass.
 *
 * The fit supplies only proportions. What each sample measured is divided among the launches that
 * ran in it, in proportion to what the fit expects of them, so the shares and the unattributed
 * rest always add up to the measured total. Each rival model divides the sample in its own way,
 * and the differences from the best model give the intervals.
 *
 * A launch's share depends only on the fit and on the samples that it ran in. It is therefore the
 * same whichever other launches the caller asks for. Memory does not grow with the number of
 * launches.
 */
#pragma once
#include "analysis/common/tally.h"
#include "analysis/common/timeline.h"
#include "analysis/model/inseparable.h"
#include "base/vec.h"
#include "recording/records.h"

struct fit;

struct attribution_setup {
	bool overlap; /* fill `pairs` and `overlap_groups` */

	/*
	 * If set, called for every launch, with the tally of that launch alone
	 * (its `durations` empty). Launches come in the order of the timeline, but one that
	 * outlasts 65,536 later ones comes when it ends. A negative return ends the run.
	 */
	int (*each_launch)(void *context, const struct timeline_launch *launch,
			   const struct tally *tally, struct error *err);
	void *context;
};

/* Of a COUNTER_WORK, the groups' totals + unattributed = total. Of others, all is unattributed. */
struct counter_total {
	double total; /* of a gauge, level times nanoseconds */
	double unattributed;
	int64_t covered_ns; /* length of the samples that had it */
};

/* Launches of two rows of one process ran at the same time. a <= b. */
struct row_pair {
	uint32_t a, b;
	int64_t together_ns;
};

/* The launches of a row that had the same partners for most of their time. */
struct overlap_group {
	uint32_t row;
	VEC(uint32_t) names; /* ascending; none: alone */
	struct tally tally;
};

struct attribution {
	/* By group id. An id that no launch had is empty, or past the end. */
	VEC(struct tally) groups;
	VEC(struct counter_total) totals;
	VEC(struct row_pair) pairs;		  /* of launches in a group */
	VEC(struct overlap_group) overlap_groups; /* the same */
};

/*
 * Fills *out, to be freed also after a failure. The timeline must yield the launches and samples
 * that `fit` was solved on; their groups and SAMPLE_OUTSIDE may differ.
 */
int attribution_apply(struct attribution *out, const struct fit *fit,
		      const struct attribution_setup *setup, const struct timeline *timeline,
		      struct error *err);
void attribution_free(struct attribution *a);
