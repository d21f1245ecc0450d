#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, int code, const char *format, ...)
{
	char reason[128];
	va_list args;
	size_t used;

	if (!err)
		return;
	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
	used = strlen(err->text);
	if (code)
		snprintf(err->text + used, sizeof(err->text) - used, ": %s",
			 strerror_r(code, reason, sizeof(reason)));
}

void error_prefix(struct error *err, const char *format, ...)
{
	struct error prefix, cause;
	va_list args;

	if (!err)
		return;
	cause = *err;
	va_start(args, format);
	vsnprintf(prefix.text, sizeof(prefix.text), format, args);
	va_end(args);
	error_format(err, 0, "%s: %s", prefix.text, cause.text);
}
