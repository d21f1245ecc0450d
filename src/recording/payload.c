#include "recording/payload.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/macros.h"
#include "recording/frame.h"
#include "recording/schema.h"

#define BLOCK_ROWS 256 /* are filled column by column while they stay in the first cache */

/* Reading past the end sets `bad` and yields zeros, so callers check once. */
struct payload_cursor {
	const uint8_t *at, *end;
	bool bad;
};

struct column {
	uint64_t coding, shift;
	struct payload_cursor data; /* what is left of it */
	uint64_t unit;		    /* 1 << shift */
	bool all_zero;
	uint64_t above; /* the last cell read */
};

struct payload_parser {
	struct batch *batch;
	VEC(const char *) strings;
	size_t row_bytes;
};

static inline uint64_t take_varint(struct payload_cursor *c)
{
	uint64_t value = 0;

	if (c->at < c->end && *c->at < 0x80)
		return *c->at++;
	for (int shift = 0; shift < 64 && c->at < c->end; shift += 7) {
		uint8_t byte = *c->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	c->bad = true;
	return 0;
}

static struct payload_cursor take_sized(struct payload_cursor *c)
{
	uint64_t size = take_varint(c);
	struct payload_cursor part = { c->at, c->at, false };

	if (size > (uint64_t)(c->end - c->at))
		c->bad = true;
	else
		part.end = c->at += size;
	return part;
}

static struct column take_column(struct payload_cursor *c)
{
	struct column column = { 0 };

	column.coding = take_varint(c);
	column.shift = take_varint(c);
	column.data = take_sized(c);
	column.data.bad = c->bad || column.shift >= 64;
	column.unit = UINT64_C(1) << column.shift % 64;
	column.all_zero = column.data.at == column.data.end;
	return column;
}

/* The caller has made sure that a byte below 0x80 follows. Returns NULL for a number too long. */
static inline const uint8_t *take_whole_varint(const uint8_t *at, uint64_t *value)
{
	*value = *at++;
	if (*value < 0x80)
		return at;
	*value += ((uint64_t)*at - 1) << 7;
	if (*at++ < 0x80)
		return at;
	*value += ((uint64_t)*at - 1) << 14;
	for (int shift = 21; *at++ >= 0x80; shift += 7) {
		if (shift >= 64)
			return NULL;
		*value += ((uint64_t)*at - 1) << shift;
	}
	return at;
}

/* Inlined, so that each coding has a loop of its own. Sums wrap, as the encoder's differences did.
 */
static inline __attribute__((always_inline)) bool
read_coded(struct column *column, uint64_t coding, uint64_t *cell, size_t rows, size_t width)
{
	const uint8_t *at = column->data.at, *end = column->data.end;
	uint64_t unit = column->unit, above = column->above, zigzag;

	for (; rows > 0 && at < end; rows--, cell += width) {
		at = take_whole_varint(at, &zigzag);
		if (!at)
			return false;
		*cell = above = ((zigzag >> 1) ^ (0 - (zigzag & 1))) * unit +
				(coding == CODING_DELTA	   ? above
				 : coding == CODING_OFFSET ? cell[-1]
							   : 0);
	}
	column->data.at = at;
	column->above = above;
	return rows == 0;
}

/* Fills every `width`th cell with the column's next rows. The cells start as 0. */
static bool read_cells(struct column *column, uint64_t *cell, size_t rows, size_t width)
{
	if (column->all_zero) {
		for (size_t i = 0; column->coding == CODING_OFFSET && i < rows; i++, cell += width)
			*cell = cell[-1];
		return true;
	}
	if (column->coding == CODING_DELTA)
		return read_coded(column, CODING_DELTA, cell, rows, width);
	if (column->coding == CODING_OFFSET)
		return read_coded(column, CODING_OFFSET, cell, rows, width);
	return read_coded(column, CODING_VALUE, cell, rows, width);
}

static bool read_table(struct payload_cursor *c, uint64_t stored, uint64_t *cells, size_t rows,
		       size_t width)
{
	struct column columns[SCHEMA_MAX_COLUMNS];

	for (size_t i = 0; i < width; i++) {
		struct column *column = &columns[i];

		*column = i < stored ? take_column(c) : (struct column){ .all_zero = true };
		if (column->data.bad || column->coding > (i ? CODING_OFFSET : CODING_DELTA) ||
		    (!column->all_zero && column->data.end[-1] >= 0x80))
			return false;
	}
	for (size_t row = 0; row < rows; row += BLOCK_ROWS) {
		memset(cells + row * width, 0,
		       MIN(rows - row, BLOCK_ROWS) * width * sizeof(*cells));
		for (size_t i = 0; i < width; i++)
			if (!read_cells(&columns[i], cells + row * width + i,
					MIN(rows - row, BLOCK_ROWS), width))
				return false;
	}
	for (size_t i = 0; i < width; i++)
		if (columns[i].data.at != columns[i].data.end)
			return false;
	return true;
}

static int parse_strings(struct payload_parser *p, struct payload_cursor c)
{
	uint64_t count = take_varint(&c);

	if (c.bad || count > (uint64_t)(c.end - c.at))
		return -EBADMSG;
	if (count > FRAME_MAX_ROW_BYTES / SCHEMA_CELL_BYTES)
		return -EFBIG;
	while (count--) {
		const uint8_t *nul = memchr(c.at, '\0', (size_t)(c.end - c.at));
		const char *text;

		if (!nul)
			return -EBADMSG;
		if (nul - c.at > RECORD_MAX_NAME_BYTES)
			return -EFBIG;
		text = intern_text(&p->batch->strings, (const char *)c.at);
		if (!text || vec_push(&p->strings, text) < 0)
			return -ENOMEM;
		c.at = nul + 1;
	}
	return 0;
}

static int claim_rows(struct payload_parser *p, struct rows *rows, uint64_t count, size_t row_bytes)
{
	if (count > (FRAME_MAX_ROW_BYTES - p->row_bytes) / row_bytes)
		return -EFBIG;
	p->row_bytes += count * row_bytes;
	return vec_grow(&rows->at, &rows->cap, count, row_bytes);
}

/* Turns string numbers into pointers. A column that the writer did not know is "". */
static int link_strings(struct payload_parser *p, uint64_t *cell, size_t rows, size_t width,
			bool present)
{
	const char *text = present ? "" : intern_text(&p->batch->strings, "");

	for (size_t i = 0; text && i < rows; i++, cell += width) {
		if (present && *cell >= p->strings.n)
			return -EBADMSG;
		if (present)
			text = p->strings.at[*cell];
		memcpy(cell, &text, sizeof(text));
	}
	return text ? 0 : -ENOMEM;
}

static int parse_table(struct payload_parser *p, const struct schema *schema,
		       struct payload_cursor c)
{
	struct rows *rows = schema_rows(p->batch, schema);
	size_t width = strlen(schema->columns);
	uint64_t count = take_varint(&c);
	uint64_t stored = take_varint(&c);
	int rc = c.bad ? -EBADMSG : claim_rows(p, rows, count, schema_row_bytes(schema));
	uint64_t *cells = (uint64_t *)rows->at;

	if (rc < 0 || !count)
		return rc;
	if (!read_table(&c, stored, cells, count, width))
		return -EBADMSG;
	for (size_t i = 0; i < width && rc == 0; i++) {
		if (schema->columns[i] == 's')
			rc = link_strings(p, cells + i, count, width, i < stored);
	}
	rows->n = rc == 0 ? count : 0;
	return rc;
}

static bool read_values(struct column column, double *value, size_t rows, size_t width)
{
	bool doubles = column.coding == CODING_DOUBLE;

	if (column.data.bad || (!doubles && column.coding != CODING_VALUE) ||
	    (doubles && (size_t)(column.data.end - column.data.at) != rows * sizeof(double)))
		return false;
	for (size_t i = 0; i < rows; i++, value += width) {
		uint64_t bits;

		if (doubles) {
			memcpy(&bits, column.data.at, sizeof(bits));
			column.data.at += sizeof(bits);
			bits = le64toh(bits);
			memcpy(value, &bits, sizeof(bits));
			*value = isfinite(*value) ? *value : NAN;
		} else {
			bits = column.all_zero ? 0 : take_varint(&column.data);
			*value =
				(double)(int64_t)(((bits >> 1) ^ (0 - (bits & 1))) << column.shift);
		}
	}
	return !column.data.bad && column.data.at == column.data.end;
}

static int parse_values(struct payload_parser *p, struct payload_cursor c)
{
	struct batch *b = p->batch;
	uint64_t count = take_varint(&c);
	uint64_t width = take_varint(&c);
	int rc;

	if (c.bad || count != b->samples.n || width != b->counters.n)
		return -EBADMSG;
	rc = claim_rows(p, (struct rows *)&b->values, count * width, sizeof(double));
	for (size_t i = 0; rc == 0 && count && i < width; i++) {
		if (!read_values(take_column(&c), b->values.at + i, count, width))
			rc = -EBADMSG;
	}
	b->values.n = rc == 0 ? count * width : 0;
	return rc;
}

int payload_parse(const uint8_t *bytes, size_t size, uint32_t types, struct batch *out)
{
	struct payload_cursor c = { bytes, bytes + size, false };
	struct payload_parser p = { .batch = out };
	uint64_t lowest = 0;
	int rc = 0;

	while (rc == 0 && c.at < c.end) {
		uint64_t type = take_varint(&c);
		struct payload_cursor record = take_sized(&c);

		if (c.bad || type < lowest)
			rc = -EBADMSG;
		else if (type == RECORD_STRINGS)
			rc = parse_strings(&p, record);
		else if (type < RECORD_TYPES && (types & RECORD_BIT(type)))
			rc = type == RECORD_VALUES ? parse_values(&p, record)
						   : parse_table(&p, schema_of(type), record);
		lowest = type < UINT64_MAX ? type + 1 : type;
	}
	vec_free(&p.strings);
	return rc;
}
