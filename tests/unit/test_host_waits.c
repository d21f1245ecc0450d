/* test_host_waits.c: which line the sampled stacks of an idle gap name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <limits.h>
#include <unistd.h>

#include "analysis/steps/gap_table.h"
#include "base/clock.h"
#include "base/macros.h"
#include "recording/layout.h"
#include "recording/writer.h"
#include "report/host_waits.h"

#define START_NS (1000 * NS_PER_S)
#define END_NS (START_NS + NS_PER_S)
#define FRAME(function, line) "\037pu\036train.py\036" function "\036" #line
#define LAUNCH FRAME("step", 10)
#define LIBRARY(function) "\037p\036library.py\036" function "\0361"
#define MODULE(name) "\037m\036\036" name "\0360"
#define WRAPPERS LIBRARY("Module._wrapped_call_impl") LIBRARY("Module._call_impl")

static void add_run(struct batch *b, int64_t thread, int64_t samples, const char *origin)
{
	struct stack_record run = { START_NS + 1, END_NS - 1, thread, samples, origin, "" };

	if (samples)
		assert_int_equal(batch_add(b, RECORD_STACK, &run), 0);
}

/* One gap, in which the launching thread had samples at two lines and unread ones, and a parked
 * thread as many. */
static struct host_wait wait_in(const char *origin, int64_t first, int64_t second, int64_t unread,
				struct intern *strings)
{
	struct stream_record id = { ROLE_AGENT, "test", "host", "boot", 1, START_NS,
				    0,		-1,	-1,	0,	0, "app" };
	char folder[] = "/tmp/gputap-test-XXXXXX", job_folder[PATH_MAX];
	struct gap_table gaps = { .lists = true };
	struct batch b = { 0 };
	struct host_wait wait;
	struct writer *w;
	struct job *job;

	assert_int_equal(layout_make_job(mkdtemp(folder), "test", job_folder, NULL), 0);
	assert_int_equal(writer_open(&w, job_folder, &id, NULL), 0);
	add_run(&b, 1, first, origin);
	add_run(&b, 1, second, FRAME("step", 21));
	add_run(&b, 1, unread, "i" LAUNCH);
	add_run(&b, 2, first + second + unread, FRAME("parked", 30));
	assert_int_equal(writer_put(w, &b, NULL), 0);
	assert_int_equal(writer_close(w, NULL), 0);
	assert_int_equal(job_load(&job, (char *[]){ folder }, 1, NULL), 0);
	assert_int_equal(
		gap_table_add(&gaps, &(struct idle_gap){ .start_ns = START_NS, .end_ns = END_NS }),
		0);
	assert_int_equal(host_waits_find(&wait, &gaps, (const char *[]){ LAUNCH }, job,
					 (struct launch_query){ SPAN_ALL, JOB_NONE, 0 }, strings,
					 NULL),
			 0);
	gap_table_free(&gaps);
	batch_free(&b);
	job_free(job);
	assert_int_equal(layout_remove_job(job_folder, NULL) || rmdir(folder), 0);
	return wait;
}

static struct host_wait wait_with(int64_t first, int64_t second, int64_t unread,
				  struct intern *strings)
{
	return wait_in(FRAME("step", 20), first, second, unread, strings);
}

static void a_wait_in_a_module_names_it_and_not_its_wrappers(void **state)
{
	const char *const cases[][2] = {
		{ LAUNCH WRAPPERS LIBRARY("decorator") MODULE("Bert") WRAPPERS MODULE("Linear"),
		  "Bert" },
		{ LAUNCH WRAPPERS LIBRARY("hook"), "hook" },
		{ LAUNCH LIBRARY("generate") WRAPPERS MODULE("Llama"), "generate" },
	};
	struct intern strings = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(wait_in(cases[i][0], 9, 0, 0, &strings).site.callee,
				    cases[i][1]);
	assert_null(wait_in(LAUNCH WRAPPERS, 9, 0, 0, &strings).site.callee);
	intern_free(&strings);
}

static void samples_that_were_not_read_count_but_name_no_line(void **state)
{
	struct intern strings = { 0 };
	struct host_wait wait = wait_with(13, 2, 5, &strings);

	(void)state;
	assert_int_equal(wait.site.line, 20);
	assert_int_equal(wait.samples, 13);
	assert_int_equal(wait.all_samples, 20);
	assert_int_equal(wait_with(5, 0, 15, &strings).samples, 0);
	assert_int_equal(wait_with(6, 9, 5, &strings).samples, 0);
	assert_int_equal(wait_with(0, 0, 20, &strings).samples, 0);
	intern_free(&strings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_in_a_module_names_it_and_not_its_wrappers),
		cmocka_unit_test(samples_that_were_not_read_count_but_name_no_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
