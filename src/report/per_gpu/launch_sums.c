#include "report/per_gpu/launch_sums.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "report/per_gpu/each_fit.h"
#include "report/per_gpu/segments.h"

struct sums_pass {
	const struct summary *s;
	const struct launch_sums_request *request;
	struct span part; /* the pass sums the launches that start in it */
	VEC(struct launch_sum) groups;
	VEC(uint32_t) latest;  /* for each key, its last group plus 1 */
	pthread_mutex_t *lock; /* of all passes: guards `counters` and the visits */
	struct tally_counter *counters;
};

static int tag_shape(void *context, const struct shape_record *shape)
{
	const struct launch_sums_request *request = ((struct sums_pass *)context)->request;

	return request->key_of(request->context, shape);
}

static int regroup(void *context, int key, struct timeline_launch *launch)
{
	struct sums_pass *pass = context;
	const struct summary *s = pass->s;
	int64_t start_ns = launch->start_ns - launch->waiting_ns;
	int64_t since_ns = MAX(MIN(launch->start_ns, s->end_ns), s->start_ns) - s->start_ns;
	struct launch_sum sum = { .key = key, .bin = (size_t)(since_ns / pass->request->bin_ns) };
	uint32_t *latest;

	launch->group = NO_GROUP;
	if (key < 0 || launch->counted_elsewhere || start_ns < pass->part.from_ns ||
	    start_ns >= pass->part.to_ns)
		return 0;
	if ((size_t)key >= pass->latest.n && vec_resize(&pass->latest, (size_t)key + 1) < 0)
		return -ENOMEM;
	latest = &pass->latest.at[key];
	if (!*latest || pass->groups.at[*latest - 1].bin != sum.bin) {
		if (vec_push(&pass->groups, sum) < 0)
			return -ENOMEM;
		*latest = (uint32_t)pass->groups.n;
	}
	launch->group = *latest - 1;
	return 0;
}

static int visit_group(struct sums_pass *pass, const struct gpu_fit *fit, struct launch_sum sum,
		       const struct tally *own, struct error *err)
{
	struct tally tally = *own;

	tally.n_counters = pass->s->job->counters.n;
	tally.counters = memset(pass->counters, 0, tally.n_counters * sizeof(*pass->counters));
	for (size_t i = 0; i < MIN(fit->sources[0].places.n, own->n_counters); i++)
		pass->counters[fit->sources[0].places.at[i]] = own->counters[i];
	sum.gpu = fit->request.gpu;
	sum.tally = &tally;
	return pass->request->visit(pass->request->context, &sum, err);
}

static int visit_part(struct sums_pass *pass, struct gpu_fit *fit, struct error *err)
{
	struct gpu_timeline_setup reading = gpu_fit_launch_timeline(fit, pass->part);
	struct attribution sums = { 0 };
	struct timeline timeline;
	int rc;

	reading.tag_shape = tag_shape;
	reading.regroup = regroup;
	reading.context = pass;
	rc = gpu_timeline_open(&timeline, &reading, err);
	if (rc == 0)
		rc = attribution_apply(&sums, &fit->sources[0].fit,
				       &(struct attribution_setup){ 0 }, &timeline, err);
	gpu_timeline_close(&timeline);
	pthread_mutex_lock(pass->lock);
	for (size_t i = 0; i < sums.groups.n && rc == 0; i++)
		if (sums.groups.at[i].launches > 0)
			rc = visit_group(pass, fit, pass->groups.at[i], &sums.groups.at[i], err);
	pthread_mutex_unlock(pass->lock);
	attribution_free(&sums);
	vec_free(&pass->groups);
	vec_free(&pass->latest);
	return rc;
}

/* The first part also has what starts before the segment, and the last what starts after it. */
static int visit_segment(void *blank, struct gpu_fit *fit, struct error *err)
{
	struct sums_pass own = *(const struct sums_pass *)blank, *pass = &own;
	int64_t part_ns = pass->request->bin_ns * (int64_t)pass->request->bins_at_once;
	int64_t cut_ns = MAX(fit->request.segment.from_ns, pass->s->start_ns);
	int64_t end_ns = MIN(fit->request.segment.to_ns, pass->s->end_ns);
	int rc = 0;

	pass->part.to_ns = INT64_MIN;
	while (pass->part.to_ns < INT64_MAX && rc == 0) {
		cut_ns = end_ns - cut_ns > part_ns ? cut_ns + part_ns : INT64_MAX;
		pass->part = (struct span){ pass->part.to_ns, cut_ns };
		rc = visit_part(pass, fit, err);
	}
	return rc;
}

int launch_sums_visit(const struct summary *s, const struct launch_sums_request *request,
		      struct error *err)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct sums_pass blank = { .s = s, .request = request, .lock = &lock };
	int rc;

	blank.counters = calloc(s->job->counters.n + 1, sizeof(*blank.counters));
	rc = blank.counters ? each_fit(s, request->is_concurrent ? SEGMENTS_AT_ONCE : 1,
				       visit_segment, &blank, err)
			    : error_no_memory(err);
	free(blank.counters);
	return rc;
}
