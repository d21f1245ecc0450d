#include "nvidia/cupti_file.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/io.h"
#include "nvidia/library.h"

#define LARGEST_LIBRARY_BYTES (64 << 20)

static const char *const companions[] = { "libnvperf_host.so", "libnvperf_target.so" };

const char *cupti_file_path(void *handle)
{
	struct link_map *map = NULL;

	return dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) == 0 ? map->l_name : "";
}

/* `out` holds PATH_MAX bytes. */
static bool find_beside(const char *path, const char *name, char *out)
{
	const char *slash = strrchr(path, '/');

	snprintf(out, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
	return access(out, F_OK) == 0;
}

int cupti_file_check_companions(const char *path, struct error *err)
{
	const char *name = companions[0];
	struct buf contents = { 0 };
	char beside[PATH_MAX];
	bool needed;

	if (find_beside(path, name, beside))
		return 0;
	needed = io_read_file(path, LARGEST_LIBRARY_BYTES, &contents, NULL) == 0 &&
		 memmem(buf_text(&contents), contents.n, name, strlen(name) + 1);
	buf_free(&contents);
	return needed ? error_say(err, ENOENT, "%s has no %s beside it (conda: cuda-cupti-dev)",
				  path, name)
		      : 0;
}

int cupti_file_load_companions(const char *path, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(companions); i++) {
		char beside[PATH_MAX];

		if (find_beside(path, companions[i], beside) && !library_open(beside, err))
			return -ENOENT;
	}
	return 0;
}
