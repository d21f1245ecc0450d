/* walk_item.h: one row of a job, for code that is handed rows and does not open a walk itself. */
#pragma once
#include "job/job.h"

/* It and all it points to last until the next walk_next. Use its times, not those in the rows. */
struct walk_item {
	enum record_type type;
	int64_t start_ns, end_ns; /* on the job's clock: with the host's shift */
	int process;		  /* JOB_NONE for a sample */
	int gpu;		  /* JOB_NONE for a row of the host */
	union {
		struct {
			const struct launch_record *launch;
			const struct shape_record *shape;
			/*
			 * The caller's own, -1 at first, and shared by the launches of this shape
			 * in this chunk: keep here what looking up the shape gave.
			 */
			int64_t *memo;
			/* These two are launch_reader.h's: another memo, and what it explains. */
			int *stream_memo;
			int64_t waiting_ns;
		};
		/*
		 * Samples of one GPU and source never overlap: where two samplers covered the same
		 * time, the later sample is left out.
		 */
		struct {
			const struct run_record *run;
			const double *values; /* one for each of job.counters; NaN is missing */
		};
		const struct call_record *call;
		const struct range_record *range;
		const struct collective_record *collective;
		const struct stack_record *stack;
		const struct paging_record *paging;
	};
};
