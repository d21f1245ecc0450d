#include "agent/origins/sampling.h"

#include "agent/annotations/annotations.h"
#include "agent/annotations/ranges.h"
#include "agent/common/fork_guard.h"
#include "agent/common/stream.h"
#include "agent/origins/python.h"
#include "base/clock.h"
#include "base/thread.h"
#include "recording/origins/origin.h"

#define MAX_THREADS 16
#define MAX_RUNS 16384

/*
 * A thread is not read this soon after a launch: half of the shortest gap that findings call a
 * wait. Reading takes dozens of system calls, and a program that is bound to one core pays for
 * them.
 */
#define LAUNCHING_NS (50 * NS_PER_US)

/* Consecutive samples of one thread that were alike. Times are monotonic. */
struct sample_run {
	struct stack_record record; /* without its origin */
	stack_id stack;
	bool is_unread; /* `stack` is then that of the launch before its first sample */
};

struct sampled_thread {
	int id; /* 0 if the slot is free */
	struct python_thread python;
	size_t open_run; /* its index plus 1, or 0 */
};

/* Its thread writes it at every launch, so each has a cache line of its own. */
struct last_launch {
	_Alignas(64) _Atomic int64_t time_ns;
	_Atomic stack_id stack;
};

/* The lock guards the threads and the runs, and is not held while a stack is read. */
static struct {
	pthread_mutex_t lock;
	struct sampled_thread threads[MAX_THREADS];
	struct last_launch last_launches[MAX_THREADS]; /* like `threads` */
	VEC(struct sample_run) runs;
	pthread_key_t thread_key;
	bool has_key;
	atomic_bool wanted, running;
	bool refused;
} sampling;

static _Thread_local struct {
	bool has_asked;
	struct last_launch *last_launch; /* NULL unless it is sampled */
} own;

static void remove_thread(void *slot)
{
	own.last_launch = NULL;
	if (!fork_guard_is_ours())
		return;
	pthread_mutex_lock(&sampling.lock);
	*(struct sampled_thread *)slot = (struct sampled_thread){ 0 };
	pthread_mutex_unlock(&sampling.lock);
}

void sampling_init(void)
{
	sampling = (__typeof__(sampling)){ .lock = PTHREAD_MUTEX_INITIALIZER };
	own = (__typeof__(own)){ 0 };
	sampling.has_key = pthread_key_create(&sampling.thread_key, remove_thread) == 0;
}

static void add_thread(void)
{
	struct sampled_thread *slot = sampling.threads;

	pthread_mutex_lock(&sampling.lock);
	while (slot < sampling.threads + MAX_THREADS && slot->id)
		slot++;
	if (slot < sampling.threads + MAX_THREADS && sampling.has_key &&
	    pthread_setspecific(sampling.thread_key, slot) == 0) {
		*slot = (struct sampled_thread){ fork_guard_thread_id(), python_this_thread(), 0 };
		own.last_launch = &sampling.last_launches[slot - sampling.threads];
	}
	pthread_mutex_unlock(&sampling.lock);
	own.has_asked = true;
	sampling.wanted = true;
}

void sampling_note_launch(stack_id stack)
{
	if (!own.has_asked && python_stack() != STACK_EMPTY)
		add_thread();
	if (!own.last_launch)
		return;
	atomic_store_explicit(&own.last_launch->stack, stack, memory_order_relaxed);
	atomic_store_explicit(&own.last_launch->time_ns, clock_monotonic_ns(),
			      memory_order_release);
}

static bool are_alike(const struct sample_run *a, const struct sample_run *b)
{
	return a->is_unread == b->is_unread && (a->is_unread || a->stack == b->stack) &&
	       a->record.range == b->record.range;
}

static void add_sample(struct sampled_thread *thread, const struct sample_run *sample)
{
	if (thread->open_run && sampling.runs.at) {
		struct sample_run *run = &sampling.runs.at[thread->open_run - 1];

		if (are_alike(run, sample)) {
			run->record.end_ns = sample->record.end_ns;
			run->record.samples++;
			return;
		}
	}
	thread->open_run = 0;
	if (sample->stack != STACK_EMPTY && sampling.runs.n < MAX_RUNS &&
	    vec_reserve(&sampling.runs, sampling.runs.n + 1) == 0 && sampling.runs.at) {
		sampling.runs.at[sampling.runs.n++] = *sample;
		thread->open_run = sampling.runs.n;
	}
}

static void sample_threads(struct python_sampler *sampler)
{
	struct sampled_thread threads[MAX_THREADS];

	pthread_mutex_lock(&sampling.lock);
	for (size_t i = 0; i < MAX_THREADS; i++)
		threads[i] = sampling.threads[i];
	pthread_mutex_unlock(&sampling.lock);
	for (size_t i = 0; i < MAX_THREADS; i++) {
		struct sample_run sample = { .record = { .thread = threads[i].id, .samples = 1 } };
		const struct last_launch *last = &sampling.last_launches[i];

		if (!threads[i].id)
			continue;
		sample.record.start_ns = sample.record.end_ns = clock_monotonic_ns();
		sample.record.range = ranges_path_on(threads[i].id);
		sample.is_unread = sample.record.start_ns - last->time_ns < LAUNCHING_NS;
		sample.stack =
			sample.is_unread ? last->stack : python_sample(sampler, threads[i].python);
		pthread_mutex_lock(&sampling.lock);
		if (sampling.threads[i].id == threads[i].id)
			add_sample(&sampling.threads[i], &sample);
		pthread_mutex_unlock(&sampling.lock);
	}
}

/* The pauses vary, so that the samples do not fall into step with the program's loop. */
static void *sample_window(void *sampler)
{
	for (uint64_t turn = 0; annotations_wanted(); turn++) {
		uint64_t spread = (turn * turn * UINT64_C(0x9e3779b97f4a7c15)) >> 32;

		sample_threads(sampler);
		clock_sleep_ns(STACK_PERIOD_NS / 2 + (int64_t)(spread % STACK_PERIOD_NS));
	}
	free(sampler);
	sampling.running = false;
	return NULL;
}

static void start_sampling(struct agent_stream *stream)
{
	struct python_sampler *sampler = python_sampler_new();
	pthread_t thread;

	sampling.running = true;
	if (sampler && thread_start(&thread, "gputap-stacks", sample_window, sampler) == 0) {
		pthread_detach(thread);
		return;
	}
	free(sampler);
	sampling.refused = true;
	agent_stream_notice(stream, "Python's stacks are not sampled while the GPU waits: this "
				    "system forbids process_vm_readv, or another thread");
}

void sampling_collect(struct agent_stream *stream)
{
	__typeof__(sampling.runs) runs;

	if (!sampling.wanted || sampling.refused)
		return;
	pthread_mutex_lock(&sampling.lock);
	runs = sampling.runs;
	sampling.runs = (__typeof__(runs)){ 0 };
	for (size_t i = 0; i < MAX_THREADS; i++)
		sampling.threads[i].open_run = 0;
	pthread_mutex_unlock(&sampling.lock);
	/* Only now, so that no run of the window before goes on across the pause. */
	if (!sampling.running)
		start_sampling(stream);
	vec_each (run, &runs) {
		run->record.start_ns = agent_stream_time(stream, run->record.start_ns);
		run->record.end_ns = agent_stream_time(stream, run->record.end_ns);
		if (run->is_unread)
			run->stack = stacks_mark(run->stack, ORIGIN_INFERRED);
		run->record.origin = stacks_text(run->stack);
		batch_add(&stream->batch, RECORD_STACK, &run->record);
		if (batch_is_full(&stream->batch))
			agent_stream_write(stream);
	}
	vec_free(&runs);
}
