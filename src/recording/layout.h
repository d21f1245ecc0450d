/* layout.h: a recording is a folder of job folders, and a job folder holds streams. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct error;

#define LAYOUT_JOB_PREFIX "job-"
#define LAYOUT_STREAM_SUFFIX ".gtap"
#define LAYOUT_STATE_SUFFIX ".gtstate" /* every other file of ours in a job folder ends so */
#define LAYOUT_MAX_STREAMS 100000

struct layout_job {
	char *name; /* the folder's own name, with its prefix */
	char *path;
	int64_t start_ns; /* when one of its streams began */
};

struct layout_jobs {
	VEC(struct layout_job) list; /* oldest first */
};

struct layout_streams {
	VEC(char *) paths; /* sorted */
};

/*
 * Lists the jobs that have a stream. `path` may also be one job's folder. An empty list is no
 * error; a path that is no folder is -EBADMSG, or what opening it gave.
 */
int layout_list_jobs(const char *path, struct layout_jobs *out, struct error *err);
void layout_jobs_free(struct layout_jobs *jobs);

/* -EFBIG past LAYOUT_MAX_STREAMS. */
int layout_list_streams(const char *job_folder, struct layout_streams *out, struct error *err);
void layout_streams_free(struct layout_streams *streams);

/* Makes recording/job-ID, with odd bytes of the id replaced. `out` (PATH_MAX) gets its full path.
 */
int layout_make_job(const char *recording, const char *id, char *out, struct error *err);

/*
 * Removes a job's streams and state files, then the folder if that empties it. Follows no link,
 * and others may do the same at once.
 */
int layout_remove_job(const char *job_folder, struct error *err);

/* Copies `name`, cut to fit, with '_' for each byte that is not a letter, digit, '.', '-' or '_'.
 */
void layout_clean_name(char *out, size_t size, const char *name);
