/* gap_table.h: idle gaps, summed by the names of the launches around them. Zeroed is empty. */
#pragma once
#include <stdbool.h>

#include "base/intern.h"

#define GAP_TABLE_BINS 12	   /* of lengths, each four times as wide as the last */
#define GAP_TABLE_LISTED (1 << 18) /* single gaps */

struct idle_gap {
	int64_t start_ns, end_ns;
	int64_t correlation; /* of the launch that ended it */
	int before, after;   /* names */
	int before_row, after_row;
};

struct gap_sum {
	int64_t count, ns;
};

struct gap_kind_sums {
	struct gap_sum all, bins[GAP_TABLE_BINS];
	struct idle_gap longest;
};

struct listed_gap {
	int64_t start_ns, end_ns, correlation;
	size_t kind; /* its place in `kinds` */
};

struct gap_table {
	bool lists; /* the caller's choice */
	VEC(struct gap_kind_sums) kinds;
	VEC(struct listed_gap) listed; /* the first ones, in order */
	struct intern keys;
	VEC(int) recent; /* for each name, the kind of the last gap after it, plus 1 */
};

/* In order of start. 0 or -ENOMEM. */
int gap_table_add(struct gap_table *t, const struct idle_gap *gap);

/* Keeps only the `most` kinds with the most time, in that order, and their gaps. 0 or -ENOMEM. */
int gap_table_finish(struct gap_table *t, size_t most);
void gap_table_free(struct gap_table *t);

/* Leaves out the gaps that are far shorter than those which take most of the time. */
struct gap_sum gap_table_main(const struct gap_kind_sums *kind);

/* The place of the first listed gap that ends after this time, or their number. */
size_t gap_table_seek(const struct gap_table *t, int64_t time_ns);
