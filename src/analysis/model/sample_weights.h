/*
 * sample_weights.h: walks the samples, and tells for each which parts of which launches lie in it.
 * These parts, as weights of their classes' terms, are one row of the fit's matrix. The fit and
 * its application both use this walk, so they cannot disagree about a weight.
 *
 * Over all the samples that a launch spans, the weights of its TERM_WORK add up to 1, and those of
 * TERM_PACE and TERM_KNOT to 0: they move work between samples without changing its sum.
 */
#pragma once
#include "analysis/model/model.h"

/* All that the launches of one accumulator did within one sample. */
struct piece {
	uint32_t accumulator, class_id;
	double ns, launches; /* a launch that is partly inside counts in part */
	float beside_ns, sliced_ns;
	float cut; /* how unsure it is, in launches, what was done before the sample's end */
	uint32_t n_weights;
	float weights[MAX_TERMS]; /* of the class's first terms; the others have none */
};

/* Names the accumulator of a launch, a small dense number. One accumulator holds only one class. */
typedef int accumulator_fn(void *context, const struct running_launch *f, uint32_t class_id,
			   uint32_t *accumulator, struct error *err);

struct sample_weights {
	/* Set by sample_weights_next. */
	struct timeline_sample sample;
	int64_t from_ns, to_ns; /* its start and end on the launches' clock */
	float clock_error_ns;	/* of those; NaN if the clocks could not be aligned */
	VEC(struct piece) pieces;
	int64_t busy_ns; /* of the sample, with any launch running */
	bool joined;	 /* it begins where the one before ended */

	/*
	 * The caller may set it, if there is a model. It sees each sample first, with only `sample`
	 * and `joined` set. One that it refuses is passed over, and so are most of its launches.
	 */
	bool (*wants)(void *context);

	const struct model *model; /* NULL: pieces have no class and no weights */
	accumulator_fn *accumulator_of;
	void *context;
	struct concurrency concurrency;
	struct running_launch *waiting; /* the next launch, read but not begun */
	const struct timeline_sample *next, *end;
	bool drained;
	int64_t busy_until_ns;
	uint32_t process;	      /* on whose clock to_ns is */
	VEC(struct open_launch) open; /* launches that reach beyond the last sample */
	VEC(uint32_t) places;	      /* by accumulator: where its piece may be */
};

/* Close it also after a failure. `accumulator_of` sees every launch once, in order. */
int sample_weights_open(struct sample_weights *c, const struct timeline *timeline,
			const struct model *model, accumulator_fn *accumulator_of, void *context,
			struct error *err);
void sample_weights_close(struct sample_weights *c);

/*
 * Returns 1 with the next sample, 0 when all samples and launches are through, or -errno. Launches
 * in a long gap pass a few at a time, with empty samples that are both untraced and outside.
 */
int sample_weights_next(struct sample_weights *c, struct error *err);
