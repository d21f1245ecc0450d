#include "agent/origins/cpython.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "agent/origins/memory.h"
#include "base/buf.h"
#include "base/error.h"
#include "nvidia/loader/library.h"

#define MAX_NAME_CHARACTERS 4096
#define MAX_LINE_TABLE_BYTES (16 << 20)
#define MAX_HASHED_BYTES 256
#define MAX_CLASS_BYTES 128
#define MAX_STATE_BYTES 512
#define MAX_BASES 64
#define MAX_CELLS 64
#define KNOWN_CODES 16
#define REFERENCE_TAGS 3 /* the low bits of a reference on 3.14's stack */

/* Offsets in bytes that all known versions share, on any 64-bit machine. */
enum {
	OB_TYPE = 8,
	OB_SIZE = 16, /* also a string's length */
	OBJECT_BYTES = 16,
	BYTES_DATA = 32,
	CELL_CONTENTS = 16,
	STRING_STATE = 32,
	TP_NAME = 24,
	TP_BASICSIZE = 32,
	TP_MRO = 344,
	/* Up to 3.10. */
	CO_NLOCALS = 28,
	CO_CELLVARS = 88,
	CO_CELL2ARG = 96,
};

enum {
	STRING_KIND_SHIFT = 2,
	STRING_COMPACT = 0x20,
	STRING_ASCII = 0x40,
	FRAME_FIRST_SHIM_OWNER = 3, /* these frames stand for calls from C, and have no code */
};

/* From offsetof with each version's headers. 0 is a field that the version does not have. */
static const struct layout {
	int minor;
	struct {
		uint16_t thread_id, cframe;
		uint16_t top; /* in the cframe, if there is one */
	} state;
	struct {
		uint16_t previous, code, position, owner, locals;
	} frame;
	struct {
		uint16_t argcount, firstlineno, version, filename, name, qualname, linetable;
		uint16_t firsttraceable, size; /* from 3.11, the instructions follow at `size` */
	} code;
	uint16_t ascii_data, compact_data, tuple_items;
} layouts[] = {
	// clang-format off
	{ 9,  { 176, 0, 24 }, { 24, 32, 104, 0, 360 }, { 16, 40, 0, 104, 112, 112, 120, 0, 176 }, 48, 72, 24 },
	{ 10, { 176, 0, 24 }, { 24, 32, 96, 0, 352 }, { 16, 40, 0, 104, 112, 112, 120, 0, 176 }, 48, 72, 24 },
	{ 11, { 152, 56, 8 }, { 48, 32, 56, 69, 72 }, { 56, 72, 0, 112, 120, 128, 136, 168, 184 }, 48, 72, 24 },
	{ 12, { 136, 56, 0 }, { 8, 0, 56, 70, 72 }, { 52, 68, 92, 112, 120, 128, 136, 176, 192 }, 40, 56, 24 },
	{ 13, { 152, 0, 72 }, { 8, 0, 56, 70, 72 }, { 52, 68, 92, 112, 120, 128, 136, 184, 200 }, 40, 56, 24 },
	{ 14, { 152, 0, 72 }, { 8, 0, 56, 74, 80 }, { 52, 68, 92, 112, 120, 128, 136, 192, 208 }, 40, 56, 32 },
	// clang-format on
};

/* Other builds lay their objects out differently. Each is known by a function that only it has. */
static const struct {
	const char *symbol, *build;
} other_builds[] = {
	{ "_Py_DecRefShared", "a free-threaded build" },
	{ "_Py_NegativeRefcount", "a debug build" },
};

static struct interpreter {
	const char *(*Py_GetVersion)(void);
	int (*Py_IsInitialized)(void);
	void *(*PyGILState_GetThisThreadState)(void);
	int (*PyGILState_Check)(void);
	void *PyBaseObject_Type, *PyCell_Type, *PyCode_Type, *_PyRuntime; // NOLINT
} python;

static const struct symbol symbols[] = {
	SYMBOL(struct interpreter, Py_GetVersion),
	SYMBOL(struct interpreter, Py_IsInitialized),
	SYMBOL(struct interpreter, PyGILState_GetThisThreadState),
	SYMBOL(struct interpreter, PyGILState_Check),
	SYMBOL(struct interpreter, PyBaseObject_Type),
	SYMBOL(struct interpreter, PyCell_Type),
	SYMBOL(struct interpreter, PyCode_Type),
	SYMBOL(struct interpreter, _PyRuntime),
	{ 0 },
};

static struct layout at;

/* Alphas and betas may differ from the release. */
static const struct layout *layout_of(const char *version)
{
	const char *after = version + strspn(version, "0123456789.");

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		char prefix[16];
		int length = snprintf(prefix, sizeof(prefix), "3.%d.", layouts[i].minor);

		if (strncmp(version, prefix, (size_t)length) == 0 && *after != 'a' && *after != 'b')
			return &layouts[i];
	}
	return NULL;
}

static void *open_interpreter(void)
{
	void *program = dlopen(NULL, RTLD_LAZY);
	char path[PATH_MAX];
	void *function = dlsym(program, "Py_GetVersion");
	Dl_info info;

	/* This keeps Python loaded if the program closes it. */
	if (function && dladdr(function, &info) && strstr(info.dli_fname, ".so"))
		dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (function || !library_find_loaded("libpython3.", path))
		return program;
	return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

static size_t size_of_type(const void *type)
{
	return memory_word(NULL, (uintptr_t)type + TP_BASICSIZE);
}

int cpython_find(struct error *err)
{
	void *handle = open_interpreter();
	const struct layout *layout;
	const char *version;

	if (dlsym(handle, "PyPy_GetVersion"))
		return error_say(err, ENOTSUP, "this is PyPy");
	if (!dlsym(handle, "Py_GetVersion"))
		return -ENOENT;
	if (library_bind(handle, "this Python", symbols, &python, err) < 0)
		return -ENOTSUP;
	version = python.Py_GetVersion();
	layout = layout_of(version);
	if (!layout)
		return error_say(err, ENOTSUP, "this is Python %.*s", (int)strcspn(version, " "),
				 version);
	for (size_t i = 0; i < ARRAY_SIZE(other_builds); i++) {
		if (dlsym(handle, other_builds[i].symbol))
			return error_say(err, ENOTSUP, "this is %s", other_builds[i].build);
	}
	if (size_of_type(python.PyBaseObject_Type) != OBJECT_BYTES ||
	    size_of_type(python.PyCode_Type) != layout->code.size)
		return error_say(err, ENOTSUP, "this build's objects have other sizes");
	at = *layout;
	return 0;
}

uintptr_t cpython_address(void)
{
	return (uintptr_t)python.Py_GetVersion;
}

uintptr_t cpython_this_thread(void)
{
	return python.Py_IsInitialized() ? (uintptr_t)python.PyGILState_GetThisThreadState() : 0;
}

bool cpython_may_hold_gil(void)
{
	return python.PyGILState_Check();
}

bool cpython_is_thread(struct memory_copy *copy, uintptr_t state, uintptr_t thread)
{
	return memory_word(copy, state + at.state.thread_id) == thread;
}

static bool has_type(struct memory_copy *copy, uintptr_t object, const void *type)
{
	return object && memory_word(copy, object + OB_TYPE) == (uintptr_t)type;
}

struct string {
	uintptr_t data;
	size_t length, width; /* in characters; of a character, in bytes */
};

static inline struct string string_at(struct memory_copy *copy, uintptr_t object)
{
	uint8_t state = memory_byte(copy, object + STRING_STATE);
	struct string string = { object + (state & STRING_ASCII ? at.ascii_data : at.compact_data),
				 memory_word(copy, object + OB_SIZE),
				 (state >> STRING_KIND_SHIFT) & 7 };

	if (!(state & STRING_COMPACT))
		string.data = memory_word(copy, object + at.compact_data);
	if (!string.data || string.width > sizeof(uint32_t))
		string.length = 0;
	return string;
}

static uint64_t hash_bytes(struct memory_copy *copy, uint64_t hash, uintptr_t address, size_t size)
{
	char bytes[MAX_HASHED_BYTES];
	size_t part = MIN(size, sizeof(bytes));

	return cpython_mix(hash + size, XXH3_64bits(memory_view(copy, address, part, bytes), part));
}

static uint64_t hash_string(struct memory_copy *copy, uint64_t hash, uintptr_t object)
{
	struct string string = string_at(copy, object);

	return string.length ? hash_bytes(copy, hash, string.data, string.length * string.width)
			     : hash;
}

/*
 * A freed code object's address can come back. From 3.12 each has a serial number. Before, or when
 * those have run out, its names and the start of its table of lines tell it from the last one.
 */
static uint64_t hash_code(struct memory_copy *copy, uintptr_t code)
{
	uint32_t version = at.code.version ? (uint32_t)memory_int(copy, code + at.code.version) : 0;
	uint64_t first_line = (uint32_t)memory_int(copy, code + at.code.firstlineno);
	uint64_t hash = cpython_mix(cpython_mix(0, code), first_line << 32 | version);
	uintptr_t table;

	if (version)
		return hash;
	hash = hash_string(copy, hash, memory_word(copy, code + at.code.filename));
	hash = hash_string(copy, hash, memory_word(copy, code + at.code.qualname));
	table = memory_word(copy, code + at.code.linetable);
	return hash_bytes(copy, hash, table + BYTES_DATA, memory_word(copy, table + OB_SIZE));
}

static bool is_forward(struct memory_copy *copy, uintptr_t code)
{
	static const char forward[] = "forward";
	uintptr_t object = memory_word(copy, code + at.code.name);
	char text[sizeof(forward)];
	struct string name;

	if (memory_word(copy, object + OB_SIZE) != strlen(forward))
		return false;
	name = string_at(copy, object);
	if (name.length != strlen(forward) || name.width != 1)
		return false;
	memory_read(copy, name.data, text, sizeof(text));
	return memcmp(text, forward, sizeof(text)) == 0 &&
	       memory_int(copy, code + at.code.argcount) > 0;
}

/* Up to 3.10 an argument that a closure uses moves to a cell behind the other variables. */
static size_t first_argument_slot(struct memory_copy *copy, uintptr_t code)
{
	uintptr_t arguments = at.minor <= 10 ? memory_word(copy, code + CO_CELL2ARG) : 0;
	size_t cells =
		arguments ? memory_word(copy, memory_word(copy, code + CO_CELLVARS) + OB_SIZE) : 0;

	for (size_t i = 0; i < MIN(cells, MAX_CELLS); i++) {
		if (memory_word(copy, arguments + i * sizeof(size_t)) == 0)
			return (size_t)memory_int(copy, code + CO_NLOCALS) + i;
	}
	return 0;
}

static uintptr_t first_argument(struct memory_copy *frames, struct memory_copy *objects,
				uintptr_t frame, uintptr_t code)
{
	uintptr_t slot =
		frame + at.frame.locals + first_argument_slot(objects, code) * sizeof(slot);
	uintptr_t object = memory_word(frames, slot) & ~(uintptr_t)REFERENCE_TAGS;

	if (has_type(objects, object, python.PyCell_Type))
		return memory_word(objects, object + CELL_CONTENTS);
	return object;
}

/* The result is in `room`, or else in the type, where it may be longer. */
static const char *class_name(struct memory_copy *copy, uintptr_t type, char room[MAX_CLASS_BYTES])
{
	uintptr_t text = memory_word(copy, type + TP_NAME);
	size_t length = 0;

	if (!copy)
		return memory_view(NULL, text, 0, room);
	while (length < MAX_CLASS_BYTES - 1 &&
	       (room[length] = (char)memory_byte(copy, text + length)))
		length++;
	room[length] = '\0';
	return room;
}

static uint64_t hash_class(struct memory_copy *copy, uint64_t hash, uintptr_t type)
{
	char room[MAX_CLASS_BYTES];
	const char *name = class_name(copy, type, room);

	return cpython_mix(hash + type, XXH3_64bits(name, strnlen(name, MAX_CLASS_BYTES - 1)));
}

/* What one walk has learnt of a code object. Most frames of a deep model share a few. */
struct code_facts {
	uintptr_t code;
	uint64_t hash;
	bool is_forward;
};

static const struct code_facts *facts_of(struct memory_copy *copy, uintptr_t code,
					 struct code_facts known[KNOWN_CODES])
{
	struct code_facts *facts = &known[cpython_mix(0, code) % KNOWN_CODES];

	if (facts->code != code)
		*facts = (struct code_facts){ code, hash_code(copy, code), is_forward(copy, code) };
	return facts;
}

/* False for a frame that has not begun to run, which Python's own tracebacks leave out too. */
static bool read_position(struct memory_copy *frames, struct memory_copy *objects, uintptr_t frame,
			  struct cpython_frame *out)
{
	if (at.minor <= 10) {
		uint32_t last = (uint32_t)memory_int(frames, frame + at.frame.position);

		out->offset = (int32_t)(at.minor == 10 ? 2 * last : last);
		return true;
	}
	out->offset = (int32_t)(memory_word(frames, frame + at.frame.position) - out->code -
				at.code.size);
	return out->offset >= 2 * (int64_t)memory_int(objects, out->code + at.code.firsttraceable);
}

/*
 * At its end Python frees the states of daemon threads, but not their frames. It says first that it
 * is no longer initialized, so a pointer from the state is good if it has not said so since.
 */
static uintptr_t top_frame(struct memory_copy *copy, uintptr_t state)
{
	uintptr_t top =
		memory_word(copy, state + (at.state.cframe ? at.state.cframe : at.state.top));

#ifndef __SANITIZE_THREAD__ /* which has no fences */
	atomic_thread_fence(memory_order_acquire);
#endif
	if (!top || !python.Py_IsInitialized())
		return 0;
	return at.state.cframe ? memory_word(copy, top + at.state.top) : top;
}

/* A thread outside the interpreter's loop has the cframe that is a part of its state. */
bool cpython_is_idle(uintptr_t state)
{
	uintptr_t cframe = at.state.cframe ? memory_word(NULL, state + at.state.cframe) : state;

	return cframe - state < MAX_STATE_BYTES && !memory_word(NULL, cframe + at.state.top);
}

static bool walk(struct memory_copy *frames, struct memory_copy *objects, uintptr_t state,
		 struct cpython_stack *stack)
{
	uintptr_t frame = top_frame(frames, state), inner_self = 0;
	struct code_facts known[KNOWN_CODES] = { 0 };

	stack->count = 0;
	for (int steps = 0;
	     frame && steps < 3 * CPYTHON_MAX_FRAMES && stack->count < CPYTHON_MAX_FRAMES;
	     frame = memory_word(frames, frame + at.frame.previous), steps++) {
		struct cpython_frame *out = &stack->frames[stack->count];
		const struct code_facts *facts;
		uintptr_t self;

		if (at.frame.owner &&
		    memory_byte(frames, frame + at.frame.owner) >= FRAME_FIRST_SHIM_OWNER)
			continue;
		out->code = memory_word(frames, frame + at.frame.code) & ~(uintptr_t)REFERENCE_TAGS;
		if (!has_type(objects, out->code, python.PyCode_Type))
			return false;
		if (!read_position(frames, objects, frame, out))
			continue;
		facts = facts_of(objects, out->code, known);
		out->hash = cpython_mix(facts->hash, (uint32_t)out->offset);
		out->self_type = 0;
		self = facts->is_forward ? first_argument(frames, objects, frame, out->code) : 0;
		if (self && self != inner_self) { /* super().forward is not another module */
			out->self_type = memory_word(objects, self + OB_TYPE);
			out->hash = hash_class(objects, out->hash, out->self_type);
			inner_self = self;
		}
		stack->count++;
	}
	stack->truncated = frame != 0;
	return true;
}

/* Compiled apart, without the tests for a copy, since before 3.12 every launch runs it. */
static __attribute__((flatten)) bool walk_directly(uintptr_t state, struct cpython_stack *stack)
{
	return walk(NULL, NULL, state, stack);
}

bool cpython_walk(struct memory_copy *frames, struct memory_copy *objects, uintptr_t state,
		  struct cpython_stack *stack)
{
	if (!frames)
		return walk_directly(state, stack);
	return walk(frames, objects, state, stack) && !frames->failed && !objects->failed;
}

__attribute__((flatten)) uint64_t cpython_fingerprint(uintptr_t state)
{
	uintptr_t frame = at.code.version ? top_frame(NULL, state) : 0, inner_self = 0;
	uint64_t hash = 0;

	for (int steps = 0; frame; frame = memory_word(NULL, frame + at.frame.previous)) {
		uint64_t version, position;
		uintptr_t code, self;

		if (++steps > 3 * CPYTHON_MAX_FRAMES)
			return 0;
		if (memory_byte(NULL, frame + at.frame.owner) >= FRAME_FIRST_SHIM_OWNER)
			continue;
		code = memory_word(NULL, frame + at.frame.code) & ~(uintptr_t)REFERENCE_TAGS;
		if (!has_type(NULL, code, python.PyCode_Type))
			return 0;
		version = (uint32_t)memory_int(NULL, code + at.code.version);
		if (!version)
			return 0;
		position = memory_word(NULL, frame + at.frame.position);
		hash = cpython_mix(cpython_mix(hash, position),
				   version << 32 |
					   (uint32_t)memory_int(NULL, code + at.code.firstlineno));
		if (!is_forward(NULL, code) ||
		    !read_position(NULL, NULL, frame, &(struct cpython_frame){ .code = code }))
			continue;
		self = first_argument(NULL, NULL, frame, code);
		if (!self || self == inner_self)
			continue;
		inner_self = self;
		hash = hash_class(NULL, hash, memory_word(NULL, self + OB_TYPE));
	}
	return hash;
}

/* Python keeps a file name's bytes that were not UTF-8 as the surrogates from U+DC80. */
static void add_character(struct buf *out, uint32_t c)
{
	int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

	if (!more || (c >= 0xdc80 && c <= 0xdcff)) {
		buf_add_char(out, (char)(c ? c : ' '));
		return;
	}
	buf_add_char(out, (char)(0xff80U >> more | c >> (6 * more)));
	while (more--)
		buf_add_char(out, (char)(0x80 | ((c >> (6 * more)) & 0x3f)));
}

static void add_string(struct memory_copy *copy, uintptr_t object, struct buf *out)
{
	struct string string = string_at(copy, object);

	for (size_t i = 0; i < MIN(string.length, MAX_NAME_CHARACTERS); i++) {
		uint32_t character = 0;

		memory_read(copy, string.data + i * string.width, &character, string.width);
		add_character(out, character);
	}
	buf_add_char(out, '\0');
}

static bool is_module(struct memory_copy *copy, uintptr_t type)
{
	uintptr_t bases = memory_word(copy, type + TP_MRO);
	size_t count = bases ? memory_word(copy, bases + OB_SIZE) : 0;
	char room[MAX_CLASS_BYTES];

	for (size_t i = 0; i < MIN(count, MAX_BASES); i++) {
		uintptr_t base = memory_word(copy, bases + at.tuple_items + i * sizeof(type));

		if (strcmp(class_name(copy, base, room), "Module") == 0)
			return true;
	}
	return false;
}

struct line_table {
	struct memory_copy *copy;
	uintptr_t next, end;
};

static uint8_t next_byte(struct line_table *table)
{
	return table->next < table->end ? memory_byte(table->copy, table->next++) : 0;
}

/* 3.9: pairs of steps, in bytes and in lines, to the start of the next line. */
static int64_t line_in_steps(struct line_table *table, int64_t line, int64_t offset)
{
	while (table->next < table->end && (offset -= next_byte(table)) >= 0)
		line += (int8_t)next_byte(table);
	return line;
}

/* 3.10: pairs of a range's length and the step to its line, or INT8_MIN if it has none. */
static int64_t line_in_ranges(struct line_table *table, int64_t line, int64_t offset)
{
	while (table->next < table->end) {
		int8_t step;

		offset -= next_byte(table);
		step = (int8_t)next_byte(table);
		line += step == INT8_MIN ? 0 : step;
		if (offset < 0)
			return step == INT8_MIN ? 0 : line;
	}
	return 0;
}

static int64_t next_signed_varint(struct line_table *table)
{
	int64_t value = 0;
	uint8_t byte = 0x40;

	for (int shift = 0; (byte & 0x40) && shift < 36; shift += 6) {
		byte = next_byte(table);
		value |= (int64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has the top bit, then 4 bits of form and 3 of length. */
static int64_t line_in_locations(struct line_table *table, int64_t line, int64_t offset)
{
	enum {
		ONE_LINE = 10,
		WITH_VARINT = 13,
		NO_LINE = 15
	};

	while (table->next < table->end) {
		uint8_t first = next_byte(table);
		int form = (first >> 3) & 15;

		if (!(first & 0x80))
			continue;
		if (form >= ONE_LINE && form != NO_LINE)
			line += form < WITH_VARINT ? form - ONE_LINE : next_signed_varint(table);
		offset -= 2L * ((first & 7) + 1);
		if (offset < 0)
			return form == NO_LINE ? 0 : line;
	}
	return 0;
}

/* PyCode_Addr2Line would crash on another thread's code object that has just been freed. */
static int32_t line_of(struct memory_copy *copy, const struct cpython_frame *frame)
{
	uintptr_t bytes = memory_word(copy, frame->code + at.code.linetable);
	size_t size = memory_word(copy, bytes + OB_SIZE);
	struct line_table table = { copy, bytes + BYTES_DATA,
				    bytes + BYTES_DATA + (size > MAX_LINE_TABLE_BYTES ? 0 : size) };
	int64_t line = memory_int(copy, frame->code + at.code.firstlineno);

	if (at.minor == 9)
		line = line_in_steps(&table, line, frame->offset);
	else if (at.minor == 10)
		line = line_in_ranges(&table, line, frame->offset);
	else
		line = line_in_locations(&table, line, frame->offset);
	return line > 0 && line <= INT32_MAX ? (int32_t)line : 0;
}

int32_t cpython_describe(struct memory_copy *copy, const struct cpython_frame *frame,
			 struct buf *names)
{
	char room[MAX_CLASS_BYTES];
	const char *name = "";

	add_string(copy, memory_word(copy, frame->code + at.code.filename), names);
	add_string(copy, memory_word(copy, frame->code + at.code.qualname), names);
	if (frame->self_type && is_module(copy, frame->self_type))
		name = class_name(copy, frame->self_type, room);
	buf_add(names, name, strnlen(name, MAX_CLASS_BYTES - 1));
	buf_add_char(names, '\0');
	return line_of(copy, frame);
}
