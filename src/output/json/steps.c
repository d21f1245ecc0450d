#include "output/json/steps.h"

#include <math.h>

#include "output/json/json.h"
#include "output/json/process.h"
#include "report/steps.h"

static json_t *wait_json(const struct host_wait *wait)
{
	struct buf text = { 0 };
	json_t *result;

	if (wait->samples == 0)
		return json_null();
	host_wait_describe(&text, wait);
	result = json_pack("{so so si so so so sI sI}", "text",
			   text.failed ? NULL : json_of_text(buf_text(&text)), "file",
			   json_of_text(wait->site.file), "line", wait->site.line, "function",
			   json_of_text(wait->site.function), "callee",
			   json_of_text(wait->site.callee), "range", json_of_text(wait->range),
			   "samples", (json_int_t)wait->samples, "all_samples",
			   (json_int_t)wait->all_samples);
	buf_free(&text);
	return result;
}

static json_t *causes_json(const struct steps_gap *gap)
{
	json_t *shares = json_object();

	for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
		if (gap->cause_shares[cause] > 0)
			json_put(&shares, idle_cause_key(cause),
				 json_of_number(gap->cause_shares[cause]));
	return shares;
}

static json_t *where_json(const char *packed)
{
	struct buf storage = { 0 }, text = { 0 };
	struct call_site site = call_site_unpack(&storage, packed);
	json_t *result;

	call_site_add_where(&text, &site);
	result = json_of_text(text.n ? buf_text(&text) : NULL);
	buf_free(&storage);
	buf_free(&text);
	return result;
}

static json_t *gap_json(const struct view *view, const struct steps_gap *gap)
{
	return json_pack("{so so sI sI sI sI sI sI ss? ss? so so so so so}", "before",
			 process_json_kernel(view, gap->before), "after",
			 process_json_kernel(view, gap->after), "count", (json_int_t)gap->count,
			 "total_ns", (json_int_t)gap->total_ns, "main_count",
			 (json_int_t)gap->main_count, "main_ns", (json_int_t)gap->main_ns,
			 "longest_ns", (json_int_t)gap->length_ns, "start_ns",
			 (json_int_t)(gap->start_ns - view->job->start_ns), "cause",
			 idle_cause_key(gap->cause), "cause_text",
			 gap->cause == CAUSE_UNKNOWN ? NULL : idle_cause_words(gap->cause), "call",
			 json_of_text(gap->call), "causes", causes_json(gap), "host",
			 wait_json(&gap->wait), "next_where", where_json(gap->after_site),
			 "next_range", json_of_text(*gap->range ? gap->range : NULL));
}

static json_t *gaps_json(const struct view *view, const struct steps_gaps *gaps)
{
	json_t *list = json_array();

	for (size_t i = 0; i < gaps->n; i++)
		json_push(&list, gap_json(view, &gaps->at[i]));
	return list;
}

static json_t *steady_json(const struct view *view, const struct steps_part *part)
{
	int64_t zero_ns = view->job->start_ns;

	return json_pack("{so sI sI sI sb sI so sI sI so}", "doubt", json_of_text(part->doubt),
			 "steady_from_ns", (json_int_t)(part->span.from_ns - zero_ns),
			 "steady_to_ns", (json_int_t)(part->span.to_ns - zero_ns), "startup_ns",
			 (json_int_t)part->startup_ns, "startup_is_least", part->startup_is_least,
			 "other_ns", (json_int_t)part->other_ns, "work_share",
			 json_of_number(part->work_share), "stall_count",
			 (json_int_t)part->stall_count, "stall_ns", (json_int_t)part->stall_ns,
			 "stalls", gaps_json(view, &part->stalls));
}

static json_t *step_time(const struct steps_part *part, double ns)
{
	return part->marker ? json_integer(llround(ns)) : json_null();
}

static json_t *part_json(const struct view *view, const struct steps_part *part)
{
	int64_t divisor = MAX(part->count, 1);
	json_t *own;

	own = json_pack("{sI sI so so so so so so so so so}", "steps", (json_int_t)part->count,
			"left_out", (json_int_t)part->left_out, "begins_with",
			part->marker ? process_json_kernel(view, part->marker) : json_null(),
			"typical_start_ns",
			step_time(part, (double)(part->typical_start_ns - view->job->start_ns)),
			"typical_ns", step_time(part, (double)part->typical_ns), "mean_ns",
			step_time(part, steps_mean_ns(part)), "median_ns",
			step_time(part, part->median_ns), "min_ns", step_time(part, part->min_ns),
			"max_ns", step_time(part, part->max_ns), "launches",
			json_of_number((double)part->launches / (double)divisor), "gaps",
			gaps_json(view, &part->gaps));
	return process_json_join(
		process_json_join(process_json(view->job, part->process, part->gpu),
				  process_json_split(&part->split, divisor)),
		process_json_join(own, steady_json(view, part)));
}

json_t *steps_json(const struct view *view)
{
	json_t *list = json_array();

	vec_each (part, &view->report->steps->parts)
		json_push(&list, part_json(view, part));
	return list;
}
