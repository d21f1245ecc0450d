#include "report/absence.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/units.h"
#include "report/walk.h"

#define FIRST_COLLECTIVES 1000

/* GPUs or ranks that lack the same thing. */
struct lack {
	size_t count;
	const char *first;
};

static void add_lack(struct lack *lack, const char *label)
{
	if (lack->count++ == 0)
		lack->first = label;
}

struct gpu_words {
	char text[160];
};

static struct gpu_words name_gpus(const struct lack *lack)
{
	struct gpu_words out;

	if (lack->count > 1)
		snprintf(out.text, sizeof(out.text), "GPU %.100s and %zu more", lack->first,
			 lack->count - 1);
	else
		snprintf(out.text, sizeof(out.text), "GPU %.100s", lack->first);
	return out;
}

static bool has_stream(const struct job *job, const struct job_gpu *gpu, enum stream_role role)
{
	vec_each (stream, &gpu->streams)
		if (job->streams.at[*stream].identity.role == role)
			return true;
	return false;
}

static bool traces(const struct job_stream *stream)
{
	vec_each (window, &stream->windows)
		if (!window->untraced)
			return true;
	return false;
}

/*
 * Where launches are traced, a sampler starts only for an agent. That agent names the GPU, unless
 * it started CUDA and never made a context. So with no such idle one, each GPU must have its own.
 */
static bool *find_hosts_that_need_agents(const struct job *job)
{
	bool *needs = calloc(job->hosts.n + 1, sizeof(*needs));

	if (!needs)
		return NULL;
	vec_each (stream, &job->streams)
		needs[stream->host] |= stream->identity.role == ROLE_SUPERVISOR && traces(stream);
	vec_each (stream, &job->streams)
		needs[stream->host] &= stream->identity.role != ROLE_AGENT || stream->gpus.n > 0;
	return needs;
}

static int judge_agents(struct health *h, const struct job *job)
{
	bool *needs = find_hosts_that_need_agents(job);
	struct lack lack = { 0 };

	if (!needs)
		return -ENOMEM;
	vec_each (gpu, &job->gpus)
		if (needs[gpu->host] && has_stream(job, gpu, ROLE_SAMPLER) &&
		    !has_stream(job, gpu, ROLE_AGENT))
			add_lack(&lack, gpu->label);
	free(needs);
	if (lack.count == 0 || job->unreadable_streams > 0)
		return 0;
	h->complete = false;
	h->may_lack_launches = true;
	return health_warn(h,
			   "The recording is incomplete: the program used %s, but no file holds "
			   "those launches. Copy all agent.*.gtap files of the job.",
			   name_gpus(&lack).text);
}

/* Returns the size of the largest communicator that the job begins with, or -errno. */
static int64_t largest_communicator(const struct job *job, struct error *err)
{
	const struct walk_item *item;
	struct walk *w = NULL;
	int64_t largest = 0;
	int rc = walk_open(&w, job, &WALK_ALL(RECORD_BIT(RECORD_COLLECTIVE)), err);

	for (int i = 0; rc >= 0 && i < FIRST_COLLECTIVES && (rc = walk_next(w, &item, err)) > 0;
	     i++)
		largest = MAX(largest, item->collective->ranks);
	walk_close(w);
	return rc < 0 ? rc : largest;
}

/* A rank without an agent did use a GPU if NCCL counted more members than the agents make up. */
static int judge_members(struct health *h, const struct job *job, struct error *err)
{
	int64_t members = job->ranks_without_agent ? largest_communicator(job, err) : 0, found = 0;

	vec_each (process, &job->processes)
		found += (int64_t)process->gpus.n;
	if (members <= found)
		return (int)MIN(members, 0);
	h->complete = false;
	h->may_lack_launches = true;
	if (health_warn(h,
			"The recording is incomplete: NCCL joined %" PRId64
			" ranks, but the files hold "
			"the launches of %" PRId64 ". Copy all agent.*.gtap files of the job.",
			members, found) < 0)
		return error_no_memory(err);
	return 0;
}

static int judge_strays(struct summary *s)
{
	struct lack lack = { 0 };
	double stray_ns = 0;

	for (size_t i = 0; i < s->gpus.n; i++) {
		stray_ns += (double)s->gpus.at[i].stray_ns;
		if (s->gpus.at[i].stray_ns > 0)
			add_lack(&lack, s->job->gpus.at[i].label);
	}
	if (lack.count == 0)
		return 0;
	s->health.complete = false;
	s->health.may_lack_launches = true;
	return health_warn(
		&s->health,
		"The recording is incomplete: %s worked for at least %s while no recorded "
		"launch ran. %s, or another process used the GPU. Figures from around that "
		"time are marked shared, and others may hold such work too.",
		name_gpus(&lack).text, units_time(stray_ns).text,
		s->job->imported ? "The import lacks launches" : "An agent.*.gtap file is missing");
}

/* If no GPU has samples, coverage.c says so. */
static int judge_samplers(struct summary *s)
{
	struct lack lack = { 0 };

	for (size_t i = 0; i < s->gpus.n; i++)
		if (s->gpus.at[i].launches > 0 &&
		    !has_stream(s->job, &s->job->gpus.at[i], ROLE_SAMPLER))
			add_lack(&lack, s->job->gpus.at[i].label);
	if (lack.count == 0 || s->job->counters.n == 0)
		return 0;
	return health_warn(&s->health,
			   "There are launches but no samples of %s, so the totals leave that work "
			   "out.",
			   name_gpus(&lack).text);
}

int absence_judge(struct summary *s, struct error *err)
{
	if (judge_agents(&s->health, s->job) < 0 || judge_strays(s) < 0 || judge_samplers(s) < 0)
		return error_no_memory(err);
	return s->health.may_lack_launches ? 0 : judge_members(&s->health, s->job, err);
}
