/*
 * slow_steps.h: where a recording under --keep lost the most time, traced or not.
 *
 * The counters' work is cut into pieces of one step's worth, and the time that each piece took is
 * that of a step. Slow steps that follow each other are one episode. Work that does not repeat is
 * cut into pieces of a fixed usual length instead.
 */
#pragma once
#include "job/job.h"

struct report;

#define SLOW_STEPS_MOST 5

enum slow_reading {
	SLOW_DRAM,	   /* bytes a second */
	SLOW_INSTRUCTIONS, /* a second */
	SLOW_SM_CLOCK,
	SLOW_POWER,
	SLOW_TEMPERATURE,
	SLOW_POWER_LIMIT, /* % of the time */
	SLOW_HEAT_LIMIT,
	SLOW_READINGS
};

struct slow_episode {
	int gpu;
	struct span span;
	struct span searched; /* on its GPU: the kept time without start-up and teardown */
	double steps;
	double lost_ns;	    /* beyond the usual time of its steps */
	int64_t stall_ns;   /* its longest stretch without work */
	bool is_unfinished; /* the recording ends in it */
	double traced_share;
	double readings[SLOW_READINGS]; /* means over its time; NaN if not read */
};

struct slow_steps {
	double usual_ns; /* of a step, or of a piece if `has_step` is false; 0 without counters */
	bool has_step;
	double sampled_ns;   /* on the GPU with the most; a pause between windows is none of it */
	int64_t teardown_ns; /* before a good end, with all of the GPUs idle; it is not searched */
	double usual_readings[SLOW_READINGS]; /* of the first episode's GPU, outside the episodes */
	size_t gpus;			      /* that were looked at */
	struct slow_episode list[SLOW_STEPS_MOST]; /* most time lost first */
	size_t count;
};

/* From the report's summary, steps and cost. *out is NULL for a job without --keep; free it. */
int slow_steps_build(struct slow_steps **out, const struct report *r, struct error *err);
