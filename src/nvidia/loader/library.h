/* library.h: loads one of NVIDIA's libraries and fills a struct of function pointers from it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

struct error;

struct symbol {
	const char
		*names; /* versions of one function, newest first, separated by spaces; NULL ends */
	size_t offset;
	bool optional; /* left NULL when missing */
};

/* In the struct: FUNCTION(cuInit); in its table: SYMBOL(struct api, cuInit). */
#define FUNCTION(name) __typeof__(name) *name // NOLINT(bugprone-macro-parentheses)
#define SYMBOL(type, name)                         \
	{                                          \
#name, offsetof(type, name), false \
	}
#define OPTIONAL_SYMBOL(type, name)               \
	{                                         \
#name, offsetof(type, name), true \
	}

/*
 * Returns the handle, or NULL with the loader's reason in err. Never dlclose one that was used:
 * these libraries leave threads and exit handlers behind.
 */
void *library_open(const char *path, struct error *err);

/* `what` names the library in the message about a missing function. */
int library_bind(void *handle, const char *what, const struct symbol *symbols, void *functions,
		 struct error *err);

/* Copies the path of a loaded library whose file name starts with `prefix` to `out` (PATH_MAX). */
bool library_find_loaded(const char *prefix, char *out);

struct dl_phdr_info;

/*
 * dl_iterate_phdr, which a fork waits up to 3 s for. A child would otherwise inherit the loader's
 * lock, and hang in its first dlopen.
 */
int library_each_loaded(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

/* The same protection around other code that may call dl_iterate_phdr. */
void library_lock_walks(void);
void library_unlock_walks(void);
