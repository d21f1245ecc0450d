#include "report/steady/step_source.h"

#include "base/clock.h"
#include "base/error.h"
#include "job/turns.h"
#include "report/groupings.h"
#include "report/steady/step_range.h"

/* Past the first of these, new rows have no grid, and past the second no call site either. */
#define EXACT_ROWS 100000
#define SITE_ROWS 150000

#define KNOWN_SHAPES 65536

/* A turn starts as its switch ends, and ends as one starts. This far outside, the GPU is idle. */
#define SWITCH_MARGIN_NS (500 * NS_PER_US)

/* What the launches of one shape in one chunk have in common. */
struct known_shape {
	int64_t serial;
	struct step_launch launch;
	int memo;
};

struct pass {
	struct step_source *source;
	const struct step_visitor *visitor;
	VEC(struct known_shape) shapes; /* a ring: a shape that fell out is looked up again */
	int64_t next_serial;
	size_t next_switch;
	int64_t busy_until_ns; /* 0 before the first launch */
};

static bool has_room(const struct step_source *s, const struct step_row_key *key, size_t limit)
{
	return intern_count(&s->rows) < limit || intern_find(&s->rows, key, sizeof(*key)) >= 0;
}

static int find_row(struct step_source *s, const struct shape_record *shape, int name)
{
	const struct origin_key *origin = origin_keys_find(&s->origins, groupings, shape->origin);
	bool has_site = origin && intern_count(&s->rows) < SITE_ROWS;
	struct step_row_key key = {
		.name = name,
		.kind = shape->kind,
		.blocks = shape_blocks(shape),
		.site = intern_add_text(s->strings, has_site ? origin->site : ""),
		.is_pageable = shape->source_memory == MEMORY_PAGEABLE ||
			       shape->target_memory == MEMORY_PAGEABLE,
	};

	if (!origin || key.site < 0)
		return -ENOMEM;
	if (!has_room(s, &key, EXACT_ROWS))
		key.blocks = 0;
	return intern_add(&s->rows, &key, sizeof(key));
}

static struct known_shape *find_shape(struct pass *p, const struct walk_item *item)
{
	const struct shape_record *shape = item->shape;
	struct step_source *s = p->source;
	struct known_shape *known;
	struct step_launch launch;

	if (*item->memo >= 0 && p->shapes.n > 0 &&
	    p->shapes.at[*item->memo % KNOWN_SHAPES].serial == *item->memo)
		return &p->shapes.at[*item->memo % KNOWN_SHAPES];
	launch = (struct step_launch){
		.name = intern_add_text(s->strings, shape->name),
		.kind = time_splitter_kind_of(shape),
		.stream = shape->stream,
		.size = launch_is_copy(shape->kind) ? shape->bytes : shape_blocks(shape),
		.graph = shape->graph,
		.range = s->range ? step_range_identify(s->range, shape->range) : 0,
	};
	if (launch.name >= 0 && p->visitor->needs_rows)
		launch.row = find_row(s, shape, launch.name);
	if (launch.name < 0 || launch.row < 0 ||
	    (p->shapes.n < KNOWN_SHAPES && vec_resize(&p->shapes, p->shapes.n + 1) < 0))
		return NULL;
	*item->memo = p->next_serial++;
	known = &p->shapes.at[*item->memo % KNOWN_SHAPES];
	*known = (struct known_shape){ *item->memo, launch, -1 };
	return known;
}

static int add_switches(void *context, const struct job_stream *stream, const struct batch *chunk)
{
	struct step_source *s = context;
	const struct turn_record *turn = chunk->turns.at;
	int64_t shift_ns = stream->shift_ns + job_stream_shift_ns(s->job, stream);
	struct step_switch on = { turn->start_ns + shift_ns, turn->held_ns };
	struct step_switch off = { turn->end_ns + shift_ns, turn->held_ns };

	on.time_ns -= SWITCH_MARGIN_NS;
	off.time_ns += SWITCH_MARGIN_NS;
	return vec_push(&s->switches, on) < 0 ? -ENOMEM : vec_push(&s->switches, off);
}

static int compare_switches(const void *left, const void *right)
{
	const struct step_switch *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns);
}

/* A switch for any GPU holds all of the process's threads. */
static int read_switches(struct step_source *s, struct error *err)
{
	int rc = 0;

	if (s->has_read_switches)
		return 0;
	s->has_read_switches = true;
	vec_each (stream, &s->job->streams)
		if (rc == 0 && stream->process == s->query.process)
			rc = job_each_turn(stream, add_switches, s, err);
	vec_sort(&s->switches, compare_switches);
	return rc;
}

/* Whether the gap before this launch is mostly a switch, and so no part of the program's time. */
static bool follows_switch(struct pass *p, const struct walk_item *item)
{
	const struct step_source *s = p->source;
	int64_t gap_ns = item->start_ns - p->busy_until_ns;
	bool found = false;

	for (; p->next_switch < s->switches.n &&
	       s->switches.at[p->next_switch].time_ns <= item->start_ns;
	     p->next_switch++)
		found |= p->busy_until_ns && gap_ns / 2 <= s->switches.at[p->next_switch].held_ns;
	p->busy_until_ns = MAX(p->busy_until_ns, item->end_ns);
	return found;
}

static int visit(struct pass *p, const struct walk_item *item, int follows_untraced)
{
	struct known_shape *known = find_shape(p, item);
	struct step_range *range = p->source->range;
	bool was_held = follows_switch(p, item);
	struct step_launch *launch;

	if (!known || follows_untraced < 0 ||
	    ((follows_untraced || was_held) && p->visitor->pause(p->visitor->context) < 0))
		return -ENOMEM;
	launch = &known->launch;
	launch->start_ns = item->start_ns;
	launch->end_ns = item->end_ns;
	launch->waiting_ns = item->waiting_ns;
	launch->correlation = item->launch->correlation;
	launch->graph_node = item->launch->graph_node;
	launch->is_given_start = range && step_range_begins(range, launch);
	return p->visitor->add(p->visitor->context, launch, &known->memo);
}

int step_source_read(struct step_source *s, const struct step_visitor *visitor, struct error *err)
{
	struct pass p = { .source = s, .visitor = visitor };
	bool has_bursts = s->job->processes.at[s->query.process].bursts.n > 0;
	struct launch_reader *reader = NULL;
	const struct walk_item *item;
	int rc = read_switches(s, err);

	if (rc == 0)
		rc = launch_reader_open(&reader, s->job, s->query, err);
	if (s->range)
		step_range_rewind(s->range);
	while (rc == 0 && (rc = launch_reader_next(reader, &item, err)) > 0) {
		int follows_untraced = launch_reader_follows_untraced(reader);

		/* At a burst's edges, some CUDA streams are traced and others are not. */
		if (follows_untraced > 0 && has_bursts && launch_reader_is_in_untraced(reader))
			rc = 0;
		else
			rc = visit(&p, item, follows_untraced);
		if (rc < 0)
			rc = error_no_memory(err);
	}
	launch_reader_close(reader);
	vec_free(&p.shapes);
	return rc;
}

void step_source_free(struct step_source *s)
{
	vec_free(&s->switches);
	intern_free(&s->rows);
	origin_keys_free(&s->origins);
}
