#include "base/vec.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"

int vec_grow(void *at, size_t *cap, size_t wanted, size_t item_size)
{
	size_t count = MAX(MAX(wanted, *cap + *cap / 2), 4);
	void *items;

	if (wanted <= *cap)
		return 0;
	memcpy(&items, at, sizeof(items));
	items = reallocarray(items, count, item_size);
	if (!items)
		return -ENOMEM;
	memcpy(at, &items, sizeof(items));
	*cap = count;
	return 0;
}

int vec_set_length(void *at, size_t *n, size_t *cap, size_t wanted, size_t item_size)
{
	char *items;

	if (vec_grow(at, cap, wanted, item_size) < 0)
		return -ENOMEM;
	memcpy(&items, at, sizeof(items));
	if (wanted > *n)
		memset(items + *n * item_size, 0, (wanted - *n) * item_size);
	*n = wanted;
	return 0;
}
