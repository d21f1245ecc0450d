#include "nvidia/loader/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"

#define FORK_WAIT_NS (3 * NS_PER_S)

struct library_search {
	const char *prefix;
	char *found;
};

void *library_open(const char *path, struct error *err)
{
	void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);

	if (!handle)
		error_format(err, 0, "%s", dlerror());
	return handle;
}

static void *find_newest(void *handle, const char *names)
{
	void *address = NULL;

	while (*names && !address) {
		int length = (int)strcspn(names, " ");
		char name[128];

		snprintf(name, sizeof(name), "%.*s", length, names);
		address = dlsym(handle, name);
		names += length + (names[length] == ' ');
	}
	return address;
}

int library_bind(void *handle, const char *what, const struct symbol *symbols, void *functions,
		 struct error *err)
{
	for (; symbols->names; symbols++) {
		void *address = find_newest(handle, symbols->names);

		if (!address && !symbols->optional)
			return error_say(err, ENOSYS, "%s has no %s", what, symbols->names);
		memcpy((char *)functions + symbols->offset, &address, sizeof(address));
	}
	return 0;
}

static pthread_mutex_t walk_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t forking; /* the thread that holds it for a fork, or 0 */

/*
 * A walk may be waiting for one of the program's, whose callback needs what the forking thread
 * holds, such as the GIL. The child then inherits the loader's lock as it would without us.
 */
static void prepare_fork(void)
{
	struct timespec deadline = clock_timespec(clock_realtime_ns() + FORK_WAIT_NS);

	if (pthread_mutex_timedlock(&walk_lock, &deadline) == 0)
		forking = pthread_self();
}

static void unlock_in_parent(void)
{
	if (forking != pthread_self())
		return;
	forking = 0;
	pthread_mutex_unlock(&walk_lock);
}

static void unlock_in_child(void)
{
	if (atomic_exchange(&forking, 0) == pthread_self())
		pthread_mutex_unlock(&walk_lock);
	else
		pthread_mutex_init(&walk_lock, NULL);
}

void library_unlock_walks(void)
{
	pthread_mutex_unlock(&walk_lock);
}

static void guard_forks(void)
{
	pthread_atfork(prepare_fork, unlock_in_parent, unlock_in_child);
}

void library_lock_walks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, guard_forks);
	pthread_mutex_lock(&walk_lock);
}

int library_each_loaded(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
	int rc;

	library_lock_walks();
	rc = dl_iterate_phdr(visit, context);
	library_unlock_walks();
	return rc;
}

static int match_loaded(struct dl_phdr_info *info, size_t size, void *context)
{
	const struct library_search *search = context;
	const char *slash = strrchr(info->dlpi_name, '/');

	(void)size;
	if (!slash || strncmp(slash + 1, search->prefix, strlen(search->prefix)) != 0)
		return 0;
	snprintf(search->found, PATH_MAX, "%s", info->dlpi_name);
	return 1;
}

bool library_find_loaded(const char *prefix, char *out)
{
	struct library_search search = { .prefix = prefix };

	search.found = out;
	return library_each_loaded(match_loaded, &search) != 0;
}
