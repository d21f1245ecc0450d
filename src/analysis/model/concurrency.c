#include "analysis/model/concurrency.h"

#include <string.h>

#include "base/error.h"

/* Twice what a GPU runs at once. Launches beyond it are seen by no later one. */
#define MAX_RUNNING 256
#define MAX_WAITING_PARTNERS (1 << 20)
#define KEPT_PARTNERS 16 /* a place in the ring keeps room for this many */
#define FIRST_RING_SIZE 16
#define BRIEF_NS 5000 /* a shorter launch leaves L2 much as it found it */
/* Less than what is read before a selection, so that no launch in it depends on where that began.
 */
#define LONG_PAUSE_NS 1000000000

struct active_launch {
	struct partner as_partner;
	uint32_t process;
	uint64_t number;
};

int concurrency_open(struct concurrency *c, const struct timeline *timeline, bool samples,
		     struct error *err)
{
	*c = (struct concurrency){ .timeline = timeline,
				   .last_start_ns = INT64_MIN,
				   .previous_until_ns = INT64_MIN };
	return timeline->rewind(timeline->context, samples, err);
}

void concurrency_close(struct concurrency *c)
{
	for (uint64_t i = 0; i < c->ring_size; i++)
		vec_free(&c->ring[i].partners);
	free(c->ring);
	vec_free(&c->running);
}

static struct running_launch *place(const struct concurrency *c, uint64_t number)
{
	return &c->ring[number & (c->ring_size - 1)];
}

static int grow_ring(struct concurrency *c)
{
	uint64_t size = MAX(2 * c->ring_size, FIRST_RING_SIZE);
	struct running_launch *ring = calloc(size, sizeof(*ring));

	if (!ring)
		return -ENOMEM;
	for (uint64_t number = c->head; number < c->tail; number++)
		ring[number & (size - 1)] = *place(c, number);
	free(c->ring);
	c->ring = ring;
	c->ring_size = size;
	return 0;
}

static int refill(struct concurrency *c, struct error *err)
{
	size_t n = 0;
	int rc = c->timeline->next_launches(c->timeline->context, &c->next, &n, err);

	if (rc < 0)
		return rc;
	c->drained = n == 0;
	c->end = n ? c->next + n : c->next;
	for (const struct timeline_launch *l = c->next; l != c->end; l++) {
		if (l->start_ns < c->last_start_ns || l->end_ns < l->start_ns)
			return error_say(err, EINVAL, "launches are out of order at %lld ns",
					 (long long)l->start_ns);
		c->last_start_ns = l->start_ns;
	}
	return 0;
}

int concurrency_skip(struct concurrency *c, int64_t before_ns, struct error *err)
{
	int rc = 0;

	if (c->timeline->skip_launches)
		c->timeline->skip_launches(c->timeline->context, before_ns);
	while (rc == 0 && !c->drained) {
		while (c->next != c->end && c->next->start_ns < before_ns)
			c->next++;
		if (c->next != c->end)
			break;
		rc = refill(c, err);
	}
	return rc;
}

static inline void init_running(struct concurrency *c, struct running_launch *f,
				const struct timeline_launch *launch)
{
	f->launch = *launch;
	f->ns = f->known_ns = MAX(launch->end_ns - launch->start_ns, 1);
	f->beside_ns = f->sliced_ns = 0;
	f->partners.n = 0;
	f->previous_row = launch->start_ns < c->previous_until_ns ? c->previous_row : NO_ROW;
	if (f->ns < BRIEF_NS)
		return;
	c->previous_row = launch->row;
	c->previous_until_ns = launch->end_ns + LONG_PAUSE_NS;
}

static inline int add_partner(struct concurrency *c, struct running_launch *f,
			      const struct active_launch *other, bool later)
{
	struct partner *added;

	if (vec_reserve(&f->partners, f->partners.n + 1) < 0)
		return -ENOMEM;
	c->waiting_partners++;
	added = &f->partners.at[f->partners.n++];
	*added = other->as_partner;
	added->foreign = other->process != f->launch.process;
	added->later = later;
	c->saw_foreign |= added->foreign;
	return 0;
}

static int admit(struct concurrency *c, const struct timeline_launch *launch)
{
	struct active_launch own = { .as_partner = { launch->start_ns, launch->end_ns, launch->name,
						     launch->row,
						     .grouped = launch->group != NO_GROUP },
				     .process = launch->process,
				     .number = c->tail };
	struct running_launch *f;
	size_t kept = 0;
	int rc = 0;

	if (c->tail - c->head == c->ring_size && grow_ring(c) < 0)
		return -ENOMEM;
	f = place(c, c->tail++);
	if (f->partners.cap > KEPT_PARTNERS)
		vec_free(&f->partners);
	init_running(c, f, launch);
	if (launch->end_ns == launch->start_ns)
		return 0;
	vec_each (r, &c->running) {
		if (r->as_partner.end_ns <= launch->start_ns)
			continue;
		rc |= add_partner(c, f, r, false);
		if (r->number >= c->head)
			rc |= add_partner(c, place(c, r->number), &own, true);
		c->running.at[kept++] = *r;
	}
	c->running.n = kept;
	if (kept < MAX_RUNNING)
		rc |= vec_push(&c->running, own);
	return rc;
}

/* The length of the union of its partners of one sort, taken to go on as it began. */
static int64_t time_overlapped(const struct running_launch *f, bool foreign)
{
	int64_t from_ns = f->launch.start_ns, to_ns = from_ns + f->known_ns, sum = 0;

	vec_each (n, &f->partners) {
		if (n->foreign != foreign)
			continue;
		sum += partner_shared_ns(n, from_ns, to_ns);
		from_ns = MAX(from_ns, n->end_ns);
	}
	if (f->known_ns == f->ns)
		return sum;
	return MIN((int64_t)((double)sum / (double)f->known_ns * (double)f->ns), f->ns);
}

static struct running_launch *release(struct concurrency *c, int64_t known_until_ns)
{
	struct running_launch *f = place(c, c->head++);

	if (known_until_ns < f->launch.end_ns)
		f->known_ns = MAX(known_until_ns - f->launch.start_ns, 1);
	c->waiting_partners -= f->partners.n;
	f->beside_ns = time_overlapped(f, false);
	f->sliced_ns = c->saw_foreign ? time_overlapped(f, true) : 0;
	return f;
}

/* The common case: nothing waits, nothing runs, and the launch after this one starts later. */
static inline bool next_is_lone(struct concurrency *c)
{
	if (c->head != c->tail || c->end - c->next < 2 || c->next[1].start_ns < c->next->end_ns)
		return false;
	while (c->running.n &&
	       c->running.at[c->running.n - 1].as_partner.end_ns <= c->next->start_ns)
		c->running.n--;
	return c->running.n == 0;
}

static inline int take_lone(struct concurrency *c, struct running_launch **out)
{
	init_running(c, &c->lone, c->next++);
	*out = &c->lone;
	return 0;
}

/* Not inlined, so that the common case saves no registers. */
static __attribute__((noinline)) int take_any(struct concurrency *c, struct running_launch **out,
					      struct error *err)
{
	while (!next_is_lone(c)) {
		int rc = c->next == c->end && !c->drained ? refill(c, err) : 0;
		int64_t now_ns;

		if (rc < 0)
			return rc;
		now_ns = c->drained ? INT64_MAX : c->next->start_ns;
		if (c->head != c->tail && (place(c, c->head)->launch.end_ns <= now_ns ||
					   c->tail - c->head >= CONCURRENCY_LOOKAHEAD ||
					   c->waiting_partners >= MAX_WAITING_PARTNERS)) {
			*out = release(c, now_ns);
			return 0;
		}
		if (c->drained) {
			*out = NULL;
			return 0;
		}
		if (admit(c, c->next++) < 0)
			return error_no_memory(err);
	}
	return take_lone(c, out);
}

int concurrency_next(struct concurrency *c, struct running_launch **out, struct error *err)
{
	return next_is_lone(c) ? take_lone(c, out) : take_any(c, out, err);
}
