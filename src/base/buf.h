/*
 * buf.h: a growing string of bytes. A zeroed one is empty. Running out of memory sets `failed`
 * and makes later appends do nothing, so a caller checks once, at the end.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct buf {
	char *at;
	size_t n, cap;
	bool failed;
};

/* Makes room for `size` more bytes and a NUL. Returns where they go, or NULL. `n` stays. */
char *buf_room(struct buf *b, size_t size);
void buf_add(struct buf *b, const void *data, size_t size);
void buf_add_char(struct buf *b, char c);
void buf_add_text(struct buf *b, const char *text);
void buf_add_varint(struct buf *b, uint64_t value); /* unsigned LEB128 */
void buf_printf(struct buf *b, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents with a NUL after them, valid until the next change. Never NULL. */
const char *buf_text(struct buf *b);
void buf_clear(struct buf *b); /* keeps the memory */
void buf_free(struct buf *b);
