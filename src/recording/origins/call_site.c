#include "recording/origins/call_site.h"

#include <string.h>

#include "base/buf.h"
#include "recording/records.h"

#define LOCALS "<locals>."

static const char *known(const char *text)
{
	return text && *text ? text : NULL;
}

struct call_site call_site_of_frame(const struct origin_frame *frame)
{
	const char *function = known(frame->function), *detail = known(frame->detail);

	switch (frame->kind) {
	case ORIGIN_MODULE:
		return (struct call_site){ .module = function };
	case ORIGIN_OPERATOR:
	case ORIGIN_NODE:
		return (struct call_site){ .operator_name = function, .shapes = detail };
	case ORIGIN_FUSED:
		return (struct call_site){ .operator_name = detail ? detail : function,
					   .fused_from = function };
	default:
		return (struct call_site){ .line = frame->line,
					   .file = known(frame->file),
					   .function = function };
	}
}

/* What wraps a compiled kernel, such as CompiledFunction, has no namespace and says nothing. */
static void find_operator(struct call_site *site, const struct origin *origin)
{
	const struct origin_frame *fused = origin_innermost(origin, ORIGIN_FUSED);
	const struct origin_frame *frame = origin_innermost(origin, ORIGIN_OPERATOR);
	struct call_site own;

	if (fused && !(frame && strstr(frame->function, "::")))
		frame = fused;
	if (!frame)
		frame = origin_innermost(origin, ORIGIN_NODE);
	if (!frame)
		return;
	own = call_site_of_frame(frame);
	site->operator_name = own.operator_name;
	site->shapes = own.shapes;
	site->fused_from = fused ? known(fused->function) : NULL;
}

struct call_site call_site_of(const struct origin *origin)
{
	const struct origin_frame *line = origin_line(origin);
	const struct origin_frame *module = origin_innermost(origin, ORIGIN_MODULE);
	const struct origin_frame *callee = origin_innermost(origin, ORIGIN_PYTHON);
	struct call_site site = line ? call_site_of_frame(line) : (struct call_site){ 0 };

	site.marks = origin->marks & ~(unsigned int)ORIGIN_TRUNCATED;
	if (module && (!line || module > line))
		site.module = known(module->function);
	find_operator(&site, origin);
	if (line)
		callee = origin_callee(origin, line);
	if (callee && callee->kind == ORIGIN_PYTHON && !site.module && !site.operator_name &&
	    !strstr(callee->function, "__torch_function__"))
		site.callee = known(callee->function);
	return site;
}

const char *call_site_short_function(const char *function)
{
	for (const char *inner; (inner = strstr(function, LOCALS));)
		function = inner + strlen(LOCALS);
	return function;
}

void call_site_add_line(struct buf *out, const struct call_site *site)
{
	const char *slash = site->file ? strrchr(site->file, '/') : NULL;

	if (site->file)
		buf_add_text(out, slash ? slash + 1 : site->file);
	if (site->file && site->line > 0)
		buf_printf(out, ":%d", site->line);
}

/* The joint goes in only between two parts of the label that began at `start`. */
static void add_part(struct buf *out, size_t start, const char *joint, const char *text)
{
	if (text)
		buf_printf(out, "%s%s", out->n > start ? joint : "", text);
}

void call_site_add_where(struct buf *out, const struct call_site *site)
{
	size_t start = out->n;

	call_site_add_line(out, site);
	if (site->function)
		add_part(out, start, " ", call_site_short_function(site->function));
}

void call_site_add_call(struct buf *out, const struct call_site *site)
{
	size_t start = out->n;

	if (site->callee)
		buf_add_text(out, call_site_short_function(site->callee));
	add_part(out, start, " ", site->module);
	add_part(out, start, " ", site->operator_name);
	if (site->shapes)
		buf_printf(out, site->operator_name ? "(%s)" : "%s", site->shapes);
	if (site->fused_from)
		buf_printf(out, "%sfused from %s", out->n > start ? ", " : "", site->fused_from);
}

void call_site_add_label(struct buf *out, const struct call_site *site)
{
	size_t start = out->n;

	call_site_add_where(out, site);
	if (site->callee || site->module || site->operator_name || site->shapes || site->fused_from)
		add_part(out, start, ", ", "");
	call_site_add_call(out, site);
	if (site->marks & ORIGIN_BACKWARD)
		add_part(out, start, ", ", "backward");
	if (site->marks & ORIGIN_INFERRED)
		add_part(out, start, ", ", "inferred");
	if (site->marks & ORIGIN_CAPTURE_UNSEEN)
		add_part(out, start, ", ", "a graph whose capture was not seen");
}

#define TEXTS_OF(site)                                                            \
	{                                                                         \
		&(site).file, &(site).function, &(site).callee, &(site).module,   \
			&(site).operator_name, &(site).shapes, &(site).fused_from \
	}

void call_site_pack(struct buf *out, const struct call_site *site)
{
	const char *const *texts[] = TEXTS_OF(*site);

	buf_printf(out, "%u %d", site->marks, site->line);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		buf_printf(out, ORIGIN_BEFORE_FIELD "%s", *texts[i] ? *texts[i] : "");
}

struct call_site call_site_unpack(struct buf *storage, const char *key)
{
	struct call_site site = { 0 };
	const char **texts[] = TEXTS_OF(site);
	char *rest, *numbers;

	buf_clear(storage);
	buf_add(storage, key, (size_t)(strchrnul(key, RANGE_SEPARATOR) - key));
	if (!*buf_text(storage))
		return site;
	rest = storage->at;
	numbers = strsep(&rest, ORIGIN_BEFORE_FIELD);
	if (!rest) /* a key of another kind, such as that of a row for the rest */
		return (struct call_site){ .operator_name = numbers };
	site.marks = (unsigned int)strtoul(numbers, &numbers, 10);
	site.line = (int32_t)strtol(numbers, NULL, 10);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = known(strsep(&rest, ORIGIN_BEFORE_FIELD));
	return site;
}
