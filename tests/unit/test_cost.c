/* The estimate of gputap's cost, its measurement, and the choice of bursts under a budget. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/macros.h"
#include "control/budget.h"
#include "control/work_change.h"
#include "report/cost/comparison.h"
#include "report/findings/rules.h"
#include "report/report.h"

#define EPOCH_NS INT64_C(1766641255123456789)

/* A loop of `launches` kernels with `names` names, and a wait for the host before each step. */
struct loop {
	int launches, names;
	int64_t kernel_ns, gap_ns, wait_ns;
	bool is_graph;
};

static int64_t step_of(const struct loop *l)
{
	return l->wait_ns + l->launches * (l->kernel_ns + l->gap_ns);
}

/* Shows `b` the launches that start in the span, as if the loop had run since time 0. */
static void run_loop(struct budget *b, const struct loop *l, int64_t from_ns, int64_t to_ns)
{
	for (int64_t step = from_ns / step_of(l); step * step_of(l) < to_ns; step++) {
		for (int i = 0; i < l->launches; i++) {
			int64_t start_ns =
				step * step_of(l) + l->wait_ns + i * (l->kernel_ns + l->gap_ns);
			struct launch_record launch = { start_ns, start_ns + l->kernel_ns, 0,
							l->is_graph ? step : 0, i };
			char name[16];

			snprintf(name, sizeof(name), "k%d", i * l->names / l->launches);
			if (start_ns >= from_ns && start_ns < to_ns)
				budget_add_launch(b, &launch,
						  &(struct shape_record){ .kind = LAUNCH_KERNEL,
									  .name = name,
									  .graph = l->is_graph });
		}
	}
	budget_settle(b, INT64_MAX);
}

static void run_first_burst(struct budget *b, const struct loop *l, int64_t work_ns,
			    const struct burst_outcome *o)
{
	budget_init(b, 0.01);
	run_loop(b, l, 0, work_ns);
	budget_end_burst(b, o);
}

static struct interval estimate(struct loop l)
{
	static struct budget b;
	struct interval ns;
	double elapsed_ns;

	budget_init(&b, 0.01);
	run_loop(&b, &l, step_of(&l), 41 * step_of(&l));
	ns = overhead_of(&b.meter).added_ns;
	elapsed_ns = (double)b.meter.elapsed_ns;
	return (struct interval){ ns.value / (elapsed_ns - ns.value),
				  ns.low / (elapsed_ns - ns.low),
				  ns.high / (elapsed_ns - ns.high) };
}

/* Each has the traced timeline of a program on an H100, and the slowdown that its timer gave. */
static void the_estimate_holds_what_real_programs_paid(void **state)
{
	const struct {
		struct loop loop;
		double slowdown;
	} programs[] = {
		{ { 1000, 1, 1200, 4240, 0, false }, 5.44 / 3.88 - 1 }, /* empty kernels */
		{ { 100, 1, 800, 290, 0, true }, 0.38 },		/* a graph of them */
		{ { 245, 20, 6450, 100, 252000, true }, 0.13 },		/* decoding, waiting */
		{ { 245, 20, 6800, 120, 0, true }, 0.021 },		/* one token ahead */
		{ { 5845, 40, 6000, 19750, 0, false }, 0.115 },		/* eager generation */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		struct interval s = estimate(programs[i].loop);

		assert_true(s.low <= programs[i].slowdown && programs[i].slowdown <= s.high);
		assert_true(s.value > programs[i].slowdown / 2 &&
			    s.value < programs[i].slowdown * 2);
	}
}

/* A sparse solver on an H200: its 7.2 million blocks kept the SMs active for 0.26 ms more. */
static void tracing_costs_the_gpu_for_each_block(void **state)
{
	const struct shape_record shape = {
		.kind = LAUNCH_KERNEL, .name = "axpy", .grid_x = 41594, .grid_y = 2, .grid_z = 1
	};
	static struct budget b;
	struct overhead o;

	(void)state;
	budget_init(&b, 0.01);
	for (int64_t i = 1; i <= 87; i++)
		budget_add_launch(&b,
				  &(struct launch_record){ .start_ns = i * 113000,
							   .end_ns = (i + 1) * 113000 },
				  &shape);
	budget_settle(&b, INT64_MAX);
	o = overhead_of(&b.meter);
	assert_in_range(llround(o.added_ns.value), 260000, 340000);
	assert_true(o.idle_ns.high == 0);
}

static void a_gpu_with_work_queued_hides_the_hosts_cost(void **state)
{
	struct interval queued = estimate((struct loop){ 100, 10, 100000, 1000, 0, false });
	struct interval loading = estimate((struct loop){ 100, 10, 100000, 1000, 30000000, false });

	(void)state;
	assert_true(queued.high < 0.01);
	assert_true(loading.value < 0.002); /* a slow data loader is not gputap's doing */
}

struct run {
	double cost_ns, elapsed_ns, worst;
	int bursts, detaches;
	int64_t starts[64], last_length_ns;
};

/* Tracing takes away `loss` of the pace, whatever the launches suggest. */
static struct run control(double slowdown, struct loop l, double loss, int64_t switching_ns,
			  int64_t from_ns, int64_t seconds, bool may_detach)
{
	static struct budget b;
	struct run r = { 0 };

	budget_init(&b, slowdown);
	for (int64_t now_ns = from_ns; now_ns < from_ns + seconds * NS_PER_S;) {
		struct burst_outcome o = { .start_ns = now_ns,
					   .switching_ns = switching_ns,
					   .untraced_rate = r.bursts > 0 };

		r.elapsed_ns = (double)(now_ns - from_ns);
		/* The first burst has no pause before it to be measured against. */
		if (r.bursts >= 10)
			r.worst = fmax(r.worst, r.cost_ns / (r.elapsed_ns - r.cost_ns));
		if (r.bursts < (int)ARRAY_SIZE(r.starts))
			r.starts[r.bursts] = now_ns;
		budget_begin_burst(&b, false);
		for (; !budget_burst_is_over(&b, now_ns - o.start_ns); now_ns += NS_PER_S / 8)
			run_loop(&b, &l, now_ns, now_ns + NS_PER_S / 8);
		o.end_ns = now_ns;
		r.last_length_ns = now_ns - o.start_ns;
		o.gpu_ns = r.last_length_ns;
		o.calls = llround((1 - loss) * (double)o.gpu_ns);
		o.detached = may_detach && budget_wants_detach(&b, r.last_length_ns);
		budget_end_burst(&b, &o);
		r.cost_ns += loss * (double)r.last_length_ns + (double)switching_ns;
		r.bursts++;
		r.detaches += o.detached;
		now_ns = budget_next_burst_ns(&b, now_ns, r.bursts % 3 == 0 && loss > 0);
	}
	return r;
}

static const struct loop training = { 500, 50, 100000, 1000, 0, false };

static void the_budget_is_kept_and_used_whatever_tracing_costs(void **state)
{
	const double losses[] = { 0.02, 0.1, 0.3, 0.6 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		struct run r =
			control(0.01, training, losses[i], 10 * NS_PER_MS, EPOCH_NS, 1500, false);

		assert_true(r.bursts > 10);
		assert_true(r.worst <= 0.01);
		assert_true(r.cost_ns / r.elapsed_ns > 0.003);
	}
}

/* As with PyTorch on an H200: the backward pass is in the buffers of another thread. */
static void another_threads_launches_are_no_idle_time(void **state)
{
	const struct shape_record shape = { .kind = LAUNCH_KERNEL, .name = "k" };
	const int64_t kernel_ns = 40000, pass = 500, rounds = 3, in_round = 4 * pass;
	static struct budget b;

	(void)state;
	budget_init(&b, 0.01);
	for (int64_t round = 0; round <= rounds; round++) {
		for (int64_t i = 0; i < rounds * in_round; i++) {
			struct launch_record launch = { .start_ns = EPOCH_NS + i * kernel_ns,
							.end_ns = EPOCH_NS + (i + 1) * kernel_ns };

			/* The backward passes come a round late. */
			if (i / in_round + i / pass % 2 == round)
				budget_add_launch(&b, &launch, &shape);
		}
		budget_settle(&b, EPOCH_NS + round * in_round * kernel_ns);
		assert_int_equal(b.meter.launches, round * in_round);
	}
	budget_settle(&b, INT64_MAX);
	assert_true(overhead_of(&b.meter).idle_ns.high == 0);
	assert_false(budget_wants_detach(&b, b.meter.elapsed_ns));
}

static void switching_is_paid_for(void **state)
{
	struct run r = control(0.01, training, 0, 200 * NS_PER_MS, EPOCH_NS, 600, false);

	(void)state;
	assert_true(r.bursts > 10 && r.worst <= 0.01);
}

/* The time from its start until it is paid for, of a burst that follows one without a reading. */
static int64_t debt_ns(int64_t elapsed_ns, double traced_rate)
{
	static struct budget b;
	struct burst_outcome o = { .start_ns = EPOCH_NS, .end_ns = EPOCH_NS + NS_PER_S / 4 };

	budget_init(&b, 0.01);
	for (int i = 0; i < 2; i++) {
		budget_begin_burst(&b, false);
		run_loop(&b, &training, o.start_ns, o.start_ns + NS_PER_S / 4);
		budget_end_burst(&b, &o);
		if (i == 0)
			o = (struct burst_outcome){ .start_ns = b.paid_ns,
						    .end_ns = b.paid_ns + elapsed_ns,
						    .calls = llround(traced_rate *
								     (double)elapsed_ns),
						    .gpu_ns = elapsed_ns,
						    .untraced_rate = 1 };
	}
	return b.paid_ns - o.start_ns;
}

static void an_odd_reading_neither_ends_the_bursts_nor_pays_for_them(void **state)
{
	(void)state;
	/* The job was suspended for an hour in the burst; it slept through the pause before. */
	assert_in_range(debt_ns(3600 * NS_PER_S, 1e-4), NS_PER_S, 300 * NS_PER_S);
	assert_int_equal(debt_ns(NS_PER_S / 4, 1000), debt_ns(NS_PER_S / 4, 1));
}

/* The pause before it may be of start-up, but waiting for a better one overspends the budget. */
static void the_first_burst_of_whole_steps_pays_for_its_pace(void **state)
{
	const struct loop start_up = { 44, 44, 6000, 12000000, 0, false };
	const struct loop steps = { 211, 40, 49000, 100, 1300000, true };
	struct burst_outcome o = { .start_ns = EPOCH_NS, .end_ns = EPOCH_NS + NS_PER_S / 2 };
	static struct budget b;

	(void)state;
	run_first_burst(&b, &start_up, step_of(&start_up), &o);
	budget_begin_burst(&b, false);
	run_loop(&b, &steps, 0, NS_PER_S);
	assert_true(budget_saw_whole_steps(&b));
	o = (struct burst_outcome){ .start_ns = EPOCH_NS + 2 * NS_PER_S,
				    .end_ns = EPOCH_NS + 3 * NS_PER_S,
				    .calls = 86,
				    .gpu_ns = NS_PER_S,
				    .untraced_rate = 2 * 86e-9 };
	budget_end_burst(&b, &o);
	assert_true(budget_next_burst_ns(&b, o.end_ns, false) > o.start_ns + 50 * NS_PER_S);
}

/* On a slow host a vision transformer paid 3% between bursts, where 0.4% was thought likely. */
static void a_far_higher_bound_puts_the_budget_in_doubt(void **state)
{
	const struct loop slow_host = { 934, 40, 57000, 1000, 6000000, false };
	const struct loop fast_host = { 934, 40, 52000, 1000, 700000, false };
	static struct budget b;

	(void)state;
	budget_init(&b, 0.01);
	run_loop(&b, &slow_host, 0, NS_PER_S / 2);
	assert_true(budget_resident_slowdown(&b, 0).value < 0.005);
	assert_true(budget_is_in_doubt(&b, 0) && budget_wants_detach(&b, 0));
	budget_init(&b, 0.01);
	run_loop(&b, &fast_host, 0, NS_PER_S / 2);
	assert_false(budget_is_in_doubt(&b, 0) || budget_wants_detach(&b, 0));
}

/* On an H200 a decoding step took 1.99 ms in a burst, and was 9.2% slower between bursts. */
static void the_bounds_between_bursts_hold_what_a_slow_host_paid(void **state)
{
	const struct loop waiting = { 245, 20, 5440, 100, 633000, true };
	static struct budget b;
	struct interval s;

	(void)state;
	budget_init(&b, 0.01);
	run_loop(&b, &waiting, 0, NS_PER_S / 2);
	s = budget_resident_slowdown(&b, 0);
	assert_true(s.low < s.value && s.value < 0.092 && 0.092 < s.high && s.high < 0.11);
}

static void bursts_grow_to_hold_whole_steps(void **state)
{
	struct loop slow = { 600, 30, 5000000, 1000, 0, false };

	(void)state;
	assert_true(control(0.01, slow, 0, NS_PER_MS, EPOCH_NS, 400, false).last_length_ns >=
		    step_of(&slow));
	assert_true(control(0.01, training, 0, NS_PER_MS, EPOCH_NS, 60, false).last_length_ns <
		    NS_PER_S / 2);
}

static int64_t length_after_skew_ns(struct budget *b, int64_t skew_ns)
{
	struct burst_outcome o = { .end_ns = b->length_ns, .skew_ns = skew_ns };

	budget_begin_burst(b, false);
	run_loop(b, &training, 0, b->length_ns);
	budget_end_burst(b, &o);
	return b->length_ns;
}

static void bursts_stay_twice_as_long_as_the_skew_of_their_streams(void **state)
{
	static struct budget b;

	(void)state;
	budget_init(&b, 0.01);
	assert_int_equal(length_after_skew_ns(&b, NS_PER_S / 10), BUDGET_SHORTEST_BURST_NS);
	assert_int_equal(length_after_skew_ns(&b, NS_PER_S), 8 * BUDGET_SHORTEST_BURST_NS);
	assert_int_equal(length_after_skew_ns(&b, NS_PER_S), 8 * BUDGET_SHORTEST_BURST_NS);
	assert_int_equal(length_after_skew_ns(&b, 0), 4 * BUDGET_SHORTEST_BURST_NS);
	assert_int_equal(length_after_skew_ns(&b, 3600 * NS_PER_S), BUDGET_LONGEST_BURST_NS);
}

/* The program went over to far slower launches, on two streams, in this burst. */
static void a_skewed_burst_does_not_put_off_the_longer_one(void **state)
{
	struct burst_outcome o = { .end_ns = BUDGET_SHORTEST_BURST_NS,
				   .switching_ns = 20 * NS_PER_MS,
				   .calls = 130,
				   .gpu_ns = 3480 * NS_PER_MS,
				   .skew_ns = 3210 * NS_PER_MS,
				   .untraced_rate = 500e-9 };
	static struct budget b;

	(void)state;
	budget_init(&b, 0.05);
	run_loop(&b, &training, 0, o.end_ns);
	budget_end_burst(&b, &o);
	assert_int_equal(budget_next_burst_ns(&b, o.end_ns, false), 2 * b.length_ns);
}

static void ranks_that_start_apart_trace_the_same_times(void **state)
{
	struct run a = control(0.01, training, 0, 20 * NS_PER_MS, EPOCH_NS, 100, false);
	struct run b = control(0.01, training, 0, 21 * NS_PER_MS, EPOCH_NS + 700000000, 100, false);
	int common = 0;

	(void)state;
	for (int i = 0; i < a.bursts; i++)
		for (int j = 0; j < b.bursts; j++)
			common += a.starts[i] == b.starts[j];
	assert_true(a.bursts > 10 && common >= a.bursts - 2);
}

static void detaches_last_for_weeks_and_only_where_staying_costs(void **state)
{
	struct loop eager = { 500, 40, 6000, 19750, 0, false };
	struct run r = control(0.01, eager, 0, NS_PER_MS, EPOCH_NS, INT64_C(21) * 86400, true);

	(void)state;
	assert_int_equal(r.detaches, r.bursts);
	assert_in_range(r.detaches, 8, 12);
	assert_int_equal(control(0.01, training, 0, NS_PER_MS, EPOCH_NS, 60, true).detaches, 0);
}

/* The second bursts of two programs on an H200. A third would have come a minute later. */
static void start_ups_kernels_put_off_neither_the_detach_nor_the_warning(void **state)
{
	const struct loop start_up = { 100, 100, 6000, 2000000, 0, false };
	const struct loop loops[] = {
		{ 5845, 71, 2000, 31000, 0, false },  /* eager generation, 2.5 steps */
		{ 245, 16, 5400, 100, 380000, true }, /* decoding, waiting */
	};
	static struct budget b;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(loops); i++) {
		run_first_burst(&b, &start_up, NS_PER_S / 2,
				&(struct burst_outcome){ .end_ns = NS_PER_S / 2 });
		budget_begin_burst(&b, false);
		run_loop(&b, &loops[i], 0, NS_PER_S / 20);
		assert_false(budget_saw_whole_steps(&b));
		run_loop(&b, &loops[i], NS_PER_S / 20, NS_PER_S / 2);
		assert_false(budget_burst_is_over(&b, NS_PER_S / 2));
		assert_true(budget_wants_detach(&b, NS_PER_S / 2));
	}
}

/* On an H200 this burst saw half of a first, slow step. A pause of 64 s at 9% followed. */
static void a_costly_pause_does_not_put_off_the_burst_that_can_detach(void **state)
{
	const struct loop start_up = { 21, 21, 6000, 2000000, 0, false };
	const struct loop first_step = { 4000, 1500, 2000, 131000, 0, false };
	const struct loop eager = { 5845, 71, 2000, 31000, 0, false };
	struct burst_outcome o = { .start_ns = EPOCH_NS, .end_ns = EPOCH_NS + NS_PER_S / 2 };
	static struct budget b;

	(void)state;
	run_first_burst(&b, &start_up, step_of(&start_up), &o);
	assert_false(b.awaits_steps);
	budget_begin_burst(&b, false);
	run_loop(&b, &first_step, 0, step_of(&first_step));
	assert_false(budget_wants_detach(&b, NS_PER_S / 2));
	budget_end_burst(&b, &o);
	assert_true(b.paid_ns > o.end_ns + 4 * NS_PER_S);
	assert_true(budget_next_burst_ns(&b, o.end_ns, false) <=
		    o.end_ns + BUDGET_SHORTEST_PERIOD_NS);

	budget_begin_burst(&b, false);
	run_loop(&b, &eager, 0, b.length_ns);
	assert_true(budget_wants_detach(&b, b.length_ns));
	budget_end_burst(&b, &o);
	assert_true(budget_next_burst_ns(&b, o.end_ns, false) > b.paid_ns);
}

static int early_bursts_of_long_steps(bool stays_for_good)
{
	const struct loop slow = { 40000, 40000, 20000, 200000, 0, false };
	static struct budget b;
	int64_t now_ns = EPOCH_NS;
	int early = 0;

	budget_init(&b, 0.01);
	for (int burst = 0; burst < 12; burst++) {
		struct burst_outcome o = { .start_ns = now_ns,
					   .end_ns = now_ns + b.length_ns,
					   .stays_for_good = stays_for_good };

		budget_begin_burst(&b, false);
		run_loop(&b, &slow, o.start_ns, o.end_ns);
		budget_end_burst(&b, &o);
		now_ns = budget_next_burst_ns(&b, o.end_ns, false);
		early += now_ns < b.paid_ns;
	}
	return early;
}

static void few_bursts_come_before_they_are_paid_for(void **state)
{
	(void)state;
	assert_int_equal(early_bursts_of_long_steps(false), 3);
	assert_int_equal(early_bursts_of_long_steps(true), 0);
}

static int changes_in(struct work_change *c, int readings, double dram, double instructions)
{
	int changes = 0;

	while (readings-- > 0)
		changes += work_change_add(c, (double[WORK_RATES]){ dram, instructions, NAN });
	return changes;
}

static void only_lasting_other_work_is_a_change(void **state)
{
	struct work_change c = { 0 };

	(void)state;
	for (int step = 0; step < 20; step++) /* of 3 s, with two unlike phases */
		assert_int_equal(changes_in(&c, 2, 100, 10) + changes_in(&c, 4, 30, 50), 0);
	assert_int_equal(changes_in(&c, 10, 30 / 1.32, 50 / 1.32), 0); /* a burst */
	assert_int_equal(changes_in(&c, 100, 1, 0), 0);		       /* a stall */
	assert_int_equal(changes_in(&c, 100, 400, 50), 1);
}

/* Steps of 37 ms that do all their work in their first third; bursts of 0.27 s every 4 s. */
static struct comparison compare(int bursts, double slowdown, bool with_stall)
{
	struct pace pace = { .start_ns = 0, .bin_ns = NS_PER_MS, .sample_ns = NS_PER_MS };
	struct stretch stretches[64];
	struct comparison result;
	double progress = 0;

	for (int ms = 0; ms < 4000 * bursts; ms++) {
		double speed = ms % 4000 < 270 ? 1 / (1 + slowdown) : 1;

		speed *= !(with_stall && ms > 4300 && ms < 4900);
		progress += speed;
		assert_int_equal(
			vec_push(&pace.bins,
				 (struct pace_bin){ (float)(speed * (fmod(progress, 37) < 12)),
						    (float)NS_PER_MS }),
			0);
	}
	for (int64_t i = 0; i < bursts; i++) {
		int64_t from_ns = i * 4 * NS_PER_S, edge_ns = from_ns + 270 * NS_PER_MS;

		stretches[2 * i] = (struct stretch){ { from_ns, edge_ns }, true, false };
		stretches[2 * i + 1] =
			(struct stretch){ { edge_ns, from_ns + 4 * NS_PER_S }, false, true };
	}
	assert_int_equal(comparison_make(&result, &pace, stretches, 2 * (size_t)bursts, 37e6), 0);
	pace_free(&pace);
	return result;
}

static void the_measured_slowdown_is_the_planted_one(void **state)
{
	const double planted[] = { 0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4 };
	int misses = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(planted); i++) {
		struct comparison c = compare(15, planted[i], true);

		assert_int_equal(c.count, 29);
		misses += planted[i] < c.slowdown.low || planted[i] > c.slowdown.high;
		assert_true(fabs(c.slowdown.value - planted[i]) < fmax(0.005, planted[i] / 4));
		assert_true(c.slowdown.high - c.slowdown.low < 0.06);
	}
	assert_true(misses <= 2); /* of a 90% interval */
}

static void too_few_bursts_measure_nothing(void **state)
{
	(void)state;
	assert_true(isnan(compare(2, 0.15, false).slowdown.value));
	assert_false(isnan(compare(3, 0.15, false).slowdown.value));
}

static void a_budget_is_called_missed_only_below_the_whole_interval(void **state)
{
	const struct {
		struct interval slowdown;
		const char *title, *reason;
	} cases[] = {
		{ { 0.053, 0.02, 0.09 },
		  "gputap did not keep its budget of 1%",
		  "did not make up" },
		{ { 0.0105, 0.0004, 0.047 },
		  "gputap may not have kept its budget of 1%",
		  "cuts short" },
		{ { 0.009, 0.0004, 0.047 }, "", "" },
	};
	struct summary whole = { .request.span = SPAN_ALL };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct report r = {
			.summary = &whole,
			.cost = { .budget = 0.01, .bursts = 10, .slowdown = cases[i].slowdown }
		};
		struct draft d = { 0 };

		rule_tracing_cost(&d, &r);
		assert_string_equal(buf_text(&d.title), cases[i].title);
		assert_non_null(strstr(buf_text(&d.text), cases[i].reason));
		buf_free(&d.title);
		buf_free(&d.text);
		buf_free(&d.remedy);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_estimate_holds_what_real_programs_paid),
		cmocka_unit_test(tracing_costs_the_gpu_for_each_block),
		cmocka_unit_test(a_gpu_with_work_queued_hides_the_hosts_cost),
		cmocka_unit_test(a_costly_pause_does_not_put_off_the_burst_that_can_detach),
		cmocka_unit_test(few_bursts_come_before_they_are_paid_for),
		cmocka_unit_test(the_budget_is_kept_and_used_whatever_tracing_costs),
		cmocka_unit_test(another_threads_launches_are_no_idle_time),
		cmocka_unit_test(switching_is_paid_for),
		cmocka_unit_test(an_odd_reading_neither_ends_the_bursts_nor_pays_for_them),
		cmocka_unit_test(the_first_burst_of_whole_steps_pays_for_its_pace),
		cmocka_unit_test(a_far_higher_bound_puts_the_budget_in_doubt),
		cmocka_unit_test(the_bounds_between_bursts_hold_what_a_slow_host_paid),
		cmocka_unit_test(bursts_grow_to_hold_whole_steps),
		cmocka_unit_test(bursts_stay_twice_as_long_as_the_skew_of_their_streams),
		cmocka_unit_test(a_skewed_burst_does_not_put_off_the_longer_one),
		cmocka_unit_test(ranks_that_start_apart_trace_the_same_times),
		cmocka_unit_test(detaches_last_for_weeks_and_only_where_staying_costs),
		cmocka_unit_test(start_ups_kernels_put_off_neither_the_detach_nor_the_warning),
		cmocka_unit_test(only_lasting_other_work_is_a_change),
		cmocka_unit_test(the_measured_slowdown_is_the_planted_one),
		cmocka_unit_test(too_few_bursts_measure_nothing),
		cmocka_unit_test(a_budget_is_called_missed_only_below_the_whole_interval),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
