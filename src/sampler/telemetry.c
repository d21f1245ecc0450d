#include "sampler/telemetry.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "metrics/metrics.h"

#define GPM_STEP (1.0 / 64) /* finer than GPM is exact, and short in binary */

/* A reading stands for all the time since the last, so short work needs them often. */
#define LONGEST_INTERVAL_NS NS_PER_S
#define FEWEST_READINGS 4 /* in a stretch of work */

static const char *const plain_names[NVML_VALUES] = {
	[NVML_VALUE_ENERGY_MJ] = COUNTER_ENERGY,
	[NVML_VALUE_POWER_W] = COUNTER_POWER,
	[NVML_VALUE_SM_MHZ] = COUNTER_SM_CLOCK,
	[NVML_VALUE_MEMORY_MHZ] = COUNTER_MEMORY_CLOCK,
	[NVML_VALUE_CELSIUS] = COUNTER_TEMPERATURE,
	[NVML_VALUE_THROTTLE_POWER] = COUNTER_THROTTLE_POWER,
	[NVML_VALUE_THROTTLE_HEAT] = COUNTER_THROTTLE_HEAT,
	[NVML_VALUE_THROTTLE_OTHER] = COUNTER_THROTTLE_OTHER,
	[NVML_VALUE_GPU_BUSY_PCT] = COUNTER_GPU_BUSY,
	[NVML_VALUE_MEMORY_BUSY_PCT] = COUNTER_MEMORY_BUSY,
};

static const char *const coarse_names[GPM_VALUES] = {
	[GPM_DRAM_PCT] = COUNTER_GPM_DRAM,
	[GPM_SM_PCT] = COUNTER_GPM_SM,
	[GPM_TENSOR_PCT] = COUNTER_GPM_TENSOR,
	[GPM_OCCUPANCY_PCT] = COUNTER_GPM_OCCUPANCY,
	[GPM_FP16_PCT] = "gpm_fp16_pct",
	[GPM_FP32_PCT] = "gpm_fp32_pct",
	[GPM_FP64_PCT] = "gpm_fp64_pct",
	[GPM_PCIE_RX_MIB_S] = "gpm_pcie_rx_rate",
	[GPM_PCIE_TX_MIB_S] = "gpm_pcie_tx_rate",
	[GPM_NVLINK_RX_MIB_S] = "gpm_nvlink_rx_rate",
	[GPM_NVLINK_TX_MIB_S] = "gpm_nvlink_tx_rate",
};

static struct series describe(enum sample_source source, const char *const *names,
			      struct counter_record *counters, size_t count)
{
	for (size_t i = 0; i < count; i++)
		counters[i] = counter_describe(names[i]);
	return (struct series){ .generation = 1,
				.source = source,
				.interval_ns = TELEMETRY_INTERVAL_NS,
				.counters = counters,
				.count = count };
}

void telemetry_start(struct telemetry *t, struct nvml_gpu *gpu, struct outlet *outlet)
{
	if (t->gpu)
		return;
	*t = (struct telemetry){ .gpu = gpu, .outlet = outlet };
	t->plain = describe(SOURCE_NVML, plain_names, t->plain_counters, NVML_VALUES);
	t->coarse = describe(SOURCE_GPM, coarse_names, t->coarse_counters, GPM_VALUES);
}

bool telemetry_spare(struct telemetry *t, bool may)
{
	int64_t most_ns = may ? MIN(t->busy_ns / FEWEST_READINGS, LONGEST_INTERVAL_NS) : 0;
	int64_t interval_ns = TELEMETRY_INTERVAL_NS;

	while (2 * interval_ns <= most_ns)
		interval_ns *= 2;
	t->plain.generation += t->plain.interval_ns != interval_ns;
	t->plain.interval_ns = interval_ns;
	return interval_ns > TELEMETRY_INTERVAL_NS;
}

int telemetry_add_gpm(struct telemetry *t, struct error *err)
{
	int rc;

	if (t->gpm)
		return 0;
	rc = gpm_open(&t->gpm, t->gpu, err);
	t->coarse_ns = clock_monotonic_ns();
	return rc;
}

void telemetry_drop_gpm(struct telemetry *t)
{
	gpm_close(t->gpm);
	t->gpm = NULL;
}

void telemetry_stop(struct telemetry *t)
{
	telemetry_drop_gpm(t);
	t->gpu = NULL;
}

static void read_plain(struct telemetry *t, int64_t now_ns)
{
	double values[NVML_VALUES], total_mj;

	nvml_read(t->gpu, values);
	total_mj = values[NVML_VALUE_ENERGY_MJ];
	values[NVML_VALUE_ENERGY_MJ] = total_mj >= t->energy_mj ? total_mj - t->energy_mj : NAN;
	if (t->plain_ns) {
		t->outlet->take(t->outlet->context, &t->plain, t->plain_ns, now_ns, values);
		t->busy_ns =
			values[NVML_VALUE_GPU_BUSY_PCT] > 0 ? t->busy_ns + now_ns - t->plain_ns : 0;
	}
	t->energy_mj = total_mj;
	t->plain_ns = now_ns;
}

static void read_coarse(struct telemetry *t)
{
	int64_t start_ns = t->coarse_ns;
	double values[GPM_VALUES];
	struct error err;

	if (gpm_read(t->gpm, values, &err) < 0) {
		outlet_notice(t->outlet, "NVML's GPM has failed (%s); only utilization is left",
			      err.text);
		telemetry_drop_gpm(t);
		return;
	}
	t->coarse_ns = clock_monotonic_ns();
	for (int i = 0; i < GPM_VALUES; i++)
		values[i] = round(values[i] / GPM_STEP) * GPM_STEP;
	t->outlet->take(t->outlet->context, &t->coarse, start_ns, t->coarse_ns, values);
}

void telemetry_tick(struct telemetry *t, int64_t wanted_ns)
{
	int64_t now_ns = clock_monotonic_ns();
	int64_t gpm_wait_ns = t->coarse_ns < wanted_ns ? GPM_SHORTEST_NS : TELEMETRY_INTERVAL_NS;

	if (t->gpu && (t->plain_ns < wanted_ns || now_ns >= t->plain_ns + t->plain.interval_ns))
		read_plain(t, now_ns);
	if (t->gpm && now_ns >= t->coarse_ns + gpm_wait_ns)
		read_coarse(t);
}

int64_t telemetry_reached_ns(const struct telemetry *t)
{
	if (!t->gpu)
		return INT64_MAX;
	return t->gpm ? MIN(t->plain_ns, t->coarse_ns) : t->plain_ns;
}

int64_t telemetry_due_ns(const struct telemetry *t)
{
	int64_t plain_ns = t->gpu ? t->plain_ns + t->plain.interval_ns : INT64_MAX;

	return t->gpm ? MIN(plain_ns, t->coarse_ns + TELEMETRY_INTERVAL_NS) : plain_ns;
}
