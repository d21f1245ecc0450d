/*
 * channels.h: what is fitted. Each work counter is a channel; but where one counter includes
 * another, as sectors include hits, its channel is the rest, so that no part exceeds its whole.
 */
#pragma once
#include "analysis/attribution.h"

#define NO_CHANNEL (-1)

struct channel {
	size_t counter;
	int part, whole; /* the channel that it includes, and that includes it */
};

struct channels {
	VEC(struct channel) list;
};

int channels_init(struct channels *c, const struct attribution_setup *setup); /* 0 or -ENOMEM */
void channels_free(struct channels *c);

/* The channel of the work counter with that name, or NO_CHANNEL. */
int channels_find(const struct channels *c, const struct attribution_setup *setup,
		  const char *name);

/* A channel's count in a sample: not negative, and NaN if its counter was not read. */
double channels_count(const struct channels *c, size_t channel, const double *values);
