/* The drift between launch times and sample times, and the classes that contexts split off. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/error.h"
#include "recording/origins/origin.h"
#include "report/per_gpu/launch_ids.h"
#include "simulator.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)
#define MB 1e6
#define SAMPLE_RATE 21e-6
#define FIRST_ERROR (-2.5e-6)

/* Short kernels that read much or nothing, back to back, as in decoding. */
static struct sim decoding(int64_t length_ns)
{
	struct sim s = { .n_kernels = 4,
			 .interval_ns = 1000 * US,
			 .length_ns = length_ns,
			 .jitter = 0.02,
			 .kernels = { { .ns = 60 * US, .read = 150 * MB },
				      { .ns = 9 * US },
				      { .ns = 31 * US, .read = 75 * MB },
				      { .ns = 83 * US, .read = 20 * MB } } };

	sim_play(&s);
	return s;
}

static void attribute(struct sim *s)
{
	struct error err;

	if (sim_attribute(s, &err) < 0)
		fail_msg("%s", err.text);
}

static struct figure bytes_read(const struct sim *s, size_t group)
{
	return tally_per_launch(&s->result.groups.at[group], SIM_READ);
}

static void assert_bytes(const struct sim *s, size_t group, double truth, double share)
{
	struct figure f = bytes_read(s, group);

	if (!(fabs(f.value - truth) <= share * truth && f.low <= truth && truth <= f.high))
		fail_msg("%g (%g to %g) should be %g", f.value, f.low, f.high, truth);
}

static struct clock_offset offset_at(const struct sim *s, uint32_t process, size_t sample)
{
	return clock_drift_at(&s->fit.model.stats.drift, process, &s->samples.at[sample]);
}

static void assert_offset(const struct sim *s, uint32_t process, size_t sample, double ns)
{
	struct clock_offset offset = offset_at(s, process, sample);

	if (!(fabs((double)offset.ns - ns) < 250 && offset.error_ns < 250))
		fail_msg("sample %zu: %lld +-%g ns should be %g", sample, (long long)offset.ns,
			 offset.error_ns, ns);
}

static void the_first_calibration_is_undone_until_the_next(void **state)
{
	struct sim s = decoding(4600 * MS);

	(void)state;
	sim_time_in_ticks(&s, SAMPLE_RATE, (double[]){ FIRST_ERROR });
	attribute(&s);
	assert_offset(&s, 0, 1000, -2500);
	assert_offset(&s, 0, 3900, -9750);
	assert_offset(&s, 0, 4100, 0);
	assert_bytes(&s, 0, 150 * MB, 0.02);
	assert_bytes(&s, 2, 75 * MB, 0.02);

	/* Without its first seconds, the jump tells when the drift began. */
	vec_each (l, &s.launches)
		if (l->start_ns >= s.samples.at[3000].start_ns && !s.first_launch)
			s.first_launch = (size_t)(l - s.launches.at);
	attribute(&s);
	assert_offset(&s, 0, 3900, -9750);
	sim_free(&s);
}

static void a_given_age_dates_a_calibration_that_the_times_do_not_show(void **state)
{
	struct sim s = decoding(1000 * MS);
	struct clock_drift *drift = &s.fit.model.stats.drift;
	int64_t start_ns;

	(void)state;
	sim_time_in_ticks(&s, SAMPLE_RATE, (double[]){ FIRST_ERROR });
	attribute(&s);
	start_ns = s.launches.at->start_ns;

	/* These are of an earlier calibration, of an earlier window, and of another process. */
	clock_drift_set_age(drift, (struct clock_age){ start_ns - MS, 3900 * MS, 0, 0 });
	clock_drift_set_age(drift, (struct clock_age){ start_ns - 500 * MS, 1000 * MS, 0, 0 });
	clock_drift_set_age(drift, (struct clock_age){ start_ns, 2000 * MS, 0, 1 });
	assert_offset(&s, 0, 500, -1250);

	clock_drift_set_age(drift, (struct clock_age){ start_ns, 2000 * MS, 0, 0 });
	assert_offset(&s, 0, 500, -6250);
	assert_int_equal(clock_drift_age(drift, 0, start_ns + 100 * MS).age_ns, 2100 * MS);
	clock_drift_set_age(drift, (struct clock_age){ start_ns, 2000 * MS, 3000, 0 });
	assert_true(offset_at(&s, 0, 500).error_ns >= 3000);
	sim_free(&s);
}

static void each_process_has_its_own_drift(void **state)
{
	struct sim s = decoding(2000 * MS);

	(void)state;
	vec_each (l, &s.launches)
		l->process = (uint32_t)(l->tag / 40 % 2);
	sim_time_in_ticks(&s, SAMPLE_RATE, (double[]){ FIRST_ERROR / 4, -FIRST_ERROR / 8 });
	attribute(&s);
	assert_offset(&s, 0, 1900, -1190);
	assert_offset(&s, 1, 1900, 590);
	assert_bytes(&s, 0, 150 * MB, 0.02);
	sim_free(&s);
}

static void times_that_lie_on_no_ticks_widen_the_intervals(void **state)
{
	struct sim s = decoding(3000 * MS);
	struct figure aligned;

	(void)state;
	sim_time_in_ticks(&s, SAMPLE_RATE, (double[]){ FIRST_ERROR });
	attribute(&s);
	aligned = bytes_read(&s, 2);
	vec_each (l, &s.launches) {
		l->start_ns -= l->start_ns % 100;
		l->end_ns -= l->end_ns % 100;
	}
	attribute(&s);
	assert_true(isnan(offset_at(&s, 0, 1000).error_ns));
	assert_true(bytes_read(&s, 2).high - bytes_read(&s, 2).low >
		    2 * (aligned.high - aligned.low));
	assert_bytes(&s, 0, 150 * MB, 0.2);
	assert_bytes(&s, 2, 75 * MB, 0.2);
	sim_free(&s);
}

/* Kernels 1 and 3 are one kernel to the analysis, and last equally long. */
static void assert_contexts_are_split(bool by_node)
{
	struct sim s = { .n_kernels = 4,
			 .interval_ns = 1000 * US,
			 .length_ns = 1000 * MS,
			 .jitter = 0.01,
			 .kernels = { { .ns = 131 * US, .read = 50 * MB },
				      { .ns = 100 * US, .read = 200 * MB },
				      { .ns = 73 * US, .read = 50 * MB },
				      { .ns = 100 * US, .read = 40 * MB } } };

	sim_play(&s);
	vec_each (l, &s.launches) {
		l->node = by_node ? l->group + 1 : 0;
		if (l->group == 3 || (by_node && l->group == 2))
			l->name = l->row = l->variant = l->group - 2;
	}
	attribute(&s);
	assert_bytes(&s, 1, 200 * MB, 0.03);
	assert_bytes(&s, 3, 40 * MB, 0.1);
	sim_free(&s);
}

static void a_kernel_is_fitted_apart_after_different_kernels(void **state)
{
	(void)state;
	assert_contexts_are_split(false);
}

static void a_kernel_is_fitted_apart_in_different_graph_nodes(void **state)
{
	(void)state;
	assert_contexts_are_split(true);
}

static void a_full_table_of_contexts_forgets_the_nodes(void **state)
{
	struct running_launch f = { .ns = 10 };
	struct contexts c = { 0 };

	(void)state;
	for (f.launch.node = 1; f.launch.node <= 4 * MAX_CONTEXTS; f.launch.node++) {
		f.previous_row = f.launch.node % 2;
		assert_int_equal(contexts_add(&c, &f), 0);
	}
	assert_int_equal(c.list.n, 2);
	assert_true(contexts_find(&c, &f)->launches == 2 * MAX_CONTEXTS);
	for (f.previous_row = 0; f.previous_row < 2 * MAX_CONTEXTS; f.previous_row++)
		assert_int_equal(contexts_add(&c, &f), 0);
	assert_int_equal(c.list.n, MAX_CONTEXTS);
	vec_free(&c.list);
}

static int variant_at_line(struct launch_ids *ids, int outer_line, int line)
{
	struct origin_frame frame = { ORIGIN_PYTHON, true, outer_line, "f", "net.py", NULL };
	struct shape_record shape = { .kind = LAUNCH_KERNEL, .name = "gemm" };
	struct origin origin = { 0 };
	struct buf text = { 0 };
	int id;

	assert_int_equal(origin_add(&origin, &frame), 0);
	frame.line = line;
	assert_int_equal(origin_add(&origin, &frame), 0);
	origin_format(&origin, &text);
	shape.origin = buf_text(&text);
	id = launch_ids_find(ids, &(struct walk_item){ .shape = &shape }, true);
	origin_free(&origin);
	buf_free(&text);
	return id < 0 ? id : (int)ids->list.at[id].launch.variant;
}

static void lines_are_variants_of_one_row_up_to_a_limit(void **state)
{
	struct launch_ids ids = { 0 };

	(void)state;
	for (int outer = 1; outer <= 2; outer++)
		for (int i = 0; i < 2 * LAUNCH_IDS_CALLERS; i++)
			assert_int_equal(variant_at_line(&ids, outer, 10 + i),
					 MIN(i, LAUNCH_IDS_CALLERS));
	assert_int_equal(intern_count(&ids.rows), 1);
	launch_ids_free(&ids);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_calibration_is_undone_until_the_next),
		cmocka_unit_test(a_given_age_dates_a_calibration_that_the_times_do_not_show),
		cmocka_unit_test(each_process_has_its_own_drift),
		cmocka_unit_test(times_that_lie_on_no_ticks_widen_the_intervals),
		cmocka_unit_test(a_kernel_is_fitted_apart_after_different_kernels),
		cmocka_unit_test(a_kernel_is_fitted_apart_in_different_graph_nodes),
		cmocka_unit_test(a_full_table_of_contexts_forgets_the_nodes),
		cmocka_unit_test(lines_are_variants_of_one_row_up_to_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
