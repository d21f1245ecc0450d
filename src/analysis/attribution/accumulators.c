#include "analysis/attribution/accumulators.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

/* Errors that no rival shows, as half-widths. */
#define OWN_ERROR 0.01	 /* of its own count */
#define SLICED_ERROR 0.5 /* of its own count, while it may have been switched out */

struct pending {
	struct timeline_launch launch;
	struct tally tally;
};

static void add_times(struct tally *t, const struct running_launch *f)
{
	t->launches++;
	t->time_ns = tally_sum_ns(t->time_ns, f->launch.end_ns - f->launch.start_ns);
	t->beside_ns = tally_sum_ns(t->beside_ns, f->beside_ns);
	t->sliced_ns = tally_sum_ns(t->sliced_ns, f->sliced_ns);
	if (f->launch.waiting_ns || f->launch.awaited_ns > 0)
		tally_add_waits(t, (struct tally_waits){ f->launch.waiting_ns,
							 (double)timeline_prologue_ns(&f->launch),
							 f->launch.awaited_ns,
							 f->launch.next_prologue_ns });
}

static int count_launch(struct tally *t, const struct running_launch *f)
{
	if (f->launch.counted_elsewhere)
		return 0;
	add_times(t, f);
	return durations_add(&t->durations, f->launch.end_ns - f->launch.start_ns);
}

/* Counts the launch in its tallies, and finds its place in the overlap view. */
static int enter(struct accumulators *l, const struct running_launch *f,
		 struct accumulator_key *key)
{
	struct attribution *out = l->out;

	if (key->group == NO_GROUP)
		return 0;
	if (key->group >= out->groups.n && vec_resize(&out->groups, (size_t)key->group + 1) < 0)
		return -ENOMEM;
	if (count_launch(&out->groups.at[key->group], f) < 0)
		return -ENOMEM;
	if (!l->setup->overlap)
		return 0;
	if ((!f->launch.counted_elsewhere && overlap_add_pairs(&l->overlap, f, out) < 0) ||
	    overlap_place(&l->overlap, f, out, &key->overlap_group) < 0)
		return -ENOMEM;
	return count_launch(&out->overlap_groups.at[key->overlap_group].tally, f);
}

static int shared_accumulator(struct accumulators *l, struct accumulator_key key,
			      uint32_t *accumulator)
{
	size_t hint = l->fit->channels.list.n || key.group == NO_GROUP ? key.class_id : key.group;
	int id;

	if (hint >= l->recent.n && vec_resize(&l->recent, hint + 1) < 0)
		return -ENOMEM;
	*accumulator = l->recent.at[hint] - 1;
	if (l->recent.at[hint] && memcmp(&l->list.at[*accumulator].key, &key, sizeof(key)) == 0)
		return 0;
	id = intern_add(&l->keys, &key, sizeof(key));
	if (id < 0 ||
	    ((size_t)id == l->list.n && vec_push(&l->list, (struct accumulator){ key, 0 }) < 0))
		return -ENOMEM;
	*accumulator = (uint32_t)id;
	l->recent.at[hint] = *accumulator + 1;
	return 0;
}

static int own_accumulator(struct accumulators *l, const struct running_launch *f,
			   struct accumulator_key key, uint32_t *accumulator)
{
	struct pending *h;

	if (!l->unused.n && (vec_push(&l->unused, (uint32_t)l->pending.n) < 0 ||
			     vec_resize(&l->pending, l->pending.n + 1) < 0 ||
			     vec_resize(&l->list, l->pending.n) < 0))
		return -ENOMEM;
	*accumulator = l->unused.at[--l->unused.n];
	l->list.at[*accumulator] = (struct accumulator){ key, 0 };
	h = &l->pending.at[*accumulator];
	if (tally_widen(&h->tally, l->fit->setup.n_counters) < 0)
		return -ENOMEM;
	h->launch = f->launch;
	h->tally =
		(struct tally){ .n_counters = h->tally.n_counters, .counters = h->tally.counters };
	for (size_t i = 0; i < h->tally.n_counters; i++)
		h->tally.counters[i] = (struct tally_counter){ 0 };
	add_times(&h->tally, f);
	return vec_push(&l->queue, *accumulator);
}

int accumulators_find(void *context, const struct running_launch *f, uint32_t class_id,
		      uint32_t *accumulator, struct error *err)
{
	struct accumulator_key key = { f->launch.group, class_id, NO_OVERLAP_GROUP };
	struct accumulators *l = context;
	int rc = enter(l, f, &key);

	if (rc == 0)
		rc = l->setup->each_launch ? own_accumulator(l, f, key, accumulator)
					   : shared_accumulator(l, key, accumulator);
	return rc < 0 ? error_no_memory(err) : 0;
}

int accumulators_open_partial(struct accumulators *l, uint32_t accumulator)
{
	if (vec_resize(&l->counter_sums, l->counter_sums.n + l->fit->setup.n_counters) < 0 ||
	    vec_push(&l->partials, (struct partial_sum){ .accumulator = accumulator }) < 0)
		return -ENOMEM;
	l->list.at[accumulator].partial = (uint32_t)l->partials.n;
	return 0;
}

static double systematic_error(const struct partial_sum *p, const struct counter_sum *a,
			       bool writes)
{
	double clock = fmin(p->edge_ns[writes] / p->ns, 1) * p->mixed_ns / p->ns;
	double sliced = SLICED_ERROR * p->sliced_ns / p->ns;
	double own = a->total * sqrt(OWN_ERROR * OWN_ERROR + clock * clock + sliced * sliced);

	return sqrt(own * own + (double)a->crosstalk * a->crosstalk);
}

static void describe_work(struct tally_counter *c, const struct partial_sum *p,
			  const struct counter_sum *a, unsigned caveats, bool writes)
{
	for (int r = 0; r < RIVALS; r++)
		c->rival[r] = a->rivals[r + 1];
	c->systematic = systematic_error(p, a, writes);
	c->scatter = a->scatter;
	c->inseparable_own = a->inseparable_own;
	c->inseparable_others = a->inseparable_others;
	c->mixed_ns = p->mixed_ns;

	c->inseparable_ns = p->inseparable_ns;
	c->in_l2_ns = caveats & CAVEAT_IN_L2 ? p->ns : 0;
	c->write_back_ns = caveats & CAVEAT_WRITE_BACK ? p->ns : 0;
	c->writes_later_ns = caveats & CAVEAT_WRITES_LATER ? p->ns : 0;
}

static double per_launch(const struct accumulators *l, const struct partial_sum *p,
			 const struct counter_sum *counter_sums, int channel)
{
	if (channel == NO_CHANNEL)
		return 0;
	if (!l->read[l->fit->channels.list.at[channel].counter])
		return NAN;
	return counter_sums[l->fit->channels.list.at[channel].counter].total / p->launches;
}

/* Whether data sits in L2 can change with the partners, so the partial sum's own counts judge that.
 */
static unsigned caveats_of(const struct accumulators *l, const struct partial_sum *p,
			   const struct counter_sum *counter_sums)
{
	unsigned caveats = l->fit->caveats.of_class[l->list.at[p->accumulator].key.class_id];
	double sectors = per_launch(l, p, counter_sums, l->fit->channels.l2_misses);
	double dram = per_launch(l, p, counter_sums, l->fit->channels.dram_read) +
		      per_launch(l, p, counter_sums, l->fit->channels.dram_write);

	if (isnan(sectors + dram))
		return caveats;
	return (caveats & ~CAVEAT_IN_L2) |
	       l2_caveats_in_l2(&l->fit->caveats, dram, sectors, p->ns / p->launches);
}

static int flush_partial(struct accumulators *l, const struct partial_sum *p,
			 const struct counter_sum *counter_sums)
{
	struct accumulator_key key = l->list.at[p->accumulator].key;
	struct tally *group = key.group == NO_GROUP ? NULL : &l->out->groups.at[key.group];
	struct tally *beside = key.overlap_group == NO_OVERLAP_GROUP
				       ? NULL
				       : &l->out->overlap_groups.at[key.overlap_group].tally;
	size_t n = l->fit->setup.n_counters;
	unsigned caveats = l->fit->channels.list.n ? caveats_of(l, p, counter_sums) : 0;
	int channel = -1;

	if ((group && tally_widen(group, n) < 0) || (beside && tally_widen(beside, n) < 0))
		return -ENOMEM;
	for (size_t i = 0; i < n; i++) {
		struct tally_counter c = { .total = counter_sums[i].total,
					   .covered_ns = p->ns,
					   .covered_launches = p->launches,
					   .kind = l->fit->setup.counters[i].kind };

		channel += c.kind == COUNTER_WORK;
		if (!l->read[i])
			continue;
		if (c.kind == COUNTER_WORK) {
			describe_work(&c, p, &counter_sums[i],
				      l2_caveats_for(&l->fit->caveats, caveats, channel),
				      channel == l->fit->channels.dram_write);
			c.most = channel_most(&l->fit->channels.list.at[channel], (float)p->ns,
					      (float)p->most_bytes);
			c.most_prefetched =
				l->fit->channels.list.at[channel].prefetch_per_ns * p->ns;
			c.shared = l->shared ? c.total : 0;
			c.shared_ns = l->shared ? p->ns : 0;
			l->out->totals.at[i].unattributed += group ? 0 : c.total;
		}
		if (group)
			tally_counter_add(&group->counters[i], &c);
		if (beside)
			tally_counter_add(&beside->counters[i], &c);
		c.mixed_ns = p->with_others_ns;
		if (l->setup->each_launch)
			tally_counter_add(&l->pending.at[p->accumulator].tally.counters[i], &c);
	}
	return 0;
}

static int emit(struct accumulators *l, uint32_t accumulator, struct error *err)
{
	const struct pending *h = &l->pending.at[accumulator];

	if (vec_push(&l->unused, accumulator) < 0)
		return error_no_memory(err);
	return l->setup->each_launch(l->setup->context, &h->launch, &h->tally, err);
}

static bool has_ended(const struct accumulators *l, uint32_t accumulator, int64_t now_ns)
{
	const struct timeline_launch *launch = &l->pending.at[accumulator].launch;

	return launch->end_ns <= now_ns && launch->start_ns < now_ns;
}

static int emit_ended(struct accumulators *l, int64_t now_ns, struct error *err)
{
	size_t kept = 0;
	int rc = 0;

	vec_each (accumulator, &l->overdue) {
		if (rc >= 0 && has_ended(l, *accumulator, now_ns))
			rc = emit(l, *accumulator, err);
		else
			l->overdue.at[kept++] = *accumulator;
	}
	l->overdue.n = kept;
	for (; rc >= 0 && l->queue_head < l->queue.n; l->queue_head++) {
		uint32_t accumulator = l->queue.at[l->queue_head];

		if (has_ended(l, accumulator, now_ns))
			rc = emit(l, accumulator, err);
		else if (l->queue.n - l->queue_head <= CONCURRENCY_LOOKAHEAD)
			break;
		else if (vec_push(&l->overdue, accumulator) < 0)
			rc = error_no_memory(err);
	}
	if (l->queue_head > l->queue.n / 2) {
		l->queue.n -= l->queue_head;
		memmove(l->queue.at, l->queue.at + l->queue_head,
			l->queue.n * sizeof(*l->queue.at));
		l->queue_head = 0;
	}
	return rc;
}

int accumulators_flush(struct accumulators *l, int64_t now_ns, struct error *err)
{
	for (size_t i = 0; i < l->partials.n; i++) {
		const struct partial_sum *p = &l->partials.at[i];

		if (flush_partial(l, p, l->counter_sums.at + i * l->fit->setup.n_counters) < 0)
			return error_no_memory(err);
		l->list.at[p->accumulator].partial = 0;
	}
	l->partials.n = l->counter_sums.n = 0;
	return emit_ended(l, now_ns, err);
}

void accumulators_free(struct accumulators *l)
{
	vec_each (h, &l->pending)
		tally_free(&h->tally);
	vec_free(&l->pending);
	vec_free(&l->queue);
	vec_free(&l->overdue);
	vec_free(&l->unused);
	vec_free(&l->list);
	vec_free(&l->partials);
	vec_free(&l->counter_sums);
	vec_free(&l->recent);
	intern_free(&l->keys);
	overlap_free(&l->overlap);
}
