#include "output/common/columns.h"

#include "base/macros.h"
#include "metrics/metrics.h"
#include "report/each_launch.h"

#define DRAM_CAVEATS (CAVEAT_IN_L2 | CAVEAT_WRITE_BACK | CAVEAT_WRITES_LATER)
#define IN_PM_TABLES (IN_TERM_PM | IN_VIEW | IN_HTML)

/* Every output keeps this order. The terminal has room for the first TERM_MAX_FIGURES of a set. */
static const struct default_column columns[] = {
	{ METRIC_DRAM_READ, IN_PM_TABLES, "Read", "GB/s", 1e-9, DRAM_CAVEATS },
	{ METRIC_DRAM_WRITE, IN_PM_TABLES, "Write", "GB/s", 1e-9, DRAM_CAVEATS },
	{ METRIC_DRAM_PEAK, IN_PM_TABLES | IN_PERFETTO, "DRAM", "peak%", 1, 0 },
	{ METRIC_L2, IN_PM_TABLES, "L2", "GB/s", 1e-9, 0 },
	{ METRIC_L2_HIT_RATE, IN_PM_TABLES | IN_PERFETTO, "L2", "hit%", 1, 0 },
	{ METRIC_SM_ACTIVE, IN_PERFETTO, "SM", "use%", 1, 0 },
	{ METRIC_TENSOR, IN_PM_TABLES | IN_PERFETTO, "Tensor", "use%", 1, 0 },
	{ METRIC_OCCUPANCY, IN_PERFETTO, "Warps", "use%", 1, 0 },

	{ COUNTER_GPM_DRAM, IN_TERM_GPM | IN_VIEW | IN_HTML, "DRAM", "peak%", 1, 0 },
	{ COUNTER_GPM_SM, IN_TERM_GPM | IN_VIEW, "SM", "use%", 1, 0 },
	{ COUNTER_GPM_OCCUPANCY, IN_TERM_GPM, "Warps", "use%", 1, 0 },
	{ COUNTER_GPM_TENSOR, IN_TERM_GPM | IN_VIEW | IN_HTML, "Tensor", "use%", 1, 0 },

	{ COUNTER_GPU_BUSY, IN_TERM_NVML, "GPU", "busy%", 1, 0 },
	{ COUNTER_MEMORY_BUSY, IN_TERM_NVML, "Memory", "busy%", 1, 0 },
	{ COUNTER_POWER, IN_TERM_NVML, "Power", "W", 1, 0 },
};

_Static_assert(ARRAY_SIZE(columns) <= DEFAULT_COLUMNS_MAX, "outputs size their arrays by this");

const struct default_column *default_column_next(enum column_output output,
						 const struct default_column *previous)
{
	for (size_t i = previous ? (size_t)(previous - columns) + 1 : 0; i < ARRAY_SIZE(columns);
	     i++)
		if (columns[i].outputs & output)
			return &columns[i];
	return NULL;
}

struct launch_row launch_row_of(const struct job *job, const struct share *share)
{
	const struct job_process *process = &job->processes.at[share->process];
	struct launch_row row = {
		.launch = *share->launch,
		.shape = *share->shape,
		.blocks = share->row->blocks,
		.waiting_ns = share->row->tally.waits.waiting_ns,
		.clock_age_ns = share->clock_age_ns,
		.clock_error_ns = share->clock_error_ns,
		.rank = process->rank,
		.pid = process->pid,
		.host = job->hosts.at[process->host].name,
	};

	row.launch.start_ns = share->start_ns;
	row.launch.end_ns = share->end_ns;
	row.shape.gpu = job->gpus.at[share->gpu].label;
	return row;
}
