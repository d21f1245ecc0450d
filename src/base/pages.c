#include "base/pages.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_zero(const char *bytes, size_t count)
{
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
}

void pages_release_zeros(void *start, size_t bytes)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *base = start;

	for (size_t at = -(uintptr_t)start % page; at + page <= bytes; at += page) {
		size_t first = at;

		while (at + page <= bytes && is_zero(base + at, page))
			at += page;
		if (at > first)
			madvise(base + first, at - first, MADV_DONTNEED);
	}
}
