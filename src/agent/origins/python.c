#include "agent/origins/python.h"

#include <pthread.h>
#include <stdatomic.h>

#include "agent/origins/cpython.h"
#include "agent/origins/memory.h"
#include "base/buf.h"
#include "base/error.h"
#include "base/thread.h"
#include "recording/origins/origin.h"

#define MAX_FRAME_BYTES (8 << 20) /* of the names of all distinct frames together */
#define KNOWN_SLOTS (1 << 16)
#define ID_MASK ((UINT64_C(1) << 24) - 1)
#define MAX_READINGS 4

enum interpreter {
	INTERPRETER_NONE,
	INTERPRETER_UNCHECKED, /* its version is known, but no frame has been read yet */
	INTERPRETER_CHECKED,
};

struct python_sampler {
	struct memory_copy frames, objects;
	struct cpython_stack readings[2];
};

/* Code in files whose path has one of these is not the user's. The last ones are generated. */
static const char *const library_paths[] = {
	"/site-packages/", "/dist-packages/", "/lib/python3",
	"/lib64/python3",  "<frozen ",	      "<__array_function__",
	"<eval_with_key>", "/torchinductor_", "/torch_compile_cache/",
};

static _Atomic enum interpreter interpreter;
static bool can_copy;
static struct error note;
static atomic_bool has_note;

/*
 * Ids by the hash or fingerprint of a stack, or the hash of a frame on a stack. A slot has the
 * hash's high bits and the id.
 */
static _Atomic uint64_t known[KNOWN_SLOTS];

/* A key is a line, as an int32_t, and then cpython_describe's names. */
static struct {
	pthread_mutex_t lock;
	struct intern frames;
} shared = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void give_up(void)
{
	interpreter = INTERPRETER_NONE;
	error_prefix(&note, "origins have no Python frames, which gputap reads only from the usual "
			    "builds of CPython 3.9 to 3.14");
	has_note = true;
}

void python_init(void)
{
	int rc = cpython_find(&note);

	if (!thread_reset_lock_after_fork(&shared.lock))
		shared.frames = (struct intern){ 0 };
	can_copy = rc == 0 && memory_can_copy();
	if (rc == 0)
		interpreter = can_copy ? INTERPRETER_UNCHECKED : INTERPRETER_CHECKED;
	else if (rc != -ENOENT)
		give_up();
}

const char *python_take_note(void)
{
	return has_note && atomic_exchange(&has_note, false) ? note.text : NULL;
}

static bool is_users(const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(library_paths); i++) {
		if (strstr(file, library_paths[i]))
			return false;
	}
	return true;
}

static void add_frame(struct origin *origin, uint64_t key)
{
	const char *bytes = (const char *)(uintptr_t)key; // NOLINT(performance-no-int-to-ptr)
	struct origin_frame frame = { ORIGIN_PYTHON, .file = bytes + sizeof(frame.line) };
	const char *module;

	memcpy(&frame.line, bytes, sizeof(frame.line));
	frame.is_user = is_users(frame.file);
	frame.function = frame.file + strlen(frame.file) + 1;
	module = frame.function + strlen(frame.function) + 1;
	if (module[0])
		origin_add(origin, &(struct origin_frame){ ORIGIN_MODULE, .function = module });
	origin_add(origin, &frame);
}

static stack_id recall(uint64_t hash)
{
	uint64_t slot = atomic_load_explicit(&known[hash % KNOWN_SLOTS], memory_order_acquire);

	return (slot ^ hash) & ~ID_MASK ? STACK_EMPTY : (stack_id)(slot & ID_MASK);
}

/* A launch may find room where a sample found none. */
static void remember(const struct memory_copy *copy, uint64_t hash, stack_id id)
{
	if (copy && id == STACK_FULL)
		return;
	atomic_store_explicit(&known[hash % KNOWN_SLOTS], (hash & ~ID_MASK) | id,
			      memory_order_release);
}

static const void *keep_frame(const struct buf *key, size_t room)
{
	const void *kept;
	int number;

	pthread_mutex_lock(&shared.lock);
	if (shared.frames.bytes < room)
		number = intern_add(&shared.frames, key->at, key->n);
	else
		number = intern_find(&shared.frames, key->at, key->n);
	kept = number < 0 ? NULL : intern_key(&shared.frames, (size_t)number);
	pthread_mutex_unlock(&shared.lock);
	return kept;
}

/*
 * STACK_EMPTY if the frame's code could not be read. Samples, which are read through a copy, meet
 * new stacks without end, so they leave half of all room to launches.
 */
static stack_id extend(struct memory_copy *copy, stack_id outer, const struct cpython_frame *frame)
{
	uint64_t hash = cpython_mix(frame->hash, ~(uint64_t)outer);
	stack_id id = recall(hash);
	struct buf key = { 0 };
	int32_t line = 0;

	if (id != STACK_EMPTY)
		return id;
	if (copy && stacks_is_half_full())
		return STACK_FULL;
	buf_add(&key, &line, sizeof(line));
	line = cpython_describe(copy, frame, &key);
	if (!key.failed && !(copy && copy->failed)) {
		const void *kept;

		memcpy(key.at, &line, sizeof(line));
		kept = keep_frame(&key, copy ? MAX_FRAME_BYTES / 2 : MAX_FRAME_BYTES);
		id = kept ? stacks_extend(outer, add_frame, (uintptr_t)kept) : STACK_FULL;
		remember(copy, hash, id);
	}
	buf_free(&key);
	return id;
}

/* `frames` are innermost first. */
static stack_id id_of(struct memory_copy *copy, const struct cpython_frame *frames, size_t count,
		      bool truncated)
{
	uint64_t hash = truncated;
	stack_id id;

	for (size_t i = 0; i < count; i++)
		hash = cpython_mix(hash, frames[i].hash);
	id = recall(hash);
	if (id != STACK_EMPTY || !count)
		return id;
	if (truncated)
		id = stacks_mark(id, ORIGIN_TRUNCATED);
	while (count-- && id != STACK_FULL) {
		id = extend(copy, id, &frames[count]);
		if (id == STACK_EMPTY)
			return id;
	}
	remember(copy, hash, id);
	return id;
}

struct python_sampler *python_sampler_new(void)
{
	return can_copy ? calloc(1, sizeof(struct python_sampler)) : NULL;
}

/* The first frames are read through the kernel, where a build with another layout does no harm. */
static bool check_interpreter(uintptr_t state)
{
	enum interpreter unchecked = INTERPRETER_UNCHECKED;
	struct python_sampler *s = cpython_is_idle(state) ? NULL : python_sampler_new();

	if (!s)
		return false;
	if (!cpython_is_thread(&s->frames, state, (uintptr_t)pthread_self()) ||
	    !cpython_walk(&s->frames, &s->objects, state, &s->readings[0])) {
		if (atomic_compare_exchange_strong(&interpreter, &unchecked, INTERPRETER_NONE)) {
			error_say(&note, ENOTSUP, "this build's frames have another layout");
			give_up();
		}
	} else if (s->readings[0].count) {
		atomic_compare_exchange_strong(&interpreter, &unchecked, INTERPRETER_CHECKED);
	}
	free(s);
	return interpreter == INTERPRETER_CHECKED;
}

/* Not inlined, so that a known stack needs no room for the frames. */
__attribute__((noinline)) static stack_id walk_stack(uintptr_t state)
{
	struct cpython_stack stack;

	if (!cpython_walk(NULL, NULL, state, &stack))
		return STACK_EMPTY;
	return id_of(NULL, stack.frames, stack.count, stack.truncated);
}

stack_id python_stack(void)
{
	uintptr_t state = interpreter == INTERPRETER_NONE ? 0 : cpython_this_thread();
	uint64_t fingerprint;
	stack_id id;

	if (!state || (interpreter != INTERPRETER_CHECKED && !check_interpreter(state)))
		return STACK_EMPTY;
	fingerprint = cpython_fingerprint(state);
	id = fingerprint ? recall(fingerprint) : STACK_EMPTY;
	if (id != STACK_EMPTY)
		return id;
	id = walk_stack(state);
	/* Another thread may have changed a class meanwhile. */
	if (fingerprint && fingerprint == cpython_fingerprint(state))
		remember(NULL, fingerprint, id);
	return id;
}

struct python_thread python_this_thread(void)
{
	return (struct python_thread){ cpython_this_thread(), (uintptr_t)pthread_self() };
}

/* The frames that both readings share from the outside, and the next if only its line differs. */
static stack_id common_stack(struct python_sampler *s)
{
	const struct cpython_stack *a = &s->readings[0], *b = &s->readings[1];
	size_t count = 0;

	while (count < MIN(a->count, b->count)) {
		const struct cpython_frame *x = &a->frames[a->count - 1 - count];
		const struct cpython_frame *y = &b->frames[b->count - 1 - count];

		count += x->code == y->code;
		if (x->code != y->code || x->hash != y->hash)
			break;
	}
	return id_of(&s->objects, b->frames + b->count - count, count, b->truncated);
}

stack_id python_sample(struct python_sampler *s, struct python_thread thread)
{
	size_t good = 0;

	memory_copy_clear(&s->objects);
	for (int i = 0; i < MAX_READINGS && good < ARRAY_SIZE(s->readings); i++) {
		memory_copy_clear(&s->frames);
		s->objects.failed = false;
		if (!cpython_is_thread(&s->frames, thread.state, thread.pthread))
			return STACK_EMPTY;
		good += cpython_walk(&s->frames, &s->objects, thread.state, &s->readings[good]);
	}
	return good == ARRAY_SIZE(s->readings) ? common_stack(s) : STACK_EMPTY;
}
