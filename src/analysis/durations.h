/* durations.h: a mergeable histogram of durations, in bins under 1% wide. A zeroed one is empty. */
#pragma once
#include <stdint.h>

struct durations {
	int64_t count, min_ns, max_ns;
	double sum_squares; /* ns squared, for the standard deviation */
	uint32_t first_bin, n_bins;
	uint64_t *bins;
};

/* Both return 0 or -ENOMEM. */
int durations_add(struct durations *d, int64_t ns);
int durations_merge(struct durations *sum, const struct durations *more);
void durations_free(struct durations *d);

/* The duration that `share` (0.5, 0.99) of the launches do not exceed. NaN when empty. */
double durations_quantile(const struct durations *d, double share);
