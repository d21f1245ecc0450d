/* text.h: untrusted bytes made harmless for each place that they go. Each appends to `out`. */
#pragma once
#include <stddef.h>

struct buf;

/* Valid UTF-8: bytes that are not become U+FFFD. */
void text_utf8(struct buf *out, const char *text);

/* One line that a terminal only prints: controls and bytes that are not UTF-8 become escapes. */
void text_terminal(struct buf *out, const char *text);

/* The same, cut with "..." in the middle or padded with spaces to exactly `columns`. */
void text_cell(struct buf *out, const char *text, size_t columns);

/* Terminal columns that safe text takes, whatever the locale. */
size_t text_width(const char *text);

/*
 * One CSV field, quoted if need be. Text that a spreadsheet would run (it starts with = + - @, a
 * tab or a carriage return, after any apostrophes) gets an apostrophe in front, which
 * `gputap import` takes off again.
 */
void text_csv(struct buf *out, const char *text);
