/*
 * clock_drift.h: how far each process's launch times have run from the samples' times.
 *
 * Both are the GPU's 32 ns ticks, but CUPTI scales them to host time in each process, by a rate
 * that it calibrates when it is attached and every 4 s after. The first rate is off by up to
 * 3 ppm, so launch times run off by up to 12 us and then jump back. A rate shows in what the steps
 * between times leave over from whole ticks, so times alone reveal the drift, in imports too.
 */
#pragma once
#include "analysis/common/timeline.h"
#include "base/vec.h"

/* Successive times of one clock. Its rate is rest_ns / ns. */
struct tick_sum {
	int64_t from_ns, to_ns;
	double ns, rest_ns; /* of the steps that were short enough to count their ticks */
	uint32_t breaks;    /* steps that were not */
	uint32_t misses;    /* steps that were no whole number of ticks */
	bool after_miss;    /* one of those came just before it */
};

/* The time under one calibration. The clocks agree at anchor_ns, and part at `rate` from there. */
struct drift_span {
	int64_t from_ns, to_ns, anchor_ns;
	double rate;
	double error_ns,
		rate_error; /* how far the offset at the anchor, and the rate, may be off */
};

struct process_clock {
	VEC(struct drift_span) spans; /* in order */

	/* Until clock_drift_finish. */
	VEC(struct tick_sum) blocks;
	struct tick_sum block;
	uint64_t hits, misses;	/* steps on the ticks, and off them */
	double rate, tolerance; /* what the next step's rate is expected to be; 0 before any */
};

struct clock_drift {
	VEC(struct process_clock) processes;
};

struct clock_offset {
	int64_t ns;	/* add it to a sample's time to get the process's */
	float error_ns; /* NaN, with no offset, where the clocks could not be aligned */
};

/* At `time_ns`, a process's clock had run for `age_ns` since a calibration. */
struct clock_age {
	int64_t time_ns, age_ns;
	int64_t error_ns; /* of the span's offset at its anchor */
	uint32_t process;
};

/* Show a zeroed one every launch, in order. Returns 0 or -ENOMEM. */
int clock_drift_add(struct clock_drift *d, const struct timeline_launch *launch);

/* Finds the spans. If the launch times lie on ticks, it takes a pass over the samples alone. */
int clock_drift_finish(struct clock_drift *d, const struct timeline *timeline, struct error *err);
void clock_drift_free(struct clock_drift *d);

/* The offset at the end of a sample. */
struct clock_offset clock_drift_at(const struct clock_drift *d, uint32_t process,
				   const struct timeline_sample *sample);

/*
 * The times of a stretch that lies between two calibrations do not tell when the first was. So an
 * export gives each launch's age, which is 0 if unknown, and its import is told of it.
 */
struct clock_age clock_drift_age(const struct clock_drift *d, uint32_t process, int64_t time_ns);
void clock_drift_set_age(struct clock_drift *d, struct clock_age age);
