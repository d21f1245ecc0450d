#include "output/text/sites.h"

#include <string.h>

#include "output/common/escape.h"
#include "recording/origins/call_site.h"
#include "report/findings/wording.h"

/* What a row has room for in the widest table, beside its figures and its quality. */
#define TITLE_COLUMNS 35
#define DETAIL_COLUMNS 42
#define MOST_INDENT 16

static void add_joint(struct buf *out)
{
	if (out->n > 0)
		buf_add_text(out, ", ");
}

/* Moves `item` to the end of a list, and frees it. */
static void add_item(struct buf *out, struct buf *item)
{
	if (item->n > 0)
		add_joint(out);
	buf_add_text(out, buf_text(item));
	out->failed |= item->failed;
	buf_free(item);
}

static void add_mark(struct buf *out, const char *word, int64_t part_ns, int64_t whole_ns)
{
	if (part_ns <= whole_ns / 1000)
		return;
	add_joint(out);
	if (part_ns < whole_ns)
		buf_printf(out, "%s ", wording_percent((double)part_ns, (double)whole_ns).text);
	buf_add_text(out, word);
}

static void add_marks(struct buf *out, const struct summary_row *row)
{
	add_mark(out, "backward", row->backward_ns, row->tally.time_ns);
	add_mark(out, "inferred", row->inferred_ns, row->tally.time_ns);
}

/* Marks that a row's times tell are left out. */
static void add_label(struct buf *out, const char *key)
{
	struct buf storage = { 0 };
	struct call_site site = call_site_unpack(&storage, key);

	site.marks &= ORIGIN_CAPTURE_UNSEEN;
	call_site_add_label(out, &site);
	out->failed |= storage.failed;
	buf_free(&storage);
}

static void add_line_below(struct term *p, int indent, struct buf *text)
{
	buf_printf(p->out, "%*s", indent + 2, "");
	escape_fit(p->out, buf_text(text), (size_t)(TERM_COLUMNS - indent - 2));
	term_end_line(p->out);
	p->out->failed |= text->failed;
}

void term_site(struct term *p, const struct site_row *row)
{
	int64_t time_ns = row->row.tally.time_ns;
	struct buf label = { 0 }, marks = { 0 };

	if (row->row.key)
		add_label(&label, row->row.key);
	add_marks(&marks, &row->row);
	add_mark(&marks, "from other lines", time_ns - row->main_ns, time_ns);
	if (label.n > 0) {
		buf_add_text(p->out, "  ");
		escape_fit(p->out, buf_text(&label), TERM_COLUMNS - 4 - marks.n);
		buf_printf(p->out, "%s%s\n", marks.n > 0 ? ", " : "", buf_text(&marks));
	}
	p->out->failed |= label.failed || marks.failed;
	buf_free(&label);
	buf_free(&marks);
}

/* The title tells the row from its neighbours. The detail gets the rest of the site. */
static void name_group(struct buf *title, struct buf *detail, const char *key)
{
	struct buf storage = { 0 };
	struct call_site site = call_site_unpack(&storage, key);

	if (site.marks & ORIGIN_CAPTURE_UNSEEN) {
		buf_add_text(title, "(graph, capture not seen)");
	} else if (site.file) {
		call_site_add_line(title, &site);
		buf_add_text(detail, call_site_short_function(site.function ? site.function : ""));
	} else if (site.function) {
		buf_add_text(title, site.function);
	} else if (site.module && site.operator_name) {
		buf_add_text(detail, site.module);
		site.module = NULL;
		call_site_add_call(title, &site);
	} else {
		call_site_add_call(title, &site);
	}
	title->failed |= storage.failed;
	buf_free(&storage);
}

static void name_kernels(struct buf *out, const struct view *view, const struct summary_row *row)
{
	bool has_others = false;

	vec_each (kernel, &row->kernels)
		has_others |= strcmp(kernel->name, row->kernels.at->name) != 0;
	view_name(out, view, row->kernels.at->name);
	if (has_others)
		buf_add_text(out, " and more");
}

void term_site_group(struct term *p, const struct summary_row *row, const char *key,
		     const char *inner, int indent)
{
	const struct grouping *by = p->s->request.by;
	struct buf name = { 0 }, title = { 0 }, detail = { 0 }, more = { 0 };
	struct buf marks = { 0 }, last = { 0 };
	bool is_cut;

	indent = MIN(indent, MOST_INDENT);
	name_group(&name, &detail, key);
	if (name.n == 0 && key != row->name && row->kernels.n > 0)
		name_kernels(&name, p->view, row);
	else if (name.n == 0)
		buf_add_text(&name, *key ? by->no_site : by->no_key);
	buf_printf(&title, "%*s%s", indent, "", buf_text(&name));
	add_marks(&marks, row);
	if ((size_t)indent + detail.n + marks.n + 2 > DETAIL_COLUMNS) {
		buf_add_text(&more, buf_text(&detail));
		buf_clear(&detail);
	}
	add_item(&detail, &marks);
	if (inner)
		add_label(&last, inner);
	add_item(&more, &last);
	is_cut = escape_width(buf_text(&title)) > TITLE_COLUMNS;
	if (!is_cut && more.n > 0 && (size_t)indent + detail.n + more.n + 2 <= DETAIL_COLUMNS) {
		add_item(&detail, &more);
	}
	term_row(p, buf_text(&title), buf_text(&detail), row, p->s->all.tally.time_ns);
	if (is_cut)
		add_line_below(p, indent, &name);
	if (more.n > 0)
		add_line_below(p, indent, &more);
	p->out->failed |= name.failed || title.failed || detail.failed;
	buf_free(&name);
	buf_free(&title);
	buf_free(&detail);
	buf_free(&more);
}

void term_site_group_path(struct buf *out, const struct grouping *by, const char *path)
{
	struct buf label = { 0 };

	for (const char *at = path, *end; *at; at = *end ? end + 1 : end) {
		end = strchrnul(at, RANGE_SEPARATOR);
		buf_clear(&label);
		add_label(&label, at);
		buf_printf(out, "%s%s", at == path ? "" : " > ",
			   label.n > 0	? buf_text(&label)
			   : at == path ? by->no_site
					: "(the rest)");
	}
	buf_add_text(out, *path ? "" : by->no_key);
	buf_free(&label);
}

void term_site_notes(struct term *p)
{
	const struct summary *s = p->s;
	struct buf storage = { 0 };
	bool is_unseen = false, has_line = false, has_origin = false;

	vec_each (row, &s->sites.list) {
		struct call_site site = call_site_unpack(&storage, row->key);

		is_unseen |= (site.marks & ORIGIN_CAPTURE_UNSEEN) != 0;
		has_line |= site.file != NULL;
		has_origin |= *row->key != '\0';
	}
	buf_free(&storage);
	if (!has_origin && s->all.tally.launches > 0)
		term_say(p->out, "", "The recording has no origins: %s.",
			 grouping_why_no_origins(s->job));
	if (has_origin && !has_line)
		term_wrap(p->out, "",
			  "No launch has a line in your own code. A compiled program needs -g for "
			  "that. --by stack shows the libraries' frames.");
	if (is_unseen)
		term_wrap(
			p->out, "",
			"Where a graph's capture was not seen, its kernels have only the stack of "
			"the graph's launch.");
	if (s->all.inferred_ns > 0)
		term_wrap(p->out, "",
			  "An inferred origin was not seen, but taken from a similar launch.");
}
