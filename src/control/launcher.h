/* launcher.h: what Slurm, MPI or torchrun says about this process, from its environment. */
#pragma once
#include <stdbool.h>

struct placement {
	const char *launcher; /* the innermost one, or NULL */
	int rank, local_rank; /* -1 if unknown */
	int world_size;	      /* 0 if unknown */
	char job[200];	      /* the same on all ranks of one launch; "" without a launcher */
	bool job_repeats;     /* the next launch may well have the same `job` */
};

void launcher_detect(struct placement *out);
