#include "analysis/model/launch_stats.h"

#include <string.h>

#include "analysis/math/simd.h"
#include "base/error.h"

/* Past either of these in all, a bin keeps only a few launches, and past twice them none. */
#define MAX_KEPT_LAUNCHES ((size_t)1 << 17)
#define MAX_ROW_TIMES ((size_t)1 << 20)
#define SMALL_RESERVOIR 4
/*
 * The first 8 launches are noted, then 4 each time that their number doubles, up to this many: one
 * sample may hold many of them, and the first may have no usable sample.
 */
#define EARLY_LAUNCHES 1024
#define MAX_FIRSTS ((size_t)1 << 18)

static struct stats_bin *bin_for(struct stats_variant *v, int64_t ns)
{
	uint32_t bin = duration_bin(ns, STATS_BIN_BITS);
	size_t had = v->bins.n;

	if (bin - v->first_bin < had)
		return &v->bins.at[bin - v->first_bin];
	if (!had)
		v->first_bin = bin;
	if (bin < v->first_bin) {
		size_t more = v->first_bin - bin;

		if (vec_resize(&v->bins, had + more) < 0)
			return NULL;
		memmove(v->bins.at + more, v->bins.at, had * sizeof(*v->bins.at));
		memset(v->bins.at, 0, more * sizeof(*v->bins.at));
		v->first_bin = bin;
	} else if (vec_resize(&v->bins, bin - v->first_bin + 1) < 0) {
		return NULL;
	}
	return &v->bins.at[bin - v->first_bin];
}

static int add_rows(struct launch_stats *s, uint32_t last)
{
	while (last >= s->rows.n)
		if (vec_push(&s->rows, (struct stats_row){ .follower = NO_ROW }) < 0)
			return -ENOMEM;
	return 0;
}

static int keep_launch(struct launch_stats *s, struct overlapped_launch *e,
		       const struct running_launch *f)
{
	struct row_time *times = reallocarray(e->times, f->partners.n, sizeof(*times)), *less;

	if (!times)
		return -ENOMEM;
	s->row_times -= e->n;
	*e = (struct overlapped_launch){ (float)f->ns, 0, times };
	vec_each (n, &f->partners) {
		uint32_t *place;

		if (add_rows(s, n->row) < 0)
			return -ENOMEM;
		place = &s->rows.at[n->row].place;
		if (*place >= e->n || times[*place].row != n->row) {
			*place = e->n++;
			times[*place] = (struct row_time){ n->row, 0 };
		}
		times[*place].ns += (float)running_launch_shared_ns(f, n);
	}
	s->row_times += e->n;
	less = e->n ? reallocarray(times, e->n, sizeof(*times)) : NULL;
	e->times = less ? less : times;
	return 0;
}

static int add_overlapped(struct launch_stats *s, struct stats_bin *bin,
			  const struct running_launch *f)
{
	size_t fill = MAX(s->kept_launches / MAX_KEPT_LAUNCHES, s->row_times / MAX_ROW_TIMES);
	size_t place = bin->reservoir.n;

	bin->overlapped++;
	bin->overlapped_ns += (double)f->ns;
	bin->beside_ns += (double)MAX(f->beside_ns, f->sliced_ns);
	if (fill > 1)
		return 0;
	if (place < (fill ? SMALL_RESERVOIR : RESERVOIR_SIZE)) {
		if (vec_resize(&bin->reservoir, place + 1) < 0)
			return -ENOMEM;
		s->kept_launches++;
	} else {
		place = scramble((uint64_t)bin->overlapped) % (uint64_t)bin->overlapped;
	}
	return place < bin->reservoir.n ? keep_launch(s, &bin->reservoir.at[place], f) : 0;
}

static int add_variant(struct launch_stats *s, const struct timeline_launch *l, struct error *err)
{
	if (s->order.n == MODEL_MAX_CLASSES)
		return error_say(
			err, E2BIG,
			"one GPU ran more than %d different kernels and copies (by name, "
			"blocks and settings), which is the limit; record a shorter window",
			MODEL_MAX_CLASSES);
	if (vec_resize(&s->variants, MAX(s->variants.n, (size_t)l->variant + 1)) < 0 ||
	    vec_push(&s->order, l->variant) < 0)
		return error_no_memory(err);
	s->variants.at[l->variant].name = l->name;
	s->variants.at[l->variant].row = l->row;
	return 0;
}

/* The time is the nth of its kind. Past the limit, the last one stands for all later time. */
static int note_time(struct launch_stats *s, struct launch_time time, double nth)
{
	unsigned int n = (unsigned int)MIN(nth, EARLY_LAUNCHES);

	if (nth > EARLY_LAUNCHES || n >> __builtin_ctz(n) >= 8 || s->firsts.n > MAX_FIRSTS)
		return 0;
	if (s->firsts.n == MAX_FIRSTS)
		time.end_ns = INT64_MAX;
	return vec_push(&s->firsts, time);
}

static int note_if_first(struct launch_stats *s, const struct running_launch *f, double nth)
{
	return note_time(s, (struct launch_time){ f->launch.start_ns, f->launch.end_ns }, nth);
}

/* The few pauses that hold whole samples may be all that tells what the idle GPU counts. */
static int note_pause(struct launch_stats *s, int64_t from_ns, int64_t to_ns)
{
	uint64_t *count = &s->pauses[__builtin_clzll((uint64_t)to_ns - (uint64_t)from_ns)];

	return note_time(s, (struct launch_time){ from_ns, to_ns }, (double)++*count);
}

static int add_lone(struct launch_stats *s, struct stats_bin *bin, const struct running_launch *f)
{
	const struct context *context;

	bin->lone_squares += (double)f->ns * (double)f->ns;
	if (contexts_add(&bin->contexts, f) < 0)
		return -ENOMEM;
	/* A bin's only context gets no class of its own. */
	context = bin->contexts.list.n > 1 ? contexts_find(&bin->contexts, f) : NULL;
	return note_if_first(s, f, context ? context->launches : bin->launches);
}

static int add_launch(struct launch_stats *s, const struct running_launch *f, struct error *err)
{
	const struct timeline_launch *l = &f->launch;
	struct stats_bin *bin;

	if (l->variant >= s->variants.n || !s->variants.at[l->variant].bins.n) {
		int rc = add_variant(s, l, err);

		if (rc < 0)
			return rc;
	}
	bin = bin_for(&s->variants.at[l->variant], f->ns);
	if (!bin || add_rows(s, l->row) < 0 || clock_drift_add(&s->drift, l) < 0)
		return error_no_memory(err);
	s->variants.at[l->variant].most_bytes =
		MAX(s->variants.at[l->variant].most_bytes, l->bytes);
	bin->launches++;
	bin->ns += (double)f->ns;
	bin->blocks += l->blocks;
	bin->warps += l->warps;
	bin->threads += l->threads;
	s->rows.at[l->row].ns += (double)f->ns;
	s->rows.at[l->row].launches++;
	s->longest_ns = MAX(s->longest_ns, f->ns);
	if (!f->partners.n)
		return add_lone(s, bin, f) < 0 ? error_no_memory(err) : 0;
	if (note_if_first(s, f, bin->launches) < 0 || lockstep_add(s, f) < 0 ||
	    (f->known_ns == f->ns && add_overlapped(s, bin, f) < 0))
		return error_no_memory(err);
	return 0;
}

int launch_stats_run(struct launch_stats *s, const struct timeline *timeline, struct error *err)
{
	struct concurrency concurrency;
	struct running_launch *f;
	uint32_t before = NO_ROW;
	int64_t busy_until_ns = INT64_MIN;
	int rc = concurrency_open(&concurrency, timeline, false, err);

	while (rc >= 0 && (rc = concurrency_next(&concurrency, &f, err)) >= 0 && f) {
		if (f->launch.start_ns > busy_until_ns &&
		    note_pause(s, busy_until_ns, f->launch.start_ns) < 0)
			rc = error_no_memory(err);
		else
			rc = add_launch(s, f, err);
		busy_until_ns = MAX(busy_until_ns, f->launch.end_ns);
		if (before != NO_ROW && before != f->launch.row)
			s->rows.at[before].follower = f->launch.row;
		before = f->launch.row;
	}
	concurrency_close(&concurrency);
	if (rc >= 0 && note_time(s, (struct launch_time){ busy_until_ns, INT64_MAX }, 1) < 0)
		rc = error_no_memory(err);
	return rc < 0 ? rc : clock_drift_finish(&s->drift, timeline, err);
}

void launch_stats_trim(struct launch_stats *s)
{
	vec_each (v, &s->variants) {
		vec_each (bin, &v->bins) {
			vec_each (e, &bin->reservoir)
				free(e->times);
			vec_free(&bin->reservoir);
		}
	}
	vec_free(&s->firsts);
	lockstep_free(&s->lockstep);
	s->lockstep = (struct lockstep){ 0 };
	s->kept_launches = s->row_times = 0;
}

void launch_stats_free(struct launch_stats *s)
{
	launch_stats_trim(s);
	vec_each (v, &s->variants) {
		vec_each (bin, &v->bins)
			vec_free(&bin->contexts.list);
		vec_free(&v->bins);
	}
	vec_free(&s->variants);
	vec_free(&s->order);
	vec_free(&s->rows);
	clock_drift_free(&s->drift);
}
