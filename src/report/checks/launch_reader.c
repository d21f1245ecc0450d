#include "report/checks/launch_reader.h"

#include <limits.h>

#include "base/error.h"
#include "base/intern.h"
#include "job/walk.h"
#include "report/checks/untraced.h"

/* On an H100, the times of a stream's ordinary kernels overlap by up to 0.9 us. */
#define SHORTEST_WAIT_NS 1000
/* Kernels that start closer together did not start one another, which takes 1.2 us. */
#define SHORTEST_TRIGGER_NS 250
#define FIRST_COMPUTE_MAJOR_THAT_WAITS 9

#define NEVER_WAITS INT_MAX /* in place of a stream's number */

struct stream_key {
	int64_t process, gpu, context, stream;
};

struct launch_reader {
	const struct job *job;
	struct launch_query query;
	struct walk *walk;
	struct span between; /* the starts of the last two launches */
	struct spans untraced;
	size_t passed;	      /* of those, so many end before `between` */
	int64_t known_damage; /* the walk's damaged chunks when `untraced` was found; -1 before */
	struct intern streams;
	VEC(struct span) latest; /* for each of `streams`: its kernel with the latest end */
};

int launch_reader_open(struct launch_reader **out, const struct job *job, struct launch_query query,
		       struct error *err)
{
	struct walk_query rows = { RECORD_BIT(RECORD_LAUNCH), query.span, query.gpu,
				   query.process };
	struct launch_reader *r = malloc(sizeof(*r));
	int rc;

	if (!r)
		return error_no_memory(err);
	*r = (struct launch_reader){
		.job = job, .query = query, .between.to_ns = INT64_MIN, .known_damage = -1
	};
	rc = walk_open(&r->walk, job, &rows, err);
	if (rc == 0)
		*out = r;
	else
		free(r);
	return rc;
}

/* CUPTI numbers no stream 0, so there an import does not know the stream. */
static bool may_wait(const struct job *job, const struct walk_item *launch)
{
	int64_t major = job->gpus.at[launch->gpu].device.compute_major;

	return launch->shape->kind == LAUNCH_KERNEL && launch->shape->stream != 0 &&
	       (major == 0 || major >= FIRST_COMPUTE_MAJOR_THAT_WAITS);
}

/* Returns the stream's number among `streams`, NEVER_WAITS or -ENOMEM. */
static __attribute__((noinline)) int find_stream(struct launch_reader *r,
						 const struct walk_item *launch)
{
	struct stream_key key = { launch->process, launch->gpu, launch->shape->context,
				  launch->shape->stream };
	int number;

	if (!may_wait(r->job, launch))
		return NEVER_WAITS;
	number = intern_add(&r->streams, &key, sizeof(key));
	if (number < 0 || ((size_t)number == r->latest.n &&
			   vec_push(&r->latest, (struct span){ INT64_MIN, INT64_MIN }) < 0))
		return -ENOMEM;
	return number;
}

/* A kernel that ends before the earlier one did not wait for it: the two ran side by side. */
static void find_waiting(struct span *latest, struct walk_item *launch)
{
	if (launch->end_ns <= latest->to_ns)
		return;
	if (latest->to_ns >= launch->start_ns + SHORTEST_WAIT_NS &&
	    latest->from_ns <= launch->start_ns - SHORTEST_TRIGGER_NS)
		launch->waiting_ns = latest->to_ns - launch->start_ns;
	*latest = (struct span){ launch->start_ns, launch->end_ns };
}

int launch_reader_next(struct launch_reader *r, const struct walk_item **launch, struct error *err)
{
	struct walk_item *item;
	int rc = walk_next(r->walk, &item, err);

	if (rc <= 0)
		return rc;
	*launch = item;
	r->between = (struct span){ r->between.to_ns, item->start_ns };
	if (*item->stream_memo < 0 && (*item->stream_memo = find_stream(r, item)) < 0)
		return error_no_memory(err);
	if (*item->stream_memo != NEVER_WAITS)
		find_waiting(&r->latest.at[*item->stream_memo], item);
	return 1;
}

void launch_reader_skip(struct launch_reader *r, int64_t from_ns)
{
	walk_skip(r->walk, from_ns);
}

/*
 * Damage inside a chunk shows only when the chunk is unpacked. The walk tries that before it gives
 * any launch that starts after the chunk's first, so finding the times again then is early enough.
 */
int launch_reader_follows_untraced(struct launch_reader *r)
{
	int64_t damage = walk_damaged_chunks(r->walk);

	if (damage != r->known_damage) {
		if (untraced_find(&r->untraced, r->job, r->query.gpu, r->query.process) < 0)
			return -ENOMEM;
		r->known_damage = damage;
		r->passed = 0;
	}
	while (r->passed < r->untraced.list.n &&
	       r->untraced.list.at[r->passed].to_ns <= r->between.from_ns)
		r->passed++;
	return r->passed < r->untraced.list.n &&
	       r->untraced.list.at[r->passed].from_ns < r->between.to_ns;
}

bool launch_reader_is_in_untraced(const struct launch_reader *r)
{
	return spans_touch(&r->untraced, (struct span){ r->between.to_ns, r->between.to_ns + 1 });
}

void launch_reader_close(struct launch_reader *r)
{
	if (!r)
		return;
	walk_close(r->walk);
	vec_free(&r->untraced.list);
	intern_free(&r->streams);
	vec_free(&r->latest);
	free(r);
}
