/* spelling.h: finds the word that was meant. Case is ignored, and '-' equals '_'. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Start with `{ .typed = word }`, offer every right word, then read `nearest`. */
struct spelling {
	const char *typed;
	const char *nearest; /* one of the offered pointers, or NULL when none is close */
	size_t distance;
};

/* Of two words that are equally near, the one offered first stays. */
void spelling_offer(struct spelling *s, const char *word);

bool spelling_equal(const char *a, size_t a_size, const char *b, size_t b_size);
