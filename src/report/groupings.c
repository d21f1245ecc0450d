#include "report/groupings.h"

#include <string.h>

#include "base/buf.h"
#include "job/walk_item.h"
#include "recording/origins/call_site.h"

#define MAX_RANGE_DEPTH 32
#define MAX_STACK_DEPTH 256

/* PyTorch's emit_nvtx numbers every range, which would give each launch a row of its own. */
static const char *const numbering_marks[] = { ", seq = ", ", op_id = ", ", sizes = " };

size_t grouping_range_name_length(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(numbering_marks); i++) {
		const char *mark =
			memmem(name, length, numbering_marks[i], strlen(numbering_marks[i]));

		if (mark)
			length = (size_t)(mark - name);
	}
	return length;
}

static void range_path(struct buf *out, const struct walk_item *launch)
{
	const char *path = launch->shape->range;

	for (int depth = 0; *path && depth < MAX_RANGE_DEPTH; depth++) {
		const char *end = strchrnul(path, RANGE_SEPARATOR);

		if (out->n > 0)
			buf_add_char(out, RANGE_SEPARATOR);
		buf_add(out, path, grouping_range_name_length(path, (size_t)(end - path)));
		path = *end ? end + 1 : end;
	}
}

static void add_site(struct buf *out, struct call_site site)
{
	if (out->n > 0)
		buf_add_char(out, RANGE_SEPARATOR);
	call_site_pack(out, &site);
}

/*
 * The frames of such a node are those of the graph's launch, which did not choose its kernels. So
 * all such nodes share a row, with the lines that launched them below it.
 */
static bool add_unseen_capture(struct buf *out, const struct origin *origin)
{
	struct call_site site = call_site_of(origin);

	if (!(site.marks & ORIGIN_CAPTURE_UNSEEN))
		return false;
	add_site(out, (struct call_site){ .marks = ORIGIN_CAPTURE_UNSEEN });
	if (site.file)
		add_site(out, (struct call_site){ .line = site.line,
						  .file = site.file,
						  .function = site.function });
	return true;
}

static void line_path(struct buf *out, const struct origin *origin)
{
	struct call_site call = call_site_of(origin);

	if (add_unseen_capture(out, origin))
		return;
	add_site(out, (struct call_site){
			      .line = call.line, .file = call.file, .function = call.function });
	call.line = 0;
	call.file = call.function = call.shapes = NULL;
	add_site(out, call);
}

static void operator_path(struct buf *out, const struct origin *origin)
{
	struct call_site site = call_site_of(origin);

	if (add_unseen_capture(out, origin))
		return;
	add_site(out, (struct call_site){ .operator_name = site.operator_name });
	if (site.shapes || site.fused_from)
		add_site(out, (struct call_site){ .shapes = site.shapes,
						  .fused_from = site.fused_from });
}

static void module_path(struct buf *out, const struct origin *origin)
{
	int depth = 0;

	if (add_unseen_capture(out, origin))
		return;
	vec_each (frame, &origin->frames)
		if (frame->kind == ORIGIN_MODULE && depth++ < MAX_STACK_DEPTH)
			add_site(out, call_site_of_frame(frame));
	if (depth == 0)
		add_site(out, (struct call_site){ 0 });
}

static void stack_path(struct buf *out, const struct origin *origin)
{
	for (size_t i = 0; i < MIN(origin->frames.n, (size_t)MAX_STACK_DEPTH); i++) {
		struct call_site site = call_site_of_frame(&origin->frames.at[i]);

		site.shapes = NULL;
		if (!origin_only_calls_module(&origin->frames.at[i]))
			add_site(out, site);
	}
	if (out->n == 0 || origin->marks & ORIGIN_CAPTURE_UNSEEN)
		add_site(out, (struct call_site){ .marks = origin->marks & ORIGIN_CAPTURE_UNSEEN });
}

const char *grouping_why_no_origins(const struct job *job)
{
	const char *setting = job_fact(job, "origins");

	if (job->imported)
		return "the imported file holds none";
	if (strcmp(setting, "off") == 0)
		return "it was made with --origins off or --counters-only";
	return *setting ? "no launch's stack could be read"
			: "it was made by a gputap that did not yet record them";
}

const struct grouping groupings[] = {
#define GROUPING(name_, help, ...) { .name = (name_), __VA_ARGS__ },
#include "report/groupings.def"
#undef GROUPING
};

const char *const grouping_names[] = {
#define GROUPING(name, ...) name,
#include "report/groupings.def"
#undef GROUPING
	NULL,
};

const char grouping_help[] = "a row for each "
#define GROUPING(name, help, ...) help ", "
#include "report/groupings.def"
#undef GROUPING
			     "whichever is named; by default the first";
