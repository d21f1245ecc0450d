#include "recording/layout.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "recording/frame.h"
#include "recording/reader.h"

#define STREAMS_TRIED_FOR_START 8

static bool has_suffix(const char *name, const char *suffix)
{
	size_t length = strlen(name), tail = strlen(suffix);

	return length > tail && strcmp(name + length - tail, suffix) == 0;
}

void layout_clean_name(char *out, size_t size, const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";

	snprintf(out, size, "%s", name);
	for (; *out; out++) {
		if (!strchr(allowed, *out))
			*out = '_';
	}
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int open_folder(DIR **out, const char *path, struct error *err)
{
	*out = opendir(path);
	if (*out)
		return 0;
	if (errno == ENOTDIR)
		return error_say(err, EBADMSG, "%s is not a recording: a recording is a folder",
				 path);
	return error_set(err, errno, "cannot open %s", path);
}

int layout_list_streams(const char *job_folder, struct layout_streams *out, struct error *err)
{
	const struct dirent *entry;
	DIR *folder;
	int rc = open_folder(&folder, job_folder, err);

	*out = (struct layout_streams){ 0 };
	if (rc < 0)
		return rc;
	while (rc == 0 && (entry = readdir(folder))) {
		char *path;

		/* Hidden names include the "._" companions that macOS adds to archives. */
		if (entry->d_name[0] == '.' || !has_suffix(entry->d_name, LAYOUT_STREAM_SUFFIX))
			continue;
		if (out->paths.n == LAYOUT_MAX_STREAMS)
			rc = error_say(err, EFBIG, "%s has more than the limit of %d streams",
				       job_folder, LAYOUT_MAX_STREAMS);
		else if (vec_reserve(&out->paths, out->paths.n + 1) < 0 ||
			 asprintf(&path, "%s/%s", job_folder, entry->d_name) < 0)
			rc = error_no_memory(err);
		else
			out->paths.at[out->paths.n++] = path;
	}
	closedir(folder);
	if (rc < 0)
		layout_streams_free(out);
	vec_sort(&out->paths, compare_paths);
	return rc;
}

void layout_streams_free(struct layout_streams *streams)
{
	vec_each (path, &streams->paths)
		free(*path);
	vec_free(&streams->paths);
}

/* When the stream began; 0 if it does not say. An import's own times say nothing of its age. */
static int64_t read_start(const char *path, struct decoder *decoder)
{
	struct reader *reader = NULL;
	struct batch batch = { 0 };
	int64_t start_ns = 0;

	if (decoder && reader_open(&reader, path, NULL) == 0 && reader->chunks.n &&
	    reader_read(reader, 0, RECORD_BIT(RECORD_STREAM), decoder, &batch, NULL) == 0 &&
	    batch.streams.n && !batch.streams.at[0].imported)
		start_ns = batch.streams.at[0].start_ns;
	batch_free(&batch);
	reader_close(reader);
	return start_ns;
}

static int64_t find_start(const struct layout_streams *streams)
{
	struct decoder *decoder = decoder_new();
	size_t n = streams->paths.n;
	int64_t start_ns = 0;
	struct stat info;

	/* Supervisors' streams sort last, and are small. */
	for (size_t i = 1; !start_ns && i <= MIN(n, STREAMS_TRIED_FOR_START); i++)
		start_ns = read_start(streams->paths.at[n - i], decoder);
	decoder_free(decoder);
	if (!start_ns && stat(streams->paths.at[0], &info) == 0)
		start_ns =
			MIN(MAX(info.st_mtim.tv_sec, 0), RECORD_MAX_TIME_NS / NS_PER_S) * NS_PER_S +
			info.st_mtim.tv_nsec;
	return start_ns;
}

static int add_job(struct layout_jobs *jobs, const char *path, struct error *err)
{
	struct layout_streams streams;
	int rc = layout_list_streams(path, &streams, err);
	char resolved[PATH_MAX];

	if (rc == 0 && streams.paths.n && vec_resize(&jobs->list, jobs->list.n + 1) < 0)
		rc = error_no_memory(err);
	if (rc == 0 && streams.paths.n) {
		struct layout_job *job = &jobs->list.at[jobs->list.n - 1];

		job->name = strdup(realpath(path, resolved) ? strrchr(resolved, '/') + 1 : path);
		job->path = strdup(path);
		job->start_ns = find_start(&streams);
		if (!job->name || !job->path)
			rc = error_no_memory(err);
	}
	layout_streams_free(&streams);
	return rc;
}

static int compare_jobs(const void *left, const void *right)
{
	const struct layout_job *a = left, *b = right;

	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : strverscmp(a->name, b->name);
}

static int add_inner_jobs(struct layout_jobs *jobs, const char *path, struct error *err)
{
	const struct dirent *entry;
	char inner[PATH_MAX];
	DIR *folder;
	int rc = open_folder(&folder, path, err);

	if (rc < 0)
		return rc;
	while (rc == 0 && (entry = readdir(folder))) {
		if (strncmp(entry->d_name, LAYOUT_JOB_PREFIX, strlen(LAYOUT_JOB_PREFIX)) != 0)
			continue;
		rc = io_join(inner, path, entry->d_name, err);
		if (rc == 0)
			rc = add_job(jobs, inner, err);
		/* Someone's own file of that name, or a job that another rank has just removed. */
		if (rc == -EBADMSG || rc == -ENOENT || rc == -ESTALE)
			rc = 0;
	}
	closedir(folder);
	return rc;
}

int layout_list_jobs(const char *path, struct layout_jobs *out, struct error *err)
{
	int rc;

	*out = (struct layout_jobs){ 0 };
	rc = add_inner_jobs(out, path, err);
	if (rc == 0 && !out->list.n)
		rc = add_job(out, path, err);
	if (rc < 0)
		layout_jobs_free(out);
	vec_sort(&out->list, compare_jobs);
	return rc;
}

void layout_jobs_free(struct layout_jobs *jobs)
{
	vec_each (job, &jobs->list) {
		free(job->name);
		free(job->path);
	}
	vec_free(&jobs->list);
}

int layout_make_job(const char *recording, const char *id, char *out, struct error *err)
{
	char name[NAME_MAX + 1] = LAYOUT_JOB_PREFIX, parent[PATH_MAX];
	size_t used = strlen(name);
	struct stat info;
	int rc = io_make_folders(recording, err);

	if (rc < 0)
		return rc;
	if (!realpath(recording, parent))
		return error_set(err, errno, "cannot open %s", recording);
	layout_clean_name(name + used, sizeof(name) - used, id);
	rc = io_join(out, parent, name, err);
	if (rc < 0)
		return rc;
	if (mkdir(out, 0777) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot create %s", out);
	if (lstat(out, &info) < 0 || !S_ISDIR(info.st_mode))
		return error_say(err, ENOTDIR, "cannot use %s: a link or a file has that name",
				 out);
	return 0;
}

/* A stream is ours if it begins like one, however short or damaged the rest. */
static bool is_ours(int folder, const char *name)
{
	uint8_t start[FRAME_MAGIC_BYTES];
	ssize_t got;
	int fd;

	if (!has_suffix(name, LAYOUT_STREAM_SUFFIX))
		return has_suffix(name, LAYOUT_STATE_SUFFIX);
	fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return false;
	got = io_read_at(fd, start, sizeof(start), 0);
	close(fd);
	return got >= 0 && memcmp(start, FRAME_MAGIC, (size_t)got) == 0;
}

int layout_remove_job(const char *job_folder, struct error *err)
{
	int fd = open(job_folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	const struct dirent *entry;
	DIR *folder;
	int rc = 0;

	if (fd < 0 && (errno == ENOENT || errno == ESTALE || errno == ENOTDIR || errno == ELOOP))
		return 0;
	folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder) {
		rc = error_set(err, errno, "cannot open %s", job_folder);
		if (fd >= 0)
			close(fd);
		return rc;
	}
	while (rc == 0 && (entry = readdir(folder))) {
		if (is_ours(fd, entry->d_name) && unlinkat(fd, entry->d_name, 0) < 0 &&
		    errno != ENOENT && errno != ESTALE && errno != EISDIR)
			rc = error_set(err, errno, "cannot remove %s/%s", job_folder,
				       entry->d_name);
	}
	closedir(folder);
	rmdir(job_folder); /* fails, rightly, while it holds someone's own files */
	return rc;
}
