/* telemetry.h: NVML's readings beside the counters, and its GPM in their place. */
#pragma once
#include <stdbool.h>

#include "nvidia/nvml.h"
#include "sampler/outlet.h"

/* Zeroed is stopped. Times are monotonic. */
struct telemetry {
	struct nvml_gpu *gpu;
	struct outlet *outlet;
	struct gpm *gpm;
	struct series plain, coarse;
	struct counter_record plain_counters[NVML_VALUES], coarse_counters[GPM_VALUES];
	int64_t plain_ns, coarse_ns; /* of the last readings; 0 before the first */
	int64_t busy_ns;	     /* for which every reading has found the GPU at work */
	double energy_mj;
};

void telemetry_start(struct telemetry *t, struct nvml_gpu *gpu, struct outlet *outlet);

/* A round of plain readings takes up to 9 ms, so long work `may` space them out. True if it has. */
bool telemetry_spare(struct telemetry *t, bool may);

int telemetry_add_gpm(struct telemetry *t, struct error *err);
void telemetry_drop_gpm(struct telemetry *t);
void telemetry_stop(struct telemetry *t);

/* Reads what is due, and as soon as it can whatever was last read before `wanted_ns`. */
void telemetry_tick(struct telemetry *t, int64_t wanted_ns);
int64_t telemetry_due_ns(const struct telemetry *t);
int64_t telemetry_reached_ns(const struct telemetry *t); /* INT64_MAX when stopped */

#define TELEMETRY_INTERVAL_NS 250000000
