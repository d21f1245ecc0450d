/* comparison.h: measures the slowdown of tracing, from the pace on either side of its edges. */
#pragma once
#include "metrics/overhead.h"
#include "report/cost/pace.h"

/* A part of a process's recorded time. */
struct stretch {
	struct span span;
	bool traced;
	bool attached; /* untraced, but CUPTI stayed in the process */
};

struct comparison {
	int64_t count;		  /* pairs of a traced and an untraced piece */
	struct interval slowdown; /* their median, with its 90% interval; NaN from too few */
};

/* `stretches` are in order. `step_ns` is the length of a step, or 0. Returns 0 or -ENOMEM. */
int comparison_make(struct comparison *out, const struct pace *pace,
		    const struct stretch *stretches, size_t count, double step_ns);

/* The shortest time whose pace is that of whole steps. */
double comparison_piece_ns(const struct pace *pace, double step_ns);
