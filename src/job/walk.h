/*
 * walk.h: a job's rows in order of their start, whichever stream and chunk holds them. A chunk is
 * unpacked when the walk reaches it and dropped when it is used up, so memory does not grow with
 * the length of a run. Damaged chunks are passed over and marked in the job. One thread uses
 * a walk at a time. Only report/checks/ walks launches and samples; all else reads through that.
 */
#pragma once
#include "job/walk_item.h"

struct walk;

struct walk_query {
	uint32_t types; /* RECORD_BIT of LAUNCH, SAMPLE, CALL, RANGE, COLLECTIVE, STACK, PAGING */
	/* Samples must lie wholly inside it; other rows need only touch it. */
	struct span span;
	int gpu;     /* JOB_NONE: all. Rows of the host come from the processes that use this GPU */
	int process; /* JOB_NONE: all. Samples are those of this process's GPUs */
};

#define WALK_ALL(wanted) ((struct walk_query){ (wanted), SPAN_ALL, JOB_NONE, JOB_NONE })

int walk_open(struct walk **out, const struct job *job, const struct walk_query *query,
	      struct error *err);

/* Returns 1 and sets *item, 0 at the end, or -errno. */
int walk_next(struct walk *w, struct walk_item **item, struct error *err);

/* Moves the start of the query's span forward. Chunks that end before it are never unpacked. */
void walk_skip(struct walk *w, int64_t from_ns);

/* Counts the damaged chunks that this walk has passed over so far. */
int64_t walk_damaged_chunks(const struct walk *w);
void walk_close(struct walk *w); /* accepts NULL */
