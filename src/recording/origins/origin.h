/*
 * origin.h: where in the program a launch came from, and its text in shape_record.origin.
 * docs/format.md specifies the text. "" is no origin.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/intern.h"

#define ORIGIN_BEFORE_FRAME "\x1f" /* in the text, which begins with the marks */
#define ORIGIN_BEFORE_FIELD "\x1e" /* no frame's function, file or detail holds either */

struct buf;

/* The values are the letters in the text. */
enum origin_kind {
	ORIGIN_PYTHON = 'p',   /* function, file, line */
	ORIGIN_NATIVE = 'n',   /* function; file and line with debug information */
	ORIGIN_MODULE = 'm',   /* function is a module's class; the frame of its forward follows */
	ORIGIN_OPERATOR = 'o', /* function is "aten::linear"; detail is its inputs' shapes */
	ORIGIN_NODE = 'b',     /* function is a backward node, "AddmmBackward0" */
	ORIGIN_FUSED = 'f', /* what a compiled kernel was made from: function, or file and line */
};

enum origin_mark {
	ORIGIN_BACKWARD = 1,	   /* its Python frames are those of the forward pass */
	ORIGIN_INFERRED = 2,	   /* a part was taken from a similar launch, and not seen */
	ORIGIN_CAPTURE_UNSEEN = 4, /* a graph's node; the frames are those of the graph's launch */
	ORIGIN_TRUNCATED = 8,	   /* frames are missing in the middle or at the end */
};

struct origin_frame {
	enum origin_kind kind;
	bool is_user;			      /* the user's own code, and not a library's */
	int32_t line;			      /* 0 if unknown */
	const char *function, *file, *detail; /* "" if unknown; origin_add takes NULL for it */
};

/* A zeroed one is empty. It owns its frames' strings. Callers may reorder and remove frames. */
struct origin {
	unsigned int marks;
	VEC(struct origin_frame) frames; /* outermost first */
	struct intern strings;
};

/* Copies `frame` in as the innermost. Returns 0 or -ENOMEM. */
int origin_add(struct origin *origin, const struct origin_frame *frame);

/* Appends the text to `out`. */
void origin_format(const struct origin *origin, struct buf *out);

/* Replaces `origin`. Any text is accepted; what is not understood is skipped. 0 or -ENOMEM. */
int origin_parse(struct origin *origin, const char *text);

/* A launch's line: the innermost Python or native frame in the user's own code, or NULL. */
const struct origin_frame *origin_line(const struct origin *origin);

/* PyTorch has such frames around every module's forward. */
bool origin_only_calls_module(const struct origin_frame *frame);

/* What `line` called, or NULL. A call of a module gives the module, not its wrappers. */
const struct origin_frame *origin_callee(const struct origin *origin,
					 const struct origin_frame *line);

/* The innermost frame of a kind, or NULL. */
const struct origin_frame *origin_innermost(const struct origin *origin, enum origin_kind kind);

void origin_free(struct origin *origin); /* leaves it empty and usable */
