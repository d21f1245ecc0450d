/*
 * fit_samples.h: the fit's second pass, which picks the samples that become equations. It keeps
 * all of a short run. Of a long one it keeps evenly spread stretches, and some more samples for
 * rare classes. A stretch is chosen by a hash of its number, so the choice is the same every time.
 * In a very long run, the launches between the stretches are skipped.
 */
#pragma once
#include "analysis/fit/channels.h"
#include "analysis/math/sparse_solver.h"
#include "analysis/model/model.h"

struct fit_sample {
	uint64_t number;	   /* rising; those of two samples that touch are 1 apart */
	uint32_t first, n, n_cuts; /* n entries of weights, then n_cuts of piece.cut by work term */
	float busy_ns, idle_ns;
	bool rare; /* kept for a class that had few samples */
	bool shared;
};

struct fit_samples {
	VEC(struct fit_sample) samples;
	VEC(struct entry) entries;
	VEC(double) counts;	/* for each sample, of each channel; NaN if not known */
	VEC(double) idle_rates; /* for each channel: its usual count per ns while nothing runs */
};

/* Fills *e, which starts zeroed and is to be freed also after a failure. */
int fit_samples_run(struct fit_samples *e, const struct timeline *timeline,
		    const struct model *model, const struct channels *channels, struct error *err);
void fit_samples_free(struct fit_samples *e);
