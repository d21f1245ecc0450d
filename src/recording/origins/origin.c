#include "recording/origins/origin.h"

#include <errno.h>
#include <string.h>

#include "base/buf.h"

#define KINDS "pnmobf"
#define USER_LETTER 'u'

/* One for each bit of enum origin_mark. */
static const char mark_letters[] = "bigt";

int origin_add(struct origin *origin, const struct origin_frame *frame)
{
	struct origin_frame copy = *frame;
	const char **texts[] = { &copy.function, &copy.file, &copy.detail };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		*texts[i] = *texts[i] && **texts[i] ? intern_text(&origin->strings, *texts[i]) : "";
		if (!*texts[i])
			return -ENOMEM;
	}
	return vec_push(&origin->frames, copy);
}

static void format_field(struct buf *out, const char *text)
{
	buf_add_text(out, ORIGIN_BEFORE_FIELD);
	while (*text) {
		size_t plain = strcspn(text, ORIGIN_BEFORE_FRAME ORIGIN_BEFORE_FIELD);

		buf_add(out, text, plain);
		text += plain;
		if (*text) {
			buf_add_char(out, ' ');
			text++;
		}
	}
}

void origin_format(const struct origin *origin, struct buf *out)
{
	for (size_t bit = 0; mark_letters[bit]; bit++) {
		if (origin->marks & (1U << bit))
			buf_add_char(out, mark_letters[bit]);
	}
	vec_each (frame, &origin->frames) {
		buf_add_text(out, ORIGIN_BEFORE_FRAME);
		buf_add_char(out, (char)frame->kind);
		if (frame->is_user)
			buf_add_char(out, USER_LETTER);
		format_field(out, frame->file);
		format_field(out, frame->function);
		buf_printf(out, ORIGIN_BEFORE_FIELD "%d", MAX(frame->line, 0));
		if (frame->detail[0])
			format_field(out, frame->detail);
	}
}

static int parse_frame(struct origin *origin, char *text)
{
	const char *letters = strsep(&text, ORIGIN_BEFORE_FIELD), *line;
	struct origin_frame frame = { .kind = (enum origin_kind)letters[0] };
	long number;

	if (!letters[0] || !strchr(KINDS, letters[0]))
		return 0;
	frame.is_user = strchr(letters + 1, USER_LETTER) != NULL;
	frame.file = strsep(&text, ORIGIN_BEFORE_FIELD);
	frame.function = strsep(&text, ORIGIN_BEFORE_FIELD);
	line = strsep(&text, ORIGIN_BEFORE_FIELD);
	frame.detail = strsep(&text, ORIGIN_BEFORE_FIELD);
	number = line ? strtol(line, NULL, 10) : 0;
	frame.line = number > 0 && number <= INT32_MAX ? (int32_t)number : 0;
	return origin_add(origin, &frame);
}

int origin_parse(struct origin *origin, const char *text)
{
	char *copy = strdup(text), *rest = copy;
	const char *marks = strsep(&rest, ORIGIN_BEFORE_FRAME);
	int rc = copy ? 0 : -ENOMEM;

	origin_free(origin);
	for (size_t bit = 0; marks && mark_letters[bit]; bit++) {
		if (strchr(marks, mark_letters[bit]))
			origin->marks |= 1U << bit;
	}
	while (rest && rc == 0)
		rc = parse_frame(origin, strsep(&rest, ORIGIN_BEFORE_FRAME));
	free(copy);
	return rc;
}

/* Code that a library made with exec(), such as Triton's launcher, lies in none of its folders. */
static bool is_generated(const struct origin *origin, size_t index)
{
	while (index > 0 && strcmp(origin->frames.at[index].file, "<string>") == 0)
		index--;
	return !origin->frames.at[index].is_user && origin->frames.at[index].kind != ORIGIN_MODULE;
}

const struct origin_frame *origin_line(const struct origin *origin)
{
	for (size_t i = origin->frames.n; i-- > 0;) {
		const struct origin_frame *frame = &origin->frames.at[i];

		if (frame->is_user && !is_generated(origin, i) &&
		    (frame->kind == ORIGIN_PYTHON || frame->kind == ORIGIN_NATIVE))
			return frame;
	}
	return NULL;
}

bool origin_only_calls_module(const struct origin_frame *frame)
{
	return frame->kind == ORIGIN_PYTHON && !frame->is_user &&
	       strstr(frame->function, "_call_impl");
}

const struct origin_frame *origin_callee(const struct origin *origin,
					 const struct origin_frame *line)
{
	const struct origin_frame *end = origin->frames.at + origin->frames.n, *callee = line + 1;

	while (callee < end && origin_only_calls_module(callee))
		callee++;
	if (callee > line + 1)
		for (const struct origin_frame *frame = callee; frame < end; frame++)
			if (frame->kind == ORIGIN_MODULE)
				return frame;
	return callee < end ? callee : NULL;
}

const struct origin_frame *origin_innermost(const struct origin *origin, enum origin_kind kind)
{
	for (size_t i = origin->frames.n; i-- > 0;) {
		if (origin->frames.at[i].kind == kind)
			return &origin->frames.at[i];
	}
	return NULL;
}

void origin_free(struct origin *origin)
{
	origin->marks = 0;
	vec_free(&origin->frames);
	intern_free(&origin->strings);
}
