/*
 * launch_columns.h: the attributes of a launch, and of its GPU, as exports name and write them and
 * as imports read them back.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "recording/origins/origin_columns.h"
#include "recording/records.h"

#define LAUNCH_COLUMNS_MAX 64
#define DEVICE_COLUMNS 7

/* All that is known of one launch but its counters. It borrows its strings. */
struct launch_row {
	struct launch_record launch; /* its `shape` is not used */
	struct shape_record shape;   /* its `gpu` is the GPU's label */
	int64_t blocks;
	int64_t waiting_ns;		      /* an import finds it again from the times */
	int64_t clock_age_ns, clock_error_ns; /* 0 if unknown; see clock_drift.h */
	int64_t rank;			      /* -1 if unknown */
	int64_t pid;
	const char *host;
	struct origin_columns origin; /* of shape.origin, by the export's own origin_table */
};

/*
 * Where a column appears. The columns that version 1 of an export had stand before its counters.
 * Later ones stand at the end of the row, so that no column that a script counts on moves.
 */
enum launch_output {
	IN_CSV_START = 1 << 0,
	IN_CSV_END = 1 << 1,
	IN_SQLITE_START = 1 << 2,
	IN_SQLITE_END = 1 << 3,
	IN_PERFETTO_DETAILS = 1 << 4,

	IN_CSV = IN_CSV_START | IN_CSV_END, /* `gputap import` reads all of these */
	IN_EVERY_EXPORT = IN_CSV_END | IN_SQLITE_END | IN_PERFETTO_DETAILS, /* for a new column */
};

enum column_type {
	COLUMN_TIME,
	COLUMN_INTEGER,	     /* always known */
	COLUMN_POSITIVE,     /* 0 is unknown */
	COLUMN_BLOCK_SIDE,   /* the same; 1 goes without saying in Perfetto's details */
	COLUMN_SHARED_BYTES, /* 0 is known if the block size is */
	COLUMN_RANK,	     /* -1 is unknown */

	/* These are written as text, and "" is unknown. */
	COLUMN_LAUNCH_KIND,
	COLUMN_MEMORY_KIND,
	COLUMN_TEXT,
	COLUMN_PATH, /* names with RANGE_SEPARATOR between them, written with RANGE_JOINT */
};

struct launch_column {
	const char *name;
	size_t offset; /* in struct launch_row */
	enum column_type type;
	unsigned outputs; /* of enum launch_output */
};

extern const struct launch_column launch_columns[]; /* ends with a NULL name */

#define launch_columns_each(column, output)                                                     \
	for (const struct launch_column *(column) = launch_columns; (column)->name; (column)++) \
		if ((column)->outputs & (output))

static inline bool launch_column_is_text(const struct launch_column *column)
{
	return column->type >= COLUMN_LAUNCH_KIND;
}

/* For a column that is not text. Returns whether the number is known. */
bool launch_column_number(const struct launch_column *column, const struct launch_row *row,
			  int64_t *number);

/* For one that is. The result is never NULL, and may lie in `scratch`, which is cleared for it. */
const char *launch_column_text(const struct launch_column *column, const struct launch_row *row,
			       struct buf *scratch);

/* The numbers that describe a GPU in a CSV file. 0 is unknown. */
extern const struct device_column {
	const char *name;
	size_t offset; /* in struct device_record */
} device_columns[DEVICE_COLUMNS];

int64_t device_column_get(const struct device_column *column, const struct device_record *device);
void device_column_set(const struct device_column *column, struct device_record *device,
		       int64_t value);
