/*
 * launch_reader.h: a job's launches in order of start, and where launches may be missing between
 * them. This is the only way to read launches. One thread uses a reader at a time.
 *
 * With programmatic dependent launch, a kernel starts while the one before it in its stream still
 * runs, and waits for that one's end. CUPTI times it from its start, so the reader gives that first
 * part of it as `waiting_ns`. For a launch that starts in the query's span, this does not depend on
 * the span.
 */
#pragma once
#include "job/walk_item.h"

struct launch_reader;

struct launch_query {
	struct span span; /* a launch need only touch it */
	int gpu;
	int process; /* JOB_NONE: all that use the GPU */
};

int launch_reader_open(struct launch_reader **out, const struct job *job, struct launch_query query,
		       struct error *err);

/* Returns 1 and sets *launch, which lasts until the next call, 0 at the end, or -errno. */
int launch_reader_next(struct launch_reader *r, const struct walk_item **launch, struct error *err);

/* Moves the start of the query's span forward. */
void launch_reader_skip(struct launch_reader *r, int64_t from_ns);

/*
 * Returns 1 if launches may be missing between the start of the last launch and that of the one
 * before it, else 0 or -ENOMEM. Such a time must not be taken for idle time.
 */
int launch_reader_follows_untraced(struct launch_reader *r);
/* After that has returned 1: whether the launch itself starts in such a time. */
bool launch_reader_is_in_untraced(const struct launch_reader *r);
void launch_reader_close(struct launch_reader *r); /* accepts NULL */
