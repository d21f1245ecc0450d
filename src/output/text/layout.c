/* layout.c: wrapping, numbers, and the table of figures that every section uses. */
#include "output/text/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "analysis/common/duration_modes.h"
#include "output/common/escape.h"
#include "output/stalls/text.h"
#include "output/text/labels.h"
#include "output/text/sites.h"
#include "report/findings/wording.h"
#include "report/stalls/stalls.h"
#include "report/summary/by_name.h"
#include "report/summary/row_quality.h"

#define TIME_COLUMNS 23 /* launches, time and share */
#define FIGURE_COLUMNS 7
#define MAX_WRAPPED_BYTES 4000
#define NOTABLE_WAITING 0.1 /* of the running time */
#define NAME_IN_SENTENCE_COLUMNS 60
#define MOST_NAME_COLUMNS 240
#define GROUP_NAME_COLUMNS 60

/* The last space from which a line may wrap, or NULL. A size stays with its unit. */
static const char *last_break(const char *at, const char *end)
{
	const char *space = memrchr(at, ' ', (size_t)(end + 1 - at));

	if (space && space > at && isdigit((unsigned char)space[-1]) && space[1] && space[2] == 'B')
		return memrchr(at, ' ', (size_t)(space - at));
	return space;
}

void term_wrap(struct buf *out, const char *lead, const char *text)
{
	size_t indent = escape_width(lead);
	struct buf safe = { 0 };
	const char *at;

	escape_fit(&safe, text, MAX_WRAPPED_BYTES);
	at = buf_text(&safe);
	buf_add_text(out, lead);
	for (;;) {
		const char *end = escape_skip(at, TERM_COLUMNS - indent);
		const char *space = *end ? last_break(at, end) : NULL;

		end = space && space > at ? space : end;
		buf_add(out, at, (size_t)(end - at));
		buf_add_char(out, '\n');
		at = end + strspn(end, " ");
		if (!*at)
			break;
		buf_printf(out, "%*s", (int)indent, "");
	}
	out->failed |= safe.failed;
	buf_free(&safe);
}

void term_say(struct buf *out, const char *lead, const char *format, ...)
{
	char text[MAX_WRAPPED_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	term_wrap(out, lead, text);
}

struct units_text term_count(int64_t count)
{
	return wording_count(count);
}

struct units_text term_value(double value, const char *unit)
{
	struct units_text out, number = units_count(value);

	if (!isfinite(value))
		return number;
	if (strcmp(unit, "B/s") == 0)
		return units_rate(value);
	if (strcmp(unit, "B") == 0 || strcmp(unit, "bytes") == 0)
		return units_bytes(value);
	if (strcmp(unit, "ns") == 0)
		return units_time(value);
	if (strcmp(unit, "%") == 0)
		snprintf(out.text, sizeof(out.text), "%.1f%%", value);
	else if (strcmp(unit, "MHz") == 0 || strcmp(unit, "W") == 0)
		snprintf(out.text, sizeof(out.text), "%.0f %s", value, unit);
	else
		snprintf(out.text, sizeof(out.text), "%.16s%s%.12s", number.text,
			 *unit && !(strchr(number.text, ' ') && *unit == 'F') ? " " : "", unit);
	return out;
}

void term_name(struct buf *out, const struct view *view, const char *name, int64_t blocks)
{
	struct labels labels = { 0 };

	labels_add(&labels, name);
	labels_settle(&labels, view, NAME_IN_SENTENCE_COLUMNS);
	buf_add_text(out, labels_text(&labels, name));
	if (blocks > 0)
		buf_printf(out, " (%s block%s)", term_count(blocks).text, term_plural(blocks));
	out->failed |= labels.failed;
	labels_free(&labels);
}

size_t term_limit(const struct term *p, size_t count)
{
	return p->view->top > 0 ? MIN(count, (size_t)p->view->top) : count;
}

static void offer_columns(struct term *p, enum column_output set)
{
	default_columns_each (column, set) {
		int metric = summary_find_metric(p->s, column->metric);

		if (p->n_columns == TERM_MAX_FIGURES)
			return;
		/* A share of the peak is known only with the device, so it may be missing
		 * throughout. */
		if (metric != JOB_NONE && (!isnan(summary_device_value(p->s, JOB_NONE, metric)) ||
					   !isnan(summary_device_value(p->s, 0, metric))))
			p->columns[p->n_columns++] = *column;
	}
}

static void choose_figures(struct term *p)
{
	offer_columns(p, IN_TERM_PM);
	if (p->s->metrics.n > 0 && p->s->metrics.at[0].source == SOURCE_PM &&
	    p->s->totals.at[0].covered_ns > 0)
		return;
	if (p->n_columns == 0)
		offer_columns(p, IN_TERM_GPM);
	if (p->n_columns == 0)
		offer_columns(p, IN_TERM_NVML);
}

static size_t name_columns(const struct term *p)
{
	return TERM_COLUMNS + p->extra_columns - TIME_COLUMNS - p->n_columns * FIGURE_COLUMNS;
}

/* Of the kernels that are likely to be shown. Rows of one name may be joined, so it looks further.
 */
static size_t widest_name(const struct term *p)
{
	const struct summary_rows *rows = &p->s->kernels;
	size_t widest = p->s->request.by->kind == GROUP_BY_KEY ? GROUP_NAME_COLUMNS : 0;
	struct labels labels = { 0 };

	for (size_t i = 0;
	     i < rows->list.n && intern_count(&labels.names) < 2 * term_limit(p, rows->list.n); i++)
		labels_add(&labels, rows->list.at[i].name);
	labels_settle(&labels, p->view, MOST_NAME_COLUMNS);
	vec_each (text, &labels.texts)
		widest = MAX(widest, escape_width(buf_text(text)));
	labels_free(&labels);
	return widest;
}

void term_choose_columns(struct term *p)
{
	choose_figures(p);
	if (p->view->columns > TERM_COLUMNS)
		p->extra_columns = MIN(p->view->columns - TERM_COLUMNS,
				       MAX(widest_name(p), name_columns(p)) - name_columns(p));
}

void term_end_line(struct buf *out)
{
	while (out->n > 0 && out->at[out->n - 1] == ' ')
		out->n--;
	buf_add_char(out, '\n');
}

void term_heading(struct term *p, const char *title)
{
	buf_printf(p->out, "\n%*s", (int)(name_columns(p) + TIME_COLUMNS), "");
	for (size_t i = 0; i < p->n_columns; i++)
		buf_printf(p->out, "%*s ", FIGURE_COLUMNS - 1, p->columns[i].title);
	term_end_line(p->out);
	if (p->n_columns == 0 && p->out->n > 0)
		p->out->n--;
	escape_cell(p->out, title, name_columns(p));
	buf_printf(p->out, "%9s%8s%6s", "Launches", "Time", "Share");
	for (size_t i = 0; i < p->n_columns; i++)
		buf_printf(p->out, "%*s ", FIGURE_COLUMNS - 1, p->columns[i].unit);
	term_end_line(p->out);
	for (size_t i = 0; i < TERM_COLUMNS + p->extra_columns; i++)
		buf_add_text(p->out, p->view->terminal ? "\u2500" : "-");
	term_end_line(p->out);
}

/* At most five characters, so that columns never touch. */
static struct units_text short_number(double value, bool round_up)
{
	struct units_text out = { "-" };

	if (value >= 1e8)
		snprintf(out.text, sizeof(out.text), "huge");
	else if (value >= 99999)
		snprintf(out.text, sizeof(out.text), "%.0fk", fmin(value / 1000, 9999));
	else if (value >= 9.9 || (value >= 0 && value < 0.005))
		snprintf(out.text, sizeof(out.text), "%.0f",
			 round_up && value > 1 ? ceil(value) : value);
	else if (value >= 0)
		snprintf(out.text, sizeof(out.text), "%.1f",
			 round_up ? ceil(value * 10) / 10 : value);
	return out;
}

/* The first of the figure's caveats. Those on time slices and waiting stand by the time. */
static char mark_of(struct term *p, unsigned caveats)
{
	for (size_t i = 0; i < CAVEAT_KINDS; i++) {
		if (caveats & caveat_words[i].caveat) {
			p->caveats |= caveat_words[i].caveat;
			return caveat_words[i].mark;
		}
	}
	return ' ';
}

/* An interval that holds every possible value says nothing, and neither does its figure. */
static bool says_nothing(const struct figure *f, const struct default_column *column)
{
	double half = fmax(f->high - f->value, f->value - f->low) * column->scale;

	return (figure_is_bound(*f) ? f->high * column->scale : half) >=
	       (strchr(column->unit, '%') ? 99 : 9999);
}

static struct units_text value_text(struct term *p, const struct figure *f,
				    const struct default_column *column)
{
	struct units_text out = { "?" };

	if (says_nothing(f, column)) {
		p->has_unknowns = true;
	} else if (figure_is_bound(*f)) {
		p->has_bounds = true;
		snprintf(out.text, sizeof(out.text), "<%.5s",
			 short_number(fmax(f->high * column->scale, 0.1), true).text);
	} else {
		out = short_number(f->value * column->scale, false);
	}
	return out;
}

static void add_interval(struct term *p, const struct figure *f,
			 const struct default_column *column)
{
	double half = fmax(f->high - f->value, f->value - f->low) * column->scale;
	const char *sign = p->view->terminal ? "\u00b1" : "+-";
	char text[48] = "";

	if (f->quality == QUALITY_DEVICE)
		snprintf(text, sizeof(text), "device");
	else if (isfinite(half) && !says_nothing(f, column) && !figure_is_bound(*f))
		snprintf(text, sizeof(text), "%s%s", sign, short_number(half, true).text);
	buf_printf(p->out, "%*s%s ", (int)(FIGURE_COLUMNS - 1 - escape_width(text)), "", text);
}

/* The worst among the figures that are the row's own; else whatever the others are. */
static enum quality quality_of(struct term *p, const struct figure *figures)
{
	enum quality own = QUALITY_UNSAMPLED, other = QUALITY_UNSAMPLED;

	for (size_t i = 0; i < p->n_columns; i++) {
		enum quality quality = figures[i].quality;

		if (quality == QUALITY_DEVICE)
			other = quality;
		else if (quality != QUALITY_UNSAMPLED)
			own = own == QUALITY_UNSAMPLED ? quality : summary_worse(own, quality);
	}
	if (other == QUALITY_DEVICE)
		p->qualities |= 1U << other;
	return own == QUALITY_UNSAMPLED ? other : own;
}

static void add_first_line(struct term *p, const char *title, const struct summary_row *row,
			   int64_t whole_ns, const struct figure *figures)
{
	const struct tally *t = &row->tally;
	double share = whole_ns > 0 ? 100.0 * (double)t->time_ns / (double)whole_ns : 0;
	struct units_text launches =
		t->launches < 1000000 ? term_count(t->launches) : units_count((double)t->launches);
	unsigned of_time = 0;

	for (size_t i = 0; i < p->n_columns; i++)
		of_time |= figures[i].caveats & (CAVEAT_TIME_SLICED | CAVEAT_DEPENDENT_LAUNCH);
	escape_cell(p->out, title, name_columns(p) + 1);
	buf_printf(p->out, "%8.8s %7.7s%c%4.*f%%", launches.text,
		   term_duration((double)t->time_ns).text, mark_of(p, of_time), share < 99.95,
		   fmin(share, 100));
	for (size_t i = 0; i < p->n_columns; i++) {
		const struct default_column *column = &p->columns[i];
		bool unknown = says_nothing(&figures[i], column) || figure_is_bound(figures[i]);

		buf_printf(p->out, "%*s%c", FIGURE_COLUMNS - 1,
			   value_text(p, &figures[i], column).text,
			   mark_of(p, unknown ? 0 : figures[i].caveats & column->caveats));
	}
	term_end_line(p->out);
}

struct units_text term_duration(double ns)
{
	struct units_text out = units_time(ns);

	if (ns >= 1e13)
		snprintf(out.text, sizeof(out.text), "%.*f h", ns < 3.6e14,
			 fmin(ns / 3.6e12, 99999));
	return out;
}

static void note_inseparable(struct term *p, int set)
{
	for (size_t i = 0; i < p->n_sets; i++)
		if (p->sets[i] == set)
			return;
	if (set != JOB_NONE && p->n_sets < TERM_MAX_INSEPARABLE)
		p->sets[p->n_sets++] = set;
}

void term_row(struct term *p, const char *title, const char *detail, const struct summary_row *row,
	      int64_t whole_ns)
{
	struct figure figures[TERM_MAX_FIGURES] = { 0 };
	enum quality quality;
	char line[256];

	for (size_t i = 0; i < p->n_columns; i++)
		figures[i] = summary_figure_named(p->s, row, p->columns[i].metric);
	add_first_line(p, title, row, whole_ns, figures);
	quality = quality_of(p, figures);
	if (quality == QUALITY_INSEPARABLE)
		note_inseparable(p, row->inseparable_set);
	if (p->n_columns > 0 && row->tally.launches > 0) {
		p->qualities |= 1U << quality;
		snprintf(line, sizeof(line), "%*s%s%s%s", (int)strspn(title, " ") + 2, "", detail,
			 *detail ? ", " : "", quality_name(quality));
	} else if (*detail) {
		snprintf(line, sizeof(line), "%*s%s", (int)strspn(title, " ") + 2, "", detail);
	} else {
		return;
	}
	if (p->n_columns > 0 && row->tally.launches > 0 &&
	    escape_width(line) > name_columns(p) + TIME_COLUMNS) {
		snprintf(line, sizeof(line), "%*s", (int)strspn(title, " ") + 2, "");
		term_wrap(p->out, line, detail);
		snprintf(line, sizeof(line), "%*s%s", (int)strspn(title, " ") + 2, "",
			 quality_name(quality));
	}
	escape_cell(p->out, line, name_columns(p) + TIME_COLUMNS);
	for (size_t i = 0; i < p->n_columns; i++)
		add_interval(p, &figures[i], &p->columns[i]);
	term_end_line(p->out);
}

/* The mean of unlike launches is a time that none of them took, so they show their range. */
static void add_durations(struct buf *out, const struct tally *t, bool joins_grids)
{
	struct units_text low, high;
	double low_ns, high_ns;

	if (duration_modes_are_alike(&t->durations, &low_ns, &high_ns)) {
		buf_printf(out, "%s%s each", joins_grids ? "several grids, " : "",
			   units_time(tally_mean_ns(t)).text);
		return;
	}
	low = units_time(low_ns);
	high = units_time(high_ns);
	if (strcmp(strchrnul(low.text, ' '), strchrnul(high.text, ' ')) == 0)
		*strchrnul(low.text, ' ') = '\0';
	buf_printf(out, "%s to %s", low.text, high.text);
}

static void describe(struct buf *out, struct term *p, const struct summary_row *row)
{
	const struct tally *t = &row->tally;
	struct verdict_limit limit = summary_limit(p->s, row);

	if (row->blocks > 0)
		buf_printf(out, "%s block%s, ", term_count(row->blocks).text,
			   term_plural(row->blocks));
	if (row->bytes > 0)
		buf_printf(out, "%s at %s, ", units_bytes(row->bytes).text,
			   units_rate(row->bytes / (double)t->time_ns * 1e9).text);
	add_durations(out, t, row->blocks == 0 && row->kind == LAUNCH_KERNEL && p->joins_grids);
	if ((double)t->waits.waiting_ns > NOTABLE_WAITING * (double)t->time_ns)
		buf_printf(out, " after waiting %s",
			   units_time((double)t->waits.waiting_ns / (double)t->launches).text);
	if (limit.verdict == VERDICT_LATENCY && stalls_can_tell(stalls_of_row(p->s, row)))
		return;
	if (limit.verdict != VERDICT_UNKNOWN)
		buf_add_text(out, ", ");
	verdict_add_label(out, limit);
	p->has_estimated_peaks |= limit.unit && limit.unit->has_estimated_peak;
	p->has_no_peaks |= limit.verdict == VERDICT_LATENCY;
}

static void add_variant(struct term *p, const struct summary_row *row)
{
	const struct durations *d = &row->tally.durations;
	char shape[160] = "";

	if (row->block_x > 0)
		snprintf(shape, sizeof(shape),
			 "; %" PRId64 "x%" PRId64 "x%" PRId64 " threads, %" PRId64
			 " registers, %s shared",
			 row->block_x, row->block_y, row->block_z, row->registers,
			 units_bytes((double)row->shared_bytes).text);
	term_say(p->out, "  ", "median %s, 99th percentile %s%s",
		 units_time(durations_quantile(d, 0.5)).text,
		 units_time(durations_quantile(d, 0.99)).text, shape);
}

static void add_kernels(struct term *p, const struct site_rows *rows, size_t limit,
			int64_t whole_ns)
{
	struct labels labels = { 0 };
	struct buf detail = { 0 };
	size_t rest = rows->list.n - MIN(limit, rows->list.n);
	double rest_ns = 0;

	for (size_t i = 0; i < rows->list.n - rest; i++)
		labels_add(&labels, rows->list.at[i].row.name);
	labels_settle(&labels, p->view, name_columns(p) + 1);
	vec_each (part, &rows->list) {
		const struct summary_row *row = &part->row;

		if ((size_t)(part - rows->list.at) >= limit) {
			rest_ns += (double)row->tally.time_ns;
			continue;
		}
		buf_clear(&detail);
		describe(&detail, p, row);
		term_row(p, labels_text(&labels, row->name), buf_text(&detail), row, whole_ns);
		term_row_stalls(p, row);
		term_site(p, part);
		if (p->s->request.variants)
			add_variant(p, row);
	}
	if (rest > 0)
		term_say(p->out, "", "... and %s more, with %s (%.1f%%). --top 0 shows all.",
			 term_count((int64_t)rest).text, units_time(rest_ns).text,
			 100 * rest_ns / fmax((double)whole_ns, 1));
	p->out->failed |= labels.failed;
	labels_free(&labels);
	buf_free(&detail);
}

void term_kernels(struct term *p, const struct summary_rows *rows, size_t limit, int64_t whole_ns)
{
	struct site_rows parts = { 0 };
	struct by_name joined = { 0 };

	if (rows->list.n > limit && !p->s->request.variants)
		p->out->failed |= by_name_add(&joined, p->s, rows) < 0;
	by_name_sort(&joined);
	p->joins_grids = joined.rows.list.n > 0 && joined.rows.list.n < rows->list.n;
	p->out->failed |=
		site_rows_build(&parts, p, p->joins_grids ? &joined.rows : rows, rows) < 0;
	if (limit >= rows->list.n)
		limit = parts.list.n;
	add_kernels(p, &parts, limit, whole_ns);
	site_rows_free(&parts);
	if (p->joins_grids)
		buf_add_text(p->out, "A row joins a kernel's grid sizes. --variants or --top 0 "
				     "shows them apart.\n");
	by_name_free(&joined);
}

void term_legend(struct term *p)
{
	char lead[32];

	if (p->qualities == 0)
		return;
	buf_add_char(p->out, '\n');
	if (p->qualities & ~(1U << QUALITY_DEVICE | 1U << QUALITY_UNSAMPLED))
		term_say(p->out, "",
			 "Rates are over the kernel's own running time; Read and Write are DRAM's. "
			 "%s is a 90%% interval.",
			 p->view->terminal ? "\u00b1" : "+-");
	for (size_t i = 0; i <= QUALITY_DEVICE; i++) {
		snprintf(lead, sizeof(lead), "  %-12s", quality_name((enum quality)i));
		if (p->qualities & 1U << i)
			term_wrap(p->out, lead, row_quality_meaning((enum quality)i));
	}
	for (size_t i = 0; i < CAVEAT_KINDS; i++) {
		snprintf(lead, sizeof(lead), "  %-12c", caveat_words[i].mark);
		if (p->caveats & caveat_words[i].caveat)
			term_wrap(p->out, lead, caveat_words[i].meaning);
	}
	if (p->has_estimated_peaks)
		term_wrap(p->out, "  ~60%        ",
			  "A share of an estimated peak: of L2's bandwidth, or of the rate at "
			  "which SMs issue instructions.");
	if (p->has_no_peaks)
		term_wrap(
			p->out, "  no peak     ",
			"No sampled unit reaches half of its peak. It waits on latency, or on what "
			"'-m cache' samples, such as uncoalesced accesses and bank conflicts.");
	if (p->has_bounds)
		term_wrap(p->out, "  <           ", "The samples show only that it is below this.");
	if (p->has_unknowns)
		term_wrap(p->out, "  ?           ",
			  "The samples allow any value, as when the launches are too few or too "
			  "short.");
}
