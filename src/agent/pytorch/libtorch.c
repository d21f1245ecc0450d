#include "agent/pytorch/libtorch.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "agent/pytorch/entry_points.h"
#include "base/error.h"
#include "nvidia/loader/library.h"

/* The releases 2.x whose struct callback and struct value are the ones below. */
#define FIRST_MINOR 1
#define LAST_MINOR 14

#define PROBE_WORDS 256 /* a RecordFunction has about 45 */
#define TENSOR_PROBE_WORDS 12
#define INLINE_DIMENSIONS 5
#define TAG_TENSOR 1
#define TYPE_BFLOAT16 15

enum scope {
	SCOPE_FUNCTION,
	SCOPE_BACKWARD_FUNCTION,
	SCOPE_COUNT = 10
};

/* at::RecordFunctionCallback */
struct callback {
	void (*start)(void); /* see START_CALLBACK */
	void (*end)(const struct record_function *call, void *context);
	double probability;
	bool scopes[SCOPE_COUNT];
	bool needs_inputs, needs_outputs, needs_ids;
};

/* c10::IValue */
struct value {
	const char *tensor;
	uint32_t tag;
};

/* In a RecordFunction: the sequence number, and the inputs that follow it. */
struct call_fields {
	int64_t sequence;
	const struct value *inputs;
	size_t input_count;
};

/* In a TensorImpl: SizesAndStrides, and the fields that follow it. */
struct tensor_fields {
	size_t dimensions;
	union {
		const int64_t *elsewhere;
		int64_t here[2 * INLINE_DIMENSIONS];
	} sizes;
	int64_t storage_offset, elements;
	uint16_t type;
};

/* libstdc++'s std::map<std::string, std::string>. A string of either ABI starts with its text. */
struct map_node {
	const void *links[4];
	const char *strings[];
};

struct map {
	const void *compare;
	struct {
		const void *color, *root;
		const struct map_node *first, *last;
	} end;
	size_t size;
};

static struct api {
	const struct map *(*build_options)(void), *(*build_options_old_abi)(void);
	const struct map_node *(*map_next)(const struct map_node *node);
	void (*construct)(void *call, uint8_t scope);
	void (*destroy)(void *call);
	void (*set_async)(void *call);
	const char *(*name)(const struct record_function *call);
	uint64_t (*thread)(void);
	uint64_t (*next_sequence)(void);
	uint64_t (*add_callback)(struct callback callback);
	void (*remove_callback)(uint64_t handle);
	bool (*thread_has_callbacks)(void);
	const char *undefined_tensor;
} api;

#define AT(field) offsetof(struct api, field)

static const struct symbol symbols[] = {
	{ "_ZN6caffe215GetBuildOptionsB5cxx11Ev", AT(build_options), true },
	{ "_ZN6caffe215GetBuildOptionsEv", AT(build_options_old_abi), true },
	{ "_ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base", AT(map_next), false },
	{ "_ZN2at14RecordFunctionC1ENS_11RecordScopeE", AT(construct), false },
	{ "_ZN2at14RecordFunctionD1Ev", AT(destroy), false },
	{ "_ZN2at14RecordFunction9_setAsyncEv", AT(set_async), false },
	{ "_ZNK2at14RecordFunction4nameEv", AT(name), false },
	{ "_ZN2at14RecordFunction15currentThreadIdEv", AT(thread), false },
	{ "_ZN2at15sequence_number4peekEv", AT(next_sequence), false },
	{ "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", AT(add_callback), false },
	{ "_ZN2at14removeCallbackEm", AT(remove_callback), false },
	{ "_ZN2at23hasThreadLocalCallbacksEv", AT(thread_has_callbacks), true },
	{ "_ZN3c1019UndefinedTensorImpl10_singletonE", AT(undefined_tensor), false },
	{ 0 },
};

/* Offsets in bytes. */
static struct {
	size_t call_fields, forward_thread, tensor_fields;
} layout;

static const struct libtorch_observer *_Atomic observer;
static uint64_t handles[2];
static bool has_entry_points;

static const char *find_version(void)
{
	const struct map *(*get)(void) = api.build_options ?: api.build_options_old_abi;
	const struct map *options = get ? get() : NULL;
	const struct map_node *node = options ? options->end.first : NULL;
	size_t string_words = api.build_options ? 4 : 1;

	for (size_t i = 0; node && i < options->size; i++, node = api.map_next(node)) {
		if (strcmp(node->strings[0], "TORCH_VERSION") == 0)
			return node->strings[string_words];
	}
	return "of unknown version";
}

static bool is_known(const char *version)
{
	long minor = strncmp(version, "2.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;

	return minor >= FIRST_MINOR && minor <= LAST_MINOR;
}

/*
 * A new RecordFunction has two fields of -1. The sequence number is followed by the inputs, from
 * 2.4 on the keyword inputs, the outputs, the forward thread, a handle, the flag that _setAsync
 * sets, and then the other one.
 */
static bool find_call_fields(void)
{
	static const size_t distances[] = { 9, 16 };
	int64_t words[PROBE_WORDS] = { 0 };
	size_t first = 0;

	api.construct(words, SCOPE_FUNCTION);
	api.set_async(words);
	while (first < PROBE_WORDS / 2 && words[first] != -1)
		first++;
	for (size_t i = 0; i < ARRAY_SIZE(distances) && words[first] == -1; i++) {
		size_t second = first + distances[i];

		if (words[second] == -1 && words[second - 1] == 1 && !words[second - 3] &&
		    !words[first + 1] && !words[first + 2]) {
			layout.call_fields = first * sizeof(int64_t);
			layout.forward_thread = (second - 3) * sizeof(int64_t);
		}
	}
	api.destroy(words);
	return layout.call_fields;
}

/* The undefined tensor has one dimension, of size 0 and stride 1, and the last of all types. */
static bool find_tensor_fields(void)
{
	static const struct tensor_fields undefined = { 1, .sizes.here[INLINE_DIMENSIONS] = 1 };

	for (size_t i = 1; i < TENSOR_PROBE_WORDS && !layout.tensor_fields; i++) {
		const struct tensor_fields *fields =
			(const void *)(api.undefined_tensor + i * sizeof(int64_t));

		// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): they have no padding
		if (memcmp(fields, &undefined, offsetof(struct tensor_fields, type)) == 0 &&
		    fields->type > TYPE_BFLOAT16 && fields->type <= INT8_MAX)
			layout.tensor_fields = i * sizeof(int64_t);
	}
	return layout.tensor_fields;
}

int libtorch_load(struct error *err)
{
	char path[PATH_MAX];
	const char *version;
	void *handle = NULL;

	if (library_find_loaded("libtorch_cpu.so", path))
		handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	if (!handle)
		return -ENOENT;
	if (library_bind(handle, path, symbols, &api, NULL) < 0)
		return error_say(err, ENOSYS, "this PyTorch lacks the observer interface");
	version = find_version();
	if (!is_known(version))
		return error_say(err, ENOSYS, "PyTorch %.40s is not among 2.%d to 2.%d", version,
				 FIRST_MINOR, LAST_MINOR);
	if (!find_call_fields() || !find_tensor_fields())
		return error_say(err, ENOSYS, "this build of PyTorch %.40s has an unknown layout",
				 version);
	has_entry_points = api.thread_has_callbacks && entry_points_load(handle);
	return 0;
}

bool libtorch_has_entry_points(void)
{
	return has_entry_points;
}

bool libtorch_thread_is_profiled(void)
{
	return api.thread_has_callbacks();
}

/*
 * A start callback returns a std::unique_ptr, here an empty one, through a hidden pointer. On
 * x86-64 that is the first argument. On Arm it is in x8, which C cannot name.
 */
#if defined(__aarch64__)
#define START_CALLBACK(name, member)                                                           \
	void name(void);                                                                       \
	__attribute__((used)) static void name##_body(const struct record_function *call)      \
	{                                                                                      \
		observer->member(call);                                                        \
	}                                                                                      \
	__asm__(".pushsection .text\n.p2align 2\n" #name ":\nhint 34\nstr xzr, [x8]\nb " #name \
		"_body\n.popsection")
#else
#define START_CALLBACK(name, member)                                         \
	static void *name(void **result, const struct record_function *call) \
	{                                                                    \
		*result = NULL;                                              \
		observer->member(call);                                      \
		return result;                                               \
	}                                                                    \
	static void *name(void **result, const struct record_function *call)
#endif

#pragma GCC visibility push(hidden)
START_CALLBACK(start_operator, operator_started);
START_CALLBACK(start_node, node_started);
#pragma GCC visibility pop

static void end_call(const struct record_function *call, void *context)
{
	(void)context;
	observer->ended(call);
}

void libtorch_observe(const struct libtorch_observer *wanted)
{
	void (*const starts[])(void) = { [SCOPE_FUNCTION] = (void (*)(void))start_operator,
					 [SCOPE_BACKWARD_FUNCTION] = (void (*)(void))start_node };

	if (wanted)
		observer = wanted;
	for (size_t scope = 0; scope < ARRAY_SIZE(starts); scope++) {
		struct callback callback = { starts[scope], end_call, .probability = 1 };

		callback.scopes[scope] = true;
		callback.needs_inputs = wanted && wanted->needs_inputs && scope == SCOPE_FUNCTION;
		if (handles[scope])
			api.remove_callback(handles[scope]);
		handles[scope] = wanted ? api.add_callback(callback) : 0;
	}
}

void libtorch_copy_observers(void)
{
	int64_t words[PROBE_WORDS];

	api.construct(words, SCOPE_FUNCTION);
	api.destroy(words);
}

const char *libtorch_name(const struct record_function *call)
{
	return api.name(call);
}

static const struct call_fields *fields_of(const struct record_function *call)
{
	return (const void *)((const char *)call + layout.call_fields);
}

struct node_id libtorch_node(const struct record_function *node)
{
	const uint64_t *thread = (const void *)((const char *)node + layout.forward_thread);

	return (struct node_id){ *thread, fields_of(node)->sequence };
}

uint64_t libtorch_thread(void)
{
	return api.thread();
}

int64_t libtorch_next_sequence(void)
{
	return (int64_t)api.next_sequence();
}

size_t libtorch_input_count(const struct record_function *call)
{
	return fields_of(call)->input_count;
}

bool libtorch_input_shape(const struct record_function *call, size_t index,
			  struct tensor_shape *out)
{
	const struct value *input = &fields_of(call)->inputs[index];
	const struct tensor_fields *tensor;

	if (input->tag != TAG_TENSOR || input->tensor == api.undefined_tensor)
		return false;
	tensor = (const void *)(input->tensor + layout.tensor_fields);
	out->type = tensor->type;
	out->dimensions = tensor->dimensions;
	out->sizes = tensor->dimensions > INLINE_DIMENSIONS ? tensor->sizes.elsewhere
							    : tensor->sizes.here;
	return true;
}

/* Saved models hold these numbers, so they do not change. */
const char *libtorch_type_name(int type)
{
	static const char *const names[] = {
		"uint8",
		"int8",
		"int16",
		"int32",
		"int64",
		"float16",
		"float32",
		"float64",
		"complex32",
		"complex64",
		"complex128",
		"bool",
		"qint8",
		"quint8",
		"qint32",
		"bfloat16",
		[23] = "float8_e5m2",
		"float8_e4m3fn",
		"float8_e5m2fnuz",
		"float8_e4m3fnuz",
		"uint16",
		"uint32",
		"uint64",
		[44] = "float8_e8m0fnu",
		"float4_e2m1fn_x2",
	};

	return (size_t)type < ARRAY_SIZE(names) && names[type] ? names[type] : "tensor";
}
