/*
 * pace.h: how fast one GPU got its work done over time, from the counters alone. A program that
 * repeats itself does the same work in each step, traced or not, so its pace is that of its steps.
 *
 * Work is DRAM traffic, to which a kernel that spins in a wait adds nothing. On a GPU with hardly
 * any, it is instructions.
 */
#pragma once
#include "job/job.h"

struct summary;

struct pace_bin {
	float work;
	float covered_ns; /* by samples of the job's own work */
};

/* Zeroed is empty. */
struct pace {
	int64_t start_ns, bin_ns;
	int64_t sample_ns; /* the mean length of a sample */
	double sampled_ns;
	/* Tracing adds instructions, and it and the driver a little DRAM traffic: this is far more.
	 */
	bool is_programs_own;
	VEC(struct pace_bin) bins;
};

/* Over the summary's span. It stays empty if neither kind of work was sampled. */
int pace_read(struct pace *out, const struct summary *s, int gpu, struct error *err);
void pace_free(struct pace *p);

/*
 * Work a nanosecond, or NaN if too little of the span was sampled. The middle of the span weighs
 * most, so that it does not matter where in a step the span begins and ends.
 */
double pace_within(const struct pace *p, struct span span);

/* The same with all of the span alike, for work that is not steady. NaN without a sample. */
double pace_mean(const struct pace *p, struct span span);
