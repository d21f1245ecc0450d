/* What must hold on any timeline, checked on seeded random ones. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/error.h"
#include "simulator.h"

#define SEEDS 12
#define KERNELS_EACH 4
#define RARE_KERNELS 8

static void attribute(struct sim *s)
{
	struct error err;

	assert_int_equal(sim_attribute(s, &err), 0);
}

/* One to three streams, and samples of 50 to 800 us. */
static struct sim random_program(uint64_t seed, int64_t samples)
{
	struct sim s = { .seed = seed, .interval_ns = 50000 << seed % 5, .jitter = 0.03 };

	s.length_ns = samples * s.interval_ns;
	sim_invent(&s, 1 + (int)(seed % 3), KERNELS_EACH);
	sim_play(&s);
	return s;
}

static bool happens(struct sim *s, double chance)
{
	return sim_random(&s->seed, 0, 1) < chance;
}

/* Gaps, unread counters, wild values, flags, empty launches and launches in no group. */
static void roughen(struct sim *s)
{
	static const double wild[] = { NAN, NAN, NAN, 0, -5, 1e15, INFINITY };
	size_t kept = 0;

	for (size_t i = 0; i < s->samples.n; i++) {
		struct timeline_sample sample = s->samples.at[i];

		for (int c = 0; c < SIM_COUNTERS; c++)
			if (happens(s, 0.05))
				s->values[i][c] = wild[s->seed % ARRAY_SIZE(wild)];
		sample.flags = happens(s, 0.2) ? 1U << s->seed % 3 : 0;
		sample.start_ns -= happens(s, 0.05) ? s->interval_ns / 2 : 0;
		if (!happens(s, 0.05))
			s->samples.at[kept++] = sample;
	}
	s->samples.n = kept;
	vec_each (l, &s->launches) {
		l->group = happens(s, 0.1) ? NO_GROUP : l->group;
		l->end_ns = happens(s, 0.02) ? l->start_ns : l->end_ns;
		l->process = happens(s, 0.05);
	}
}

static void assert_ordered(struct figure f, double most)
{
	if (f.quality != QUALITY_UNSAMPLED && !isnan(f.value))
		assert_true(0 <= f.low && f.low <= f.value && f.value <= f.high && f.high <= most);
}

static double measured_total(const struct sim *s, int counter)
{
	double sum = 0;

	vec_each (sample, &s->samples)
		if (!(sample->flags & SAMPLE_OUTSIDE) && isfinite(sample->values[counter]))
			sum += sample->values[counter];
	return sum;
}

static void every_count_is_given_out_exactly_once(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct sim s = random_program(seed, 100);

		roughen(&s);
		attribute(&s);
		for (int c = 0; c < SIM_WORK_COUNTERS; c++) {
			double total = measured_total(&s, c), groups = 0, overlap_groups = 0;

			vec_each (t, &s.result.groups) {
				groups += t->n_counters ? t->counters[c].total : 0;
				assert_ordered(tally_per_launch(t, c), 1e30);
				assert_ordered(tally_share(t, SIM_HITS, SIM_SECTORS), 1);
			}
			vec_each (b, &s.result.overlap_groups)
				overlap_groups +=
					b->tally.n_counters ? b->tally.counters[c].total : 0;
			assert_true(groups >= 0 && s.result.totals.at[c].total == total);
			assert_true(fabs(groups + s.result.totals.at[c].unattributed - total) <=
				    1e-12 * fabs(total));
			assert_true(fabs(groups - overlap_groups) <= 1e-12 * fabs(total));
		}
		sim_free(&s);
	}
}

struct coverage {
	double figures, held;
};

struct launch_check {
	const struct sim *sim;
	struct coverage coverage;
	uint64_t next_tag;
	double total;
};

static void note(struct coverage *c, struct figure f, double truth)
{
	c->figures += f.quality != QUALITY_UNSAMPLED;
	c->held += f.low <= truth && truth <= f.high;
}

static int check_launch(void *context, const struct timeline_launch *launch,
			const struct tally *tally, struct error *err)
{
	struct launch_check *check = context;

	(void)err;
	assert_int_equal(launch->tag, check->next_tag++);
	note(&check->coverage, tally_per_launch(tally, SIM_READ),
	     check->sim->truths.at[launch->tag].counts[SIM_READ]);
	check->total += tally->counters[SIM_READ].total;
	return 0;
}

static void intervals_hold_the_truth_nine_times_in_ten(void **state)
{
	struct coverage rows = { 0 }, rates = { 0 };
	struct launch_check check = { 0 };
	double error = 0, width = 0;

	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct sim s = random_program(seed, 1000);
		double total = 0;

		check = (struct launch_check){ &s, check.coverage, 0, 0 };
		sim_time_in_ticks(&s, 0, (double[]){ 0 });
		s.setup.each_launch = check_launch;
		s.setup.context = &check;
		attribute(&s);
		for (size_t k = 0; k < s.n_kernels; k++) {
			const struct tally *t = &s.result.groups.at[k];
			struct figure f = tally_per_launch(t, SIM_READ);
			double weight =
				(double)t->launches / s.result.totals.at[SIM_READ].total / SEEDS;

			note(&rows, f, sim_per_launch(&s, k, SIM_READ));
			note(&rates, tally_share(t, SIM_HITS, SIM_SECTORS),
			     sim_per_launch(&s, k, SIM_HITS) / sim_per_launch(&s, k, SIM_SECTORS));
			error += weight * fabs(f.value - sim_per_launch(&s, k, SIM_READ));
			width += weight * (f.high - f.low) / 2;
			total += t->counters[SIM_READ].total;
		}
		assert_int_equal(check.next_tag, s.launches.n);
		assert_true(fabs(check.total - total) < 1e-9 * total);
		sim_free(&s);
	}
	assert_in_range(100 * rows.held / rows.figures, 90, 100);
	assert_in_range(100 * rates.held / rates.figures, 90, 100);
	assert_in_range(100 * check.coverage.held / check.coverage.figures, 90, 100);
	/* Coverage is not bought with width. Both are thousandths of all bytes read. */
	assert_in_range(1000 * error, 0, 30);
	assert_in_range(1000 * width, 0, 120);
}

static struct buf packed_groups(const struct sim *s)
{
	struct buf bytes = { 0 };

	vec_each (t, &s->result.groups)
		tally_pack(t, &bytes);
	return bytes;
}

/* Runs `change` between two attributions, whose groups must then be the same to the last bit. */
static void assert_no_effect(void (*change)(struct sim *s))
{
	for (uint64_t seed = 0; seed < 3; seed++) {
		struct sim s = random_program(seed, 200);
		struct buf before, after;

		roughen(&s);
		attribute(&s);
		before = packed_groups(&s);
		change(&s);
		attribute(&s);
		after = packed_groups(&s);
		assert_int_equal(before.n, after.n);
		assert_memory_equal(before.at, after.at, before.n);
		buf_free(&before);
		buf_free(&after);
		sim_free(&s);
	}
}

static void shift(struct sim *s)
{
	const int64_t ns = 1770000000123456789;

	vec_each (l, &s->launches) {
		l->start_ns += ns;
		l->end_ns += ns;
	}
	vec_each (sample, &s->samples) {
		sample->start_ns += ns;
		sample->end_ns += ns;
	}
}

/* Ids follow the order in which a driver meets the kernels in its files. */
static void renumber(struct sim *s)
{
	vec_each (l, &s->launches) {
		l->name = 100 - l->name;
		l->row = 70 - 2 * l->row;
		l->variant = 90 - l->variant;
	}
}

static void feed_singly_to_threads(struct sim *s)
{
	s->batch = 1;
	s->fit_setup.threads = 3;
}

static void shifting_all_times_changes_nothing(void **state)
{
	(void)state;
	assert_no_effect(shift);
}

static void the_order_of_ids_changes_nothing(void **state)
{
	(void)state;
	assert_no_effect(renumber);
}

static void batches_and_threads_change_nothing(void **state)
{
	(void)state;
	assert_no_effect(feed_singly_to_threads);
}

static void finer_groups_add_up_to_the_same_figures(void **state)
{
	struct sim s = random_program(1, 300);
	struct tally sum = { 0 };
	struct figure whole, added;

	(void)state;
	attribute(&s);
	whole = tally_per_launch(&s.result.groups.at[0], SIM_SECTORS);
	vec_each (l, &s.launches)
		l->group = l->row == 0 ? (uint32_t)l->tag % 7 : NO_GROUP;
	attribute(&s);
	vec_each (t, &s.result.groups)
		assert_int_equal(tally_add(&sum, t, NULL), 0);
	added = tally_per_launch(&sum, SIM_SECTORS);
	assert_true(fabs(added.value / whole.value - 1) < 1e-4);
	assert_true(fabs(added.high / whole.high - 1) < 0.01);
	tally_free(&sum);
	sim_free(&s);
}

/* Far more samples than the fit keeps, and a kernel that comes only near the end. */
static void a_long_run_is_fitted_on_an_excerpt(void **state)
{
	struct sim s = { .n_kernels = 2,
			 .interval_ns = 20000,
			 .length_ns = 8000000000,
			 .kernels = { { .ns = 9000, .read = 20e6 },
				      { .ns = 14000, .read = 2e6, .pause_ns = 3000 } } };
	const uint32_t rare = 2;
	struct buf skipping, reading;

	(void)state;
	sim_play(&s);
	s.fit_setup.n_counters = 1;
	s.batch = 1;
	for (size_t i = s.launches.n - 400; i < s.launches.n - 360; i++) {
		struct timeline_launch *l = &s.launches.at[i];

		if (l->row == 0)
			l->name = l->row = l->variant = l->group = rare;
	}
	attribute(&s);
	assert_true(fabs(tally_per_launch(&s.result.groups.at[0], SIM_READ).value - 20e6) < 1e6);
	assert_true(fabs(tally_per_launch(&s.result.groups.at[rare], SIM_READ).value - 20e6) < 1e6);
	assert_true(s.skipped_launches > s.launches.n / 10);

	/* A timeline that has given all its launches already cannot skip any. */
	skipping = packed_groups(&s);
	s.batch = s.launches.n;
	attribute(&s);
	reading = packed_groups(&s);
	assert_int_equal(skipping.n, reading.n);
	assert_memory_equal(skipping.at, reading.at, skipping.n);
	buf_free(&skipping);
	buf_free(&reading);
	sim_free(&s);
}

/* Three kernels, for so long that the fit skips launches. */
static struct sim skipping_run(int64_t length_ns)
{
	struct sim s = { .n_kernels = 3,
			 .interval_ns = 20000,
			 .length_ns = length_ns,
			 .jitter = 0.01,
			 .kernels = { { .ns = 3000, .read = 6e6 },
				      { .ns = 7000, .read = 1e6, .pause_ns = 3000 },
				      { .ns = 5000, .read = 2e6 } } };

	sim_play(&s);
	s.fit_setup.n_counters = 1;
	s.setup.overlap = false;
	s.batch = 1;
	return s;
}

/* Gives a launch of the first kernel another name. */
static const struct timeline_launch *rename_launch(struct sim *s, size_t round, uint32_t id)
{
	struct timeline_launch *l = &s->launches.at[round * s->n_kernels];

	l->name = l->row = l->variant = l->group = id;
	return l;
}

static void a_rare_kernel_is_fitted_though_its_first_samples_are_lost(void **state)
{
	struct sim s = { .n_kernels = 3,
			 .interval_ns = 100000,
			 .length_ns = 30000000000,
			 .jitter = 0.01,
			 .kernels = { { .ns = 19000, .read = 40e6 },
				      { .ns = 34000, .read = 2e6, .pause_ns = 3000 },
				      { .ns = 25000, .read = 12e6 } } };

	(void)state;
	sim_play(&s);
	s.fit_setup.n_counters = 1;
	s.batch = 1;
	for (size_t i = 0; i < 14; i++) {
		const struct timeline_launch *l =
			rename_launch(&s, s.launches.n * 9 / 10 / 3 + 997 * i, 3);

		vec_each (sample, &s.samples)
			if (i < 8 && sample->start_ns < l->end_ns && sample->end_ns > l->start_ns)
				sample->flags |= SAMPLE_UNTRACED;
	}
	attribute(&s);
	assert_true(s.skipped_launches > 0);
	assert_true(fabs(tally_per_launch(&s.result.groups.at[3], SIM_READ).value - 40e6) < 2e6);
	sim_free(&s);
}

static void rare_kernels_are_fitted_though_the_clocks_have_drifted(void **state)
{
	struct sim s = skipping_run(4600000000);

	(void)state;
	for (uint32_t k = 3; k < 3 + RARE_KERNELS; k++)
		rename_launch(&s, 180000 + 333 * (size_t)k, k);
	sim_time_in_ticks(&s, 0, (double[]){ -2.5e-6 });
	attribute(&s);
	assert_true(s.skipped_launches > 0);
	for (size_t k = 3; k < 3 + RARE_KERNELS; k++)
		assert_true(tally_per_launch(&s.result.groups.at[k], SIM_READ).low > 0);
	sim_free(&s);
}

static void one_late_pause_tells_what_the_idle_gpu_counts(void **state)
{
	const size_t pause = 12, firsts[] = { 200000, 210000, 230000 - pause };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(firsts); i++) {
		struct sim s = skipping_run(4600000000);
		const struct timeline_sample *idle = &s.samples.at[firsts[i]];
		size_t kept = 0;

		vec_each (l, &s.launches)
			if (l->end_ns <= idle->start_ns || l->start_ns >= idle[pause - 1].end_ns)
				s.launches.at[kept++] = *l;
		s.launches.n = kept;
		for (size_t j = 0; j < pause; j++)
			s.values[firsts[i] + j][SIM_READ] = 20000;
		attribute(&s);
		assert_true(s.skipped_launches > 0);
		assert_float_equal(s.fit.solution.channels[0].idle_rate, 1, 1e-6);
		sim_free(&s);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_count_is_given_out_exactly_once),
		cmocka_unit_test(intervals_hold_the_truth_nine_times_in_ten),
		cmocka_unit_test(shifting_all_times_changes_nothing),
		cmocka_unit_test(the_order_of_ids_changes_nothing),
		cmocka_unit_test(batches_and_threads_change_nothing),
		cmocka_unit_test(finer_groups_add_up_to_the_same_figures),
		cmocka_unit_test(a_long_run_is_fitted_on_an_excerpt),
		cmocka_unit_test(a_rare_kernel_is_fitted_though_its_first_samples_are_lost),
		cmocka_unit_test(rare_kernels_are_fitted_though_the_clocks_have_drifted),
		cmocka_unit_test(one_late_pause_tells_what_the_idle_gpu_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
