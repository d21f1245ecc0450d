/* fuzz_options.c: an input is a command line, one word to a line, and is parsed for every verb. */
#include <stdlib.h>
#include <string.h>

#include "cli/verbs.h"
#include "support.h"

#define MAX_WORDS 64

static size_t settings_size(const struct verb *verb)
{
	size_t last = 0;

	verb_each_option (option, verb)
		last = option->offset > last ? option->offset : last;
	return last + sizeof(int64_t);
}

static void check_value(const struct option_spec *option, const char *settings)
{
	const void *field = settings + option->offset;

	if (option->type == OPTION_NUMBER || option->type == OPTION_TIME ||
	    option->type == OPTION_SIZE)
		expect(*(const int64_t *)field >= 0);
	if (option->type == OPTION_CHOICE)
		expect(option->choices[*(const int *)field] != NULL);
}

static void parse(const struct verb *verb, const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	char *words[MAX_WORDS + 1] = { (char *)verb->name };
	char *settings = calloc(1, settings_size(verb));
	struct operands operands;
	int count = 1, status = -1;

	while (rest && count < MAX_WORDS)
		words[count++] = strsep(&rest, "\n");
	if (verb_parse(verb, count, words, settings, &operands, &status)) {
		expect(operands.n < count && !operands.at[operands.n]);
		verb_each_option (option, verb)
			if (!option->ignored)
				check_value(option, settings);
	} else {
		expect(!status ||
		       status == (verb->runs_program ? EXIT_RECORD_FAILED : EXIT_BAD_INPUT));
	}
	verb_parse_release();
	free(settings);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (const struct verb *const *verb = verbs; *verb; verb++)
		parse(*verb, data, size);
	return 0;
}
