/*
 * simulator.h: timelines whose answers are known. Streams repeat their kernels; kernels slow each
 * other, work at an uneven pace and vary from launch to launch, in forms unlike the fitted model's.
 */
#pragma once
#include "analysis/attribution/attribution.h"
#include "analysis/fit/fit.h"

enum sim_counter {
	SIM_READ,
	SIM_WRITE,
	SIM_SECTORS,
	SIM_HITS,
	SIM_ACTIVE,
	SIM_POWER,
	SIM_COUNTERS
};

#define SIM_WORK_COUNTERS (SIM_HITS + 1)
#define SIM_MAX_STREAMS 4
#define SIM_MAX_KERNELS 64
#define SIM_L2_BYTES 50e6
#define SIM_WATTS 300.0

/* Its place in sim.kernels is its name, row, variant and group. */
struct sim_kernel {
	int stream;
	double ns, read, written; /* alone; bytes that reach DRAM */
	double cached;		  /* bytes read from L2, unless a kernel that `evicts` runs too */
	double pressure;	  /* others take this much longer beside it, as a share */
	double skew;		  /* -1 to 1: how much of its work it does early */
	double pause_ns;	  /* its stream then waits for a random time up to this */
	bool evicts;
};

struct sim_truth {
	double counts[SIM_WORK_COUNTERS];
};

struct sim {
	/* The scene. */
	uint64_t seed;
	struct sim_kernel kernels[SIM_MAX_KERNELS];
	size_t n_kernels;
	int64_t interval_ns, length_ns;
	double jitter;	 /* of each launch's duration and work, as a share */
	bool lockstep;	 /* the streams wait for each other before each round */
	bool write_back; /* written bytes stay in L2 until other traffic pushes them out */

	/* What sim_play makes of it. A test may change these before sim_attribute. */
	VEC(struct timeline_launch) launches; /* `tag` is the place in `truths` */
	VEC(struct sim_truth) truths;
	VEC(struct timeline_sample) samples;
	double (*values)[SIM_COUNTERS];

	struct fit_setup fit_setup;
	struct fit fit;
	struct attribution_setup setup;
	struct attribution result;
	size_t first_launch; /* earlier ones are left out */
	size_t batch, next_launch, next_sample, passes, skipped_launches;
};

double sim_random(uint64_t *seed, double low, double high);

/* Adds a random program for each of `streams`. */
void sim_invent(struct sim *s, int streams, int kernels_each);
void sim_play(struct sim *s);
/*
 * Gives the times as CUPTI would: whole ticks of the GPU, scaled to a host clock that runs faster
 * by `rate`. For the first 4 s, each process's launches run faster still, by its entry of `errors`.
 */
void sim_time_in_ticks(struct sim *s, double rate, const double *errors);
/* Replaces s->result. */
int sim_attribute(struct sim *s, struct error *err);
void sim_free(struct sim *s);

/* The true mean over the kernel's launches. */
double sim_per_launch(const struct sim *s, size_t kernel, enum sim_counter counter);
