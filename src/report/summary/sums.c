#include "report/summary/sums.h"

#include <errno.h>

bool sums_gpus_are_alike(const struct job *job, int a, int b)
{
	const struct device_record *x = &job->gpus.at[a].device, *y = &job->gpus.at[b].device;

	return x->sms == y->sms && x->warps_per_sm == y->warps_per_sm &&
	       x->peak_dram_bytes_per_s == y->peak_dram_bytes_per_s;
}

int sums_rank_leader(const struct job *job, int process)
{
	const struct job_process *at = job->processes.at;

	while (process > 0 && at[process].rank >= 0 && at[process - 1].rank == at[process].rank)
		process--;
	return process;
}

struct sum *sums_at(struct sums *s, const struct sum_key *key, int gpu)
{
	int number = intern_add(&s->keys, key, sizeof(*key));
	struct sum *sum;

	if (number < 0 ||
	    ((size_t)number == s->list.n && vec_push(&s->list, (struct sum){ .gpu = gpu }) < 0))
		return NULL;
	sum = &s->list.at[number];
	sum->mixed_gpus |= !sums_gpus_are_alike(s->job, (int)sum->gpu, gpu);
	sum->gpu = MIN(sum->gpu, gpu);
	return sum;
}

int sums_add(struct sums *s, const struct sum_key *key, const struct sum *more)
{
	struct sum *sum = sums_at(s, key, (int)more->gpu);

	if (!sum)
		return -ENOMEM;
	sum->amount += more->amount;
	sum->mixed_gpus |= more->mixed_gpus;
	sum->backward_ns = tally_sum_ns(sum->backward_ns, more->backward_ns);
	sum->inferred_ns = tally_sum_ns(sum->inferred_ns, more->inferred_ns);
	sum->pageable_launches += more->pageable_launches;
	sum->pageable_ns = tally_sum_ns(sum->pageable_ns, more->pageable_ns);
	sum->pageable_bytes += more->pageable_bytes;
	sum->remedies |= more->remedies;
	return tally_add(&sum->tally, &more->tally, NULL);
}

/* Where the sum is new, its tally moves rather than being held twice. */
int sums_move(struct sums *s, const struct sum_key *key, struct sum *more)
{
	struct sum *sum = sums_at(s, key, (int)more->gpu);

	if (sum && sum->tally.launches == 0 && !sum->tally.counters) {
		sum->tally = more->tally;
		more->tally = (struct tally){ 0 };
	}
	return sums_add(s, key, more);
}

static int merge_list(struct sums *s, struct sums *more)
{
	VEC(int) names = { 0 };
	int rc = 0;

	vec_each (name, &more->names.keys) {
		int number = intern_add(&s->names, name->bytes, name->size);

		if (number < 0 || vec_push(&names, number) < 0)
			rc = -ENOMEM;
	}
	for (size_t i = 0; i < more->list.n && names.at && rc == 0; i++) {
		struct sum_key key = *sums_key(more, i);

		key.name = names.at[key.name];
		if (key.other != JOB_NONE)
			key.other = names.at[key.other];
		rc = sums_move(s, &key, &more->list.at[i]);
	}
	vec_free(&names);
	return rc;
}

int sums_merge(struct sums *s, struct sums *more)
{
	for (size_t i = 0; i < SUMMARY_CHART_BINS; i++) {
		s->chart[i].read_bytes += more->chart[i].read_bytes;
		s->chart[i].write_bytes += more->chart[i].write_bytes;
		s->chart[i].covered_ns += more->chart[i].covered_ns;
	}
	vec_each (gpu, &more->gpus) {
		if (vec_push(&s->gpus, *gpu) < 0)
			return -ENOMEM;
		gpu->figures = (struct summary_gpu){ 0 };
	}
	if (more->rank_digests.n > 0)
		buf_add(&s->rank_digests, more->rank_digests.at, more->rank_digests.n);
	return s->rank_digests.failed ? -ENOMEM : merge_list(s, more);
}

void sums_free(struct sums *s)
{
	vec_each (sum, &s->list)
		tally_free(&sum->tally);
	vec_each (gpu, &s->gpus)
		summary_gpu_free(&gpu->figures);
	vec_free(&s->list);
	vec_free(&s->gpus);
	intern_free(&s->names);
	intern_free(&s->keys);
	buf_free(&s->rank_digests);
}
