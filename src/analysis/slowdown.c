/*
 * slowdown.c: how much each partner slows a class, from durations alone. Every launch does one
 * unit of work, so 1 = pace x (duration - the sum over partners of loss x time beside it).
 */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "analysis/dense.h"
#include "analysis/model.h"
#include "base/macros.h"

#define PARTNER_SHARE 0.02 /* of the class's time, for a row to get terms of its own */
#define PARTNER_MIN_LAUNCHES 8.0
#define RIDGE 1e-4	     /* pulls a loss that the durations do not settle toward none */
#define RIDGE_LAUNCHES 100.0 /* and harder when there are fewer launches than this */
#define MAX_LOSS 0.95
#define SIZE (1 + MAX_PARTNERS)

struct candidate {
	uint32_t row;
	double ns;
};

/* Means over launches, of x = (duration, -time beside each partner) / mean duration. */
struct moments {
	double x[SIZE], xx[SIZE][SIZE];
};

/* How many launches each of the bin's encounters stands for. */
static double weight_of(const struct survey_bin *bin)
{
	return bin->met / (double)bin->encounters.n;
}

static int longest_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->ns, a->ns);
}

static int choose_partners(struct launch_class *c, const struct survey_bin *bins, size_t n_bins)
{
	double least_ns = PARTNER_SHARE * c->ns * c->launches, others_ns = 0;
	VEC(struct candidate) rows = { 0 };
	struct intern places = { 0 };
	int rc = 0;

	for (const struct survey_bin *bin = bins; bin < bins + n_bins; bin++) {
		vec_each (e, &bin->encounters) {
			others_ns += weight_of(bin) * e->others_ns;
			for (int i = 0; i < NOTED_ROWS && e->row[i] != NO_ROW && rc >= 0; i++) {
				rc = intern_add(&places, &e->row[i], sizeof(e->row[i]));
				if (rc >= 0 && (size_t)rc == rows.n &&
				    vec_push(&rows, (struct candidate){ e->row[i], 0 }) < 0)
					rc = -ENOMEM;
				if (rc >= 0)
					rows.at[rc].ns += weight_of(bin) * e->row_ns[i];
			}
		}
	}
	vec_sort(&rows, longest_first);
	vec_each (r, &rows) {
		if (r->ns >= least_ns && c->n_partners < MAX_PARTNERS - 1)
			c->partners[c->n_partners++].row = r->row;
		else
			others_ns += r->ns;
	}
	if (others_ns >= least_ns)
		c->partners[c->n_partners++].row = NO_ROW;
	vec_free(&rows);
	intern_free(&places);
	return MIN(rc, 0);
}

static void add_moments(struct moments *m, const double *x, double weight)
{
	for (int i = 0; i < SIZE; i++) {
		m->x[i] += weight * x[i];
		for (int j = 0; j < SIZE; j++)
			m->xx[i][j] += weight * x[i] * x[j];
	}
}

static void add_bin(struct moments *m, const struct launch_class *c, const struct survey_bin *bin)
{
	m->x[0] += (bin->ns - bin->met_ns) / c->ns / c->launches;
	m->xx[0][0] += bin->lone_squares / c->ns / c->ns / c->launches;
	vec_each (e, &bin->encounters) {
		double x[SIZE] = { e->ns / c->ns };

		for (int i = 0; i <= NOTED_ROWS; i++) {
			int p = class_partner(c, i < NOTED_ROWS ? e->row[i] : NO_ROW);

			if (p >= 0)
				x[1 + p] -= (i < NOTED_ROWS ? e->row_ns[i] : e->others_ns) / c->ns;
		}
		add_moments(m, x, weight_of(bin) / c->launches);
	}
}

/* Solves the ridged normal equations for the right side `z`, in place, without the `dropped`. */
static void solve(const struct moments *m, double ridge, unsigned dropped, double *z)
{
	double a[SIZE * SIZE];

	for (int i = 0; i < SIZE; i++)
		for (int j = 0; j < SIZE; j++)
			a[i * SIZE + j] = (dropped >> i | dropped >> j) & 1
						  ? 0
						  : m->xx[i][j] + (i == j && i > 0 ? ridge : 0);
	dense_solve(a, z, SIZE);
}

/* No partner speeds a launch up: drop the one that seems to most, until none does. */
static void solve_losses(const struct moments *m, double ridge, double *z)
{
	for (unsigned dropped = 0;;) {
		int worst = 1;

		memcpy(z, m->x, sizeof(m->x));
		solve(m, ridge, dropped, z);
		for (int i = 2; i < SIZE; i++)
			worst = z[i] < z[worst] ? i : worst;
		if (!(z[worst] < 0))
			return;
		dropped |= 1U << worst;
	}
}

int slowdown_fit(struct launch_class *c, const struct survey_bin *bins, size_t n_bins)
{
	double ridge = RIDGE * (1 + RIDGE_LAUNCHES / c->launches), z[SIZE], kept[SIZE] = { 1 };
	double mean = 0, square = 0;
	struct moments m = { 0 };

	if (c->launches >= PARTNER_MIN_LAUNCHES && choose_partners(c, bins, n_bins) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < n_bins; i++)
		add_bin(&m, c, &bins[i]);
	solve_losses(&m, ridge, z);
	for (int p = 0; p < c->n_partners; p++) {
		double unit[SIZE] = { 0 };

		unit[1 + p] = 1;
		solve(&m, ridge, 0, unit);
		kept[1 + p] = z[0] > 0 ? fmin(z[1 + p] / z[0], MAX_LOSS) : 0;
		c->partners[p].loss = (float)kept[1 + p];
		c->partners[p].share = (float)-m.x[1 + p];
		c->partners[p].doubt = (float)sqrt(fmax(ridge * unit[1 + p], 0));
	}
	for (int i = 0; i < SIZE; i++) {
		mean += kept[i] * m.x[i];
		for (int j = 0; j < SIZE; j++)
			square += kept[i] * m.xx[i][j] * kept[j];
	}
	mean = fmax(mean, 1 - MAX_LOSS);
	c->alone_ns = (float)(mean * c->ns);
	c->spread = (float)(sqrt(fmax(square - mean * mean, 0)) / mean);
	return 0;
}
