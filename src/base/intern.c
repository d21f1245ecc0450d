#include "base/intern.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/macros.h"

#define FIRST_BLOCK_BYTES 1024
#define MAX_BLOCK_BYTES 65536
#define KEY_ALIGNMENT 8
#define SHORT_KEY_BYTES 16

struct intern_block {
	struct intern_block *next;
	size_t used, size;
	char bytes[];
};

/* Keys of a few numbers are looked up for each launch, and memcmp costs more than the rest. */
static inline bool are_equal(const char *a, const char *b, size_t size)
{
	if (size > SHORT_KEY_BYTES || size % sizeof(uint32_t))
		return memcmp(a, b, size) == 0;
	for (size_t i = 0; i < size; i += sizeof(uint32_t))
		if (memcmp(a + i, b + i, sizeof(uint32_t)) != 0)
			return false;
	return true;
}

/* The slot that holds the key, or the empty one where it belongs. Slots hold number + 1. */
static inline uint32_t *find_slot(const struct intern *set, const void *key, size_t size,
				  uint32_t hash)
{
	for (size_t i = hash;; i++) {
		uint32_t *slot = &set->slots[i & set->slot_mask];
		const struct intern_key *known;

		if (!*slot)
			return slot;
		known = &set->keys.at[*slot - 1];
		if (known->hash == hash && known->size == size &&
		    are_equal(known->bytes, key, size))
			return slot;
	}
}

static int grow_slots(struct intern *set)
{
	size_t count = set->slots ? 2 * (set->slot_mask + 1) : 16;
	uint32_t *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	for (size_t number = 0; number < set->keys.n; number++) {
		size_t i = set->keys.at[number].hash;

		while (slots[i & (count - 1)])
			i++;
		slots[i & (count - 1)] = (uint32_t)number + 1;
	}
	free(set->slots);
	set->slots = slots;
	set->slot_mask = count - 1;
	return 0;
}

static char *copy_key(struct intern *set, const void *key, size_t size)
{
	size_t needed = (size + KEY_ALIGNMENT) / KEY_ALIGNMENT * KEY_ALIGNMENT;
	struct intern_block *block = set->blocks;
	char *copy;

	if (!block || block->size - block->used < needed) {
		size_t usual = block ? MIN(2 * block->size, MAX_BLOCK_BYTES) : FIRST_BLOCK_BYTES;

		block = malloc(sizeof(*block) + MAX(needed, usual));
		if (!block)
			return NULL;
		*block = (struct intern_block){ .next = set->blocks, .size = MAX(needed, usual) };
		set->blocks = block;
	}
	copy = block->bytes + block->used;
	block->used += needed;
	if (size)
		memcpy(copy, key, size);
	copy[size] = '\0';
	return copy;
}

int intern_add(struct intern *set, const void *key, size_t size)
{
	struct intern_key added = { .size = (uint32_t)size };
	uint32_t *slot;

	if (size > INT_MAX || set->keys.n >= INT_MAX / 2)
		return -ENOMEM;
	if ((!set->slots || 2 * set->keys.n > set->slot_mask) && grow_slots(set) < 0)
		return -ENOMEM;
	added.hash = (uint32_t)XXH3_64bits(key, size);
	slot = find_slot(set, key, size, added.hash);
	if (!*slot) {
		added.bytes = copy_key(set, key, size);
		if (!added.bytes || vec_push(&set->keys, added) < 0)
			return -ENOMEM;
		set->bytes += size;
		*slot = (uint32_t)set->keys.n;
	}
	return (int)*slot - 1;
}

int intern_add_text(struct intern *set, const char *text)
{
	return intern_add(set, text, strlen(text));
}

int intern_find(const struct intern *set, const void *key, size_t size)
{
	uint32_t slot =
		set->slots ? *find_slot(set, key, size, (uint32_t)XXH3_64bits(key, size)) : 0;

	return slot ? (int)slot - 1 : -ENOENT;
}

const char *intern_text(struct intern *set, const char *text)
{
	int number = intern_add_text(set, text);

	return number < 0 ? NULL : intern_key(set, (size_t)number);
}

void intern_clear(struct intern *set)
{
	if (!set->blocks || set->blocks->next) {
		intern_free(set);
		return;
	}
	memset(set->slots, 0, (set->slot_mask + 1) * sizeof(*set->slots));
	set->blocks->used = set->keys.n = set->bytes = 0;
}

void intern_free(struct intern *set)
{
	while (set->blocks) {
		struct intern_block *next = set->blocks->next;

		free(set->blocks);
		set->blocks = next;
	}
	free(set->keys.at);
	free(set->slots);
	*set = (struct intern){ 0 };
}
