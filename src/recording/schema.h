/* schema.h: the columns of each record type, so that one codec serves them all. */
#pragma once
#include "recording/batch.h"

#define SCHEMA_MAX_COLUMNS 32
#define SCHEMA_CELL_BYTES 8

/* Any of the batch's arrays of rows, seen as bytes. */
struct rows {
	char *at;
	size_t n, cap;
} __attribute__((may_alias));

struct schema {
	size_t rows_at; /* offset of the type's array in struct batch */
	/*
	 * One letter for each field: 's' string, 'n' number, 'd' number that is near the row
	 * before's, 't' time, 'e' time that ends the one before it. NULL for strings and values.
	 */
	const char *columns;
	bool timeline; /* its times make up the chunk's span */
};

const struct schema *schema_of(enum record_type type);
size_t schema_row_bytes(const struct schema *schema);
struct rows *schema_rows(const struct batch *b, const struct schema *schema);

/*
 * Points every string of a row of `type` at its copy in `strings`; NULL becomes "". The row then
 * lives as long as `strings`, and equal rows have equal bytes. 0 or -ENOMEM.
 */
int schema_intern_strings(enum record_type type, void *row, struct intern *strings);

/* Checks every rule that readers rely on, and gives the span of the timeline rows (0 if none). */
bool schema_check(const struct batch *b, int64_t *first_ns, int64_t *last_ns);
