/* cupti_buffers.c: activity buffers. Each thread fills its own, and a worker thread hands back
 * those that are full once all their records have finished. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cupti_fake.h"

#define WORKER_PERIOD_NS (5 * NS_PER_MS)

struct buffer {
	struct buffer *next;
	pthread_t thread;
	bool full;
	uint8_t *data;
	size_t size, used;
	uint64_t finished_ns;
	long drop_every, untimed_every;
};

enum delivery {
	DELIVER_FULL,
	DELIVER_FINISHED,
	DELIVER_ALL
};

/* delivery_lock is held across the client's completion callback, and is taken before list_lock. */
static pthread_mutex_t delivery_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static struct buffer *buffers; /* newest first */
static long record_count;
static _Atomic(CUpti_BuffersCallbackRequestFunc) request_buffer;
static _Atomic(CUpti_BuffersCallbackCompleteFunc) complete_buffer;
static atomic_size_t dropped;

static CUpti_Activity *record_at(uint8_t *data, size_t offset)
{
	return (void *)(data + offset);
}

static void reverse_records(struct buffer *b)
{
	uint8_t *copy = malloc(b->used + 1);

	memcpy(copy, b->data, b->used);
	for (size_t at = 0, size; at < b->used; at += size) {
		size = record_size(record_at(copy, at)->kind);
		memcpy(b->data + b->used - at - size, copy + at, size);
	}
	free(copy);
}

static void hand_back(struct buffer *b, uint64_t time_ns)
{
	CUpti_BuffersCallbackCompleteFunc complete = complete_buffer;

	for (size_t at = 0; at < b->used; at += record_size(record_at(b->data, at)->kind))
		record_clear_times(record_at(b->data, at), time_ns);
	if (machine_setting("unordered", ANY_GPU, 0))
		reverse_records(b);
	if (complete)
		complete(NULL, 0, b->data, b->size, b->used);
	free(b);
}

static void deliver(enum delivery which)
{
	struct buffer *ready = NULL, *b;
	uint64_t time_ns;

	pthread_mutex_lock(&delivery_lock);
	pthread_mutex_lock(&list_lock);
	time_ns = now_ns();
	for (struct buffer **link = &buffers; (b = *link);) {
		bool finished = b->finished_ns <= time_ns;

		if (which == DELIVER_ALL || (finished && (b->full || which == DELIVER_FINISHED))) {
			*link = b->next;
			b->next = ready;
			ready = b;
		} else {
			link = &b->next;
		}
	}
	pthread_mutex_unlock(&list_lock);
	while ((b = ready)) {
		ready = b->next;
		hand_back(b, time_ns);
	}
	pthread_mutex_unlock(&delivery_lock);
}

static bool any_full(void)
{
	for (const struct buffer *b = buffers; b; b = b->next)
		if (b->full)
			return true;
	return false;
}

static void *work(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&list_lock);
		while (!any_full())
			pthread_cond_wait(&filled, &list_lock);
		pthread_mutex_unlock(&list_lock);
		deliver(DELIVER_FULL);
		sleep_until(now_ns() + WORKER_PERIOD_NS);
	}
	return unused;
}

static void start_worker(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (!pthread_create(&thread, NULL, work, NULL))
		pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void buffers_register(CUpti_BuffersCallbackRequestFunc request,
		      CUpti_BuffersCallbackCompleteFunc complete)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	request_buffer = request;
	complete_buffer = complete;
	pthread_once(&once, start_worker);
}

bool buffers_registered(void)
{
	return request_buffer != NULL;
}

static struct buffer *new_buffer(size_t needed)
{
	CUpti_BuffersCallbackRequestFunc request = request_buffer;
	struct buffer fresh = { .thread = pthread_self() }, *b;
	size_t max_records = 0;

	if (!request)
		return NULL;
	request(&fresh.data, &fresh.size, &max_records);
	if (!fresh.data && FAKE_CUPTI_VERSION < CUPTI_13)
		machine_log("MISUSE refusing a buffer crashes CUPTI before 12.9");
	if (!fresh.data || fresh.size < needed)
		return NULL;
	if ((uintptr_t)fresh.data % sizeof(uint64_t))
		machine_log("MISUSE an activity buffer is not aligned");
	fresh.drop_every = machine_setting("drop-every", ANY_GPU, 0);
	fresh.untimed_every = machine_setting("untimed-every", ANY_GPU, 0);
	b = malloc(sizeof(*b));
	*b = fresh;
	return b;
}

/* Called with list_lock, which it gives up while it asks the client for memory. */
static struct buffer *buffer_with_room(size_t needed)
{
	struct buffer *b = buffers;

	while (b && (b->full || !pthread_equal(b->thread, pthread_self())))
		b = b->next;
	if (b && b->size - b->used >= needed)
		return b;
	if (b) {
		b->full = true;
		pthread_cond_signal(&filled);
	}
	pthread_mutex_unlock(&list_lock);
	b = new_buffer(needed);
	pthread_mutex_lock(&list_lock);
	if (b) {
		b->next = buffers;
		buffers = b;
	}
	return b;
}

void buffers_add(const void *record, uint64_t end_ns)
{
	size_t size = record_size(((const CUpti_Activity *)record)->kind);
	struct buffer *b;

	pthread_mutex_lock(&list_lock);
	b = buffer_with_room(size);
	record_count++;
	if (!b || (b->drop_every && record_count % b->drop_every == 0)) {
		dropped++;
	} else {
		memcpy(b->data + b->used, record, size);
		if (b->untimed_every && record_count % b->untimed_every == 0)
			record_clear_times(record_at(b->data, b->used), 0);
		b->used += size;
		if (b->finished_ns < end_ns)
			b->finished_ns = end_ns;
	}
	pthread_mutex_unlock(&list_lock);
}

void buffers_flush(bool forced)
{
	deliver(forced ? DELIVER_ALL : DELIVER_FINISHED);
}

size_t buffers_take_dropped(void)
{
	return atomic_exchange(&dropped, 0);
}
