#include "report/per_gpu/launch_ids.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "analysis/model/launch_stats.h"
#include "base/buf.h"
#include "metrics/metrics.h"
#include "recording/origins/call_site.h"

#define MAX_BLOCK_THREADS 1024
#define SIZE_CLASS_WIDTH 1.08
#define VARIANT_BYTES offsetof(struct launch_id_key, site)
#define VARIANT_SITE_BYTES offsetof(struct launch_id_key, process)

/* The number of variants up to which each coarser kind of variant is still added. */
#define SIZE_CLASS_VARIANTS (LAUNCH_IDS_EXACT_VARIANTS * 3 / 2)
#define RARE_NAME_VARIANTS (LAUNCH_IDS_EXACT_VARIANTS * 2)
#define NAME_VARIANTS (MODEL_MAX_CLASSES - LAUNCH_GRAPH)

/* A name with fewer variants is not what filled the table, and stays exact for longer. */
#define FEW_VARIANTS 16

static int64_t size_class_of(int64_t size)
{
	return size > 0 ? 1 + (int64_t)(log((double)size) / log(SIZE_CLASS_WIDTH)) : 0;
}

static int64_t shared_bytes(const struct shape_record *shape)
{
	int64_t sum;

	return __builtin_add_overflow(shape->static_shared_bytes, shape->dynamic_shared_bytes, &sum)
		       ? 0
		       : sum;
}

static bool has_room(const struct launch_ids *l, const struct launch_id_key *key, size_t limit)
{
	return intern_count(&l->variants) < limit ||
	       intern_find(&l->variants, key, VARIANT_BYTES) >= 0;
}

static int find_name(struct launch_ids *l, const char *name)
{
	int number = intern_count(&l->variants) < NAME_VARIANTS
			     ? intern_add_text(&l->names, name)
			     : intern_find(&l->names, name, strlen(name));

	return number >= 0 && vec_resize(&l->variants_of_name, intern_count(&l->names)) < 0
		       ? -ENOMEM
		       : number;
}

/*
 * Whole origins differ from layer to layer of a compiled model, and classes that thin add more
 * noise than they remove. So variants go by caller: the line, module, operator and shapes.
 */
static int add_caller(struct launch_ids *l, const char *text)
{
	struct origin origin = { 0 };
	struct buf packed = { 0 };
	int caller = origin_parse(&origin, text);

	if (caller == 0) {
		struct call_site parts = call_site_of(&origin);

		parts.marks &= ORIGIN_BACKWARD;
		parts.fused_from = NULL;
		call_site_pack(&packed, &parts);
		caller = packed.failed ? -ENOMEM : intern_add_text(&l->callers, buf_text(&packed));
	}
	origin_free(&origin);
	buf_free(&packed);
	if (caller < 0 || intern_add_text(&l->origins, text) < 0 ||
	    vec_push(&l->caller_of_origin, caller) < 0)
		return -ENOMEM;
	return caller + 1;
}

/* Returns the number of its caller plus 1, 0 for none, or -ENOMEM. */
static int find_caller(struct launch_ids *l, const char *origin)
{
	int known;

	if (!origin || !*origin)
		return 0;
	known = intern_find(&l->origins, origin, strlen(origin));
	if (known >= 0)
		return l->caller_of_origin.at[known] + 1;
	return l->caller_of_origin.n < LAUNCH_IDS_ORIGINS ? add_caller(l, origin) : 0;
}

/* Sets the key's caller and returns 1 if that variant is known or has room, else 0 or -ENOMEM. */
static int split_by_caller(struct launch_ids *l, const char *origin, struct launch_id_key *key)
{
	int caller = key->name < 0 ? 0 : find_caller(l, origin), variant;

	if (caller <= 0)
		return caller;
	key->caller = caller;
	if (has_room(l, key, 0))
		return 1;
	key->caller = 0;
	if (intern_count(&l->variants) >= LAUNCH_IDS_CALLER_VARIANTS)
		return 0;
	variant = intern_add(&l->split_variants, key, VARIANT_BYTES);
	if (variant < 0 || vec_resize(&l->callers_of_variant, intern_count(&l->split_variants)) < 0)
		return -ENOMEM;
	if (l->callers_of_variant.at[variant] == LAUNCH_IDS_CALLERS)
		return 0;
	l->callers_of_variant.at[variant]++;
	key->caller = caller;
	return 1;
}

/* Takes the finest variant that is known or has room: by caller, exact, by size class, by name, or
 * none. */
static int choose_variant(struct launch_ids *l, const struct shape_record *shape,
			  struct launch_id_key *key)
{
	int name = find_name(l, shape->name);
	bool is_rare = name >= 0 && l->variants_of_name.at[name] < FEW_VARIANTS;
	int split;

	if (name == -ENOMEM)
		return name;
	*key = (struct launch_id_key){
		.name = name,
		.kind = shape->kind,
		.blocks = shape_blocks(shape),
		.block_x = shape->block_x,
		.block_y = shape->block_y,
		.block_z = shape->block_z,
		.registers = shape->registers,
		.shared_bytes = shared_bytes(shape),
		.size_class = size_class_of(shape->bytes),
	};
	split = split_by_caller(l, shape->origin, key);
	if (split)
		return MIN(split, 0);
	if (has_room(l, key, is_rare ? RARE_NAME_VARIANTS : LAUNCH_IDS_EXACT_VARIANTS))
		return 0;
	if (name >= 0 && key->blocks > 0 && intern_add_text(&l->joined_names, shape->name) < 0)
		return -ENOMEM;
	*key = (struct launch_id_key){
		.name = name,
		.kind = shape->kind,
		.size_class = size_class_of(MAX(key->blocks, shape->bytes)),
	};
	if (has_room(l, key, SIZE_CLASS_VARIANTS))
		return 0;
	key->size_class = 0;
	if (has_room(l, key, NAME_VARIANTS))
		return 0;
	key->kind = launch_is_copy(shape->kind) ? shape->kind : LAUNCH_KERNEL;
	key->name = intern_add_text(&l->names, GROUPING_OTHERS);
	return key->name < 0 ? -ENOMEM : vec_resize(&l->variants_of_name, intern_count(&l->names));
}

/* Sets the key's site and marks, once its variant is set. */
static int choose_site(struct launch_ids *l, const struct origin_key *origin,
		       struct launch_id_key *key)
{
	key->marks = origin->marks;
	if (!*origin->site ||
	    intern_count(&l->variant_sites) - intern_count(&l->variants) < LAUNCH_IDS_SITES) {
		key->site = intern_add_text(&l->sites, origin->site);
	} else {
		key->site = intern_find(&l->sites, origin->site, strlen(origin->site));
		if (intern_find(&l->variant_sites, key, VARIANT_SITE_BYTES) < 0)
			key->site = intern_add_text(&l->sites, GROUPING_OTHERS);
	}
	return key->site < 0 ? -ENOMEM : 0;
}

/* Sets the key's group_key, once the rest of it is set. */
static int choose_group_key(struct launch_ids *l, const struct walk_item *launch,
			    const struct origin_key *origin, struct launch_id_key *key)
{
	size_t used = l->list.n - intern_count(&l->variant_sites);
	enum key_room room = used < LAUNCH_IDS_EXACT_KEYS ? KEY_ROOM_AMPLE
			     : used < LAUNCH_IDS_MAX_KEYS ? KEY_ROOM_SCARCE
							  : KEY_ROOM_NONE;
	struct buf text = { 0 };
	int rc = 0;

	buf_add_text(&text, origin->group);
	if (launch && l->by->key)
		l->by->key(&text, launch);
	if (l->by->is_numbered)
		rc = numbered_keys_admit(&l->numbered, &text, room);
	if (room != KEY_ROOM_NONE || !launch) {
		key->group_key = intern_add_text(&l->group_keys, buf_text(&text));
	} else {
		key->group_key = intern_find(&l->group_keys, buf_text(&text), text.n);
		if (intern_find(&l->keys, key, sizeof(*key)) < 0)
			key->group_key = intern_add_text(&l->group_keys, GROUPING_OTHERS);
	}
	if (text.failed || key->group_key < 0)
		rc = -ENOMEM;
	buf_free(&text);
	return rc;
}

void launch_ids_count_threads(struct timeline_launch *launch, const struct shape_record *shape)
{
	float blocks = (float)shape_blocks(shape);
	float block = (float)MAX(shape->block_x, 0) * (float)MAX(shape->block_y, 1) *
		      (float)MAX(shape->block_z, 1);

	launch->blocks = blocks;
	if (block > MAX_BLOCK_THREADS)
		return;
	launch->threads = blocks * block;
	launch->warps = blocks * ceilf(block / WARP_THREADS);
}

static int add_id(struct launch_ids *l, const struct launch_id_key *key,
		  const struct shape_record *shape)
{
	struct launch_id_key row = { .name = key->name, .kind = key->kind, .blocks = key->blocks };
	size_t known = intern_count(&l->variants);
	int row_number = intern_add(&l->rows, &row, sizeof(row));
	int variant = intern_add(&l->variants, key, VARIANT_BYTES);
	struct launch_id id = {
		.launch = {
			.name = (uint32_t)key->name,
			.row = (uint32_t)row_number,
			.variant = (uint32_t)variant,
			.group = (uint32_t)l->list.n,
		},
		.is_kernel = key->kind == LAUNCH_KERNEL,
	};

	if (id.is_kernel && key->block_x > 0)
		launch_ids_count_threads(&id.launch, shape);
	l->variants_of_name.at[key->name] += intern_count(&l->variants) > known;
	if (intern_add(&l->variant_sites, key, VARIANT_SITE_BYTES) < 0)
		return -ENOMEM;
	return row_number < 0 || variant < 0 ? -ENOMEM : vec_push(&l->list, id);
}

int launch_ids_find(struct launch_ids *l, const struct walk_item *launch, bool is_counted)
{
	enum grouping_kind by = l->by ? l->by->kind : GROUP_BY_KERNEL;
	const char *text = l->by && is_counted ? launch->shape->origin : NULL;
	const struct origin_key *origin =
		origin_keys_find(&l->origin_keys, l->by, text ? text : "");
	struct launch_id_key key;
	int number;

	if (!origin || choose_variant(l, launch->shape, &key) < 0 ||
	    choose_site(l, origin, &key) < 0 ||
	    (by == GROUP_BY_KEY &&
	     choose_group_key(l, is_counted ? launch : NULL, origin, &key) < 0))
		return -ENOMEM;
	key.pageable = launch->shape->source_memory == MEMORY_PAGEABLE ||
		       launch->shape->target_memory == MEMORY_PAGEABLE;
	if (by == GROUP_BY_RANK && is_counted)
		key.process = launch->process;
	number = intern_add(&l->keys, &key, sizeof(key));
	return number >= 0 && (size_t)number == l->list.n && add_id(l, &key, launch->shape) < 0
		       ? -ENOMEM
		       : number;
}

void launch_ids_free(struct launch_ids *l)
{
	intern_free(&l->names);
	intern_free(&l->group_keys);
	intern_free(&l->rows);
	intern_free(&l->variants);
	intern_free(&l->keys);
	intern_free(&l->origins);
	intern_free(&l->callers);
	vec_free(&l->caller_of_origin);
	intern_free(&l->split_variants);
	vec_free(&l->callers_of_variant);
	intern_free(&l->joined_names);
	intern_free(&l->sites);
	intern_free(&l->variant_sites);
	origin_keys_free(&l->origin_keys);
	numbered_keys_free(&l->numbered);
	vec_each (id, &l->list)
		tally_free(&id->exposure.tally);
	vec_free(&l->list);
	vec_free(&l->variants_of_name);
}
