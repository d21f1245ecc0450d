/*
 * segments.h: cuts one GPU's time into the segments that each get a fit of their own.
 *
 * The cuts depend on the recording alone, never on what is selected. A selection thus uses the very
 * fits that the whole report uses, and reads only the segments that it touches. Most recordings are
 * one segment, across their windows: the more launches a fit sees, the better it is.
 */
#pragma once
#include "job/job.h"

/* Of unpacked launches and samples: some 14 million launches. It bounds a selection's cost. */
#define SEGMENT_BYTES (INT64_C(128) << 20)

/* A summary follows each window, so its cost must not grow with the windows before it. */
#define SEGMENT_WINDOWS 32

/* The most that are analysed at once, each with memory of its own. */
#define SEGMENTS_AT_ONCE 8

struct segments {
	VEC(struct span) list; /* in order, each beginning where the one before ends */
};

/*
 * Lists the segments that `selection` touches, from the chunks' headers. There is at least one. All
 * segments together cover SPAN_ALL, and hold about the same number of bytes: at most `bytes`, or
 * SEGMENT_BYTES if that is 0. They are also cut after every SEGMENT_WINDOWS windows. *out starts
 * zeroed; free its list. Returns 0 or -ENOMEM.
 */
int segments_find(struct segments *out, const struct job *job, int gpu, struct span selection,
		  int64_t bytes);

/* The span with a margin on each side, which ends with the neighbouring window at the latest. */
struct span segments_widen(const struct job *job, struct span span, int64_t margin_ns);
