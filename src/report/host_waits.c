#include "report/host_waits.h"

#include <string.h>

#include "analysis/steps/gap_table.h"
#include "base/buf.h"
#include "base/error.h"
#include "report/each_host_row.h"
#include "report/groupings.h"

#define LEAST_SAMPLES 3	      /* at one place */
#define MOST_RUN_SAMPLES 1000 /* the agent writes far shorter runs */
#define ANY (-1)

/* Samples are counted for a thread, for each of its sites, and for each range at a site. */
struct place {
	int64_t gap, thread;
	int64_t site, range; /* numbers in `texts`, or ANY */
};

struct place_count {
	int64_t samples;
	size_t likeness; /* of a thread: the most that a stack shared with the next launch's */
};

struct search {
	const struct gap_table *gaps;
	const char *const *next_origins;
	struct intern texts, places;
	VEC(struct place_count) counts; /* like `places` */
};

/* The kind of the listed gap that holds the moment, or ANY. */
static int gap_at(const struct search *s, int64_t time_ns)
{
	size_t place = gap_table_seek(s->gaps, time_ns);

	if (place == s->gaps->listed.n || s->gaps->listed.at[place].start_ns > time_ns)
		return ANY;
	return (int)s->gaps->listed.at[place].kind;
}

/*
 * Without a frame of the user's, the innermost one stands in for the line. Samples that were not
 * read have the site "", so that no line gets a majority from the rest alone.
 */
static int number_site(struct search *s, const char *text)
{
	struct origin origin = { 0 };
	struct buf key = { 0 };
	int rc = origin_parse(&origin, text);
	const struct origin_frame *line = origin_line(&origin);

	if (!line)
		line = origin_innermost(&origin, ORIGIN_PYTHON);
	if (line && !(origin.marks & ORIGIN_INFERRED)) {
		struct call_site site = call_site_of_frame(line);
		const struct origin_frame *callee = origin_callee(&origin, line);

		site.callee = callee ? callee->function : NULL;
		call_site_pack(&key, &site);
	}
	rc = rc < 0 || key.failed ? -ENOMEM : intern_add_text(&s->texts, buf_text(&key));
	buf_free(&key);
	origin_free(&origin);
	return rc;
}

static int number_range(struct search *s, const char *path)
{
	const char *last = strrchr(path, RANGE_SEPARATOR), *name = last ? last + 1 : path;

	return intern_add(&s->texts, name, grouping_range_name_length(name, strlen(name)));
}

/* The bytes that two origins begin with alike, after their marks. */
static size_t likeness(const char *a, const char *b)
{
	size_t same = 0;

	a = strchrnul(a, ORIGIN_BEFORE_FRAME[0]);
	b = strchrnul(b, ORIGIN_BEFORE_FRAME[0]);
	while (a[same] && a[same] == b[same])
		same++;
	return same;
}

/* The likeness of two origins of one thread at the least: the kind and file of the first frame. */
static size_t least_likeness(const char *origin)
{
	const char *frame = strchrnul(origin, ORIGIN_BEFORE_FRAME[0]);
	const char *file = strchrnul(frame, ORIGIN_BEFORE_FIELD[0]);

	if (!*file || frame[1] != ORIGIN_PYTHON)
		return 0;
	return (size_t)(strchrnul(file + 1, ORIGIN_BEFORE_FIELD[0]) - frame);
}

static int count_sample(struct search *s, struct place place, const char *origin)
{
	const struct place places[] = { place,
					{ place.gap, place.thread, place.site, ANY },
					{ place.gap, place.thread, ANY, ANY } };
	struct place_count *count = NULL;
	size_t like = likeness(origin, s->next_origins[place.gap]);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		int number = intern_add(&s->places, &places[i], sizeof(places[i]));

		if (number < 0 || vec_resize(&s->counts, intern_count(&s->places)) < 0)
			return -ENOMEM;
		count = &s->counts.at[number];
		count->samples++;
	}
	count->likeness = MAX(count->likeness, like);
	return 0;
}

/* A run has only the times of its first and last sample. The others are spread evenly. */
static int add_run(void *context, const struct walk_item *item, struct error *err)
{
	struct search *s = context;
	const struct stack_record *run = item->stack;
	int64_t samples = MIN(MAX(run->samples, 1), MOST_RUN_SAMPLES);
	int64_t period_ns = (item->end_ns - item->start_ns) / MAX(samples - 1, 1);
	struct place place = { .thread = run->thread, .site = ANY };

	for (int64_t i = 0; i < samples; i++) {
		place.gap = gap_at(s, item->start_ns + i * period_ns);
		if (place.gap == ANY)
			continue;
		if (place.site == ANY) {
			place.site = number_site(s, run->origin);
			place.range = number_range(s, run->range);
		}
		if (place.site < 0 || place.range < 0 || count_sample(s, place, run->origin) < 0)
			return error_no_memory(err);
	}
	return 0;
}

/*
 * A launch does not say which thread made it. That is taken to be the one whose stack was most like
 * the launch's, since threads that only wait have as many samples. If it was not sampled, none is
 * like enough.
 */
static bool is_better(const struct place_count *a, const struct place_count *b)
{
	return a->likeness != b->likeness ? a->likeness > b->likeness : a->samples > b->samples;
}

/* Sets the first member of `place` that is ANY to the best choice, and returns its samples. */
static int64_t narrow(const struct search *s, struct place *place)
{
	struct place_count best = { 0 };
	size_t least = place->thread == ANY ? least_likeness(s->next_origins[place->gap]) : 0;
	const struct place from = *place;

	for (size_t i = 0; i < s->counts.n; i++) {
		const struct place *p = intern_key(&s->places, i);
		bool is_choice = from.thread == ANY	    ? p->site == ANY
				 : p->thread != from.thread ? false
				 : from.site == ANY	    ? p->site != ANY && p->range == ANY
						    : p->site == from.site && p->range != ANY;

		if (p->gap == from.gap && is_choice && s->counts.at[i].likeness >= least &&
		    is_better(&s->counts.at[i], &best)) {
			best = s->counts.at[i];
			*place = *p;
		}
	}
	return best.samples;
}

/* Whether no other line could have more samples, even if all that name none were its own. */
static bool surely_leads(const struct search *s, struct place leader, int64_t samples)
{
	int64_t unnamed = 0, second = 0;

	for (size_t i = 0; i < s->counts.n; i++) {
		const struct place *p = intern_key(&s->places, i);

		if (p->gap != leader.gap || p->thread != leader.thread || p->site == ANY ||
		    p->site == leader.site || p->range != ANY)
			continue;
		if (s->texts.keys.at[p->site].size == 0)
			unnamed = s->counts.at[i].samples;
		else
			second = MAX(second, s->counts.at[i].samples);
	}
	return samples >= second + unnamed;
}

static int judge(struct host_wait *out, const struct search *s, size_t gap, struct intern *strings)
{
	const char **texts[] = { &out->site.file, &out->site.function, &out->site.callee,
				 &out->range };
	struct place place = { (int64_t)gap, ANY, ANY, ANY };
	int64_t all_samples = narrow(s, &place), samples = narrow(s, &place);
	struct buf storage = { 0 };
	int rc = 0;

	if (samples < LEAST_SAMPLES || place.site == ANY || !surely_leads(s, place, samples))
		return 0;
	out->site = call_site_unpack(&storage, intern_key(&s->texts, (size_t)place.site));
	out->samples = out->site.file ? samples : 0;
	out->all_samples = all_samples;
	if (2 * narrow(s, &place) > samples && s->texts.keys.at[place.range].size > 0)
		out->range = intern_key(&s->texts, (size_t)place.range);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *text = *texts[i];

		*texts[i] = text ? intern_text(strings, text) : NULL;
		if (text && !*texts[i])
			rc = -ENOMEM;
	}
	buf_free(&storage);
	return rc;
}

int host_waits_find(struct host_wait *out, const struct gap_table *gaps,
		    const char *const *next_origins, const struct job *job,
		    struct launch_query query, struct intern *strings, struct error *err)
{
	struct host_row_query stacks = { RECORD_BIT(RECORD_STACK), query.span, query.process };
	struct search s = { .gaps = gaps, .next_origins = next_origins };
	int rc;

	memset(out, 0, gaps->kinds.n * sizeof(*out));
	if (gaps->listed.n == 0)
		return 0;
	stacks.span = (struct span){ gaps->listed.at->start_ns,
				     gaps->listed.at[gaps->listed.n - 1].end_ns };
	rc = each_host_row(job, stacks, add_run, &s, err);
	for (size_t i = 0; i < gaps->kinds.n && rc == 0; i++)
		if (judge(&out[i], &s, i, strings) < 0)
			rc = error_no_memory(err);
	vec_free(&s.counts);
	intern_free(&s.texts);
	intern_free(&s.places);
	return rc;
}

void host_wait_describe(struct buf *out, const struct host_wait *wait)
{
	if (wait->site.callee)
		buf_printf(out, "waiting in `%s`, ", call_site_short_function(wait->site.callee));
	else
		buf_add_text(out, "waiting at ");
	call_site_add_where(out, &wait->site);
	if (wait->range)
		buf_printf(out, ", in the range \"%s\"", wait->range);
}
