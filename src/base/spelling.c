#include "base/spelling.h"

#include <string.h>

#include "base/macros.h"

#define LONGEST_WORD 127
#define LETTERS_PER_MISTAKE 3
#define SHORTEST_FRAGMENT 3

static int fold(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A' + 'a';
	return c == '_' ? '-' : c;
}

bool spelling_equal(const char *a, size_t a_size, const char *b, size_t b_size)
{
	if (a_size != b_size)
		return false;
	for (size_t i = 0; i < a_size; i++) {
		if (fold(a[i]) != fold(b[i]))
			return false;
	}
	return true;
}

/* A mistake is a letter added, left out, replaced, or swapped with its neighbour. */
static size_t count_mistakes(const char *a, size_t a_size, const char *b, size_t b_size)
{
	size_t rows[3][LONGEST_WORD + 1] = { 0 };

	for (size_t j = 0; j <= b_size; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_size; i++) {
		const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
		size_t *row = rows[i % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_size; j++) {
			size_t replace = above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
			size_t add_or_drop = MIN(above[j], row[j - 1]) + 1;

			row[j] = MIN(replace, add_or_drop);
			if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
			    fold(a[i - 2]) == fold(b[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_size % 3][b_size];
}

static bool starts_the_other(const char *a, size_t a_size, const char *b, size_t b_size)
{
	size_t shared = MIN(a_size, b_size);

	return shared >= SHORTEST_FRAGMENT && spelling_equal(a, shared, b, shared);
}

void spelling_offer(struct spelling *s, const char *word)
{
	size_t typed_size = strlen(s->typed), size = strlen(word), distance;

	if (typed_size > LONGEST_WORD || size > LONGEST_WORD)
		return;
	distance = count_mistakes(s->typed, typed_size, word, size);
	if (distance * LETTERS_PER_MISTAKE > MAX(typed_size, size) &&
	    !starts_the_other(s->typed, typed_size, word, size))
		return;
	if (!s->nearest || distance < s->distance) {
		s->nearest = word;
		s->distance = distance;
	}
}
