/*
 * launch_stats.h: the fit's first pass, which reads launch times alone. For each variant it makes
 * a histogram of durations. Each bin also keeps a bounded reservoir of launches that overlapped
 * others, from which model_slowdown.c learns how much partners slow them.
 */
#pragma once
#include "analysis/model/clock_drift.h"
#include "analysis/model/contexts.h"
#include "analysis/model/lockstep.h"

#define MODEL_MAX_CLASSES 100000
#define STATS_BIN_BITS 3 /* eight bins of duration to an octave, each about 9% wide */
#define RESERVOIR_SIZE 1024

struct row_time {
	uint32_t row;
	float ns;
};

/* A launch that had partners, and how long each of their rows ran beside it. */
struct overlapped_launch {
	float ns;
	uint32_t n;
	struct row_time *times;
};

struct stats_bin {
	double launches, ns, beside_ns;
	double blocks, warps, threads;
	double lone_squares;			 /* ns squared, of those without partners */
	double overlapped, overlapped_ns;	 /* the part of them that had partners */
	VEC(struct overlapped_launch) reservoir; /* an even sample of that part */
	struct contexts contexts; /* of those without partners; the model keeps the ones that it
				     splits off */
	uint32_t class_id;	  /* set by the model */
};

struct stats_variant {
	uint32_t name, row, first_bin;
	int64_t most_bytes;
	VEC(struct stats_bin) bins;
};

struct stats_row {
	double ns;
	uint64_t launches;
	float pressure;	   /* set by the model: the share of their pace that it takes from others */
	uint32_t place;	   /* scratch */
	uint32_t follower; /* the other row that last came next, or NO_ROW */
};

struct launch_time {
	int64_t start_ns, end_ns;
};

struct launch_stats {
	VEC(struct stats_variant) variants; /* by the driver's id */
	VEC(uint32_t) order; /* the variants as they first came, so that ids change no result */
	VEC(struct stats_row) rows;
	struct lockstep lockstep;
	struct clock_drift drift;
	/*
	 * By start, the first few launches of each bin and context, and the first few pauses of
	 * each length: where rare classes and idle samples can be found.
	 */
	VEC(struct launch_time) firsts;
	uint64_t pauses[64]; /* so far, by the leading zeros of their length */
	int64_t longest_ns;
	size_t kept_launches, row_times; /* kept in all bins */
};

/* Fills *s, which starts zeroed and is to be freed also after a failure. */
int launch_stats_run(struct launch_stats *s, const struct timeline *timeline, struct error *err);
/* Frees the reservoirs, `firsts` and the lockstep tables, which a solved fit no longer needs. */
void launch_stats_trim(struct launch_stats *s);
void launch_stats_free(struct launch_stats *s);
