#include "report/per_gpu/prefetch.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"

#define SLOTS 16

struct slot {
	int rc;
	struct timeline_launches batch;
};

struct prefetch {
	prefetch_fill *fill;
	void *context;
	bool threaded, ended;
	pthread_t thread;
	struct error err; /* of the slot that failed */

	pthread_mutex_t lock; /* guards these four */
	pthread_cond_t changed;
	size_t filled, taken; /* the taker still uses the slot that it took last */
	bool stopping;

	struct slot slots[SLOTS]; /* only one without a thread */
};

static void *run_ahead(void *argument)
{
	struct prefetch *r = argument;
	bool more = true;

	while (more) {
		struct slot *slot = &r->slots[r->filled % SLOTS];

		slot->rc = r->fill(r->context, &slot->batch, &r->err);
		more = slot->rc == 0 && slot->batch.list.n > 0;
		pthread_mutex_lock(&r->lock);
		r->filled++;
		pthread_cond_signal(&r->changed);
		while (more && !r->stopping && r->filled - r->taken >= SLOTS - 1)
			pthread_cond_wait(&r->changed, &r->lock);
		more = more && !r->stopping;
		pthread_mutex_unlock(&r->lock);
	}
	return NULL;
}

struct prefetch *prefetch_start(prefetch_fill *fill, void *context, bool threaded)
{
	struct prefetch *r = malloc(sizeof(*r));

	if (!r)
		return NULL;
	*r = (struct prefetch){
		.fill = fill,
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	r->threaded = threaded && thread_start(&r->thread, "unpack", run_ahead, r) == 0;
	return r;
}

static struct slot *take(struct prefetch *r)
{
	struct slot *slot = &r->slots[r->taken % SLOTS];

	if (!r->threaded && r->taken < r->filled) {
		r->taken++;
		return slot;
	}
	if (!r->threaded) {
		slot->rc = r->fill(r->context, &slot->batch, &r->err);
		return slot;
	}
	pthread_mutex_lock(&r->lock);
	while (r->filled == r->taken)
		pthread_cond_wait(&r->changed, &r->lock);
	r->taken++;
	/* Waking it only when there is room for several saves most of the switches. */
	if (r->filled - r->taken <= SLOTS / 2)
		pthread_cond_signal(&r->changed);
	pthread_mutex_unlock(&r->lock);
	return slot;
}

int prefetch_next(struct prefetch *r, const struct timeline_launch **at, size_t *n,
		  struct error *err)
{
	const struct slot *slot = r->ended ? NULL : take(r);

	*at = slot ? slot->batch.list.at : NULL;
	*n = slot && slot->rc == 0 ? slot->batch.list.n : 0;
	r->ended = *n == 0;
	if (!slot || slot->rc == 0)
		return 0;
	if (err)
		*err = r->err;
	return slot->rc;
}

void prefetch_end_thread(struct prefetch *r)
{
	if (!r->threaded)
		return;
	pthread_mutex_lock(&r->lock);
	r->stopping = true;
	pthread_cond_signal(&r->changed);
	pthread_mutex_unlock(&r->lock);
	pthread_join(r->thread, NULL);
	r->threaded = false;
}

void prefetch_stop(struct prefetch *r)
{
	if (r)
		prefetch_end_thread(r);
	for (size_t i = 0; r && i < SLOTS; i++)
		vec_free(&r->slots[i].batch.list);
	free(r);
}
