/* error.h: a failure's cause in words. Functions return 0 or -errno and fill one of these. */
#pragma once
#include <errno.h>

#include "base/macros.h"

struct error {
	char text[1024];
};

/* Both accept a NULL err. Use them through the macros below. */
void error_format(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

static inline int error_code(int code)
{
	return code > 0 ? -code : -EIO;
}

/* Sets "FORMAT: strerror(code)" and yields -code. `code` is read once, first, so errno will do. */
#define error_set(err, code, ...)                      \
	__extension__({                                \
		int code_ = (code);                    \
		error_format(err, code_, __VA_ARGS__); \
		error_code(code_);                     \
	})

/* The same without strerror's words, for a message that names the cause itself. */
#define error_say(err, code, ...) (error_format(err, 0, __VA_ARGS__), error_code(code))

#define error_no_memory(err) error_say(err, ENOMEM, "out of memory")
