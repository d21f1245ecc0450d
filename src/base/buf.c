#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/vec.h"

#define VARINT_MAX_BYTES 10

char *buf_room(struct buf *b, size_t size)
{
	if (b->failed || size >= SIZE_MAX - b->n || vec_reserve(b, b->n + size + 1) < 0) {
		b->failed = true;
		return NULL;
	}
	return b->at + b->n;
}

void buf_add(struct buf *b, const void *data, size_t size)
{
	char *to = buf_room(b, size);

	if (!to || !size)
		return;
	memcpy(to, data, size);
	b->n += size;
}

void buf_add_char(struct buf *b, char c)
{
	buf_add(b, &c, 1);
}

void buf_add_text(struct buf *b, const char *text)
{
	buf_add(b, text, strlen(text));
}

void buf_add_varint(struct buf *b, uint64_t value)
{
	char *to = buf_room(b, VARINT_MAX_BYTES);

	if (!to)
		return;
	for (; value >= 0x80; value >>= 7)
		*to++ = (char)(value | 0x80);
	*to++ = (char)value;
	b->n = (size_t)(to - b->at);
}

void buf_printf(struct buf *b, const char *format, ...)
{
	va_list args;
	char *to;
	int size;

	va_start(args, format);
	size = vsnprintf(NULL, 0, format, args);
	va_end(args);
	to = buf_room(b, size < 0 ? SIZE_MAX : (size_t)size);
	if (!to)
		return;
	va_start(args, format);
	vsnprintf(to, (size_t)size + 1, format, args);
	va_end(args);
	b->n += (size_t)size;
}

const char *buf_text(struct buf *b)
{
	if (!b->at)
		return "";
	b->at[b->n] = '\0';
	return b->at;
}

void buf_clear(struct buf *b)
{
	b->n = 0;
	b->failed = false;
}

void buf_free(struct buf *b)
{
	free(b->at);
	*b = (struct buf){ 0 };
}
