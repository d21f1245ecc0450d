/*
 * gpu_fit.h: all that is worked out once for one segment (segments.h) of one GPU: which samples can
 * be trusted, the ids of its launches, and a fit for each source of samples. The summary applies it
 * to get its rows, and each_launch.h applies it again to get single launches.
 *
 * The fits depend on the segment alone. The selection decides only which launches and samples are
 * counted when they are applied. Where two segments meet, a launch is counted in the one in which
 * it starts, and a sample is divided by the fit of the one that holds its middle. Sums over
 * segments therefore count everything once.
 */
#pragma once
#include "analysis/attribution/attribution.h"
#include "analysis/fit/fit.h"
#include "report/per_gpu/gpu_timeline.h"

#define GPU_FIT_SOURCES 2

struct gpu_fit_request {
	const struct job *job;
	int gpu;
	struct span selection, segment;
	const struct grouping *by; /* what sets launches apart besides their shape; may be NULL */
	int cores;		   /* that it may keep busy */

	/* If set, it is told of each step of the work. Solving and one application make 1. */
	void (*advance)(void *context, double share);
	void *context;
};

struct source_fit {
	enum sample_source source;
	VEC(uint32_t) places; /* of its counters in the job's */
	struct counter_record *counters;
	VEC(struct clock_age) clock_ages;
	struct fit fit;
};

struct gpu_fit {
	struct gpu_fit_request request;
	struct gpu_checks *checks;
	bool owns_checks;
	struct launch_ids ids;	  /* with the bytes and NVML readings of the launches that count */
	struct mode_groups modes; /* likewise, once the finest fit has been applied */
	struct nvml_readings readings;
	int64_t launches, busy_ns; /* of the selection, within the segment */
	int64_t longest_ns;	   /* of all launches that were read */

	/* The finest comes first, and is there even if it has no counters. */
	struct source_fit sources[GPU_FIT_SOURCES];
	size_t n_sources;
};

/* Free *out also after a failure. */
int gpu_fit_solve(struct gpu_fit **out, const struct gpu_fit_request *request, struct error *err);
void gpu_fit_free(struct gpu_fit *f);	       /* accepts NULL */
size_t gpu_fit_bytes(const struct gpu_fit *f); /* roughly how much memory it holds */

/*
 * Applies the fit of one of f->sources to the selection. f->modes gives a launch's group.
 * If `chart` is set, the samples are added to it. Free *out also after a failure.
 */
struct chart;
int gpu_fit_apply(struct gpu_fit *f, const struct source_fit *source, bool overlap,
		  const struct chart *chart, struct attribution *out, struct error *err);

/*
 * The timeline for single launches of the finest source. A launch gets its share of every sample
 * that it ran in, also beyond the selection, so its figures are the same under any selection.
 * That holds only for those that start in `part`, as little else is read.
 */
struct gpu_timeline_setup gpu_fit_launch_timeline(struct gpu_fit *f, struct span part);

/* One GPU's fits that a summary has kept, like its segments. NULL where one was too large. */
struct gpu_fits {
	VEC(struct gpu_fit *) list;
	size_t bytes;
};

void gpu_fits_free(struct gpu_fits *fits); /* accepts NULL */
