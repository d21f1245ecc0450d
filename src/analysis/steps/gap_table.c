#include "analysis/steps/gap_table.h"

#include <errno.h>

#include "base/macros.h"

#define MAX_KINDS 20000
#define FIRST_BIN_NS 4000
#define SHORT_NS 1000000 /* a full table takes no new kind of shorter gaps */

static int64_t length_ns(const struct idle_gap *gap)
{
	return gap->end_ns - gap->start_ns;
}

static void add(struct gap_sum *sum, struct gap_sum more)
{
	sum->count += more.count;
	sum->ns += more.ns;
}

/* Returns its number, -ENOENT if the table is full, or -ENOMEM. */
static int find_kind(struct gap_table *t, const struct idle_gap *gap)
{
	const int key[2] = { gap->before, gap->after };
	size_t name = (size_t)gap->before;
	int number;

	if (name >= t->recent.n && vec_resize(&t->recent, name + 1) < 0)
		return -ENOMEM;
	number = t->recent.at[name] - 1;
	if (number >= 0 && t->kinds.at[number].longest.after == gap->after)
		return number;
	number = t->kinds.n < (length_ns(gap) < SHORT_NS ? MAX_KINDS : 2 * MAX_KINDS)
			 ? intern_add(&t->keys, key, sizeof(key))
			 : intern_find(&t->keys, key, sizeof(key));
	t->recent.at[name] = MAX(number + 1, 0);
	return number;
}

int gap_table_add(struct gap_table *t, const struct idle_gap *gap)
{
	const struct gap_sum one = { 1, length_ns(gap) };
	int number = find_kind(t, gap);
	struct gap_kind_sums *kind;
	size_t bin = 0;

	if (number == -ENOENT)
		return 0;
	if (number < 0 || ((size_t)number == t->kinds.n && vec_resize(&t->kinds, t->kinds.n + 1)))
		return -ENOMEM;
	kind = &t->kinds.at[number];
	while (bin + 1 < GAP_TABLE_BINS && one.ns >> (2 * bin) >= FIRST_BIN_NS)
		bin++;
	add(&kind->all, one);
	add(&kind->bins[bin], one);
	if (one.ns > length_ns(&kind->longest))
		kind->longest = *gap;
	if (!t->lists || t->listed.n == GAP_TABLE_LISTED)
		return 0;
	return vec_push(&t->listed, (struct listed_gap){ gap->start_ns, gap->end_ns,
							 gap->correlation, (size_t)number });
}

static int by_time(const void *left, const void *right)
{
	const struct gap_kind_sums *a = left, *b = right;

	return a->all.ns != b->all.ns ? COMPARE(b->all.ns, a->all.ns)
				      : COMPARE(a->longest.start_ns, b->longest.start_ns);
}

int gap_table_finish(struct gap_table *t, size_t most)
{
	size_t *places = calloc(t->kinds.n + 1, sizeof(*places)); /* from 1, by number */
	size_t kept = 0;

	if (!places)
		return -ENOMEM;
	vec_sort(&t->kinds, by_time);
	t->kinds.n = MIN(t->kinds.n, most);
	for (size_t i = 0; i < t->kinds.n; i++) {
		const int key[2] = { t->kinds.at[i].longest.before, t->kinds.at[i].longest.after };

		places[intern_find(&t->keys, key, sizeof(key))] = i + 1;
	}
	vec_each (gap, &t->listed) {
		size_t place = places[gap->kind];

		gap->kind = place - 1;
		if (place)
			t->listed.at[kept++] = *gap;
	}
	t->listed.n = kept;
	free(places);
	return 0;
}

void gap_table_free(struct gap_table *t)
{
	vec_free(&t->kinds);
	vec_free(&t->listed);
	vec_free(&t->recent);
	intern_free(&t->keys);
}

/* From the longest down to those that make up nine tenths of the time, and one bin further. */
struct gap_sum gap_table_main(const struct gap_kind_sums *kind)
{
	struct gap_sum main = { 0 };

	for (size_t bin = GAP_TABLE_BINS; bin > 0; bin--) {
		bool is_enough = main.ns >= kind->all.ns - kind->all.ns / 10;

		add(&main, kind->bins[bin - 1]);
		if (is_enough)
			break;
	}
	return main;
}

size_t gap_table_seek(const struct gap_table *t, int64_t time_ns)
{
	size_t first = 0, end = t->listed.n;

	while (first < end) {
		size_t middle = first + (end - first) / 2;

		if (t->listed.at[middle].end_ns <= time_ns)
			first = middle + 1;
		else
			end = middle;
	}
	return first;
}
