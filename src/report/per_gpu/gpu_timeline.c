#include "report/per_gpu/gpu_timeline.h"

#include <math.h>

#include "base/error.h"
#include "report/per_gpu/prefetch.h"
#include "report/per_gpu/running_order.h"

#define BATCH_LAUNCHES 2048
#define BATCH_SAMPLES 256

struct gpu_timeline {
	struct gpu_timeline_setup setup;

	struct prefetch *prefetch; /* owns the next three while it runs */
	struct launch_reader *launch_reader;
	struct running_order order;
	uint64_t next_tag;

	struct sample_reader *sample_reader;
	struct timeline_sample samples[BATCH_SAMPLES];
	double values[]; /* n_places + 1 for each of `samples` */
};

int gpu_timeline_open_launches(struct launch_reader **out, const struct gpu_timeline_setup *setup,
			       struct error *err)
{
	struct launch_query query = { .span = setup->read_span,
				      .gpu = setup->checks->gpu,
				      .process = JOB_NONE };

	return launch_reader_open(out, setup->checks->job, query, err);
}

/* A launch that outlasts the whole span counts too, or a look into it would show nothing. */
static bool is_selected(struct span span, const struct walk_item *launch)
{
	return launch->start_ns < span.to_ns &&
	       (launch->start_ns >= span.from_ns || launch->end_ns >= span.to_ns);
}

/* What a shape's memo holds. Where that is still -1, `is_counted` matches no launch. */
union shape_memo {
	int64_t memo;
	struct {
		signed int id : 30, is_counted : 2;
		int32_t tag;
	};
};

static int recall_shape(union shape_memo *out, const struct gpu_timeline_setup *setup,
			const struct walk_item *item, bool is_counted)
{
	out->memo = *item->memo;
	if (out->is_counted == is_counted)
		return 0;
	out->is_counted = is_counted;
	out->id = launch_ids_find(setup->ids, item, is_counted);
	out->tag = setup->tag_shape && is_counted ? setup->tag_shape(setup->context, item->shape)
						  : -ENOENT;
	if (out->id < 0 || out->tag == -ENOMEM)
		return -ENOMEM;
	*item->memo = out->memo;
	return 0;
}

/* How long it waited is not known here, so it could fall into a class that the fit never saw. */
static bool starts_before_narrowed_span(const struct gpu_timeline_setup *setup,
					const struct timeline_launch *launch)
{
	return launch->start_ns - launch->waiting_ns < setup->read_span.from_ns &&
	       setup->read_span.from_ns > setup->checks->read_span.from_ns;
}

static int fill_launches(void *context, struct timeline_launch *out, struct error *err)
{
	struct gpu_timeline *t = context;
	const struct gpu_timeline_setup *setup = &t->setup;
	const struct walk_item *item;
	int count = 0, rc = 0;

	while (count < BATCH_LAUNCHES &&
	       (rc = launch_reader_next(t->launch_reader, &item, err)) > 0) {
		struct timeline_launch *launch = &out[count++];
		bool is_counted = is_selected(setup->selection, item);
		uint64_t node = (uint64_t)item->launch->graph_node;
		union shape_memo shape;
		struct launch_id *id;

		if (recall_shape(&shape, setup, item, is_counted) < 0)
			return error_no_memory(err);
		id = &setup->ids->list.at[shape.id];
		*launch = id->launch;
		launch->process = (uint32_t)item->process;
		launch->start_ns = item->start_ns + item->waiting_ns;
		launch->waiting_ns = item->waiting_ns;
		launch->end_ns = item->end_ns;
		launch->bytes = id->is_kernel ? 0 : MAX(item->shape->bytes, 0);
		if (id->is_kernel && id->launch.warps == 0)
			launch_ids_count_threads(launch, item->shape);
		launch->node = (uint32_t)(node ^ node >> 32 << 16);
		launch->tag = t->next_tag++;
		launch->counted_elsewhere = item->start_ns < setup->starts.from_ns ||
					    item->start_ns >= setup->starts.to_ns;
		if (!is_counted)
			launch->group = NO_GROUP;
		else if (setup->modes)
			launch->group = mode_groups_find(setup->modes, launch);
		else if (setup->regroup && setup->regroup(setup->context, shape.tag, launch) < 0)
			return error_no_memory(err);
		if (setup->on_launch && setup->on_launch(setup->context, item, id, launch) < 0)
			return error_no_memory(err);
		count -= starts_before_narrowed_span(setup, launch);
	}
	if (count > 0 && setup->on_progress)
		setup->on_progress(setup->context, out[count - 1].start_ns);
	return rc < 0 ? rc : count;
}

static int fill_in_running_order(void *context, struct timeline_launches *out, struct error *err)
{
	struct gpu_timeline *t = context;
	int count;

	do {
		struct timeline_launch *room = running_order_room(&t->order, BATCH_LAUNCHES);

		count = room ? fill_launches(t, room, err) : error_no_memory(err);
		if (count < 0)
			return count;
		running_order_add(&t->order, (size_t)count);
		if (running_order_take(&t->order, out, count == 0) < 0)
			return error_no_memory(err);
	} while (out->list.n == 0 && count > 0);
	return 0;
}

static int next_launches(void *context, const struct timeline_launch **at, size_t *n,
			 struct error *err)
{
	struct gpu_timeline *t = context;

	/* It starts only now, as a pass may want the samples alone. */
	if (!t->prefetch)
		t->prefetch = prefetch_start(fill_in_running_order, t, t->setup.prefetch);
	return t->prefetch ? prefetch_next(t->prefetch, at, n, err) : error_no_memory(err);
}

static void skip_launches(void *context, int64_t before_ns)
{
	struct gpu_timeline *t = context;

	/* A thread that runs ahead would unpack what is then skipped. */
	if (t->prefetch)
		prefetch_end_thread(t->prefetch);
	launch_reader_skip(t->launch_reader, before_ns);
}

static void take_sample(struct gpu_timeline *t, const struct checked_sample *item, size_t slot)
{
	const struct gpu_timeline_setup *setup = &t->setup;
	double *values = &t->values[slot * (setup->n_places + 1)];
	uint32_t flags = setup->all_samples ? item->flags & ~(uint32_t)SAMPLE_OUTSIDE : item->flags;
	bool any = false;

	if (setup->on_sample)
		setup->on_sample(setup->context, item);
	for (size_t i = 0; i < setup->n_places; i++) {
		values[i] = item->values[setup->places[i]];
		any |= !isnan(values[i]);
	}
	values[setup->n_places] = any ? 1 : NAN;
	t->samples[slot] = (struct timeline_sample){ item->start_ns, item->end_ns, flags, values };
}

static int next_samples(void *context, const struct timeline_sample **at, size_t *n,
			struct error *err)
{
	struct gpu_timeline *t = context;
	const struct checked_sample *item;
	int rc = 0;

	*at = t->samples;
	*n = 0;
	while (*n < BATCH_SAMPLES && (rc = sample_reader_next(t->sample_reader, &item, err)) > 0)
		if (item->source == t->setup.source)
			take_sample(t, item, (*n)++);
	return MIN(rc, 0);
}

static void end_pass(struct gpu_timeline *t)
{
	prefetch_stop(t->prefetch);
	launch_reader_close(t->launch_reader);
	running_order_free(&t->order);
	sample_reader_close(t->sample_reader);
	t->prefetch = NULL;
	t->launch_reader = NULL;
	t->sample_reader = NULL;
}

static int begin_pass(void *context, bool samples, struct error *err)
{
	struct gpu_timeline *t = context;
	int rc;

	end_pass(t);
	t->next_tag = 0;
	rc = gpu_timeline_open_launches(&t->launch_reader, &t->setup, err);
	if (rc >= 0 && samples)
		rc = sample_reader_open(&t->sample_reader, &t->setup.checks, 1, t->setup.read_span,
					err);
	return MIN(rc, 0);
}

int gpu_timeline_open(struct timeline *out, const struct gpu_timeline_setup *setup,
		      struct error *err)
{
	struct gpu_timeline *t = calloc(1, sizeof(*t) + BATCH_SAMPLES * (setup->n_places + 1) *
								sizeof(t->values[0]));

	*out = (struct timeline){ t, begin_pass, next_launches, next_samples, skip_launches };
	if (!t)
		return error_no_memory(err);
	t->setup = *setup;
	return 0;
}

void gpu_timeline_close(struct timeline *timeline)
{
	if (timeline->context)
		end_pass(timeline->context);
	free(timeline->context);
	timeline->context = NULL;
}
