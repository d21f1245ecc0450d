/* reduce.h: from one GPU's launches and samples to its sums. Calls share nothing but the job. */
#pragma once
#include "report/summary/sums.h"

struct reduction {
	const struct summary_request *request;
	struct span extent;
	int cores; /* for this GPU */
	/* Threads call it at once. The shares of one GPU add up to at most 1. */
	void (*advance)(void *context, double share);
	void *context;
};

/* `out` brings the job and is otherwise empty. */
int reduce_gpu(struct sums *out, const struct reduction *how, int gpu, struct error *err);
