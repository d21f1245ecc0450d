#include "recording/origins/origin_columns.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/origins/call_site.h"

/* An origin's two separators, and what stands for each in `stack`. */
#define SEPARATORS ORIGIN_BEFORE_FRAME ORIGIN_BEFORE_FIELD
#define STAND_INS ";|"
#define ESCAPE '%'

/* One for each bit of enum origin_mark. */
static const char *const mark_words[] = { "backward", "inferred", "capture_unseen", "truncated" };

uint64_t origin_hash(const char *origin)
{
	return XXH3_64bits(origin, strlen(origin));
}

static void encode_stack(struct buf *out, const char *origin)
{
	for (; *origin; origin++) {
		const char *separator = strchr(SEPARATORS, *origin);

		if (separator)
			buf_add_char(out, STAND_INS[*separator != SEPARATORS[0]]);
		else if (*origin == ESCAPE || strchr(STAND_INS, *origin) ||
			 (unsigned char)*origin < ' ')
			buf_printf(out, "%c%02X", ESCAPE, (unsigned char)*origin);
		else
			buf_add_char(out, *origin);
	}
}

static void decode_stack(struct buf *out, const char *stack)
{
	for (; *stack; stack++) {
		char c = *stack;

		if (strchr(STAND_INS, c)) {
			c = SEPARATORS[c != STAND_INS[0]];
		} else if (c == ESCAPE && isxdigit((unsigned char)stack[1]) &&
			   isxdigit((unsigned char)stack[2])) {
			c = (char)strtol((char[]){ stack[1], stack[2], 0 }, NULL, 16);
			stack += 2;
		}
		if (c)
			buf_add_char(out, c);
	}
}

static const char *keep(struct origin_table *t, const char *text)
{
	const char *kept = intern_text(&t->strings, text ? text : "");

	t->text.failed |= !kept;
	return kept;
}

static const char *keep_marks(struct origin_table *t)
{
	const char *kept;
	struct buf words = { 0 };

	for (size_t bit = 0; bit < ARRAY_SIZE(mark_words); bit++)
		if (t->newest.marks & (1U << bit))
			buf_printf(&words, "%s%s", words.n ? " " : "", mark_words[bit]);
	kept = keep(t, buf_text(&words));
	t->text.failed |= words.failed;
	buf_free(&words);
	return kept;
}

static int add_newest(struct origin_table *t, uint64_t hash)
{
	struct call_site site = call_site_of(&t->newest);
	struct origin_columns columns = { .number = (int64_t)t->list.n + 1, .line = site.line };

	/* The letter keeps a spreadsheet from taking it for a number. */
	buf_clear(&t->text);
	buf_printf(&t->text, "o%016" PRIx64, hash);
	columns.id = keep(t, buf_text(&t->text));
	columns.file = keep(t, site.file);
	columns.function = keep(t, site.function);
	columns.module = keep(t, site.module);
	columns.operator_name = keep(t, site.operator_name);
	columns.marks = keep_marks(t);
	if (t->text.failed || vec_push(&t->list, columns) < 0)
		return -ENOMEM;
	return intern_add(&t->hashes, &hash, sizeof(hash));
}

int origin_table_find(struct origin_table *t, const char *origin, struct origin_columns *out)
{
	uint64_t hash;
	int number;

	*out = (struct origin_columns){ 0 };
	if (!origin || !*origin)
		return 0;
	hash = origin_hash(origin);
	number = intern_find(&t->hashes, &hash, sizeof(hash));
	if (number >= 0) {
		*out = t->list.at[number];
		return 0;
	}
	if (origin_parse(&t->newest, origin) < 0 || (number = add_newest(t, hash)) < 0)
		return -ENOMEM;
	*out = t->list.at[number];
	buf_clear(&t->text);
	encode_stack(&t->text, origin);
	out->stack = buf_text(&t->text);
	return t->text.failed ? -ENOMEM : 1;
}

void origin_table_free(struct origin_table *t)
{
	origin_free(&t->newest);
	intern_free(&t->hashes);
	intern_free(&t->strings);
	vec_free(&t->list);
	buf_free(&t->text);
}

static void add_named_frames(struct buf *out, const struct origin_columns *c)
{
	const struct origin_frame frames[] = {
		{ ORIGIN_PYTHON, *c->file != '\0', (int32_t)MIN(c->line, INT32_MAX), c->function,
		  c->file, c->id },
		{ ORIGIN_MODULE, false, 0, c->module, "", "" },
		{ ORIGIN_OPERATOR, false, 0, c->operator_name, "", "" },
	};
	struct origin origin = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		if (*frames[i].function || *frames[i].file || *frames[i].detail)
			out->failed |= origin_add(&origin, &frames[i]) < 0;
	for (size_t bit = 0; bit < ARRAY_SIZE(mark_words); bit++)
		if (strstr(c->marks, mark_words[bit]))
			origin.marks |= 1U << bit;
	if (origin.frames.n > 0)
		origin.marks |= ORIGIN_TRUNCATED;
	origin_format(&origin, out);
	origin_free(&origin);
}

void origin_columns_read(struct buf *out, const struct origin_columns *columns)
{
	if (*columns->stack)
		decode_stack(out, columns->stack);
	else
		add_named_frames(out, columns);
}
