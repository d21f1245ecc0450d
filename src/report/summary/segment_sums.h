/* segment_sums.h: from the tallies of one segment of one GPU to the sums' tables. */
#pragma once
#include "report/per_gpu/gpu_fit.h"
#include "report/summary/sums.h"

/* One segment's fits, and what each gave when it was applied. */
struct applied_segment {
	struct gpu_fit *fit;
	struct attribution attributions[GPU_FIT_SOURCES];
	struct summary_bin chart[SUMMARY_CHART_BINS];
};

/* Adds it to `out` and `figures`, and uses its attributions up. Returns 0 or -ENOMEM. */
int segment_sums_add(struct sums *out, const struct summary_request *request,
		     struct applied_segment *segment, struct summary_gpu *figures);
