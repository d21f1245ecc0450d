/* prefetch.h: unpacks launches on a second thread, a few batches ahead of the analysis. */
#pragma once
#include "analysis/common/timeline.h"
#include "base/vec.h"

struct prefetch;

struct timeline_launches {
	VEC(struct timeline_launch) list;
};

/* Replaces the contents of `out` with the next batch, which is empty at the end. 0 or -errno. */
typedef int prefetch_fill(void *context, struct timeline_launches *out, struct error *err);

/* Without `threaded`, or if no thread can be had, prefetch_next calls `fill` itself. NULL: no
 * memory.
 */
struct prefetch *prefetch_start(prefetch_fill *fill, void *context, bool threaded);

/* The next batch, valid until the next call. After the end, `fill` is not called again. */
int prefetch_next(struct prefetch *r, const struct timeline_launch **at, size_t *n,
		  struct error *err);

/* Waits for the thread. After the batches that it has filled, prefetch_next calls `fill` itself. */
void prefetch_end_thread(struct prefetch *r);
void prefetch_stop(struct prefetch *r); /* waits for the thread and frees; accepts NULL */
