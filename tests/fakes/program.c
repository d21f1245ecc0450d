/* program.c: parses the steps and runs them. */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 16

static struct step *steps;

void fail(int status, const char *what, const char *detail)
{
	fprintf(stderr, "program: %s: %s\n", what, detail);
	exit(status);
}

uint64_t parse_time(const char *text)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = { { "ns", 1 }, { "us", 1e3 }, { "ms", 1e6 }, { "s", 1e9 } };
	char *suffix;
	double value = strtod(text, &suffix);

	if (!strcmp(text, "forever"))
		return FOREVER;
	for (size_t i = 0; i < COUNT_OF(units); i++)
		if (!strcmp(suffix, units[i].suffix))
			return (uint64_t)(value * units[i].ns);
	fail(EXIT_BAD_SCRIPT, "not a time", text);
}

const char *step_text(const struct step *step, const char *key, const char *fallback)
{
	size_t length = strlen(key);

	for (char *const *word = step->words; *word; word++)
		if (!strncmp(*word, key, length) && (*word)[length] == '=')
			return *word + length + 1;
	return fallback;
}

double step_number(const struct step *step, const char *key, double fallback)
{
	const char *text = step_text(step, key, NULL);

	return text ? strtod(text, NULL) : fallback;
}

static char *decode(char *word)
{
	char *out = word;

	for (const char *in = word; *in; in++) {
		if (in[0] == '%' && in[1] && in[2]) {
			*out++ = (char)strtol((char[]){ in[1], in[2], 0 }, NULL, 16);
			in += 2;
		} else {
			*out++ = *in;
		}
	}
	*out = 0;
	return word;
}

static const struct verb *find_verb(const char *name)
{
	static const struct verb end = { .name = "end" };
	const struct verb *tables[] = { cuda_verbs, nccl_verbs, process_verbs };

	for (size_t i = 0; i < COUNT_OF(tables); i++)
		for (const struct verb *verb = tables[i]; verb->name; verb++)
			if (!strcmp(verb->name, name))
				return verb;
	if (strcmp(name, end.name) != 0)
		fail(EXIT_BAD_SCRIPT, "unknown step", name);
	return &end;
}

static void parse_step(struct step *step, char **argument)
{
	char *rest = step->storage = strdup(*argument);
	int count = 0;

	step->argument = argument;
	step->verb = find_verb(strsep(&rest, " "));
	step->text = rest ? *argument + (rest - step->storage) : "";
	while (rest && count < MAX_WORDS - 1)
		step->words[count++] = decode(strsep(&rest, " "));
	if (count < step->verb->words)
		fail(EXIT_BAD_SCRIPT, "too few words", *argument);
	if (step->verb->prepare)
		step->verb->prepare(step);
}

void run_block(struct runner *runner, const struct step *opener)
{
	for (const struct step *s = opener + 1; s < opener->end; s = (s->end ? s->end : s) + 1)
		s->verb->run(runner, s);
}

int main(int argc, char **argv)
{
	struct step *open[MAX_DEPTH];
	struct runner runner = { 0 };
	int depth = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	steps = calloc((size_t)argc, sizeof(*steps));
	steps->end = steps + argc;
	for (int i = 1; i < argc; i++) {
		parse_step(&steps[i], &argv[i]);
		if (steps[i].verb->opens_block && depth < MAX_DEPTH)
			open[depth++] = &steps[i];
		else if (!steps[i].verb->run && depth)
			open[--depth]->end = &steps[i];
		else if (steps[i].verb->opens_block || !steps[i].verb->run)
			fail(EXIT_BAD_SCRIPT, "misplaced step", argv[i]);
	}
	if (depth)
		fail(EXIT_BAD_SCRIPT, "no end for", *open[depth - 1]->argument);
	run_block(&runner, steps);
	synchronize_all();
	return 0;
}
