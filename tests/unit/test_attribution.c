/* What attribution finds on simulated timelines whose answers are known. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "simulator.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)
#define MB 1e6

static void attribute(struct sim *s)
{
	struct error err;

	if (sim_attribute(s, &err) < 0)
		fail_msg("%s", err.text);
}

static struct figure per_launch(const struct sim *s, size_t kernel, enum sim_counter counter)
{
	return tally_per_launch(&s->result.groups.at[kernel], counter);
}

static void assert_near(double value, double expected, double share)
{
	if (!(fabs(value - expected) <= share * fabs(expected)))
		fail_msg("%g is not within %g%% of %g", value, 100 * share, expected);
}

static void assert_holds(struct figure f, double truth)
{
	if (!(f.low <= truth && truth <= f.high))
		fail_msg("%g is not within %g to %g", truth, f.low, f.high);
}

static void kernels_far_shorter_than_a_sample_are_separated(void **state)
{
	struct sim s = { .n_kernels = 3,
			 .interval_ns = 1000 * US,
			 .length_ns = 1000 * MS,
			 .jitter = 0.01,
			 .kernels = { { .ns = 40 * US, .read = 120 * MB },
				      { .ns = 70 * US },
				      { .ns = 23 * US, .read = 10 * MB, .pause_ns = 9 * US } } };

	(void)state;
	sim_play(&s);
	attribute(&s);
	assert_near(per_launch(&s, 0, SIM_READ).value, 120 * MB, 0.02);
	assert_true(per_launch(&s, 1, SIM_READ).value < 2 * MB);
	assert_holds(per_launch(&s, 2, SIM_READ), 10 * MB);
	assert_int_equal(per_launch(&s, 0, SIM_READ).quality, QUALITY_ESTIMATED);
	assert_int_equal(s.fit.inseparable.sets.n, 0);
	assert_int_equal(s.passes, FIT_PASSES + 1);
	sim_free(&s);
}

static double read_by_a_tiny_kernel(float blocks)
{
	struct sim s = { .n_kernels = 3,
			 .interval_ns = 1000 * US,
			 .length_ns = 2000 * MS,
			 .jitter = 0.01,
			 .kernels = { { .ns = 1200 },
				      { .ns = 40 * US, .read = 120 * MB },
				      { .ns = 70 * US, .pause_ns = 9 * US } } };
	double read;

	sim_play(&s);
	vec_each (launch, &s.launches) {
		launch->start_ns += 1 * US;
		launch->end_ns += 1 * US;
		launch->blocks = launch->row == 0 ? blocks : 1000;
	}
	attribute(&s);
	read = per_launch(&s, 0, SIM_READ).value;
	sim_free(&s);
	return read;
}

/* On an H200, 3 blocks that read 3 KB in 1.2 us were given 5.9 MB of the product after them. */
static void few_blocks_do_not_get_the_next_kernels_first_reads(void **state)
{
	(void)state;
	assert_true(read_by_a_tiny_kernel(1000) > 1 * MB);
	assert_true(read_by_a_tiny_kernel(1) < 0.5 * MB);
}

static void a_kernel_alone_in_its_samples_is_measured(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 20 * US,
			 .length_ns = 50 * MS,
			 .kernels = { { .ns = 2000 * US, .read = 900 * MB, .skew = 0.9 },
				      { .ns = 1500 * US, .read = 5 * MB } } };

	(void)state;
	sim_play(&s);
	attribute(&s);
	assert_int_equal(per_launch(&s, 0, SIM_READ).quality, QUALITY_MEASURED);
	assert_holds(per_launch(&s, 0, SIM_READ), 900 * MB);
	assert_near(per_launch(&s, 1, SIM_READ).value, 5 * MB, 0.02);
	assert_near(tally_per_second(&s.result.groups.at[0], SIM_READ).value, 450e9, 0.02);
	sim_free(&s);
}

static void assert_joint_figure(struct sim *s, unsigned remedy)
{
	struct tally joint = { 0 };
	double truth = 0;

	assert_int_equal(s->fit.inseparable.sets.n, 1);
	assert_true(s->fit.inseparable.sets.at[0].remedies & remedy);
	assert_int_equal(s->fit.inseparable.sets.at[0].rows.n, 2);
	vec_each (row, &s->fit.inseparable.sets.at[0].rows) {
		assert_int_equal(per_launch(s, *row, SIM_READ).quality, QUALITY_INSEPARABLE);
		assert_holds(per_launch(s, *row, SIM_READ), s->kernels[*row].read);
		assert_int_equal(tally_add(&joint, &s->result.groups.at[*row], NULL), 0);
		truth += s->kernels[*row].read / 2;
	}
	tally_join(&joint);
	assert_int_not_equal(tally_per_launch(&joint, SIM_READ).quality, QUALITY_INSEPARABLE);
	assert_holds(tally_per_launch(&joint, SIM_READ), truth);
	assert_near(tally_per_launch(&joint, SIM_READ).high, truth, 0.1);
	tally_free(&joint);
}

static void kernels_in_lockstep_are_inseparable(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 100 * US,
			 .length_ns = 100 * MS,
			 .jitter = 0.01,
			 .lockstep = true,
			 .kernels = { { .ns = 370 * US, .read = 500 * MB, .pause_ns = 50 * US },
				      { .stream = 1, .ns = 300 * US, .read = 130 * MB } } };

	(void)state;
	sim_play(&s);
	attribute(&s);
	assert_joint_figure(&s, REMEDY_RUN_APART);
	sim_free(&s);
}

static void lockstep_is_judged_from_a_sample_of_many_launches(void **state)
{
	(void)state;
	for (size_t locked = 0; locked < 2; locked++) {
		struct sim s = { .n_kernels = 2,
				 .interval_ns = 1000 * US,
				 .length_ns = 3000 * MS,
				 .jitter = 0.01,
				 .lockstep = locked,
				 .kernels = {
					 { .ns = 37 * US, .read = 50 * MB, .pause_ns = 20 * US },
					 { .stream = 1,
					   .ns = 30 * US,
					   .read = 13 * MB,
					   .pause_ns = 20 * US } } };

		sim_play(&s);
		attribute(&s);
		assert_int_equal(s.fit.inseparable.sets.n, locked);
		sim_free(&s);
	}
}

/* As when a collective waits for a late rank. The few long launches are most of the time. */
static void lockstep_is_not_missed_for_a_few_long_launches(void **state)
{
	(void)state;
	for (size_t first_long = 30000; first_long < 30008; first_long++) {
		struct sim s = { .n_kernels = 2,
				 .interval_ns = 1000 * US,
				 .length_ns = 2000 * MS,
				 .jitter = 0.01,
				 .lockstep = true,
				 .kernels = { { .ns = 37 * US, .pause_ns = 20 * US },
					      { .stream = 1, .ns = 37 * US } } };
		int64_t shift_ns = 0;

		sim_play(&s);
		s.fit_setup.n_counters = 1;
		for (size_t i = 0; i < s.launches.n; i++) {
			int64_t more_ns = i / 2 == first_long ? 2000 * MS : 0;

			s.launches.at[i].start_ns += shift_ns;
			s.launches.at[i].end_ns += shift_ns + more_ns;
			shift_ns += i % 2 ? more_ns : 0;
		}
		attribute(&s);
		assert_int_equal(s.fit.inseparable.sets.n, 1);
		sim_free(&s);
	}
}

static void kernels_that_no_edge_parts_are_inseparable(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 1000 * US,
			 .length_ns = 20 * MS,
			 .kernels = { { .ns = 98500, .read = 300 * MB },
				      { .ns = 148500, .read = 10 * MB } } };

	(void)state;
	sim_play(&s);
	attribute(&s);
	assert_joint_figure(&s, REMEDY_SHORTER_INTERVAL);
	sim_free(&s);
}

static const struct tally *beside(const struct sim *s, uint32_t row, size_t partners)
{
	vec_each (b, &s->result.overlap_groups)
		if (b->row == row && b->names.n == partners)
			return &b->tally;
	fail_msg("row %u never had %zu partners", row, partners);
	return NULL;
}

static void the_overlap_view_shows_an_eviction(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 1000 * US,
			 .length_ns = 600 * MS,
			 .jitter = 0.01,
			 .kernels = { { .ns = 32 * US,
					.cached = 64 * MB,
					.pressure = 0.05,
					.pause_ns = 30 * US },
				      { .stream = 1,
					.ns = 1000 * US,
					.read = 4000 * MB,
					.pause_ns = 2000 * US,
					.evicts = true } } };
	const struct tally *alone, *with;

	(void)state;
	sim_play(&s);
	attribute(&s);
	alone = beside(&s, 0, 0);
	with = beside(&s, 0, 1);
	assert_int_equal(alone->launches + with->launches, s.result.groups.at[0].launches);
	assert_near(durations_quantile(&with->durations, 0.5), 96 * US, 0.02);
	assert_true(tally_share(alone, SIM_HITS, SIM_SECTORS).value > 0.93);
	assert_true(tally_share(with, SIM_HITS, SIM_SECTORS).value < 0.1);
	assert_near(tally_per_launch(with, SIM_READ).value, 64 * MB, 0.1);
	assert_true(tally_per_launch(alone, SIM_READ).caveats & CAVEAT_IN_L2);
	assert_false(tally_per_launch(with, SIM_READ).caveats & CAVEAT_IN_L2);
	assert_int_equal(s.result.pairs.n, 1);
	assert_int_equal(s.result.pairs.at[0].together_ns, s.result.groups.at[0].beside_ns);
	assert_int_equal(s.result.pairs.at[0].together_ns, s.result.groups.at[1].beside_ns);
	sim_free(&s);
}

static void two_processes_take_turns_and_are_no_partners(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 1000 * US,
			 .length_ns = 300 * MS,
			 .kernels = { { .ns = 3000 * US,
					.read = 90 * MB,
					.pressure = 1,
					.pause_ns = 3000 * US },
				      { .stream = 1,
					.ns = 2000 * US,
					.read = 20 * MB,
					.pressure = 1,
					.pause_ns = 3000 * US } } };

	(void)state;
	sim_play(&s);
	vec_each (l, &s.launches)
		l->process = l->row;
	attribute(&s);
	assert_int_equal(s.result.pairs.n, 0);
	assert_int_equal(s.result.overlap_groups.n, 2);
	assert_int_equal(s.result.groups.at[0].beside_ns, 0);
	assert_true(per_launch(&s, 0, SIM_READ).caveats & CAVEAT_TIME_SLICED);
	assert_holds(per_launch(&s, 0, SIM_READ), 90 * MB);
	assert_holds(per_launch(&s, 1, SIM_READ), 20 * MB);
	sim_free(&s);
}

/* A benchmark loop fills 256 MB to flush the cache, and then times a copy. */
static void a_copy_after_a_cache_flush_is_right_or_flagged(void **state)
{
	(void)state;
	for (int shift = 20; shift <= 30; shift += 2) {
		double bytes = ldexp(1, shift);
		struct sim s = {
			.n_kernels = 2,
			.interval_ns = 200 * US,
			.length_ns = 100 * MS,
			.write_back = true,
			.kernels = { { .ns = 85 * US, .written = 256 * MB, .pause_ns = 10 * US },
				     { .ns = 2 * US + bytes / 1500,
				       .read = bytes,
				       .written = bytes } }
		};
		struct figure written;

		sim_play(&s);
		attribute(&s);
		written = per_launch(&s, 1, SIM_WRITE);
		assert_near(per_launch(&s, 1, SIM_READ).value, bytes, 0.05);
		if (!(written.caveats & (CAVEAT_WRITE_BACK | CAVEAT_WRITES_LATER)))
			assert_near(written.value, bytes, 0.05);
		assert_int_equal(written.caveats == 0, shift == 30);
		sim_free(&s);
	}
}

static struct sim one_kernel(void)
{
	struct sim s = { .n_kernels = 1,
			 .interval_ns = 1000 * US,
			 .length_ns = 100 * MS,
			 .kernels = { { .ns = 98500,
					.read = 200 * MB,
					.written = 50 * MB,
					.cached = 750 * MB } } };

	sim_play(&s);
	return s;
}

static void figures_come_from_the_time_that_a_counter_was_read(void **state)
{
	struct sim s = one_kernel();

	(void)state;
	for (size_t i = 0; i < s.samples.n; i++) {
		s.values[i][SIM_WRITE] = NAN;
		s.values[i][i < 30 ? SIM_READ : SIM_HITS] = NAN;
	}
	attribute(&s);
	assert_near(per_launch(&s, 0, SIM_READ).value, 200 * MB, 1e-4);
	assert_near(s.result.groups.at[0].counters[SIM_READ].covered_launches, 700, 1e-9);
	assert_near(per_launch(&s, 0, SIM_SECTORS).value, 1000 * MB / 32, 1e-4);
	assert_near(tally_share(&s.result.groups.at[0], SIM_HITS, SIM_SECTORS).value, 0.75, 1e-4);
	assert_int_equal(per_launch(&s, 0, SIM_WRITE).quality, QUALITY_UNSAMPLED);
	assert_true(isnan(per_launch(&s, 0, SIM_WRITE).value));
	assert_int_equal(s.result.totals.at[SIM_WRITE].covered_ns, 0);
	sim_free(&s);
}

static void counters_that_are_not_work_are_the_devices(void **state)
{
	struct sim s = one_kernel();
	struct counter_record gauge = s.fit_setup.counters[SIM_POWER];

	(void)state;
	attribute(&s);
	assert_int_equal(per_launch(&s, 0, SIM_ACTIVE).quality, QUALITY_DEVICE);
	assert_near(tally_per_second(&s.result.groups.at[0], SIM_ACTIVE).value, 0.985e9, 1e-6);
	assert_near(per_launch(&s, 0, SIM_POWER).value, SIM_WATTS, 1e-9);

	s.fit_setup.counters = &gauge;
	s.fit_setup.n_counters = 1;
	vec_each (sample, &s.samples)
		sample->values += SIM_POWER;
	attribute(&s);
	assert_int_equal(s.passes, 1);
	assert_near(per_launch(&s, 0, 0).value, SIM_WATTS, 1e-9);
	sim_free(&s);
}

static void flagged_samples_are_shared_or_unattributed(void **state)
{
	struct sim s = one_kernel();

	(void)state;
	for (size_t i = 0; i < 20; i++) {
		s.samples.at[i].flags = SAMPLE_UNTRACED;
		s.values[i][SIM_READ] = 9000 * MB;
	}
	attribute(&s);
	assert_near(per_launch(&s, 0, SIM_READ).value, 200 * MB, 1e-4);
	assert_near(s.result.totals.at[SIM_READ].unattributed, 20 * 9000 * MB, 1e-9);

	for (size_t i = 0; i < 20; i++)
		s.samples.at[i].flags = SAMPLE_SHARED;
	attribute(&s);
	assert_int_equal(per_launch(&s, 0, SIM_READ).quality, QUALITY_SHARED);
	assert_holds(per_launch(&s, 0, SIM_READ), 200 * MB);
	sim_free(&s);
}

static void the_idle_gpus_traffic_goes_to_no_kernel(void **state)
{
	struct sim s = { .n_kernels = 1,
			 .interval_ns = 1000 * US,
			 .length_ns = 200 * MS,
			 .kernels = { { .ns = 5 * US, .read = 1 * MB, .pause_ns = 5000 * US } } };

	(void)state;
	sim_play(&s);
	for (size_t i = 0; i < s.samples.n; i++)
		s.values[i][SIM_READ] += 2 * MB;
	attribute(&s);
	assert_near(per_launch(&s, 0, SIM_READ).value, 1 * MB, 0.02);
	sim_free(&s);
}

static void no_launch_gets_more_than_it_can_do(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 1000 * US,
			 .length_ns = 200 * MS,
			 .kernels = { { .ns = 1 * US, .pause_ns = 9000 * US },
				      { .ns = 1 * US, .pause_ns = 9000 * US } } };

	(void)state;
	sim_play(&s);
	s.fit_setup.peak_dram_bytes_per_s = 3000000000000;
	vec_each (l, &s.launches) {
		l->bytes = l->row == 1 ? 64 : 0;
		s.values[(l->start_ns - s.samples.at[0].start_ns) / s.interval_ns][SIM_READ] =
			40 * MB;
	}
	attribute(&s);
	assert_true(per_launch(&s, 0, SIM_READ).high <= 3.01 * MB);
	assert_true(per_launch(&s, 1, SIM_READ).high <= 0.02 * MB);
	assert_near(s.result.totals.at[SIM_READ].unattributed +
			    s.result.groups.at[0].counters[SIM_READ].total +
			    s.result.groups.at[1].counters[SIM_READ].total,
		    s.result.totals.at[SIM_READ].total, 1e-12);
	sim_free(&s);
}

static void a_program_of_one_tiny_kernel_has_narrow_intervals(void **state)
{
	struct sim s = {
		.n_kernels = 1,
		.interval_ns = 1000 * US,
		.length_ns = 50 * MS,
		.jitter = 0.3,
		.kernels = { { .ns = 600, .read = 1000, .cached = 9000, .pause_ns = 5 * US } }
	};

	(void)state;
	sim_play(&s);
	attribute(&s);
	assert_near(tally_share(&s.result.groups.at[0], SIM_HITS, SIM_SECTORS).low, 0.9, 0.02);
	sim_free(&s);
}

static int count_call(void *context, const struct timeline_launch *launch,
		      const struct tally *tally, struct error *err)
{
	(void)err;
	assert_int_equal(tally->time_ns, launch->end_ns - launch->start_ns);
	++*(size_t *)context;
	return 0;
}

static void a_kernel_may_outlast_any_number_of_others(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 1000 * US,
			 .length_ns = 500 * MS,
			 .kernels = { { .ns = 4 * US, .read = 8 * MB, .pause_ns = 2 * US },
				      { .stream = 1, .ns = 600 * MS } } };
	size_t calls = 0;

	(void)state;
	sim_play(&s);
	s.setup.each_launch = count_call;
	s.setup.context = &calls;
	attribute(&s);
	assert_true(s.launches.n > 70000);
	assert_int_equal(calls, s.launches.n);
	assert_int_equal(beside(&s, 0, 1)->launches, s.launches.n - 1);
	assert_int_equal(s.result.pairs.at[0].together_ns, s.result.groups.at[0].time_ns);
	assert_holds(per_launch(&s, 0, SIM_READ), 8 * MB);
	sim_free(&s);
}

static void too_many_kernels_and_disorder_are_refused(void **state)
{
	struct sim s = { .n_kernels = 1,
			 .interval_ns = 1000 * US,
			 .length_ns = 260 * MS,
			 .kernels = { { .ns = 1 * US } } };
	struct error err;

	(void)state;
	sim_play(&s);
	vec_each (l, &s.launches)
		l->variant = (uint32_t)l->tag % (MODEL_MAX_CLASSES + 1);
	assert_int_equal(sim_attribute(&s, &err), -E2BIG);
	assert_non_null(strstr(err.text, "100000"));

	vec_each (l, &s.launches)
		l->variant = (uint32_t)l->tag % MODEL_MAX_CLASSES;
	s.launches.at[0].end_ns -= 500;
	attribute(&s);
	assert_int_equal(s.fit.model.classes.n, MODEL_MAX_CLASSES);

	s.launches.at[9].start_ns = 0;
	assert_int_equal(sim_attribute(&s, &err), -EINVAL);
	sim_free(&s);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_far_shorter_than_a_sample_are_separated),
		cmocka_unit_test(few_blocks_do_not_get_the_next_kernels_first_reads),
		cmocka_unit_test(a_kernel_alone_in_its_samples_is_measured),
		cmocka_unit_test(kernels_in_lockstep_are_inseparable),
		cmocka_unit_test(lockstep_is_judged_from_a_sample_of_many_launches),
		cmocka_unit_test(lockstep_is_not_missed_for_a_few_long_launches),
		cmocka_unit_test(kernels_that_no_edge_parts_are_inseparable),
		cmocka_unit_test(the_overlap_view_shows_an_eviction),
		cmocka_unit_test(two_processes_take_turns_and_are_no_partners),
		cmocka_unit_test(a_copy_after_a_cache_flush_is_right_or_flagged),
		cmocka_unit_test(figures_come_from_the_time_that_a_counter_was_read),
		cmocka_unit_test(counters_that_are_not_work_are_the_devices),
		cmocka_unit_test(flagged_samples_are_shared_or_unattributed),
		cmocka_unit_test(the_idle_gpus_traffic_goes_to_no_kernel),
		cmocka_unit_test(no_launch_gets_more_than_it_can_do),
		cmocka_unit_test(a_program_of_one_tiny_kernel_has_narrow_intervals),
		cmocka_unit_test(a_kernel_may_outlast_any_number_of_others),
		cmocka_unit_test(too_many_kernels_and_disorder_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
