#include "agent/pytorch/entry_points.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/vec.h"

#define PREFIX "_ZN2at4_ops"
#define METHOD "4callE"

struct entry_point {
	uintptr_t start, end;
};

/* DT_GNU_HASH. Its Bloom filter is followed by the buckets, and then by a hash for each symbol. */
struct hash_table {
	uint32_t buckets, first_symbol, filter_words, filter_shift;
	ElfW(Addr) filter[];
};

static VEC(struct entry_point) entry_points; /* sorted */

static const void *find_table(const struct link_map *library, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
		uintptr_t address = entry->d_un.d_ptr;

		/* The loader has relocated it, unless the section is read-only. */
		if (address < library->l_addr)
			address += library->l_addr;
		if (entry->d_tag == tag)
			return (const void *)address; // NOLINT(performance-no-int-to-ptr)
	}
	return NULL;
}

/* A bucket holds the first symbol of its chain, whose last hash is odd. */
static size_t count_symbols(const struct hash_table *table)
{
	const uint32_t *buckets = (const void *)(table->filter + table->filter_words);
	const uint32_t *hashes = buckets + table->buckets;
	size_t last = 0;

	for (size_t i = 0; i < table->buckets; i++)
		last = MAX(last, buckets[i]);
	if (!last)
		return 0;
	while (!(hashes[last - table->first_symbol] & 1))
		last++;
	return last + 1;
}

static bool is_entry_point(const char *symbol)
{
	size_t length;
	char *name;

	if (strncmp(symbol, PREFIX, strlen(PREFIX)) != 0)
		return false;
	length = strtoul(symbol + strlen(PREFIX), &name, 10);
	return strnlen(name, length) == length &&
	       strncmp(name + length, METHOD, strlen(METHOD)) == 0;
}

/* Those that overlap are equal. */
static int compare_entry_points(const void *left, const void *right)
{
	const struct entry_point *a = left, *b = right;

	return (a->start >= b->end) - (b->start >= a->end);
}

bool entry_points_load(void *library)
{
	const struct hash_table *table;
	const ElfW(Sym) * symbols;
	struct link_map *map;
	const char *names;

	if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
		return false;
	table = find_table(map, DT_GNU_HASH);
	symbols = find_table(map, DT_SYMTAB);
	names = find_table(map, DT_STRTAB);
	if (!table || !symbols || !names)
		return false;
	for (size_t i = table->first_symbol, count = count_symbols(table); i < count; i++) {
		uintptr_t start = map->l_addr + symbols[i].st_value;
		struct entry_point entry = { start, start + symbols[i].st_size };

		if (symbols[i].st_size && is_entry_point(names + symbols[i].st_name) &&
		    vec_push(&entry_points, entry) < 0)
			return false;
	}
	vec_sort(&entry_points, compare_entry_points);
	return entry_points.n;
}

uintptr_t entry_points_find(uintptr_t address)
{
	const struct entry_point wanted = { address, address + 1 };
	const struct entry_point *found = bsearch(&wanted, entry_points.at, entry_points.n,
						  sizeof(wanted), compare_entry_points);

	return found ? found->start : 0;
}
