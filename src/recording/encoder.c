#include "recording/encoder.h"

#include <endian.h>
#include <math.h>
#include <string.h>
#include <zstd.h>

#include "base/buf.h"
#include "base/error.h"
#include "recording/frame.h"
#include "recording/reader.h"
#include "recording/schema.h"

#define ZSTD_LEVEL 1

/* For a chunk that is mostly strings. Origins repeat long runs of frames, so it is still fast. */
#define ZSTD_STRINGS_LEVEL 6
#define ROWS_PER_NEW_STRING 8 /* up to which a string column is smaller as differences */

/*
 * Opening a job unpacks several small chunks for each of its windows. At a negative level they have
 * no Huffman table, which takes longer to read than all the rest of such a chunk.
 */
#define SMALL_BYTES 1024
#define ZSTD_SMALL_LEVEL (-1)
#define LARGEST_EXACT_DOUBLE 0x1p53

struct encoder {
	struct batch identity;
	uint32_t sequence;
	ZSTD_CCtx *zstd;
	VEC(int64_t) cells;
	VEC(int) numbers; /* in the chunk, of each of the batch's strings; or -1 */
	int string_count;
	struct buf column, record, strings, tables, payload;
	size_t row_bytes;
};

struct encoder *encoder_new(const struct stream_record *identity)
{
	struct encoder *e = calloc(1, sizeof(*e));

	if (!e)
		return NULL;
	e->zstd = ZSTD_createCCtx();
	if (!e->zstd || batch_add(&e->identity, RECORD_STREAM, identity) < 0) {
		encoder_free(e);
		return NULL;
	}
	return e;
}

void encoder_free(struct encoder *e)
{
	if (!e)
		return;
	batch_free(&e->identity);
	ZSTD_freeCCtx(e->zstd);
	vec_free(&e->cells);
	vec_free(&e->numbers);
	buf_free(&e->column);
	buf_free(&e->record);
	buf_free(&e->strings);
	buf_free(&e->tables);
	buf_free(&e->payload);
	free(e);
}

static void append(struct buf *to, const struct buf *from)
{
	buf_add(to, from->at, from->n);
	to->failed |= from->failed;
}

/* Moves `from` to the end of `to`, behind its length. */
static void move_sized(struct buf *to, struct buf *from)
{
	buf_add_varint(to, from->n);
	append(to, from);
	buf_clear(from);
}

static void end_record(struct encoder *e, enum record_type type)
{
	buf_add_varint(&e->tables, type);
	move_sized(&e->tables, &e->record);
}

static void end_column(struct encoder *e, enum coding coding, int shift)
{
	buf_add_varint(&e->record, coding);
	buf_add_varint(&e->record, (uint64_t)shift);
	move_sized(&e->record, &e->column);
}

/* Low bits that are 0 in every cell are left out: DRAM counts are multiples of 32, for one. */
static void put_cells(struct encoder *e, enum coding coding)
{
	uint64_t bits = 0;
	int shift;

	vec_each (cell, &e->cells)
		bits |= (uint64_t)*cell;
	shift = bits ? __builtin_ctzll(bits) : 0;
	for (size_t i = 0; bits && i < e->cells.n; i++) {
		int64_t value = e->cells.at[i] >> shift;

		buf_add_varint(&e->column, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
	}
	end_column(e, coding, shift);
}

static bool begin_table(struct encoder *e, size_t rows, size_t columns)
{
	buf_add_varint(&e->record, rows);
	buf_add_varint(&e->record, columns);
	e->row_bytes += rows * columns * SCHEMA_CELL_BYTES;
	e->tables.failed |= vec_resize(&e->cells, rows) < 0;
	return !e->tables.failed;
}

/*
 * Strings are numbered as the columns first use them. So like ones, such as origins, lie together,
 * and a column of mostly new ones counts up.
 */
static int number_string(struct encoder *e, const struct batch *b, const char *text)
{
	size_t length = strlen(text);
	int index = intern_find(&b->strings, text, length);

	if (index < 0)
		return index;
	if (e->numbers.at[index] < 0) {
		e->numbers.at[index] = e->string_count++;
		buf_add(&e->strings, text, length + 1);
	}
	return e->numbers.at[index];
}

static void put_string_column(struct encoder *e, const struct batch *b, const char *cell,
			      size_t step)
{
	const char *text, *previous = NULL;
	int number = 0, first_new = e->string_count;

	for (size_t i = 0; i < e->cells.n; i++, cell += step) {
		memcpy(&text, cell, sizeof(text));
		if (text != previous)
			number = number_string(e, b, text);
		e->tables.failed |= number < 0;
		e->cells.at[i] = number;
		previous = text;
	}
	if ((size_t)(e->string_count - first_new) * ROWS_PER_NEW_STRING < e->cells.n) {
		put_cells(e, CODING_VALUE);
		return;
	}
	for (size_t i = e->cells.n; i-- > 1;)
		e->cells.at[i] -= e->cells.at[i - 1];
	put_cells(e, CODING_DELTA);
}

static void put_number_column(struct encoder *e, char letter, const uint64_t *cell, size_t width)
{
	enum coding coding = letter == 'n'   ? CODING_VALUE
			     : letter == 'e' ? CODING_OFFSET
					     : CODING_DELTA;
	uint64_t above = 0;

	for (size_t i = 0; i < e->cells.n; i++, cell += width) {
		uint64_t base = coding == CODING_DELTA	  ? above
				: coding == CODING_OFFSET ? cell[-1]
							  : 0;

		e->cells.at[i] = (int64_t)(*cell - base);
		above = *cell;
	}
	put_cells(e, coding);
}

static void put_table(struct encoder *e, const struct batch *b, enum record_type type)
{
	const struct schema *schema = schema_of(type);
	const struct rows *rows = schema_rows(b, schema);
	size_t width = strlen(schema->columns);

	if (!rows->n || !begin_table(e, rows->n, width))
		return;
	for (size_t column = 0; column < width; column++) {
		const void *first = rows->at + column * SCHEMA_CELL_BYTES;

		if (schema->columns[column] == 's')
			put_string_column(e, b, first, width * SCHEMA_CELL_BYTES);
		else
			put_number_column(e, schema->columns[column], first, width);
	}
	end_record(e, type);
}

static void put_value_column(struct encoder *e, const double *values, size_t width)
{
	size_t whole = 0;

	for (; whole < e->cells.n; whole++) {
		double value = values[whole * width];

		if (!(fabs(value) <= LARGEST_EXACT_DOUBLE) || value != (double)(int64_t)value)
			break;
		e->cells.at[whole] = (int64_t)value;
	}
	if (whole == e->cells.n) {
		put_cells(e, CODING_VALUE);
		return;
	}
	for (size_t i = 0; i < e->cells.n; i++) {
		uint64_t bits;

		memcpy(&bits, &values[i * width], sizeof(bits));
		bits = htole64(bits);
		buf_add(&e->column, &bits, sizeof(bits));
	}
	end_column(e, CODING_DOUBLE, 0);
}

static void put_values(struct encoder *e, const struct batch *b)
{
	if (!b->values.n || !begin_table(e, b->samples.n, b->counters.n))
		return;
	for (size_t column = 0; column < b->counters.n; column++)
		put_value_column(e, b->values.at + column, b->counters.n);
	end_record(e, RECORD_VALUES);
}

static void put_payload(struct encoder *e, const struct batch *b)
{
	buf_clear(&e->payload);
	buf_clear(&e->record);
	buf_clear(&e->strings);
	buf_clear(&e->tables);
	e->row_bytes = 0;
	e->string_count = 0;
	e->tables.failed = vec_resize(&e->numbers, intern_count(&b->strings)) < 0;
	vec_each (number, &e->numbers)
		*number = -1;
	for (int type = 0; type < RECORD_TYPES; type++) {
		if (schema_of(type)->columns)
			put_table(e, b, type);
		else if (type == RECORD_VALUES)
			put_values(e, b);
	}
	buf_add_varint(&e->record, (uint64_t)e->string_count);
	buf_add_varint(&e->payload, RECORD_STRINGS);
	buf_add_varint(&e->payload, e->record.n + e->strings.n);
	append(&e->payload, &e->record);
	append(&e->payload, &e->strings);
	append(&e->payload, &e->tables);
}

static int zstd_level(const struct encoder *e)
{
	if (e->payload.n < SMALL_BYTES)
		return ZSTD_SMALL_LEVEL;
	return e->strings.n > e->tables.n ? ZSTD_STRINGS_LEVEL : ZSTD_LEVEL;
}

int encoder_pack(struct encoder *e, struct batch *b, struct buf *out, struct error *err)
{
	struct chunk_info info = { .sequence = e->sequence, .settled_ns = b->settled_ns };
	size_t bound, stored;
	char *chunk;

	b->streams.n = 0;
	if (batch_add(b, RECORD_STREAM, e->identity.streams.at) < 0)
		return error_no_memory(err);
	if (!schema_check(b, &info.first_ns, &info.last_ns) ||
	    (uint64_t)b->settled_ns > RECORD_MAX_TIME_NS)
		return error_say(err, EINVAL,
				 "a record has times or references that are out of range");
	put_payload(e, b);
	if (e->payload.n > FRAME_MAX_RAW_BYTES || e->row_bytes > FRAME_MAX_ROW_BYTES)
		return error_say(err, EFBIG, "too many records for one chunk");

	buf_clear(out);
	bound = ZSTD_compressBound(e->payload.n);
	chunk = buf_room(out, FRAME_CHUNK_BYTES + bound);
	if (!chunk || e->payload.failed)
		return error_no_memory(err);
	stored = ZSTD_compressCCtx(e->zstd, chunk + FRAME_CHUNK_BYTES, bound, e->payload.at,
				   e->payload.n, zstd_level(e));
	if (ZSTD_isError(stored))
		return error_say(err, ENOMEM, "cannot compress a chunk: %s",
				 ZSTD_getErrorName(stored));

	info.stored_bytes = (uint32_t)stored;
	info.raw_bytes = (uint32_t)e->payload.n;
	info.types = batch_types(b);
	info.checksum = frame_checksum(chunk + FRAME_CHUNK_BYTES, stored);
	frame_put_chunk((uint8_t *)chunk, &info);
	out->n = FRAME_CHUNK_BYTES + stored;
	e->sequence++;
	return 0;
}
