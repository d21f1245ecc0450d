/* view.h: what an output is to show, and how. */
#pragma once
#include "report/summary.h"

struct buf;

struct view {
	const struct job *job;
	struct span span;
	const struct summary *summary;
	const char *metrics;  /* -m: names separated by commas, or NULL for the usual ones */
	int64_t top;	      /* rows of a table for people; 0: all */
	int64_t time_unit_ns; /* of nvprof's forms; 0: whatever suits */
	bool mangled;	      /* leave names as CUDA gives them */
};

/* Appends the short name, or the mangled one if the view wants that. Not yet safe to print. */
void view_name(struct buf *out, const struct view *view, const char *name);
