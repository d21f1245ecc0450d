/*
 * launch_ids.h: the small numbers by which the analysis knows one GPU's launches. Zeroed is empty.
 *
 * Each id costs several kilobytes, so their number is bounded. Launches get exact ids while there
 * is room, and coarser ones after that; a launch gets the same id in every pass. `joined_names` and
 * `numbered.joined` tell which rows are then partial, and summary/sums_join.c joins those.
 */
#pragma once
#include "analysis/common/timeline.h"
#include "report/groupings.h"
#include "report/per_gpu/numbered_keys.h"
#include "report/per_gpu/nvml_readings.h"
#include "report/per_gpu/origin_keys.h"

#define LAUNCH_IDS_EXACT_VARIANTS 16384
#define LAUNCH_IDS_CALLERS 32		/* of one kernel that are fitted apart, */
#define LAUNCH_IDS_CALLER_VARIANTS 4096 /* while there are fewer variants than this */
#define LAUNCH_IDS_ORIGINS 8192		/* further ones have no caller */
#define LAUNCH_IDS_EXACT_KEYS 24576	/* ids beyond one for each variant */
#define LAUNCH_IDS_MAX_KEYS 65536
#define LAUNCH_IDS_SITES 16384 /* ids beyond one for each variant, for its call sites */

/* All that sets launches apart. Names and keys of groups are numbers in the sets below. */
struct launch_id_key {
	int64_t name, kind, blocks;				    /* the row */
	int64_t block_x, block_y, block_z, registers, shared_bytes; /* with these, the variant */
	int64_t caller;	     /* its number plus 1, or 0 for all that have no variant of their own */
	int64_t size_class;  /* of a copy's bytes, or of the blocks where grids are joined */
	int64_t site, marks; /* as in struct origin_key */
	int64_t process;     /* 0 unless rows go by rank */
	int64_t group_key;
	int64_t pageable; /* 1 for a copy from or to pageable memory */
};

struct launch_id {
	struct timeline_launch
		launch; /* without times and process; its group is this id's number */
	bool is_kernel;
	double bytes; /* these two are the caller's sums */
	struct exposure exposure;
};

struct launch_ids {
	const struct grouping *by; /* may be NULL */
	struct intern names, group_keys, rows, variants, keys;
	VEC(struct launch_id) list;
	VEC(uint32_t) variants_of_name;
	struct intern origins, callers;
	VEC(int) caller_of_origin;
	struct intern split_variants;	  /* with caller 0 */
	VEC(uint32_t) callers_of_variant; /* like split_variants */
	struct intern joined_names;	  /* some of their grids have no row of their own */
	struct numbered_keys numbered;
	struct intern sites;	     /* packed call sites */
	struct intern variant_sites; /* each variant with each of its sites */
	struct origin_keys origin_keys;
};

/*
 * Returns the launch's number in `list`, or -ENOMEM. A launch that no row counts takes no room for
 * its key or rank, so a short selection has exact keys where the whole report has not.
 */
int launch_ids_find(struct launch_ids *l, const struct walk_item *launch, bool is_counted);
void launch_ids_free(struct launch_ids *l);

/* Sets the grid's sizes. An id's launch has them already, unless its grids are joined. */
void launch_ids_count_threads(struct timeline_launch *launch, const struct shape_record *shape);

static inline const struct launch_id_key *launch_ids_key(const struct launch_ids *l, size_t id)
{
	return intern_key(&l->keys, id);
}

/* Only its name, kind and blocks may be read. */
static inline const struct launch_id_key *launch_ids_row(const struct launch_ids *l, size_t row)
{
	return intern_key(&l->rows, row);
}
