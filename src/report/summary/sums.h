/*
 * sums.h: what some GPUs of a job add up to, before any figure is formed. Sums merge, and travel
 * between the tasks of a cluster as bytes. Zeroed but for `job` is empty.
 */
#pragma once
#include "base/buf.h"
#include "report/summary.h"

enum sum_table {
	SUM_ROW,   /* a row of the summary */
	SUM_PART,  /* the same within one rank or GPU */
	SUM_GROUP, /* launches whose key under --by is `name` */
	SUM_SITE,  /* a row within the packed call site `other` */
	SUM_MODE,  /* launches of such a row whose mean duration is in the coarse bin `part` */
	SUM_GROUP_KERNEL,  /* a row within the group `other` */
	SUM_OVERLAP,	   /* `other` holds the partners' names, sorted, each with a NUL after it */
	SUM_PAIR,	   /* `amount` is the time that it ran together with `other` */
	SUM_INSEPARABLE,   /* it cannot be told from `other` */
	SUM_JOINED_GRIDS,  /* marks a kernel whose grids share one row, with 0 blocks */
	SUM_JOINED_KEYS,   /* marks a pattern of numbered_keys.h */
	SUM_NESTED,	   /* a group with all below it; made last */
	SUM_NESTED_KERNEL, /* a row within such a group */
	SUM_TABLES
};

struct sum_key {
	int64_t table, part;
	int64_t name, kind, blocks;
	int64_t other, other_blocks;
	int64_t block_x, block_y, block_z, registers, shared_bytes;
	int64_t filtered; /* 1: the request does not want its name */
};

struct sum {
	struct tally tally;
	double amount; /* bytes, unless the table says otherwise */
	int64_t gpu;   /* the lowest that added to it */
	int64_t mixed_gpus;
	int64_t remedies;
	int64_t backward_ns, inferred_ns;
	int64_t pageable_launches, pageable_ns;
	double pageable_bytes;
};

struct gpu_sums {
	int gpu;
	struct summary_gpu figures; /* owns its totals */
};

struct sums {
	const struct job *job;
	struct intern names, keys;
	VEC(struct sum) list; /* like `keys` */
	VEC(struct gpu_sums) gpus;
	struct summary_bin chart[SUMMARY_CHART_BINS];
	struct buf rank_digests;
};

/* Finds or makes the sum, and notes that `gpu` adds to it. Valid until the next; NULL: no memory.
 */
struct sum *sums_at(struct sums *s, const struct sum_key *key, int gpu);

static inline const struct sum_key *sums_key(const struct sums *s, size_t index)
{
	return intern_key(&s->keys, index);
}

/* Each gives 0 or -ENOMEM. The last two take `more` apart, which then only needs freeing. */
int sums_add(struct sums *s, const struct sum_key *key, const struct sum *more);
int sums_move(struct sums *s, const struct sum_key *key, struct sum *more);
int sums_merge(struct sums *s, struct sums *more);
void sums_free(struct sums *s);

/* Each gives 0 or -ENOMEM. The first two write and read the marks that the third goes by. */
int sums_mark_joined(struct sums *s, enum sum_table table, const struct intern *texts, int gpu);
int sums_list_joined(const struct sums *s, enum sum_table table, struct intern *texts);
int sums_join(struct sums *s);

/* The process that stands for the rank of `process`: its first. */
int sums_rank_leader(const struct job *job, int process);

/* Whether shares of a peak mean the same on both GPUs. */
bool sums_gpus_are_alike(const struct job *job, int a, int b);

/* The damage that walks have marked in the job travels along. */
void sums_pack(const struct sums *s, struct buf *out);
bool sums_unpack(struct sums *s, const char *at, size_t size); /* false: not this job's */
