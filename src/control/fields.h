/*
 * fields.h: a struct as one line of text, NAME=VALUE between tabs. Readers skip names that they do
 * not know, so a newer gputap can steer an older one.
 */
#pragma once
#include <stddef.h>

struct buf;

struct field {
	const char *name; /* NULL ends a table */
	size_t offset;
	size_t text_size; /* of a char array; 0 for an int64_t */
};

#define FIELD_NUMBER(type, member)                 \
	{                                          \
#member, offsetof(type, member), 0 \
	}
#define FIELD_TEXT(type, member)                                             \
	{                                                                    \
#member, offsetof(type, member), sizeof(((type *)0)->member) \
	}

/* Adds the line and its newline. Control characters in a text become spaces. */
void fields_format(const struct field *table, const void *from, struct buf *out);

/* Reads up to the first newline or NUL. Members that the line lacks stay as they are. */
void fields_parse(const struct field *table, const char *line, void *to);
