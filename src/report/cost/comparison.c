#include "report/cost/comparison.h"

#include <errno.h>
#include <math.h>

#include "analysis/common/median.h"
#include "base/clock.h"
#include "base/macros.h"

/* A piece holds this many steps and samples. Long stretches are cut into several. */
#define PIECE_STEPS 2
#define PIECE_SAMPLES 20
#define LONG_PIECE_NS NS_PER_S
#define MOST_PIECES 8
/* Untraced time that is more than this many traced pieces away says little about them. */
#define NEAR_PIECES 8
/* Paces that differ by more than this factor are of different work. */
#define LARGEST_RATIO 4.0
#define TAIL 0.05 /* of the 90% interval, on each side */

struct ratios {
	VEC(double) list;
	const struct pace *pace;
	double shortest_ns;
};

/* The pace in piece `index` of `count`, over `reach_ns` from an edge: backwards if negative. */
static double pace_beside(const struct pace *pace, int64_t edge_ns, int64_t reach_ns, int64_t index,
			  int64_t count)
{
	int64_t near_ns = edge_ns + reach_ns / count * index, far_ns = near_ns + reach_ns / count;

	return pace_within(pace, (struct span){ MIN(near_ns, far_ns), MAX(near_ns, far_ns) });
}

/* Each side has `*_ns` to give to this edge, so that no time is in two comparisons. */
static int compare_at_edge(struct ratios *r, const struct stretch *before, int64_t before_ns,
			   int64_t after_ns)
{
	int64_t shorter_ns = MIN(before_ns, after_ns);
	int64_t count = MIN(shorter_ns / (int64_t)fmax(LONG_PIECE_NS, r->shortest_ns), MOST_PIECES);

	if ((double)shorter_ns < r->shortest_ns)
		return 0;
	count = MAX(count, 1);
	if (before_ns / NEAR_PIECES > shorter_ns)
		before_ns = NEAR_PIECES * shorter_ns;
	if (after_ns / NEAR_PIECES > shorter_ns)
		after_ns = NEAR_PIECES * shorter_ns;
	for (int64_t i = 0; i < count; i++) {
		double earlier = pace_beside(r->pace, before->span.to_ns, -before_ns, i, count);
		double later = pace_beside(r->pace, before[1].span.from_ns, after_ns, i, count);
		double ratio = before->traced ? later / earlier : earlier / later;

		if (ratio > 1 / LARGEST_RATIO && ratio < LARGEST_RATIO &&
		    vec_push(&r->list, ratio) < 0)
			return -ENOMEM;
	}
	return 0;
}

/*
 * The median lies between the values of this rank from either end, counted from 1, with 90%
 * confidence: each value falls below it like a coin's toss. 0 if there are too few.
 */
static size_t interval_rank(size_t count)
{
	double log_chance = -(double)count * M_LN2, below = 0;
	size_t rank = 0;

	for (; rank < count / 2; rank++) {
		below += exp(log_chance);
		if (below > TAIL)
			break;
		log_chance += log((double)(count - rank) / (double)(rank + 1));
	}
	return rank;
}

static int64_t share_for_edge(const struct stretch *stretches, size_t count, size_t index)
{
	const struct stretch *own = &stretches[index];
	bool has_two_edges = index > 0 && index + 1 < count && own[-1].traced != own->traced &&
			     own[1].traced != own->traced;

	return (own->span.to_ns - own->span.from_ns) / (has_two_edges ? 2 : 1);
}

double comparison_piece_ns(const struct pace *pace, double step_ns)
{
	return fmax(PIECE_STEPS * step_ns,
		    PIECE_SAMPLES * (double)MAX(pace->sample_ns, pace->bin_ns));
}

int comparison_make(struct comparison *out, const struct pace *pace,
		    const struct stretch *stretches, size_t count, double step_ns)
{
	struct ratios r = { .pace = pace, .shortest_ns = comparison_piece_ns(pace, step_ns) };
	size_t rank;
	int rc = 0;

	for (size_t i = 0; i + 1 < count && rc == 0; i++)
		if (stretches[i].traced != stretches[i + 1].traced)
			rc = compare_at_edge(&r, &stretches[i], share_for_edge(stretches, count, i),
					     share_for_edge(stretches, count, i + 1));
	*out = (struct comparison){ (int64_t)r.list.n, { NAN, NAN, NAN } };
	rank = interval_rank(r.list.n);
	if (rc == 0 && r.list.n > 0 && rank > 0) {
		out->slowdown.value = median_of(r.list.at, r.list.n) - 1;
		median_sort(r.list.at, r.list.n);
		out->slowdown.low = r.list.at[rank - 1] - 1;
		out->slowdown.high = r.list.at[r.list.n - rank] - 1;
	}
	vec_free(&r.list);
	return rc;
}
