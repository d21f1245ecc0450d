/* each_fit.h: the fits behind a summary, GPU by GPU and segment by segment. */
#pragma once
#include "report/per_gpu/gpu_fit.h"

struct summary;

/*
 * Those that the summary did not keep are solved again, and last for one visit. Up to `at_once`
 * threads visit them; with 1, the caller's own does, in order.
 */
int each_fit(const struct summary *s, int at_once,
	     int (*visit)(void *context, struct gpu_fit *fit, struct error *err), void *context,
	     struct error *err);
