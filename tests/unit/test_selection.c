/* test_selection.c: a selection, an export and the whole report all use the same fits. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "recording/layout.h"
#include "recording/writer.h"
#include "report/each_launch.h"
#include "report/each_sample.h"
#include "report/per_gpu/gpu_fit.h"
#include "report/per_gpu/launch_sums.h"
#include "report/per_gpu/segments.h"

#define ORIGIN_NS (1000 * NS_PER_S)
#define SECONDS 40
#define INTERVAL_NS (50 * NS_PER_MS)
#define SAMPLES (SECONDS * NS_PER_S / INTERVAL_NS)
#define LAUNCHES 2000
#define SLOT_NS (SECONDS * NS_PER_S / LAUNCHES)
#define LONG_LAUNCH 1000 /* it runs for 3 s, beside the launches that follow */
#define SMALL_SEGMENT 8000

static char folder[PATH_MAX], job_folder[PATH_MAX];
static struct job *job;
static struct span times[LAUNCHES];
static double read_bytes[SAMPLES];

static struct writer *begin(struct batch *b, enum stream_role role)
{
	struct stream_record id = { role, "test", "host", "boot", role, ORIGIN_NS,
				    0,	  -1,	  -1,	  0,	  0,	"app" };
	struct window_record window = { ORIGIN_NS, ORIGIN_NS + SECONDS * NS_PER_S, 1, 0, "" };
	struct writer *w = NULL;

	assert_int_equal(writer_open(&w, job_folder, &id, NULL), 0);
	assert_int_equal(batch_add(b, RECORD_DEVICE,
				   &(struct device_record){ .gpu = "GPU-a", .name = "Test" }),
			 0);
	assert_int_equal(batch_add(b, RECORD_WINDOW, &window), 0);
	assert_int_equal(writer_put(w, b, NULL), 0);
	return w;
}

/* Kernels do more as the run goes on, so a fit of any other stretch would give other figures. */
static void add_launch(struct batch *b, int64_t i)
{
	static const char *const names[] = { "a", "b", "c" };
	struct shape_record shape = { .kind = LAUNCH_KERNEL,
				      .name = i == LONG_LAUNCH ? "long" : names[i % 3],
				      .gpu = "GPU-a",
				      .grid_x = 8 };
	int64_t from_ns = i * SLOT_NS + i * 7919 % 5 * NS_PER_MS;
	int64_t to_ns = from_ns + (i == LONG_LAUNCH ? 3000 : 8 + 3 * (i % 3)) * NS_PER_MS;
	double per_ns = (double)(1 + i % 3) + (double)(i % 3 ? 0 : i) / LAUNCHES;

	times[i] = (struct span){ ORIGIN_NS + from_ns, ORIGIN_NS + to_ns };
	for (int64_t k = from_ns / INTERVAL_NS; k * INTERVAL_NS < to_ns; k++)
		read_bytes[k] += per_ns * (double)(MIN(to_ns, (k + 1) * INTERVAL_NS) -
						   MAX(from_ns, k * INTERVAL_NS));
	assert_int_equal(batch_add(b, RECORD_LAUNCH,
				   &(struct launch_record){ .start_ns = times[i].from_ns,
							    .end_ns = times[i].to_ns,
							    .shape = batch_add_shape(b, &shape),
							    .correlation = i }),
			 0);
}

static void end(struct writer *w, struct batch *b)
{
	assert_int_equal(batch_add(b, RECORD_END,
				   &(struct end_record){ ORIGIN_NS + SECONDS * NS_PER_S, 0, 0 }),
			 0);
	assert_int_equal(writer_put(w, b, NULL), 0);
	assert_int_equal(writer_close(w, NULL), 0);
}

static int set_up(void **state)
{
	struct batch b = { 0 };
	struct writer *w;

	(void)state;
	snprintf(folder, sizeof(folder), "%s/gputap-test-XXXXXX", P_tmpdir);
	if (!mkdtemp(folder) || layout_make_job(folder, "test", job_folder, NULL))
		return 1;
	w = begin(&b, ROLE_AGENT);
	for (int64_t i = 0; i < LAUNCHES; i++) {
		add_launch(&b, i);
		if (i % 47 == 46 || i == LAUNCHES - 1)
			assert_int_equal(writer_put(w, &b, NULL), 0);
	}
	end(w, &b);
	w = begin(&b, ROLE_SAMPLER);
	for (int64_t k = 0; k < SAMPLES; k++) {
		int64_t start_ns = ORIGIN_NS + k * INTERVAL_NS;

		if (k % 20 == 0) {
			batch_add(&b, RECORD_RUN,
				  &(struct run_record){ "GPU-a", 1, SOURCE_PM, INTERVAL_NS });
			batch_add(&b, RECORD_COUNTER,
				  &(struct counter_record){ COUNTER_DRAM_READ, "B", COUNTER_WORK,
							    "" });
		}
		assert_int_equal(
			batch_add_sample(&b, start_ns, start_ns + INTERVAL_NS, &read_bytes[k]), 0);
		if (k % 20 == 19)
			assert_int_equal(writer_put(w, &b, NULL), 0);
	}
	end(w, &b);
	batch_free(&b);
	return job_load(&job, (char *[]){ folder }, 1, NULL);
}

static int tear_down(void **state)
{
	(void)state;
	job_free(job);
	return layout_remove_job(job_folder, NULL) || rmdir(folder);
}

static struct summary *summarize(struct span span, int64_t segment_bytes, bool keep_fits)
{
	struct summary_request request = SUMMARY_DEFAULTS;
	struct summary *s;

	request.span = span;
	request.segment_bytes = segment_bytes;
	request.keep_fits = keep_fits;
	assert_int_equal(summary_build(&s, job, &request, NULL), 0);
	return s;
}

struct launches {
	const struct summary *summary;
	int visits[LAUNCHES];
	struct figure bytes[LAUNCHES];
};

static int note_share(void *context, const struct share *share, struct error *err)
{
	struct launches *l = context;

	(void)err;
	l->visits[share->launch->correlation]++;
	l->bytes[share->launch->correlation] = summary_figure(l->summary, share->row, 0);
	return 0;
}

static void list_launches(struct launches *out, struct summary *s)
{
	*out = (struct launches){ .summary = s };
	assert_int_equal(each_launch(s, note_share, out, NULL), 0);
	summary_free(s);
}

static void expect_same(struct figure a, struct figure b)
{
	assert_true(a.value > 0 && a.value == b.value && a.low == b.low && a.high == b.high);
	assert_int_equal(a.quality, b.quality);
}

static void a_selection_gives_each_launch_its_figures_in_the_whole_run(void **state)
{
	static const int64_t spans_ms[][2] = {
		{ 0, 1013 }, { 9007, 31013 }, { 19900, 20110 }, { 22985, 23045 }, { 39000, 40000 }
	};
	static struct launches whole, part;

	(void)state;
	for (int64_t bytes = 0; bytes <= SMALL_SEGMENT; bytes += SMALL_SEGMENT) {
		list_launches(&whole, summarize(SPAN_ALL, bytes, true));
		for (int i = 0; i < LAUNCHES; i++)
			assert_int_equal(whole.visits[i], 1);
		for (size_t k = 0; k < ARRAY_SIZE(spans_ms); k++) {
			struct span span = { ORIGIN_NS + spans_ms[k][0] * NS_PER_MS,
					     ORIGIN_NS + spans_ms[k][1] * NS_PER_MS };

			list_launches(&part, summarize(span, bytes, k % 2));
			for (int i = 0; i < LAUNCHES; i++) {
				assert_int_equal(part.visits[i],
						 times[i].from_ns >= span.from_ns &&
							 times[i].from_ns < span.to_ns);
				if (part.visits[i])
					expect_same(part.bytes[i], whole.bytes[i]);
			}
		}
	}
}

static void segments_count_every_launch_and_byte_once(void **state)
{
	struct summary *one = summarize(SPAN_ALL, 0, false);

	(void)state;
	/* With the smaller size, the long launch spans several segments. */
	for (int64_t bytes = SMALL_SEGMENT; bytes >= SMALL_SEGMENT / 10; bytes /= 10) {
		struct summary *s = summarize(SPAN_ALL, bytes, true);
		double total = one->totals.at[0].total;

		assert_true(s->gpus.at[0].fits->list.n > 1);
		assert_int_equal(s->all.tally.launches, LAUNCHES);
		assert_int_equal(s->all.tally.time_ns, one->all.tally.time_ns);
		assert_int_equal(s->gpus.at[0].launches, LAUNCHES);
		assert_int_equal(s->gpus.at[0].busy_ns, one->gpus.at[0].busy_ns);
		assert_int_equal(s->totals.at[0].covered_ns, SECONDS * NS_PER_S);
		assert_true(fabs(s->totals.at[0].total - total) < 1e-9 * total);
		assert_true(fabs(s->all.tally.counters[0].total - total) < 1e-9 * total);
		assert_true(fabs(s->gpus.at[0].covered_ns - (double)s->all.tally.time_ns) < 1);
		for (int i = 0; i < SUMMARY_CHART_BINS; i++)
			assert_true(fabs(s->chart[i].read_bytes - one->chart[i].read_bytes) < 1);
		summary_free(s);
	}
	summary_free(one);
}

static int key_of_all(void *context, const struct shape_record *shape)
{
	(void)context;
	(void)shape;
	return 0;
}

struct binned {
	int64_t launches[SECONDS + 1];
	double bytes[SECONDS + 1];
};

static int add_to_bin(void *context, const struct launch_sum *sum, struct error *err)
{
	struct binned *b = context;

	(void)err;
	b->launches[sum->bin] += sum->tally->launches;
	b->bytes[sum->bin] += sum->tally->counters[0].total;
	return 0;
}

static struct summary *summarize_on(int threads, struct binned *binned)
{
	struct launch_sums_request sums = { key_of_all, NS_PER_S, 4, add_to_bin, binned, true };
	struct summary_request request = SUMMARY_DEFAULTS;
	struct summary *s;

	request.segment_bytes = SMALL_SEGMENT / 10;
	request.threads = threads;
	request.keep_fits = threads % 2;
	assert_int_equal(summary_build(&s, job, &request, NULL), 0);
	assert_int_equal(launch_sums_visit(s, &sums, NULL), 0);
	return s;
}

static void segments_at_once_give_what_they_give_one_by_one(void **state)
{
	struct binned in_order = { 0 };
	struct summary *one = summarize_on(1, &in_order);

	(void)state;
	assert_true(one->gpus.at[0].fits->list.n > SEGMENTS_AT_ONCE);
	for (int threads = 3; threads <= 24; threads *= 8) {
		struct binned binned = { 0 };
		struct summary *s = summarize_on(threads, &binned);
		int64_t launches = 0;

		assert_memory_equal(s->chart, one->chart, sizeof(s->chart));
		assert_memory_equal(s->all.tally.counters, one->all.tally.counters,
				    sizeof(*s->all.tally.counters));
		for (int i = 0; i <= SECONDS; i++) {
			assert_int_equal(binned.launches[i], in_order.launches[i]);
			assert_true(fabs(binned.bytes[i] - in_order.bytes[i]) < 1);
			launches += binned.launches[i];
		}
		assert_int_equal(launches, LAUNCHES);
		summary_free(s);
	}
	summary_free(one);
}

static int expect_next_sample(void *context, const struct checked_sample *sample, struct error *err)
{
	int64_t *next_ns = context;

	(void)err;
	assert_int_equal(sample->start_ns, *next_ns);
	*next_ns = sample->end_ns;
	return 0;
}

static void exports_get_each_sample_of_each_segment_once(void **state)
{
	struct span span = { ORIGIN_NS + NS_PER_S, ORIGIN_NS + (SECONDS - 1) * NS_PER_S };
	struct summary *s = summarize(span, SMALL_SEGMENT, false);
	int64_t next_ns = span.from_ns;

	(void)state;
	assert_null(s->gpus.at[0].checks);
	assert_int_equal(each_sample_of(s, JOB_NONE, expect_next_sample, &next_ns, NULL), 0);
	assert_int_equal(next_ns, span.to_ns);
	summary_free(s);
}

static void a_short_selection_is_in_one_segment_of_the_whole_run(void **state)
{
	struct segments all = { 0 };

	(void)state;
	assert_int_equal(segments_find(&all, job, 0, SPAN_ALL, SMALL_SEGMENT), 0);
	assert_true(all.list.n > 2);
	for (size_t i = 0; i < all.list.n; i++) {
		struct segments own = { 0 };

		assert_true(all.list.at[i].from_ns == (i ? all.list.at[i - 1].to_ns : INT64_MIN));
		assert_int_equal(segments_find(&own, job, 0, all.list.at[i], SMALL_SEGMENT), 0);
		assert_int_equal(own.list.n, 1);
		assert_memory_equal(own.list.at, &all.list.at[i], sizeof(struct span));
		vec_free(&own.list);
	}
	assert_true(all.list.at[all.list.n - 1].to_ns == INT64_MAX);
	vec_free(&all.list);
}

/* If the launches were fitted again, a change to the summary's fit would not reach them. */
static void the_launches_use_the_fit_that_the_summary_solved(void **state)
{
	static struct launches before, after;
	struct summary *s = summarize(SPAN_ALL, 0, true);
	struct fit *fit = &s->gpus.at[0].fits->list.at[0]->sources[0].fit;

	(void)state;
	list_launches(&before, summarize(SPAN_ALL, 0, true));
	fit->solution.terms[fit->model.classes.at[0].first_term] *= 2;
	list_launches(&after, s);
	assert_true(after.bytes[0].value > 1.2 * before.bytes[0].value);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_selection_gives_each_launch_its_figures_in_the_whole_run),
		cmocka_unit_test(segments_count_every_launch_and_byte_once),
		cmocka_unit_test(segments_at_once_give_what_they_give_one_by_one),
		cmocka_unit_test(exports_get_each_sample_of_each_segment_once),
		cmocka_unit_test(a_short_selection_is_in_one_segment_of_the_whole_run),
		cmocka_unit_test(the_launches_use_the_fit_that_the_summary_solved),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
