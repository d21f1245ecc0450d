/*
 * binned_figures.c: what the page's kernel table is summed from when a stretch of time is chosen. A
 * cell holds the figures of one launch, or of a kernel's launches that start in one bin.
 */
#include <math.h>

#include "base/error.h"
#include "job/walk_item.h"
#include "metrics/metrics.h"
#include "output/common/columns.h"
#include "output/html/page.h"
#include "output/json/json.h"
#include "report/each_launch.h"
#include "report/per_gpu/launch_sums.h"

#define MAX_CELLS 100000
#define MAX_BINS 4000
#define CELLS_AT_ONCE 10000

/* A mean over time, so that GPUs add up. */
struct mean {
	double sum, doubt, weight; /* `doubt` sums how far each figure may be off */
};

struct cell {
	int64_t launches, time_ns;
	enum quality quality; /* the worst that was sampled */
	struct mean *means;   /* one for each column */
};

struct cell_builder {
	const struct html *page;
	int columns[DEFAULT_COLUMNS_MAX], weights[DEFAULT_COLUMNS_MAX]; /* metrics */
	size_t column_count, rows;
	int64_t bin_ns;
	VEC(struct cell) cells; /* by bin, then row */
	VEC(struct mean) means; /* of all the cells */
	struct buf bytes;
	int64_t count;
};

static void add_figures(const struct cell_builder *w, struct cell *cell,
			const struct summary_row *row)
{
	const struct summary *s = w->page->summary;

	cell->launches += row->tally.launches;
	cell->time_ns += row->tally.time_ns;
	for (size_t i = 0; i < w->column_count; i++) {
		struct figure f = summary_figure(s, row, w->columns[i]);
		double weight = (double)row->tally.time_ns;

		if (w->weights[i] != JOB_NONE)
			weight *= summary_figure(s, row, w->weights[i]).value;
		if (isnan(f.value) || !(weight > 0))
			continue;
		cell->means[i].sum += f.value * weight;
		cell->means[i].doubt += fmax(f.high - f.value, f.value - f.low) * weight;
		cell->means[i].weight += weight;
		if (f.quality < QUALITY_UNSAMPLED)
			cell->quality = MAX(cell->quality, f.quality);
	}
}

static void write_cell(struct cell_builder *w, const struct cell *cell, size_t row, int64_t when)
{
	buf_add_varint(&w->bytes, (uint64_t)when);
	buf_add_varint(&w->bytes, row);
	buf_add_varint(&w->bytes, (uint64_t)cell->launches);
	buf_add_varint(&w->bytes, (uint64_t)cell->time_ns);
	buf_add_varint(&w->bytes, cell->quality);
	for (size_t i = 0; i < w->column_count; i++) {
		const struct mean *mean = &cell->means[i];

		html_add_level(&w->bytes, mean->weight > 0 ? mean->sum / mean->weight : NAN);
		html_add_coarse_level(&w->bytes, mean->weight > 0 ? mean->doubt / mean->weight : 0);
	}
	w->count++;
}

static int row_of(void *builder, const struct shape_record *shape)
{
	const struct cell_builder *w = builder;

	return html_find_row(w->page, shape->kind, shape->name, shape_blocks(shape));
}

static int add_share(void *builder, const struct share *share, struct error *err)
{
	struct cell_builder *w = builder;
	struct mean means[DEFAULT_COLUMNS_MAX] = { 0 };
	struct cell cell = { .means = means };
	int64_t running_ns = share->start_ns + share->row->tally.waits.waiting_ns;
	int row = row_of(w, share->shape);

	(void)err;
	if (row < 0)
		return 0;
	add_figures(w, &cell, share->row);
	write_cell(w, &cell, (size_t)row, html_time_ns(w->page, running_ns));
	return 0;
}

static int add_sum(void *builder, const struct launch_sum *sum, struct error *err)
{
	struct cell_builder *w = builder;
	struct summary_row row = *w->page->rows.at[sum->key].row;

	(void)err;
	row.gpu = sum->gpu;
	row.mixed_gpus = false;
	row.tally = *sum->tally;
	add_figures(w, &w->cells.at[sum->bin * w->rows + (size_t)sum->key], &row);
	return 0;
}

static int write_cells(struct cell_builder *w, struct error *err)
{
	const struct summary *s = w->page->summary;
	size_t bins = MIN(MAX_CELLS / w->rows, MAX_BINS);
	struct launch_sums_request request = {
		.key_of = row_of,
		.bin_ns = html_bin_ns(w->page, bins),
		.bins_at_once = MIN(CELLS_AT_ONCE / w->rows, bins),
		.visit = add_sum,
		.context = w,
		.is_concurrent = true,
	};
	int rc;

	if (s->all.tally.launches <= MAX_CELLS)
		return each_launch(s, add_share, w, err);
	w->bin_ns = request.bin_ns;
	if (vec_resize(&w->cells, bins * w->rows) < 0 ||
	    vec_resize(&w->means, w->cells.n * w->column_count + 1) < 0)
		return error_no_memory(err);
	for (size_t i = 0; i < w->cells.n; i++)
		w->cells.at[i].means = &w->means.at[i * w->column_count];
	rc = launch_sums_visit(s, &request, err);
	for (size_t bin = 0; bin < bins; bin++)
		for (size_t row = 0; row < w->rows; row++)
			if (w->cells.at[bin * w->rows + row].launches)
				write_cell(w, &w->cells.at[bin * w->rows + row], row, (int64_t)bin);
	return rc;
}

int html_add_cells(json_t *data, const struct html *p, struct error *err)
{
	struct cell_builder w = { .page = p, .rows = p->rows.n };
	json_t *columns = json_array(), *cells;
	int rc;

	default_columns_each (column, IN_HTML) {
		int metric = summary_find_metric(p->summary, column->metric);

		if (metric == JOB_NONE ||
		    isnan(summary_figure(p->summary, &p->summary->all, metric).value))
			continue;
		w.columns[w.column_count] = metric;
		w.weights[w.column_count++] = html_weight_of(p, metric);
		json_push(&columns, json_integer(metric));
	}
	rc = w.rows ? write_cells(&w, err) : 0;
	cells = json_pack("{sI so sI so}", "binNs", (json_int_t)w.bin_ns, "metrics", columns,
			  "count", (json_int_t)w.count, "bytes", html_base64(&w.bytes));
	if (json_object_set_new(data, "cells", cells) < 0 && rc == 0)
		rc = error_no_memory(err);
	vec_free(&w.cells);
	vec_free(&w.means);
	buf_free(&w.bytes);
	return rc;
}
