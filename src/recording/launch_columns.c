#include "recording/launch_columns.h"

#include "base/buf.h"
#include "recording/enum_names.h"

#define AT(field) offsetof(struct launch_row, field)
#define CSV_AND_SQLITE (IN_CSV_START | IN_SQLITE_START)
#define CSV_AND_PERFETTO (IN_CSV_END | IN_PERFETTO_DETAILS)
#define ALL_THREE (CSV_AND_SQLITE | IN_PERFETTO_DETAILS)

/*
 * Every export keeps this order, so a field that they place or name differently has two rows. A new
 * attribute is one row at the end, with IN_EVERY_EXPORT. nvprof's trace is not here, because nvprof
 * fixed its columns and units.
 */
const struct launch_column launch_columns[] = {
	{ "start_ns", AT(launch.start_ns), COLUMN_TIME, IN_CSV_START },
	{ "end_ns", AT(launch.end_ns), COLUMN_TIME, IN_CSV_START },
	{ "kind", AT(shape.kind), COLUMN_LAUNCH_KIND, IN_CSV_START },
	{ "stream", AT(shape.stream), COLUMN_INTEGER, IN_CSV_START },
	{ "blocks", AT(blocks), COLUMN_POSITIVE, IN_CSV_START | IN_PERFETTO_DETAILS },
	{ "bytes", AT(shape.bytes), COLUMN_POSITIVE, IN_CSV_START },
	{ "name", AT(shape.name), COLUMN_TEXT, IN_CSV_START },
	{ "gpu", AT(shape.gpu), COLUMN_TEXT, IN_CSV_START },
	{ "rank", AT(rank), COLUMN_RANK, IN_CSV_START },
	{ "pid", AT(pid), COLUMN_POSITIVE, IN_CSV_START },
	{ "host", AT(host), COLUMN_TEXT, IN_CSV_START },
	{ "context", AT(shape.context), COLUMN_POSITIVE, CSV_AND_SQLITE },
	{ "stream", AT(shape.stream), COLUMN_INTEGER, IN_SQLITE_START },
	{ "grid_x", AT(shape.grid_x), COLUMN_POSITIVE, CSV_AND_SQLITE },
	{ "grid_y", AT(shape.grid_y), COLUMN_POSITIVE, CSV_AND_SQLITE },
	{ "grid_z", AT(shape.grid_z), COLUMN_POSITIVE, CSV_AND_SQLITE },
	{ "block_x", AT(shape.block_x), COLUMN_POSITIVE, ALL_THREE },
	{ "block_y", AT(shape.block_y), COLUMN_BLOCK_SIDE, ALL_THREE },
	{ "block_z", AT(shape.block_z), COLUMN_BLOCK_SIDE, ALL_THREE },
	{ "registers", AT(shape.registers), COLUMN_POSITIVE, ALL_THREE },
	{ "static_shared_bytes", AT(shape.static_shared_bytes), COLUMN_SHARED_BYTES, ALL_THREE },
	{ "dynamic_shared_bytes", AT(shape.dynamic_shared_bytes), COLUMN_SHARED_BYTES, ALL_THREE },
	{ "bytes", AT(shape.bytes), COLUMN_POSITIVE, IN_SQLITE_START | IN_PERFETTO_DETAILS },
	{ "source_memory", AT(shape.source_memory), COLUMN_MEMORY_KIND, IN_CSV_START },
	{ "target_memory", AT(shape.target_memory), COLUMN_MEMORY_KIND, IN_CSV_START },
	{ "correlation", AT(launch.correlation), COLUMN_POSITIVE, IN_CSV_START },
	{ "graph", AT(shape.graph), COLUMN_POSITIVE, ALL_THREE },
	{ "correlation", AT(launch.correlation), COLUMN_POSITIVE, IN_SQLITE_START },
	{ "graph_node", AT(launch.graph_node), COLUMN_POSITIVE, IN_CSV_START },
	{ "range", AT(shape.range), COLUMN_PATH, IN_CSV_START | IN_PERFETTO_DETAILS },
	{ "nvtx_range", AT(shape.range), COLUMN_PATH, IN_SQLITE_START },
	{ "waiting_ns", AT(waiting_ns), COLUMN_INTEGER, IN_EVERY_EXPORT },
	{ "origin", AT(origin.number), COLUMN_POSITIVE, IN_SQLITE_END },
	{ "origin_file", AT(origin.file), COLUMN_TEXT, CSV_AND_PERFETTO },
	{ "origin_line", AT(origin.line), COLUMN_POSITIVE, CSV_AND_PERFETTO },
	{ "origin_function", AT(origin.function), COLUMN_TEXT, CSV_AND_PERFETTO },
	{ "origin_module", AT(origin.module), COLUMN_TEXT, CSV_AND_PERFETTO },
	{ "origin_operator", AT(origin.operator_name), COLUMN_TEXT, CSV_AND_PERFETTO },
	{ "origin_marks", AT(origin.marks), COLUMN_TEXT, CSV_AND_PERFETTO },
	{ "origin_id", AT(origin.id), COLUMN_TEXT, IN_CSV_END },
	{ "origin_stack", AT(origin.stack), COLUMN_TEXT, IN_CSV_END },
	{ "clock_age_ns", AT(clock_age_ns), COLUMN_POSITIVE, IN_CSV_END },
	{ "clock_error_ns", AT(clock_error_ns), COLUMN_POSITIVE, IN_CSV_END },
	{ 0 },
};

_Static_assert(ARRAY_SIZE(launch_columns) <= LAUNCH_COLUMNS_MAX, "the import sizes an array by it");

const struct device_column device_columns[] = {
	{ "gpu_sms", offsetof(struct device_record, sms) },
	{ "gpu_warps_per_sm", offsetof(struct device_record, warps_per_sm) },
	{ "gpu_clock_hz", offsetof(struct device_record, sm_clock_hz) },
	{ "gpu_l2_bytes", offsetof(struct device_record, l2_bytes) },
	{ "gpu_peak_dram_bytes_per_s", offsetof(struct device_record, peak_dram_bytes_per_s) },
	{ "gpu_compute_major", offsetof(struct device_record, compute_major) },
	{ "gpu_compute_minor", offsetof(struct device_record, compute_minor) },
};

static int64_t number_at(const void *record, size_t offset)
{
	return *(const int64_t *)((const char *)record + offset);
}

static const char *text_at(const void *record, size_t offset)
{
	const char *text = *(const char *const *)((const char *)record + offset);

	return text ? text : "";
}

bool launch_column_number(const struct launch_column *column, const struct launch_row *row,
			  int64_t *number)
{
	*number = number_at(row, column->offset);
	switch (column->type) {
	case COLUMN_TIME:
	case COLUMN_INTEGER:
		return true;
	case COLUMN_RANK:
		return *number >= 0;
	case COLUMN_SHARED_BYTES:
		return *number > 0 || row->shape.block_x > 0;
	default:
		return *number > 0;
	}
}

static const char *memory_word(int64_t kind)
{
	return kind > MEMORY_UNKNOWN && kind <= MEMORY_MANAGED ? memory_kind_words[kind] : "";
}

const char *launch_column_text(const struct launch_column *column, const struct launch_row *row,
			       struct buf *scratch)
{
	buf_clear(scratch);
	switch (column->type) {
	case COLUMN_LAUNCH_KIND:
		return enum_name_launch_kind(number_at(row, column->offset));
	case COLUMN_MEMORY_KIND:
		return memory_word(number_at(row, column->offset));
	case COLUMN_PATH:
		enum_name_add_range(scratch, text_at(row, column->offset));
		return buf_text(scratch);
	default:
		return text_at(row, column->offset);
	}
}

int64_t device_column_get(const struct device_column *column, const struct device_record *device)
{
	return number_at(device, column->offset);
}

void device_column_set(const struct device_column *column, struct device_record *device,
		       int64_t value)
{
	*(int64_t *)((char *)device + column->offset) = value;
}
