/* vec.h: growing arrays. A zeroed one is empty. Growth moves the items. */
#pragma once
#include <stddef.h>
#include <stdlib.h>

#define VEC(type)              \
	struct {               \
		type *at;      \
		size_t n, cap; \
	}

/* `at` is the address of the items pointer. Returns 0 or -ENOMEM, and then changes nothing. */
int vec_grow(void *at, size_t *cap, size_t wanted, size_t item_size);
int vec_set_length(void *at, size_t *n, size_t *cap, size_t wanted, size_t item_size);

#define vec_item_size(v) sizeof(__typeof__((v)->at[0]))

/* Each of these three yields 0 or -ENOMEM. vec_resize zeroes the items that it adds. */
#define vec_reserve(v, count) \
	((count) <= (v)->cap ? 0 : vec_grow(&(v)->at, &(v)->cap, (count), vec_item_size(v)))
#define vec_resize(v, count) vec_set_length(&(v)->at, &(v)->n, &(v)->cap, (count), vec_item_size(v))
#define vec_push(v, ...)                                 \
	__extension__({                                  \
		int grown_ = vec_reserve(v, (v)->n + 1); \
		if (grown_ == 0) {                       \
			(v)->at[(v)->n] = (__VA_ARGS__); \
			(v)->n++;                        \
		}                                        \
		grown_;                                  \
	})

#define vec_free(v) (free((v)->at), (v)->at = NULL, (v)->n = (v)->cap = 0)
#define vec_sort(v, compare) \
	((v)->n > 1 ? qsort((v)->at, (v)->n, vec_item_size(v), compare) : (void)0)

/* Declares `item`, a pointer to each element in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define vec_each(item, v) \
	for (__typeof__((v)->at[0]) *item = (v)->at; item && item < (v)->at + (v)->n; item++)
// NOLINTEND(bugprone-macro-parentheses)
