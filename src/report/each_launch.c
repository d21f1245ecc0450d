#include "report/each_launch.h"

#include <string.h>

#include "base/error.h"
#include "recording/schema.h"
#include "report/per_gpu/each_fit.h"

struct details {
	uint64_t tag;
	int process;
	struct launch_record launch;
	struct shape_record shape;
};

/* The analysis knows launches only by number, so a second reader follows it for their details. */
struct launch_pass {
	const struct summary *s;
	int (*visit)(void *context, const struct share *share, struct error *err);
	void *context;
	struct gpu_fit *fit;
	struct launch_reader *launches;
	uint64_t walked;
	VEC(struct details) postponed; /* very long launches, which are handed back late */
	struct intern strings;	       /* theirs */
	struct exposure exposure;
	VEC(bool) kept; /* for each name */
	struct tally_counter *counters;
};

static int is_kept(struct launch_pass *pass, uint32_t name)
{
	const struct summary_request *request = &pass->s->request;

	while (request->keep && pass->kept.n <= name) {
		const char *text = intern_key(&pass->fit->ids.names, pass->kept.n);

		if (vec_push(&pass->kept, request->keep(request->context, text)) < 0)
			return -ENOMEM;
	}
	return !request->keep || pass->kept.at[name];
}

static int add_readings(struct launch_pass *pass, const struct timeline_launch *launch)
{
	struct nvml_readings *readings = &pass->fit->readings;
	struct tally *seen = &pass->exposure.tally;

	if (nvml_readings_expose(readings, &pass->exposure, launch->start_ns, launch->end_ns) < 0 ||
	    nvml_readings_settle(readings, &pass->exposure) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < seen->n_counters; i++) {
		pass->counters[readings->places.at[i]] = seen->counters[i];
		seen->counters[i] = (struct tally_counter){ 0 };
	}
	return 0;
}

static int postpone(struct launch_pass *pass, struct details *d)
{
	if (schema_intern_strings(RECORD_SHAPE, &d->shape, &pass->strings) < 0)
		return -ENOMEM;
	return vec_push(&pass->postponed, *d);
}

static int find_details(struct launch_pass *pass, uint64_t tag, struct details *out,
			struct error *err)
{
	const struct walk_item *item;
	int rc = 0;

	for (size_t i = 0; tag < pass->walked && i < pass->postponed.n; i++) {
		if (pass->postponed.at[i].tag == tag) {
			*out = pass->postponed.at[i];
			pass->postponed.at[i] = pass->postponed.at[--pass->postponed.n];
			return 1;
		}
	}
	while (pass->walked <= tag && (rc = launch_reader_next(pass->launches, &item, err)) > 0) {
		*out = (struct details){ pass->walked++, item->process, *item->launch,
					 *item->shape };
		if (out->tag == tag)
			return 1;
		if (postpone(pass, out) < 0)
			return error_no_memory(err);
	}
	return rc < 0 ? rc : error_say(err, EIO, "the recording changed while it was read");
}

static int visit_launch(void *context, const struct timeline_launch *launch,
			const struct tally *tally, struct error *err)
{
	struct launch_pass *pass = context;
	struct summary_row row = { .gpu = pass->fit->request.gpu,
				   .inseparable_set = JOB_NONE,
				   .tally = *tally };
	const struct source_fit *source = pass->fit->sources;
	int64_t start_ns = launch->start_ns - launch->waiting_ns;
	struct clock_age age =
		clock_drift_age(&source->fit.model.stats.drift, launch->process, start_ns);
	struct details d;
	int rc = find_details(pass, launch->tag, &d, err);

	if (rc <= 0 || launch->group == NO_GROUP || launch->counted_elsewhere)
		return MIN(rc, 0);
	rc = is_kept(pass, launch->name);
	if (rc <= 0)
		return rc < 0 ? error_no_memory(err) : 0;
	row.name = d.shape.name;
	row.kind = (enum launch_kind)d.shape.kind;
	row.blocks = shape_blocks(&d.shape);
	row.bytes = (double)d.shape.bytes;
	row.tally.n_counters = pass->s->job->counters.n;
	row.tally.counters =
		memset(pass->counters, 0, row.tally.n_counters * sizeof(*pass->counters));
	for (size_t i = 0; i < source->places.n; i++)
		pass->counters[source->places.at[i]] = tally->counters[i];
	if (add_readings(pass, launch) < 0)
		return error_no_memory(err);
	return pass->visit(pass->context,
			   &(struct share){ start_ns, launch->end_ns, d.process, row.gpu, &d.launch,
					    &d.shape, &row, age.age_ns, age.error_ns },
			   err);
}

/* `blank` has a pass's summary and visitor, and is otherwise zeroed. */
static int visit_segment(void *blank, struct gpu_fit *fit, struct error *err)
{
	struct launch_pass own = *(const struct launch_pass *)blank, *pass = &own;
	struct attribution_setup setup = { .each_launch = visit_launch, .context = pass };
	struct gpu_timeline_setup reading = gpu_fit_launch_timeline(fit, SPAN_ALL);
	struct attribution unused = { 0 };
	struct timeline timeline;
	int rc = gpu_timeline_open(&timeline, &reading, err);

	pass->fit = fit;
	pass->counters = calloc(pass->s->job->counters.n + 1, sizeof(*pass->counters));
	if (rc == 0 && !pass->counters)
		rc = error_no_memory(err);
	if (rc == 0)
		rc = gpu_timeline_open_launches(&pass->launches, &reading, err);
	if (rc == 0)
		rc = attribution_apply(&unused, &pass->fit->sources[0].fit, &setup, &timeline, err);
	attribution_free(&unused);
	gpu_timeline_close(&timeline);
	launch_reader_close(pass->launches);
	tally_free(&pass->exposure.tally);
	vec_free(&pass->kept);
	vec_free(&pass->postponed);
	intern_free(&pass->strings);
	free(pass->counters);
	return rc;
}

int each_launch(const struct summary *s,
		int (*visit)(void *context, const struct share *share, struct error *err),
		void *context, struct error *err)
{
	struct launch_pass blank = { .s = s, .visit = visit, .context = context };

	return each_fit(s, 1, visit_segment, &blank, err);
}
