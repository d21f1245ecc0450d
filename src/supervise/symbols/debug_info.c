#include "supervise/symbols/debug_info.h"

#include <backtrace.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#undef ARRAY_SIZE /* libiberty has its own */
#include "base/macros.h"
#include "control/symbols.h"
#include "recording/origins/origin.h"

#define MAX_FUNCTION_BYTES 400
#define NO_INFORMATION (-1) /* libbacktrace's error number for a file without any */
#define FORTRAN_MODULE "_MOD_"

/* Code from these files is compiled into a program, but is not its author's. */
static const char *const library_files[] = {
	"/usr/include/*",    "/usr/lib/*",	    "/usr/local/cuda*/*",
	"/opt/nvidia/*",     "*/targets/*-linux/*", "*/site-packages/*",
	"*/dist-packages/*", "*/include/c++/*",	    "*/include/cuda_runtime.h",
	"*/include/crt/*",   "*/include/cuda/*",    "*/thrust/*.h",
	"*/thrust/*.inl",    "*/cub/*.cuh",	    "*/Kokkos_*.hpp",
	"*/include/RAJA/*",  "*/include/cutlass/*", "*/include/ATen/*",
	"*/include/c10/*",   "*/include/torch/*",   "*.cudafe1.*",
};

struct elf_file {
	struct backtrace_state *state;
	uintptr_t bias;
};

struct lookup {
	struct origin *frames;
	bool failed;
};

/*
 * libbacktrace keeps each path, and cannot free a state. A key is the path, a NUL and the file's
 * head, since two processes may have loaded different builds from one path.
 */
static struct intern paths;
static VEC(struct elf_file) files;

static bool is_library_file(const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(library_files); i++) {
		if (fnmatch(library_files[i], file, 0) == 0)
			return true;
	}
	return false;
}

static void add_frame(struct origin *frames, const char *symbol, const char *file, int line)
{
	char *demangled = cplus_demangle_v3(symbol, DMGL_ANSI);
	const char *in_module = strstr(symbol, FORTRAN_MODULE);
	char function[MAX_FUNCTION_BYTES];

	if (!demangled && strncmp(symbol, "__", 2) == 0 && in_module > symbol + 2)
		snprintf(function, sizeof(function), "%.*s::%s", (int)(in_module - symbol - 2),
			 symbol + 2, in_module + strlen(FORTRAN_MODULE));
	else
		snprintf(function, sizeof(function), "%s", demangled ? demangled : symbol);
	free(demangled);
	origin_add(frames, &(struct origin_frame){ .kind = ORIGIN_NATIVE,
						   .is_user = file && !is_library_file(file),
						   .function = function,
						   .file = file,
						   .line = line });
}

void debug_info_add_symbol(struct origin *frames, const char *symbol)
{
	add_frame(frames, symbol, NULL, 0);
}

static void on_error(void *context, const char *message, int number)
{
	(void)message;
	((struct lookup *)context)->failed |= number != NO_INFORMATION;
}

static int on_frame(void *context, uintptr_t address, const char *file, int line,
		    const char *function)
{
	(void)address;
	if (file || function)
		add_frame(((struct lookup *)context)->frames, function ? function : "", file, line);
	return 0;
}

static void on_symbol(void *context, uintptr_t address, const char *symbol, uintptr_t start,
		      uintptr_t size)
{
	struct origin *frames = ((struct lookup *)context)->frames;
	struct origin_frame outermost = { 0 };

	(void)address, (void)start, (void)size;
	if (!symbol)
		return;
	if (frames->frames.n)
		outermost = frames->frames.at[--frames->frames.n];
	add_frame(frames, symbol, outermost.line ? outermost.file : NULL, outermost.line);
}

typedef int object_visitor(struct dl_phdr_info *info, size_t size, void *context);

struct visit {
	object_visitor *visitor;
	void *context;
};

static int visit_and_stop(struct dl_phdr_info *info, size_t size, void *context)
{
	const struct visit *visit = context;

	visit->visitor(info, size, visit->context);
	return 1;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
int __real_dl_iterate_phdr(object_visitor *visitor, void *context);
int __wrap_dl_iterate_phdr(object_visitor *visitor, void *context);

/*
 * With each file, libbacktrace would read this process's own libraries too: 0.2 s and 15 MB where
 * libc's debug information is installed. So a symbolizer lists only its executable.
 */
int __wrap_dl_iterate_phdr(object_visitor *visitor, void *context)
{
	if (!files.n)
		return __real_dl_iterate_phdr(visitor, context);
	return __real_dl_iterate_phdr(visit_and_stop, &(struct visit){ visitor, context });
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int own_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
	(void)size;
	*(uintptr_t *)bias = info->dlpi_addr;
	return 1;
}

/* libbacktrace takes the file for this process's executable, and so places it where that is. */
static struct elf_file open_file(const char *path, const struct symbol_request *request,
				 struct lookup *lookup)
{
	union {
		ElfW(Ehdr) header;
		uint8_t bytes[sizeof(request->head)];
	} head = { 0 };
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : read(fd, &head, sizeof(head));
	struct elf_file file = { 0 };

	if (fd >= 0)
		close(fd);
	if (size < (ssize_t)MAX(request->head_bytes, sizeof(head.header)) ||
	    memcmp(head.bytes, request->head, request->head_bytes) != 0)
		return file;
	if (head.header.e_type == ET_DYN)
		dl_iterate_phdr(own_bias, &file.bias);
	file.state = backtrace_create_state(path, 0, on_error, lookup);
	return file;
}

static int number_of_file(const struct symbol_request *request)
{
	char key[sizeof(request->path) + sizeof(request->head)];
	char *end = mempcpy(stpcpy(key, request->path) + 1, request->head, request->head_bytes);

	return intern_add(&paths, key, (size_t)(end - key));
}

bool debug_info_add_frames(struct origin *frames, const struct symbol_request *request)
{
	struct lookup lookup = { .frames = frames };
	int number = number_of_file(request);
	struct elf_file *file;
	size_t count;

	if (number < 0 || vec_resize(&files, intern_count(&paths)) < 0)
		return false;
	file = &files.at[number];
	if (!file->state)
		*file = open_file(intern_key(&paths, (size_t)number), request, &lookup);
	if (!file->state)
		return false;
	backtrace_pcinfo(file->state, file->bias + request->place, on_frame, on_error, &lookup);
	count = frames->frames.n;
	if (!count || !frames->frames.at[count - 1].function[0])
		backtrace_syminfo(file->state, file->bias + request->place, on_symbol, on_error,
				  &lookup);
	count = frames->frames.n = lookup.failed ? 0 : frames->frames.n;
	for (size_t i = 0; i < count / 2; i++) {
		struct origin_frame inner = frames->frames.at[i];

		frames->frames.at[i] = frames->frames.at[count - 1 - i];
		frames->frames.at[count - 1 - i] = inner;
	}
	return !lookup.failed;
}
