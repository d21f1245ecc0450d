#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/spelling.h"
#include "cli/verb.h"

struct settings {
	const char *output, *metrics;
	int64_t count, delay_ns;
	bool force, kill;
	int summary;
};

#define FIELD(field) .offset = offsetof(struct settings, field)

static const struct option_spec options[] = {
	{ .name = "output", .letter = 'o', .type = OPTION_PATH, FIELD(output), .aliases = "a-b c" },
	{ .name = "metrics", .letter = 'm', .type = OPTION_LIST, FIELD(metrics) },
	{ .name = "launch-count", .type = OPTION_NUMBER, FIELD(count) },
	{ .name = "delay", .type = OPTION_TIME, FIELD(delay_ns) },
	{ .name = "force", .letter = 'f', .type = OPTION_FLAG, FIELD(force) },
	{ .name = "kill", .type = OPTION_SWITCH, FIELD(kill) },
	{ .name = "summary",
	  .type = OPTION_CHOICE,
	  FIELD(summary),
	  .choices = (const char *const[]){ "all", "per-gpu", NULL },
	  .value_optional = true },
	{ .name = "replay-mode", .type = OPTION_TEXT, .ignored = "nothing is replayed" },
	{ 0 },
};

static const struct verb runner = { .name = "run", .options = options, .runs_program = true };
static const struct verb reader = { .name = "read", .options = options };

static struct settings got;
static struct operands rest;

#define PARSE(verb, ...) parse(&(verb), (char *[]){ "verb", __VA_ARGS__, NULL })

/* Returns the status, which is 0 if the verb would run. */
static int parse(const struct verb *verb, char **argv)
{
	int argc = 0, status = -1;
	bool runs;

	while (argv[argc])
		argc++;
	verb_parse_release();
	got = (struct settings){ .metrics = "default", .summary = -1 };
	runs = verb_parse(verb, argc, argv, &got, &rest, &status);
	assert_int_equal(runs, status == 0);
	return status;
}

static void a_flag_is_understood_however_it_was_pasted(void **state)
{
	char *const flags[] = { "--metrics", "-metrics", "–metrics", "—metrics", "––metrics",
				"--METRICS", "-m",	 "–m",	     "−−metrics" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		assert_int_equal(PARSE(runner, flags[i], "ipc", "app"), 0);
		assert_string_equal(got.metrics, "ipc");
	}
	assert_int_equal(PARSE(runner, "--launch–count=7", "--A_B=x=y", "app"), 0);
	assert_int_equal(got.count, 7);
	assert_string_equal(got.output, "x=y");
}

static void letters_join_each_other_and_their_value(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "-fo", "run", "-mipc", "app"), 0);
	assert_true(got.force);
	assert_string_equal(got.output, "run");
	assert_string_equal(got.metrics, "ipc");
}

static void a_list_goes_on_after_a_comma(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "-m", "a,", "b", ",c,\n  d,\u00a0e", "-m", "f", "app", "x"),
			 0);
	assert_string_equal(got.metrics, "a,b,c,d,e,f");
	assert_int_equal(rest.n, 2);
}

static void a_last_comma_does_not_swallow_the_program(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "-m", "a,", "./app", "x"), 0);
	assert_string_equal(rest.at[0], "./app");
	assert_int_equal(PARSE(runner, "-m", "a,", "app"), 0);
	assert_string_equal(rest.at[0], "app");
	assert_int_equal(PARSE(runner, "-m", "a,", "-f", "app"), 0);
	assert_string_equal(got.metrics, "a");
}

static void flags_after_the_program_are_its_own(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "app", "-f", "--", "--help"), 0);
	assert_false(got.force);
	assert_int_equal(rest.n, 4);
	assert_string_equal(rest.at[2], "--");
	assert_null(rest.at[4]);
	assert_int_equal(PARSE(reader, "run", "-f", "-", "--", "-o"), 0);
	assert_true(got.force);
	assert_int_equal(rest.n, 3);
}

static void an_optional_value_is_taken_only_if_it_is_a_choice(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "--summary", "PER-GPU", "app"), 0);
	assert_int_equal(got.summary, 1);
	assert_int_equal(PARSE(runner, "--summary", "app"), 0);
	assert_int_equal(got.summary, 0);
	assert_string_equal(rest.at[0], "app");
}

static void an_ignored_option_takes_its_value_and_stores_nothing(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "--replay-mode", "kernel", "--kill", "YES", "app"), 0);
	assert_null(got.output);
	assert_true(got.kill);
	assert_string_equal(rest.at[0], "app");
}

static void bad_values_are_refused_with_the_verbs_status(void **state)
{
	(void)state;
	assert_int_equal(PARSE(runner, "--nothing", "app"), EXIT_RECORD_FAILED);
	assert_int_equal(PARSE(reader, "-o"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "-o", "--force"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--output="), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "-m", " , "), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--launch-count", "-1"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--launch-count", "9223372036854775808"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--delay", "soon"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--kill", "maybe"), EXIT_BAD_INPUT);
	assert_int_equal(PARSE(reader, "--summary=none"), EXIT_BAD_INPUT);
}

static const char *nearest(const char *typed)
{
	struct spelling spelling = { .typed = typed };

	for (size_t i = 0; options[i].name; i++)
		spelling_offer(&spelling, options[i].name);
	return spelling.nearest;
}

static void the_nearest_spelling_is_found_only_if_it_is_near(void **state)
{
	(void)state;
	assert_string_equal(nearest("metircs"), "metrics");
	assert_string_equal(nearest("LAUNCH_CONT"), "launch-count");
	assert_string_equal(nearest("launch"), "launch-count");
	assert_null(nearest("python"));
	assert_null(nearest(""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flag_is_understood_however_it_was_pasted),
		cmocka_unit_test(letters_join_each_other_and_their_value),
		cmocka_unit_test(a_list_goes_on_after_a_comma),
		cmocka_unit_test(a_last_comma_does_not_swallow_the_program),
		cmocka_unit_test(flags_after_the_program_are_its_own),
		cmocka_unit_test(an_optional_value_is_taken_only_if_it_is_a_choice),
		cmocka_unit_test(an_ignored_option_takes_its_value_and_stores_nothing),
		cmocka_unit_test(bad_values_are_refused_with_the_verbs_status),
		cmocka_unit_test(the_nearest_spelling_is_found_only_if_it_is_near),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
