#include "nvidia/cupti_find.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/io.h"

#define FILE_PATTERN "libcupti.so.[0-9]*"
#define WHEELS "nvidia/{cuda_cupti,cu[0-9]*}/lib/"

/* Glob patterns for the folders that hold CUPTI, below a folder of each kind. */
#define IN_FOLDER ""
#define IN_PACKAGES WHEELS
#define IN_PYTHON "{lib,lib64}/python3*/{site,dist}-packages/" WHEELS
#define IN_TOOLKIT "{extras/CUPTI/lib64,lib64,lib,targets/*/lib}/"
#define IN_PREFIX "{" IN_PYTHON "," IN_TOOLKIT "}"

/* After the hints, in order. A variable may hold several folders, between colons. */
static const struct {
	const char *variable, *below;
} places[] = {
	{ "VIRTUAL_ENV", IN_PREFIX },
	{ "CONDA_PREFIX", IN_PREFIX },
	{ "PYTHONPATH", IN_PACKAGES },
	{ "LD_LIBRARY_PATH", IN_FOLDER },
	{ "CUDA_HOME", IN_TOOLKIT },
	{ "CUDA_PATH", IN_TOOLKIT },
	{ "CUDA_ROOT", IN_TOOLKIT },
	{ NULL, "{usr/local,opt}/cuda/" IN_TOOLKIT },
	{ NULL, "usr/local/cuda-*/" IN_TOOLKIT },
	{ "PATH", "../" IN_PREFIX },
	{ "HOME", ".local/" IN_PYTHON },
};

/* Left to the loader's own search. */
static const char *const sonames[] = { "libcupti.so.13", "libcupti.so.12" };

static void add_file(struct intern *out, const char *path)
{
	char real[PATH_MAX];

	intern_add_text(out, realpath(path, real) ? real : path);
}

static int newest_first(const void *a, const void *b)
{
	return strverscmp(*(char *const *)b, *(char *const *)a);
}

static void add_below(struct intern *out, const char *folder, size_t length, const char *below)
{
	struct buf pattern = { 0 };
	glob_t found = { 0 };

	for (size_t i = 0; i < length; i++) {
		if (strchr("*?[]{},\\", folder[i]))
			buf_add_char(&pattern, '\\');
		buf_add_char(&pattern, folder[i]);
	}
	buf_printf(&pattern, "/%s" FILE_PATTERN, below);
	if (!pattern.failed && glob(buf_text(&pattern), GLOB_BRACE, NULL, &found) == 0) {
		qsort((void *)found.gl_pathv, found.gl_pathc, sizeof(char *), newest_first);
		for (size_t i = 0; i < found.gl_pathc; i++)
			add_file(out, found.gl_pathv[i]);
	}
	globfree(&found);
	buf_free(&pattern);
}

static void add_named(struct intern *out, const char *path)
{
	size_t before = intern_count(out);
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		add_below(out, path, strlen(path), "{," IN_PREFIX "}");
	if (intern_count(out) == before)
		add_file(out, path);
}

static bool has_entry(const char *folder, const char *name)
{
	char path[PATH_MAX];

	return io_join(path, folder, name, NULL) == 0 && access(path, F_OK) == 0;
}

/* A program of an environment is ROOT/bin/NAME. Its own link may lead out, so it is not followed.
 */
static void add_environment(struct intern *out, const char *program)
{
	const char *slash = strrchr(program, '/');
	char root[PATH_MAX];

	if (!slash)
		return;
	snprintf(root, sizeof(root), "%.*s/..", (int)(slash - program), program);
	if (has_entry(root, "pyvenv.cfg") || has_entry(root, "conda-meta"))
		add_below(out, root, strlen(root), IN_PREFIX);
}

static void add_folders(struct intern *out, const char *folders, const char *below)
{
	while (folders && *folders) {
		size_t length = strcspn(folders, ":");

		if (length > 0)
			add_below(out, folders, length, below);
		folders += length + (folders[length] == ':');
	}
}

void cupti_find(const struct cupti_hints *hints, struct intern *out)
{
	if (hints->named && *hints->named)
		add_named(out, hints->named);
	if (hints->loaded && *hints->loaded)
		add_file(out, hints->loaded);
	if (hints->program)
		add_environment(out, hints->program);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (places[i].variable)
			add_folders(out, getenv(places[i].variable), places[i].below);
		else
			add_below(out, "", 0, places[i].below);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sonames); i++)
		intern_add_text(out, sonames[i]);
}
