/*
 * Recordings written row by row, with the faults that real ones have. In all of them a kernel
 * runs in the middle of each millisecond and reads BYTES; times are milliseconds from ORIGIN_NS.
 */
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "job/walk.h"
#include "output/json/json.h"
#include "output/text/report.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "report/each_launch.h"

#define ORIGIN_NS (1000 * NS_PER_S)
#define BYTES 1e6
#define OPEN (-1)

static struct {
	char folder[PATH_MAX], job_folder[PATH_MAX];
	struct writer *writer;
	struct batch batch;
	int64_t step_ns; /* of the system clock, before the stream in hand began */
	struct job *job;
	struct summary *summary;
} t;

static int64_t at(int64_t ms)
{
	return ORIGIN_NS + t.step_ns + ms * NS_PER_MS;
}

static int set_up(void **state)
{
	(void)state;
	memset(&t, 0, sizeof(t));
	snprintf(t.folder, sizeof(t.folder), "%s/gputap-test-XXXXXX", P_tmpdir);
	return !mkdtemp(t.folder) || layout_make_job(t.folder, "test", t.job_folder, NULL);
}

static void unload(void)
{
	summary_free(t.summary);
	job_free(t.job);
	t.summary = NULL;
	t.job = NULL;
}

static int tear_down(void **state)
{
	(void)state;
	unload();
	batch_free(&t.batch);
	return writer_close(t.writer, NULL) || layout_remove_job(t.job_folder, NULL) ||
	       rmdir(t.folder);
}

static void add(enum record_type type, const void *row)
{
	assert_int_equal(batch_add(&t.batch, type, row), 0);
}

static void put(void)
{
	assert_int_equal(writer_put(t.writer, &t.batch, NULL), 0);
}

static void begin_rank(enum stream_role role, int pid, int start_ms, int rank, int world_size)
{
	struct stream_record id = { role,      "test", "host", "boot",	   pid, at(start_ms),
				    t.step_ns, rank,   rank,   world_size, 0,	"app" };

	assert_int_equal(writer_close(t.writer, NULL), 0);
	assert_int_equal(writer_open(&t.writer, t.job_folder, &id, NULL), 0);
	add(RECORD_DEVICE, &(struct device_record){ .gpu = "GPU-a", .name = "Test" });
	put();
}

static void begin(enum stream_role role, int pid, int start_ms)
{
	begin_rank(role, pid, start_ms, -1, 0);
}

static void window(int number, int from_ms, int to_ms)
{
	add(RECORD_WINDOW,
	    &(struct window_record){ at(from_ms), to_ms == OPEN ? 0 : at(to_ms), number, 0, "" });
	put();
}

static void end(int ms)
{
	add(RECORD_END, &(struct end_record){ at(ms), 0, 0 });
	put();
}

static void launch(const char *name, int64_t start_ns, int64_t end_ns, int64_t correlation)
{
	struct shape_record shape = {
		.kind = LAUNCH_KERNEL, .name = name, .gpu = "GPU-a", .grid_x = 8
	};

	add(RECORD_LAUNCH, &(struct launch_record){ .start_ns = start_ns,
						    .end_ns = end_ns,
						    .shape = batch_add_shape(&t.batch, &shape),
						    .correlation = correlation });
}

/* One chunk, in reverse, since CUPTI's records come in no order. */
static void launches(const char *name, int from_ms, int to_ms)
{
	for (int ms = to_ms - 1; ms >= from_ms; ms--)
		launch(name, at(ms) + 200 * NS_PER_US, at(ms) + 800 * NS_PER_US, ms);
	t.batch.settled_ns = at(to_ms);
	put();
}

static void samples(int from_ms, int to_ms, double bytes)
{
	add(RECORD_RUN, &(struct run_record){ "GPU-a", 1, SOURCE_PM, NS_PER_MS });
	add(RECORD_COUNTER, &(struct counter_record){ COUNTER_DRAM_READ, "B", COUNTER_WORK, "" });
	add(RECORD_COUNTER, &(struct counter_record){ COUNTER_SM_ACTIVE, "", COUNTER_DEVICE, "" });
	for (int ms = from_ms; ms < to_ms; ms++)
		assert_int_equal(
			batch_add_sample(&t.batch, at(ms), at(ms + 1), (double[]){ bytes, bytes }),
			0);
	put();
}

static void whole_sampler(int from_ms, int to_ms)
{
	begin(ROLE_SAMPLER, 900 + from_ms, from_ms);
	samples(from_ms, to_ms, BYTES);
	window(1, from_ms, to_ms);
	end(to_ms);
}

static void whole_agent(int to_ms)
{
	begin(ROLE_AGENT, 10, 0);
	window(1, 0, OPEN);
	for (int ms = 0; ms < to_ms; ms += 20)
		launches("k", ms, ms + 20);
	window(1, 0, to_ms);
	end(to_ms);
}

static int try_report(int64_t from_ms, int64_t to_ms, int64_t number)
{
	struct summary_request request = SUMMARY_DEFAULTS;
	struct error err;
	int rc;

	unload();
	rc = job_load(&t.job, (char *[]){ t.folder }, 1, &err);
	if (rc == 0)
		rc = job_select(t.job, from_ms * NS_PER_MS, to_ms * NS_PER_MS, number,
				&request.span, &err);
	return rc < 0 ? rc : summary_build(&t.summary, t.job, &request, &err);
}

static void report(void)
{
	assert_int_equal(try_report(-1, -1, 0), 0);
}

static struct figure bytes_per_launch(void)
{
	return summary_figure_named(t.summary, t.summary->kernels.list.at, COUNTER_DRAM_READ);
}

/* Whatever else is wrong, the kernel's own figure must be right. */
static void expect(int launched, int sampled_ms, int unattributed_ms)
{
	const struct summary_total *total = t.summary->totals.at;

	assert_int_equal(t.summary->all.tally.launches, launched);
	assert_int_equal(llround(total->total / BYTES), sampled_ms);
	assert_int_equal(llround(total->unattributed / BYTES), unattributed_ms);
	assert_true(fabs(bytes_per_launch().value / BYTES - 1) < 1e-3);
}

static bool warns_of(const char *words)
{
	vec_each (warning, &t.summary->health.warnings)
		if (strstr(*warning, words))
			return true;
	return false;
}

static void a_whole_recording_is_complete(void **state)
{
	(void)state;
	whole_agent(100);
	whole_sampler(0, 100);
	report();
	expect(100, 100, 0);
	assert_true(t.summary->health.complete);
	assert_int_equal(t.summary->health.warnings.n, 0);
	assert_true(t.summary->health.counter_coverage > 0.999);
}

static void adjacent_spans_add_up(void **state)
{
	(void)state;
	whole_agent(100);
	whole_sampler(0, 100);
	assert_int_equal(try_report(-1, 30, 0), 0);
	expect(30, 30, 0);
	assert_int_equal(try_report(30, -1, 0), 0);
	expect(70, 70, 0);
	assert_int_equal(try_report(101, -1, 0), -EINVAL);
	assert_int_equal(try_report(30, 30, 0), -EINVAL);
}

static void overlapping_samplers_count_time_once(void **state)
{
	(void)state;
	whole_agent(100);
	whole_sampler(0, 60);
	whole_sampler(40, 100);
	report();
	expect(100, 100, 0);
}

static void a_stream_that_began_after_a_clock_step_is_moved_back(void **state)
{
	(void)state;
	whole_agent(100);
	t.step_ns = -500 * NS_PER_S;
	whole_sampler(10, 100);
	report();
	expect(100, 90, 0);
}

/* The second process reads as much again in every millisecond, but is traced only from 40 on. */
static void work_outside_another_agents_window_is_unattributed(void **state)
{
	(void)state;
	whole_agent(100);
	begin(ROLE_AGENT, 11, 10);
	window(1, 40, 100);
	end(100);
	begin(ROLE_SAMPLER, 900, 0);
	samples(0, 10, BYTES);
	samples(10, 40, 2 * BYTES);
	samples(40, 100, BYTES);
	report();
	expect(100, 130, 60);
	assert_true(warns_of("cover only 70%"));
}

static void lost_launches_do_not_feed_their_neighbours(void **state)
{
	(void)state;
	whole_agent(100);
	add(RECORD_GAP, &(struct gap_record){ at(20), at(30), GAP_DROPPED, "", 10, "queue full" });
	put();
	begin(ROLE_SAMPLER, 900, 0);
	samples(0, 20, BYTES);
	samples(20, 30, 2 * BYTES);
	samples(30, 100, BYTES);
	report();
	expect(100, 110, 20);
	assert_int_equal(t.summary->health.dropped_launches, 10);
	assert_true(warns_of("queue full"));
}

static void a_gap_that_two_streams_tell_of_counts_once(void **state)
{
	(void)state;
	whole_agent(100);
	add(RECORD_GAP, &(struct gap_record){ at(20), at(40), GAP_CLOCK, "", 0, "" });
	put();
	begin(ROLE_SAMPLER, 900, 0);
	window(1, 0, OPEN);
	add(RECORD_GAP, &(struct gap_record){ at(30), at(50), GAP_CLOCK, "", 0, "" });
	samples(0, 100, BYTES);
	report();
	expect(100, 100, 30);
	assert_true(warns_of("the 30.0 ms around"));
	assert_false(t.summary->health.complete);
	assert_false(t.summary->health.may_lack_launches);
}

static void a_foreign_process_makes_figures_shared(void **state)
{
	(void)state;
	whole_agent(100);
	whole_sampler(0, 100);
	add(RECORD_GAP, &(struct gap_record){ at(50), at(100), GAP_FOREIGN, "GPU-a", 0, "" });
	put();
	report();
	assert_int_equal(bytes_per_launch().quality, QUALITY_SHARED);
	assert_int_equal(try_report(-1, 50, 0), 0);
	assert_int_equal(bytes_per_launch().quality, QUALITY_MEASURED);
	assert_int_equal(t.summary->health.warnings.n, 0);
}

static void false_zeros_are_not_read_as_figures(void **state)
{
	(void)state;
	whole_agent(100);
	begin(ROLE_SAMPLER, 900, 0);
	samples(0, 50, BYTES);
	samples(50, 100, 0);
	report();
	expect(100, 50, 0);
	assert_true(warns_of("read zero"));
}

static void zeros_of_an_idle_gpu_are_real(void **state)
{
	(void)state;
	whole_agent(40);
	whole_sampler(0, 40);
	samples(40, 100, 0);
	report();
	assert_int_equal(t.summary->totals.at[0].covered_ns, 100 * NS_PER_MS);
	assert_int_equal(t.summary->health.warnings.n, 0);
}

static void closed_windows_are_complete_while_the_program_goes_on(void **state)
{
	(void)state;
	begin(ROLE_SAMPLER, 900, 0);
	samples(0, 20, BYTES);
	samples(50, 80, BYTES);
	begin(ROLE_AGENT, 10, 0);
	launches("k", 0, 20);
	window(1, 0, 20);
	report();
	assert_true(t.summary->health.complete);

	window(2, 50, OPEN);
	launches("k", 50, 70);
	report();
	expect(40, 50, 10);
	assert_false(t.summary->health.complete);
	assert_true(warns_of("process 10 (app"));
	assert_int_equal(try_report(-1, -1, 1), 0);
	expect(20, 20, 0);
	assert_true(t.summary->health.complete);
	assert_int_equal(try_report(-1, -1, 3), -EINVAL);
}

/* A real agent's settled time stays put while CUPTI holds one buffer. */
static void a_killed_program_keeps_the_figures_of_all_but_its_last_seconds(void **state)
{
	(void)state;
	whole_sampler(0, 4000);
	begin(ROLE_AGENT, 10, 0);
	window(1, 0, OPEN);
	for (int ms = 0; ms < 4000; ms++)
		launch("k", at(ms) + 200 * NS_PER_US, at(ms) + 800 * NS_PER_US, ms);
	t.batch.settled_ns = at(0);
	put();
	report();
	expect(4000, 4000, 3001);
	assert_false(t.summary->health.complete);
}

static void missing_ranks_are_named(void **state)
{
	(void)state;
	begin_rank(ROLE_SUPERVISOR, 10, 0, 0, 6);
	report();
	assert_true(t.summary->health.complete);
	begin_rank(ROLE_SUPERVISOR, 14, 0, 4, 6);
	report();
	assert_false(t.summary->health.complete);
	assert_true(warns_of("ranks 1-3, 5 of 6 are missing"));
	add(RECORD_FACT, &(struct fact_record){ "ranks", "0,4" });
	put();
	report();
	assert_true(t.summary->health.complete);
}

/* Two kernels in each millisecond, in chunks of their own: losing one must not inflate the other.
 */
static void write_pair(char *agent_path)
{
	begin(ROLE_SAMPLER, 900, 0);
	samples(0, 12, 2 * BYTES);
	window(1, 0, 12);
	begin(ROLE_AGENT, 10, 0);
	window(1, 0, OPEN);
	for (int ms = 0; ms < 12; ms += 4) {
		for (int i = ms; i < ms + 4; i++)
			launch("k", at(i) + 810 * NS_PER_US, at(i) + 990 * NS_PER_US, i);
		t.batch.settled_ns = at(ms);
		put();
		launches("k", ms, ms + 4);
	}
	window(1, 0, 12);
	end(12);
	report();
	vec_each (stream, &t.job->streams)
		if (stream->identity.role == ROLE_AGENT)
			snprintf(agent_path, PATH_MAX, "%s", stream->reader->path);
}

static void expect_right_or_marked(void)
{
	const struct summary *s;

	if (try_report(-1, -1, 0) < 0)
		return;
	s = t.summary;
	if (s->all.tally.launches != 24)
		assert_false(s->health.complete);
	if (s->all.tally.launches > 0 && bytes_per_launch().quality != QUALITY_UNSAMPLED)
		assert_true(fabs(bytes_per_launch().value / BYTES - 1) < 0.01);
}

static void a_stream_cut_or_changed_anywhere_gives_no_wrong_figure(void **state)
{
	char path[PATH_MAX];
	struct buf whole = { 0 };
	int fd;

	(void)state;
	write_pair(path);
	assert_int_equal(io_read_file(path, 1 << 20, &whole, NULL), 0);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	for (size_t i = 0; i < whole.n; i += 3) {
		assert_int_equal(pwrite(fd, &(char){ (char)(whole.at[i] ^ 0x10) }, 1, (off_t)i), 1);
		expect_right_or_marked();
		assert_int_equal(pwrite(fd, &whole.at[i], 1, (off_t)i), 1);
	}
	for (size_t size = whole.n; size-- > 0;) {
		assert_int_equal(ftruncate(fd, (off_t)size), 0);
		expect_right_or_marked();
	}
	close(fd);
	buf_free(&whole);
}

static void a_walk_is_in_order_whatever_the_chunks(void **state)
{
	struct walk_query query = WALK_ALL(RECORD_BIT(RECORD_LAUNCH));
	struct walk_item *item;
	int64_t previous_ns = 0, count = 0;
	uint32_t random = 1;
	struct walk *w;

	(void)state;
	for (int i = 0; i < 3000; i++) {
		if (i % 1000 == 0)
			begin(ROLE_AGENT, 10 + i, 0);
		random = random * 1664525 + 1013904223;
		launch("k", at(i % 1000 + (random >> 24)), at(2000), i);
		if (i % 50 == 49)
			put();
	}
	assert_int_equal(job_load(&t.job, (char *[]){ t.folder, t.job_folder }, 2, NULL), 0);
	assert_int_equal(walk_open(&w, t.job, &query, NULL), 0);
	for (; walk_next(w, &item, NULL) > 0; count++) {
		assert_true(item->start_ns >= previous_ns);
		previous_ns = item->start_ns;
	}
	assert_int_equal(count, 3000);
	walk_close(w);
}

static void a_walk_skips_only_the_launches_that_have_ended(void **state)
{
	struct walk_query query = WALK_ALL(RECORD_BIT(RECORD_LAUNCH));
	const int64_t expected[] = { 0, 20, 120, 175, 176 };
	struct walk_item *item;
	struct walk *w;

	(void)state;
	begin(ROLE_AGENT, 10, 0);
	for (int i = 0; i < 200; i++) {
		launch("k", at(i), at(i % 100 == 20 ? 300 : i) + 1, i);
		if (i % 50 == 49)
			put();
	}
	assert_int_equal(job_load(&t.job, (char *[]){ t.folder, t.job_folder }, 2, NULL), 0);
	assert_int_equal(walk_open(&w, t.job, &query, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_int_equal(walk_next(w, &item, NULL), 1);
		assert_int_equal(item->launch->correlation, expected[i]);
		walk_skip(w, at(175));
	}
	walk_close(w);
}

static int check_share(void *context, const struct share *share, struct error *err)
{
	(void)err;
	assert_string_equal(share->shape->name, share->launch->correlation ? "short" : "long");
	assert_int_equal(share->start_ns, at(0) + share->launch->correlation * NS_PER_US);
	++*(int *)context;
	return 0;
}

static void a_launch_that_outlasts_many_keeps_its_details(void **state)
{
	int visits = 0;

	(void)state;
	whole_sampler(0, 100);
	begin(ROLE_AGENT, 10, 0);
	window(1, 0, 100);
	launch("long", at(0), at(100), 0);
	for (int64_t i = 1; i < 70000; i++)
		launch("short", at(0) + i * NS_PER_US, at(0) + i * NS_PER_US + 500, i);
	put();
	report();
	assert_int_equal(each_launch(t.summary, check_share, &visits, NULL), 0);
	assert_int_equal(visits, 70000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void first_letter(struct buf *out, const struct walk_item *item)
{
	if (*item->shape->name != '_')
		buf_add(out, item->shape->name, 1);
}

static void print_to(struct buf *text, const struct view *view,
		     int (*print)(struct outfile *, const struct view *, struct error *))
{
	char path[PATH_MAX + 8], bytes[4096];
	struct outfile out;
	FILE *file;

	snprintf(path, sizeof(path), "%s/out", t.folder);
	assert_int_equal(outfile_open(&out, path, false, NULL), 0);
	assert_int_equal(print(&out, view, NULL), 0);
	assert_int_equal(outfile_commit(&out, NULL), 0);
	assert_non_null(file = fopen(path, "r"));
	buf_clear(text);
	for (size_t size; (size = fread(bytes, 1, sizeof(bytes), file)) > 0;)
		buf_add(text, bytes, size);
	assert_int_equal(fclose(file) | unlink(path), 0);
}

static void a_grouping_by_a_new_key_needs_only_its_row(void **state)
{
	const struct grouping by = { "letter",	   GROUP_BY_KEY,	"Letter",
				     first_letter, .plural = "letters", .no_key = "(no letter)" };
	const char *const names[] = { "b", "a1", "_", "a2" };
	struct view view = { .top = 2 };
	struct buf text = { 0 };
	struct report r;

	(void)state;
	begin(ROLE_AGENT, 10, 0);
	window(1, 0, OPEN);
	for (int i = 0; i < 4; i++)
		launches(names[i], 20 * i, 20 * i + 20);
	window(1, 0, 80);
	end(80);
	assert_int_equal(report_open(&r, (char *[]){ t.folder }, 1, REPORT_WHOLE_JOB, NULL), 0);
	r.request.by = &by;
	assert_int_equal(report_build(&r, NULL), 0);
	assert_non_null(r.steps);
	view_set_report(&view, &r);

	print_to(&text, &view, json_write_summary);
	assert_non_null(strstr(buf_text(&text),
			       "\"by_letter\": [\n    {\"name\": \"a\", \"launches\": 40,"));
	assert_non_null(strstr(buf_text(&text), "{\"name\": \"\", \"launches\": 20,"));
	print_to(&text, &view, term_write_report);
	assert_non_null(strstr(buf_text(&text), "\nLetter "));
	assert_non_null(strstr(buf_text(&text), "and 1 shorter letters"));
	view.top = 0;
	print_to(&text, &view, term_write_report);
	assert_non_null(strstr(buf_text(&text), "\n(no letter) "));
	buf_free(&text);
	report_free(&r);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_whole_recording_is_complete),
		TEST(a_grouping_by_a_new_key_needs_only_its_row),
		TEST(adjacent_spans_add_up),
		TEST(overlapping_samplers_count_time_once),
		TEST(a_stream_that_began_after_a_clock_step_is_moved_back),
		TEST(work_outside_another_agents_window_is_unattributed),
		TEST(lost_launches_do_not_feed_their_neighbours),
		TEST(a_gap_that_two_streams_tell_of_counts_once),
		TEST(a_foreign_process_makes_figures_shared),
		TEST(false_zeros_are_not_read_as_figures),
		TEST(zeros_of_an_idle_gpu_are_real),
		TEST(closed_windows_are_complete_while_the_program_goes_on),
		TEST(a_killed_program_keeps_the_figures_of_all_but_its_last_seconds),
		TEST(missing_ranks_are_named),
		TEST(a_stream_cut_or_changed_anywhere_gives_no_wrong_figure),
		TEST(a_walk_is_in_order_whatever_the_chunks),
		TEST(a_walk_skips_only_the_launches_that_have_ended),
		TEST(a_launch_that_outlasts_many_keeps_its_details),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
