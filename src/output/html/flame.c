/* flame.c: the flame graph's boxes, which also give each launch in the lanes its stack. */
#include <math.h>

#include "base/error.h"
#include "job/walk_item.h"
#include "output/html/page.h"
#include "output/json/json.h"
#include "report/per_gpu/launch_sums.h"
#include "report/stack_tree.h"

#define MAX_BOXES 8000
#define MAX_LABEL_BYTES 200
/* Where origins keep changing, these bound the leaves that one pass sums. */
#define LAUNCHES_AT_ONCE 50000
#define MOST_PASSES 16
#define LARGEST_COUNT 9e18

struct html_flame {
	struct stack_tree tree;
	VEC(int) boxes; /* for each node, its box, or STACK_TREE_NO_NODE if it has no room */
	struct intern frames;
};

struct ranked_node {
	double share; /* the greatest of time or bytes that it, or a node below it, has */
	int node;
};

static const char *const frame_kinds[] = {
	[STACK_USER] = "user",	       [STACK_LIBRARY] = "library", [STACK_MODULE] = "module",
	[STACK_OPERATOR] = "operator", [STACK_KERNEL] = "kernel",   [STACK_UNKNOWN] = "unknown",
};

int html_flame_open(struct html *p)
{
	static const char *const names[] = { COUNTER_DRAM_READ, COUNTER_DRAM_WRITE };

	p->flame = calloc(1, sizeof(*p->flame));
	for (size_t i = 0; p->flame && i < ARRAY_SIZE(names); i++) {
		int counter = job_find_counter(p->job, names[i]);

		if (counter != JOB_NONE && !isnan(p->summary->totals.at[counter].total) &&
		    vec_push(&p->flame->tree.counters, counter) < 0)
			return -ENOMEM;
	}
	return p->flame ? 0 : -ENOMEM;
}

void html_flame_close(struct html *p)
{
	if (!p->flame)
		return;
	stack_tree_free(&p->flame->tree);
	vec_free(&p->flame->boxes);
	intern_free(&p->flame->frames);
	free(p->flame);
}

static bool has_origins(const struct summary *s)
{
	const struct summary_rows *lists[] = { &s->kernels, &s->copies };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		vec_each (row, &lists[i]->list)
			if (row->sites.n > 0)
				return true;
	return false;
}

static int find_leaf(void *page, const struct shape_record *shape)
{
	const struct html *p = page;

	if (html_find_row(p, shape->kind, shape->name, shape_blocks(shape)) < 0)
		return -ENOENT;
	return stack_tree_leaf(&p->flame->tree, shape);
}

static int add_to_leaf(void *page, const struct launch_sum *sum, struct error *err)
{
	(void)err;
	stack_tree_add_tally(&((const struct html *)page)->flame->tree, sum->key, sum->tally);
	return 0;
}

static int sum_leaves(const struct html *p, struct error *err)
{
	struct html context = *p;
	size_t passes = (size_t)(p->summary->all.tally.launches / LAUNCHES_AT_ONCE) + 1;
	struct launch_sums_request request = {
		.key_of = find_leaf,
		.bin_ns = html_bin_ns(p, MIN(passes, MOST_PASSES)),
		.bins_at_once = 1,
		.visit = add_to_leaf,
		.context = &context,
		.is_concurrent = false, /* find_leaf adds to the tree */
	};

	return has_origins(p->summary) ? launch_sums_visit(p->summary, &request, err) : 0;
}

bool html_has_flame(const struct html *p)
{
	return p->flame->boxes.n > 0;
}

int html_find_box(const struct html *p, const struct shape_record *shape)
{
	struct html_flame *f = p->flame;
	int node = html_has_flame(p) ? stack_tree_leaf(&f->tree, shape) : STACK_TREE_NO_NODE;

	while (node >= 0 && ((size_t)node >= f->boxes.n || f->boxes.at[node] < 0))
		node = f->tree.nodes.at[node].parent;
	return node == -ENOMEM ? node : node < 0 ? 0 : f->boxes.at[node] + 1;
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_node *a = left, *b = right;
	int order = COMPARE(b->share, a->share);

	return order ? order : COMPARE(a->node, b->node);
}

/* Numbers the widest nodes. A parent is never narrower than its child, so it comes first. */
static int choose_boxes(struct html_flame *f, struct ranked_node *ranked,
			const struct stack_node *all)
{
	size_t count = f->tree.nodes.n;

	if (vec_resize(&f->boxes, count) < 0)
		return -ENOMEM;
	for (size_t i = count; i-- > 0;) {
		const struct stack_node *node = &f->tree.nodes.at[i];
		double share = fmax((double)node->time_ns / fmax((double)all->time_ns, 1),
				    node->count.total / fmax(all->count.total, 1));

		ranked[i] = (struct ranked_node){ fmax(share, ranked[i].share), (int)i };
		if (node->parent >= 0)
			ranked[node->parent].share =
				fmax(ranked[node->parent].share, ranked[i].share);
	}
	qsort(ranked, count, sizeof(*ranked), compare_ranked);
	for (size_t i = 0; i < count; i++)
		f->boxes.at[ranked[i].node] = i < MAX_BOXES ? (int)i : STACK_TREE_NO_NODE;
	return 0;
}

static json_t *frame_json(const struct html *p, const struct stack_frame *frame)
{
	struct buf name = { 0 };
	json_t *result;

	if (frame->kind == STACK_KERNEL)
		view_name(&name, p->view, frame->name);
	else
		buf_add_text(&name, frame->name);
	result = json_pack("{ss so so}", "kind", frame_kinds[frame->kind], "name",
			   html_text(buf_text(&name), MAX_LABEL_BYTES), "file",
			   html_text(frame->file, MAX_LABEL_BYTES));
	buf_free(&name);
	return result;
}

static json_t *box_json(const struct html_flame *f, const struct stack_node *node, int frame)
{
	double coverage = stack_tree_coverage(&f->tree, node);

	return json_pack("[iiIIIIofi]", node->parent < 0 ? node->parent : f->boxes.at[node->parent],
			 frame, (json_int_t)node->launches, (json_int_t)node->time_ns,
			 (json_int_t)node->backward_ns, (json_int_t)node->inferred_ns,
			 coverage > 0
				 ? json_integer(llround(fmin(node->count.total, LARGEST_COUNT)))
				 : json_null(),
			 coverage, stack_node_quality(node));
}

static json_t *counted_json(const struct html *p)
{
	const struct stack_tree *tree = &p->flame->tree;

	if (tree->counters.n != 1)
		return tree->counters.n ? json_string("DRAM bytes") : json_null();
	return json_string(tree->counters.at[0] == job_find_counter(p->job, COUNTER_DRAM_READ)
				   ? "DRAM bytes read"
				   : "DRAM bytes written");
}

static json_t *flame_json(const struct html *p, struct ranked_node *ranked)
{
	struct html_flame *f = p->flame;
	struct stack_node all = stack_tree_sum(&f->tree);
	json_t *frames, *boxes;

	if (choose_boxes(f, ranked, &all) < 0)
		return NULL;
	frames = json_array();
	boxes = json_array();
	for (size_t i = 0; i < MIN(f->boxes.n, MAX_BOXES); i++) {
		const struct stack_node *node = &f->tree.nodes.at[ranked[i].node];
		size_t known = intern_count(&f->frames);
		int frame = intern_add(&f->frames, &node->frame, sizeof(node->frame));

		if (intern_count(&f->frames) > known)
			json_push(&frames, frame_json(p, &f->tree.frames.at[node->frame]));
		json_push(&boxes, frame < 0 ? NULL : box_json(f, node, frame));
	}
	return json_pack("{so so so so sb}", "counted", counted_json(p), "frames", frames, "all",
			 box_json(f, &all, STACK_TREE_NO_NODE), "boxes", boxes, "cut",
			 f->boxes.n > MAX_BOXES);
}

int html_add_flame(json_t *data, const struct html *p, struct error *err)
{
	const struct stack_tree *tree = &p->flame->tree;
	struct ranked_node *ranked;
	json_t *flame;
	int rc = sum_leaves(p, err);

	if (rc < 0)
		return rc;
	ranked = calloc(tree->nodes.n + 1, sizeof(*ranked));
	flame = !ranked ? NULL : tree->has_origins ? flame_json(p, ranked) : json_null();
	free(ranked);
	return json_object_set_new(data, "flame", flame) < 0 ? error_no_memory(err) : 0;
}
