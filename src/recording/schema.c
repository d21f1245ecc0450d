#include "recording/schema.h"

#include <string.h>

#include "base/macros.h"

/* Fails to compile if the letters and the struct disagree in number. */
#define SCHEMA(array, letters, timeline)                                                          \
	{                                                                                         \
		offsetof(struct batch, array) +                                                   \
			0 * sizeof(struct {                                                       \
				_Static_assert(sizeof(*((struct batch *)0)->array.at) ==          \
						       (sizeof(letters) - 1) * SCHEMA_CELL_BYTES, \
					       #array " needs one letter for each field");        \
				_Static_assert(sizeof(letters) - 1 <= SCHEMA_MAX_COLUMNS,         \
					       #array " has too many fields");                    \
				int unused;                                                       \
			}),                                                                       \
			letters, timeline                                                         \
	}

static const struct schema schemas[RECORD_TYPES] = {
	[RECORD_STREAM] = SCHEMA(streams, "nsssntnnnnns", false),
	[RECORD_END] = SCHEMA(ends, "tnn", false),
	[RECORD_ANCHOR] = SCHEMA(anchors, "tt", false),
	[RECORD_FACT] = SCHEMA(facts, "ss", false),
	[RECORD_NOTICE] = SCHEMA(notices, "ts", false),
	[RECORD_DEVICE] = SCHEMA(devices, "sssnnnnnnnnn", false),
	[RECORD_WINDOW] = SCHEMA(windows, "ttnns", false),
	[RECORD_GAP] = SCHEMA(gaps, "tensns", false),
	[RECORD_SHAPE] = SCHEMA(shapes, "nssnnnnnnnnnnnnnnnss", false),
	[RECORD_LAUNCH] = SCHEMA(launches, "teddd", true),
	[RECORD_RUN] = SCHEMA(runs, "snnn", false),
	[RECORD_COUNTER] = SCHEMA(counters, "ssns", false),
	[RECORD_SAMPLE] = SCHEMA(samples, "te", true),
	[RECORD_CALL] = SCHEMA(calls, "tensndn", true),
	[RECORD_RANGE] = SCHEMA(ranges, "tessnn", true),
	[RECORD_COLLECTIVE] = SCHEMA(collectives, "tsndnnnndnn", true),
	[RECORD_STACK] = SCHEMA(stacks, "tennss", true),
	[RECORD_PAGING] = SCHEMA(pagings, "tensnn", true),
	[RECORD_TURN] = SCHEMA(turns, "tesnnnnnn", false),
	[RECORD_STALL] = SCHEMA(stalls, "ssnnsn", false),
	[RECORD_BURST] = SCHEMA(bursts, "ttnnnn", false),
	[RECORD_CHECKPOINT] = SCHEMA(checkpoints, "tn", false),
};

const struct schema *schema_of(enum record_type type)
{
	return &schemas[type];
}

size_t schema_row_bytes(const struct schema *schema)
{
	return strlen(schema->columns) * SCHEMA_CELL_BYTES;
}

struct rows *schema_rows(const struct batch *b, const struct schema *schema)
{
	return (struct rows *)((char *)b + schema->rows_at);
}

int schema_intern_strings(enum record_type type, void *row, struct intern *strings)
{
	char *cell = row;

	for (const char *column = schemas[type].columns; *column;
	     column++, cell += SCHEMA_CELL_BYTES) {
		const char *text;
		int number;

		if (*column != 's')
			continue;
		memcpy(&text, cell, sizeof(text));
		text = text ? text : "";
		number = intern_add(strings, text, strnlen(text, RECORD_MAX_NAME_BYTES));
		if (number < 0)
			return number;
		text = intern_key(strings, (size_t)number);
		memcpy(cell, &text, sizeof(text));
	}
	return 0;
}

static bool check_times(const struct schema *schema, const struct rows *rows, int64_t *first_ns,
			int64_t *last_ns)
{
	size_t width = strlen(schema->columns);
	const int64_t *cells = (const int64_t *)rows->at;
	int64_t first = INT64_MAX, last = 0;

	for (size_t column = 0; column < width; column++) {
		/* An end follows its start. */
		size_t to_end = schema->columns[column + 1] == 'e';

		if (schema->columns[column] != 't')
			continue;
		for (size_t i = column; i < rows->n * width; i += width) {
			if (cells[i + to_end] < cells[i])
				return false;
			first = MIN(first, cells[i]);
			last = MAX(last, cells[i + to_end]);
		}
	}
	if (schema->timeline) {
		*first_ns = MIN(*first_ns, first);
		*last_ns = MAX(*last_ns, last);
	}
	return first >= 0 && last <= RECORD_MAX_TIME_NS;
}

static bool check_references(const struct batch *b)
{
	vec_each (launch, &b->launches) {
		if ((uint64_t)launch->shape >= b->shapes.n)
			return false;
	}
	vec_each (window, &b->windows) {
		if (window->end_ns && window->end_ns < window->start_ns)
			return false;
	}
	vec_each (burst, &b->bursts) {
		if (burst->end_ns && burst->end_ns < burst->start_ns)
			return false;
	}
	vec_each (stream, &b->streams) {
		if (stream->clock_offset_ns > RECORD_MAX_TIME_NS ||
		    stream->clock_offset_ns < -RECORD_MAX_TIME_NS / 2)
			return false;
	}
	if (b->turns.n > 1)
		return false;
	if (b->runs.n > 1 || b->counters.n > BATCH_MAX_COUNTERS || (b->samples.n && !b->runs.n))
		return false;
	return b->values.n == b->samples.n * b->counters.n;
}

bool schema_check(const struct batch *b, int64_t *first_ns, int64_t *last_ns)
{
	*first_ns = INT64_MAX;
	*last_ns = 0;
	for (const struct schema *schema = schemas; schema < schemas + RECORD_TYPES; schema++) {
		const struct rows *rows = schema_rows(b, schema);

		if (schema->columns && rows->n && !check_times(schema, rows, first_ns, last_ns))
			return false;
	}
	*first_ns = MIN(*first_ns, *last_ns);
	return check_references(b);
}
