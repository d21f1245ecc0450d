#include "simulator.h"

#include <math.h>
#include <string.h>

#include "analysis/math/simd.h"
#include "base/macros.h"

#define ORIGIN_NS 1000000000
#define LAUNCH_GAP_NS 1500
#define SECTOR_BYTES 32
#define EVICTED_SLOWDOWN 3.0
#define TICK_NS 32
#define CALIBRATION_NS INT64_C(3960000000)
#define DONE (1 - 1e-9)

static const struct counter_record counters[SIM_COUNTERS] = {
	[SIM_READ] = { "dram_read_bytes", "bytes", COUNTER_WORK, "" },
	[SIM_WRITE] = { "dram_write_bytes", "bytes", COUNTER_WORK, "" },
	[SIM_SECTORS] = { "l2_sectors", "sectors", COUNTER_WORK, "" },
	[SIM_HITS] = { "l2_hit_sectors", "sectors", COUNTER_WORK, "l2_sectors" },
	[SIM_ACTIVE] = { "sm_active_cycles", "cycles", COUNTER_DEVICE, "" },
	[SIM_POWER] = { "power_watts", "W", COUNTER_GAUGE, "" },
};

struct stream {
	const struct sim_kernel *kernel; /* the one that runs, or ran last */
	bool running, at_barrier;
	int64_t start_ns; /* of that launch, or of the next */
	size_t launch;
	double done, ns, size;
};

struct player {
	struct sim *sim;
	struct stream streams[SIM_MAX_STREAMS];
	int64_t now_ns;
	double dirty_bytes;
	bool closing; /* nothing more starts */
};

static void must(int rc)
{
	if (rc < 0)
		abort();
}

double sim_random(uint64_t *seed, double low, double high)
{
	*seed = scramble(*seed);
	return low + (high - low) * ldexp((double)(*seed >> 11), -53);
}

void sim_invent(struct sim *s, int streams, int kernels_each)
{
	for (int i = 0; i < streams * kernels_each; i++) {
		double ns = exp(sim_random(&s->seed, log(4e3), log(400e3)));
		double rate = fmax(sim_random(&s->seed, -500, 2500), 0);
		struct sim_kernel *k = &s->kernels[s->n_kernels++];

		*k = (struct sim_kernel){
			.stream = i % streams, .ns = ns, .read = rate * ns, .pressure = rate / 4000
		};
		k->written = fmax(sim_random(&s->seed, -600, 600), 0) * ns;
		k->cached = sim_random(&s->seed, 0, 2000) * ns;
		k->skew = sim_random(&s->seed, -0.7, 0.7);
		k->pause_ns = streams > 1 ? sim_random(&s->seed, 0, ns) : 0;
	}
}

/* The stream's next kernel, in a circle; NULL if it has none. */
static const struct sim_kernel *next_kernel(const struct player *p, const struct stream *t)
{
	const struct sim *s = p->sim;
	size_t first = t->kernel ? (size_t)(t->kernel - s->kernels) + 1 : 0;

	for (size_t i = 0; i < s->n_kernels; i++)
		if (s->kernels[(first + i) % s->n_kernels].stream == t - p->streams)
			return &s->kernels[(first + i) % s->n_kernels];
	return NULL;
}

static void start(struct player *p, struct stream *t)
{
	struct sim *s = p->sim;
	const struct sim_kernel *k = next_kernel(p, t);
	uint32_t id = (uint32_t)(k - s->kernels);

	*t = (struct stream){
		.kernel = k, .running = true, .start_ns = p->now_ns, .launch = s->launches.n
	};
	t->ns = k->ns * sim_random(&s->seed, 1 - s->jitter, 1 + s->jitter);
	t->size = sim_random(&s->seed, 1 - s->jitter, 1 + s->jitter);
	must(vec_push(&s->launches, (struct timeline_launch){ .start_ns = p->now_ns,
							      .name = id,
							      .row = id,
							      .variant = id,
							      .group = id,
							      .tag = t->launch }));
	must(vec_push(&s->truths, (struct sim_truth){ 0 }));
}

static void finish(struct player *p, struct stream *t)
{
	bool all_wait = true;

	p->sim->launches.at[t->launch].end_ns = p->now_ns;
	t->running = false;
	t->start_ns = p->now_ns + LAUNCH_GAP_NS +
		      (int64_t)sim_random(&p->sim->seed, 0, t->kernel->pause_ns);
	t->at_barrier = p->sim->lockstep && next_kernel(p, t) <= t->kernel;
	for (struct stream *other = p->streams; other < p->streams + SIM_MAX_STREAMS; other++)
		all_wait = all_wait && (other->at_barrier || !other->kernel);
	for (struct stream *other = p->streams; other < p->streams + SIM_MAX_STREAMS; other++) {
		if (all_wait && other->kernel) {
			other->at_barrier = false;
			other->start_ns = t->start_ns;
		}
	}
}

static bool is_evicted(struct player *p, const struct stream *t)
{
	for (struct stream *other = p->streams; other < p->streams + SIM_MAX_STREAMS; other++)
		if (other != t && other->running && other->kernel->evicts && t->kernel->cached > 0)
			return true;
	return false;
}

/* How long the whole launch would take among the present company. */
static double stretched_ns(struct player *p, const struct stream *t)
{
	double ns = t->ns * (is_evicted(p, t) ? EVICTED_SLOWDOWN : 1);

	for (struct stream *other = p->streams; other < p->streams + SIM_MAX_STREAMS; other++)
		if (other != t && other->running)
			ns *= 1 + other->kernel->pressure;
	return ns;
}

/* What leaves L2 for DRAM while these bytes pass through it. */
static double written_back(struct player *p, double read, double written)
{
	double left = exp(-(read + written) / SIM_L2_BYTES), before = p->dirty_bytes;
	double level = written > 0 ? SIM_L2_BYTES * written / (read + written) : 0;

	p->dirty_bytes = level + (before - level) * left;
	return fmax(written + before - p->dirty_bytes, 0);
}

static void advance(struct player *p, struct stream *t, int64_t ns, double *values)
{
	const struct sim_kernel *k = t->kernel;
	double from = t->done, to = fmin(from + (double)ns / stretched_ns(p, t), 1);
	double work = t->size * (to - from + k->skew * (to * (1 - to) - from * (1 - from)));
	double lost = is_evicted(p, t) ? k->cached : 0;
	double counts[] = {
		[SIM_READ] = work * (k->read + lost),
		[SIM_WRITE] = work * k->written,
		[SIM_SECTORS] = work * (k->read + k->written + k->cached) / SECTOR_BYTES,
		[SIM_HITS] = work * (k->cached - lost) / SECTOR_BYTES,
	};

	t->done = to;
	for (int c = 0; c < SIM_WORK_COUNTERS; c++)
		p->sim->truths.at[t->launch].counts[c] += counts[c];
	if (p->sim->write_back)
		counts[SIM_WRITE] = written_back(p, counts[SIM_READ], counts[SIM_WRITE]);
	for (int c = 0; c < SIM_WORK_COUNTERS; c++)
		values[c] += counts[c];
}

/* Plays up to the next start or end of a launch, or to `until_ns`. */
static void step(struct player *p, int64_t until_ns, double *values)
{
	bool busy = false;

	for (struct stream *t = p->streams; t < p->streams + SIM_MAX_STREAMS; t++)
		if (!t->running && !t->at_barrier && !p->closing && t->start_ns <= p->now_ns)
			start(p, t);
	for (struct stream *t = p->streams; t < p->streams + SIM_MAX_STREAMS; t++) {
		if (t->running)
			until_ns = MIN(until_ns, p->now_ns + (int64_t)ceil((1 - t->done) *
									   stretched_ns(p, t)));
		else if (!t->at_barrier && !p->closing)
			until_ns = MIN(until_ns, t->start_ns);
		busy = busy || t->running;
	}
	for (struct stream *t = p->streams; t < p->streams + SIM_MAX_STREAMS; t++)
		if (t->running)
			advance(p, t, until_ns - p->now_ns, values);
	values[SIM_ACTIVE] += busy ? (double)(until_ns - p->now_ns) : 0;
	p->now_ns = until_ns;
	for (struct stream *t = p->streams; t < p->streams + SIM_MAX_STREAMS; t++)
		if (t->running && t->done >= DONE)
			finish(p, t);
}

void sim_play(struct sim *s)
{
	size_t n = (size_t)(s->length_ns / s->interval_ns);
	struct player p = { .sim = s, .now_ns = ORIGIN_NS };
	double beyond[SIM_COUNTERS] = { 0 };

	s->values = calloc(n, sizeof(*s->values));
	must(s->values ? 0 : -1);
	for (struct stream *t = p.streams; t < p.streams + SIM_MAX_STREAMS; t++)
		t->start_ns = next_kernel(&p, t) ? ORIGIN_NS : INT64_MAX;
	for (size_t i = 0; i < n; i++) {
		int64_t end_ns = p.now_ns + s->interval_ns;

		must(vec_push(&s->samples,
			      (struct timeline_sample){ p.now_ns, end_ns, 0, s->values[i] }));
		s->values[i][SIM_POWER] = SIM_WATTS;
		while (p.now_ns < end_ns)
			step(&p, end_ns, s->values[i]);
	}
	/* The last launches end after the last sample. */
	p.closing = true;
	for (struct stream *t = p.streams; t < p.streams + SIM_MAX_STREAMS; t++)
		while (t->running)
			step(&p, INT64_MAX, beyond);
	s->fit_setup = (struct fit_setup){ .counters = counters,
					   .n_counters = SIM_COUNTERS,
					   .l2_bytes = (int64_t)SIM_L2_BYTES };
	s->setup = (struct attribution_setup){ .overlap = true };
	s->batch = 1000;
}

static int64_t host_time(int64_t ns, double rate, double error)
{
	int64_t since_ns = (ns - ORIGIN_NS) / TICK_NS * TICK_NS;

	return ORIGIN_NS + since_ns + llround((double)since_ns * (rate + error));
}

void sim_time_in_ticks(struct sim *s, double rate, const double *errors)
{
	vec_each (l, &s->launches) {
		double error = l->start_ns - ORIGIN_NS < CALIBRATION_NS ? errors[l->process] : 0;

		l->start_ns = host_time(l->start_ns, rate, error);
		l->end_ns = host_time(l->end_ns, rate, error);
	}
	vec_each (sample, &s->samples) {
		sample->start_ns = host_time(sample->start_ns, rate, 0);
		sample->end_ns = host_time(sample->end_ns, rate, 0);
	}
}

static int rewind_sim(void *context, bool samples, struct error *err)
{
	struct sim *s = context;

	(void)err;
	s->next_launch = s->first_launch;
	s->next_sample = samples ? 0 : s->samples.n;
	s->passes++;
	return 0;
}

static int next_launches(void *context, const struct timeline_launch **at, size_t *n,
			 struct error *err)
{
	struct sim *s = context;

	(void)err;
	*n = MIN(s->batch, s->launches.n - s->next_launch);
	*at = *n ? &s->launches.at[s->next_launch] : NULL;
	s->next_launch += *n;
	return 0;
}

static int next_samples(void *context, const struct timeline_sample **at, size_t *n,
			struct error *err)
{
	struct sim *s = context;

	(void)err;
	*n = MIN(s->batch, s->samples.n - s->next_sample);
	*at = *n ? &s->samples.at[s->next_sample] : NULL;
	s->next_sample += *n;
	return 0;
}

static void skip_launches(void *context, int64_t before_ns)
{
	struct sim *s = context;

	while (s->next_launch < s->launches.n &&
	       s->launches.at[s->next_launch].start_ns < before_ns) {
		s->next_launch++;
		s->skipped_launches++;
	}
}

int sim_attribute(struct sim *s, struct error *err)
{
	struct timeline timeline = { s, rewind_sim, next_launches, next_samples, skip_launches };
	int rc;

	attribution_free(&s->result);
	fit_free(&s->fit);
	s->passes = 0;
	rc = fit_solve(&s->fit, &s->fit_setup, &timeline, err);
	return rc < 0 ? rc : attribution_apply(&s->result, &s->fit, &s->setup, &timeline, err);
}

void sim_free(struct sim *s)
{
	attribution_free(&s->result);
	fit_free(&s->fit);
	vec_free(&s->launches);
	vec_free(&s->truths);
	vec_free(&s->samples);
	free(s->values);
}

double sim_per_launch(const struct sim *s, size_t kernel, enum sim_counter counter)
{
	double sum = 0, n = 0;

	vec_each (l, &s->launches) {
		if (l->row == kernel) {
			sum += s->truths.at[l->tag].counts[counter];
			n++;
		}
	}
	return sum / n;
}
