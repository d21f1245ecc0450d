/* say.c: gputap's own words on standard error. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "cli/verb.h"

#define PREFIX "gputap: "
#define LONGEST_MESSAGE 4096
#define ESCAPE_SIZE 4 /* \x1b */

/* C0 and DEL are one byte; C1, which some terminals obey too, is two in UTF-8. */
static size_t control_size(const unsigned char *p)
{
	if (p[0] < 0x20 || p[0] == 0x7f)
		return 1;
	return p[0] == 0xc2 && p[1] >= 0x80 && p[1] < 0xa0 ? 2 : 0;
}

/* One write, so that the lines of several ranks do not mix. */
static void say(const char *message)
{
	char line[sizeof(PREFIX) + (size_t)LONGEST_MESSAGE * ESCAPE_SIZE];
	char *to = stpcpy(line, PREFIX);

	for (const unsigned char *p = (const unsigned char *)message; *p;) {
		size_t unsafe = control_size(p);

		if (!unsafe)
			*to++ = (char)*p++;
		for (; unsafe; unsafe--)
			to += snprintf(to, ESCAPE_SIZE + 1, "\\x%02x", *p++);
	}
	*to++ = '\n';
	(void)io_write_all(STDERR_FILENO, line, (size_t)(to - line));
}

void cli_say(const char *format, ...)
{
	char message[LONGEST_MESSAGE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	say(message);
}

int cli_fail(const struct error *err)
{
	say(err->text);
	return EXIT_BAD_INPUT;
}

int cli_bad_usage(const struct verb *verb, const char *format, ...)
{
	char message[LONGEST_MESSAGE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	cli_say("%s (see 'gputap help %s')", message, verb->name);
	return verb->runs_program ? EXIT_RECORD_FAILED : EXIT_BAD_INPUT;
}

int cli_flush_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	cli_say("cannot write to standard output: %s", strerror(errno));
	return EXIT_BAD_INPUT;
}
