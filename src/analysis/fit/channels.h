/*
 * channels.h: what is fitted. Each work counter is a channel; but where one counter includes
 * another, as sectors include hits, its channel is the rest, so that no part exceeds its whole.
 */
#pragma once
#include "base/macros.h"
#include "base/vec.h"
#include "recording/records.h"

#define NO_CHANNEL (-1)
#define SECTOR_BYTES 32

/* Values past any hardware's range count as not read; they would overflow single precision. */
static inline bool is_count(double value)
{
	return value > -0x1p64 && value < 0x1p64;
}

struct clock_age;

struct fit_setup {
	/* Bounds and caveats go by the names dram_read_bytes, dram_write_bytes and l2_sectors. */
	const struct counter_record *counters;
	size_t n_counters;
	int64_t peak_dram_bytes_per_s;	    /* bounds what a launch can do; 0 if unknown */
	int64_t l2_bytes;		    /* 0 if unknown */
	int tracing_instructions;	    /* that tracing makes each thread of a kernel run */
	size_t threads;			    /* that the solver may use; 0 means 1 */
	const struct clock_age *clock_ages; /* that an import was given; borrowed */
	size_t n_clock_ages;
};

struct channel {
	size_t counter;
	int per_hit;			  /* what it grows by when an L2 hit becomes a miss */
	float most_per_ns, most_per_byte; /* of a launch's time, and of its traffic; or infinite */
	int part, whole;		  /* the channel that it includes, and that includes it */
	float prefetch_per_ns;		  /* what reading DRAM at its peak adds to its counter */
	float tracing_per_warp, tracing_per_thread; /* what tracing a kernel adds to it */
};

struct channels {
	VEC(struct channel) list;
	int dram_read, dram_write, l2_hits, l2_misses; /* each may be NO_CHANNEL */
};

int channels_init(struct channels *c, const struct fit_setup *setup); /* 0 or -ENOMEM */
void channels_free(struct channels *c);

/* The most that launches of this much time and traffic can count. */
static inline float channel_most(const struct channel *c, float ns, float bytes)
{
	return MIN(c->most_per_ns * ns, c->most_per_byte * bytes);
}

/* A channel's count in a sample: not negative, and NaN if its counter was not read. */
double channels_count(const struct channels *c, size_t channel, const double *values);
