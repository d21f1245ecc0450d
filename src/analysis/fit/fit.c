#include "analysis/fit/fit.h"

#include "analysis/fit/unsplit.h"
#include "base/error.h"

static int solve(struct fit *f, const struct fit_samples *samples)
{
	if (solution_find(&f->solution, &f->model, &f->channels, samples, f->setup.threads) < 0 ||
	    l2_caveats_find(&f->caveats, &f->setup, &f->channels, &f->model, &f->solution) < 0 ||
	    inseparable_init(&f->inseparable, f->model.stats.rows.n) < 0 ||
	    lockstep_join(&f->model.stats, &f->inseparable) < 0 ||
	    unsplit_join(&f->inseparable, &f->model, samples) < 0)
		return -ENOMEM;
	return inseparable_finish(&f->inseparable);
}

int fit_solve(struct fit *out, const struct fit_setup *setup, const struct timeline *timeline,
	      struct error *err)
{
	struct fit_samples samples = { 0 };
	int rc;

	*out = (struct fit){ .setup = *setup };
	if (channels_init(&out->channels, setup) < 0)
		return error_no_memory(err);
	if (!out->channels.list.n)
		return 0;
	rc = launch_stats_run(&out->model.stats, timeline, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < setup->n_clock_ages; i++)
		clock_drift_set_age(&out->model.stats.drift, setup->clock_ages[i]);
	if (model_build(&out->model) < 0)
		return error_no_memory(err);
	rc = fit_samples_run(&samples, timeline, &out->model, &out->channels, err);
	if (rc >= 0 && solve(out, &samples) < 0)
		rc = error_no_memory(err);
	fit_samples_free(&samples);
	launch_stats_trim(&out->model.stats);
	return rc;
}

void fit_free(struct fit *f)
{
	channels_free(&f->channels);
	model_free(&f->model);
	solution_free(&f->solution);
	inseparable_free(&f->inseparable);
	free(f->caveats.of_class);
	*f = (struct fit){ 0 };
}

size_t fit_bytes(const struct fit *f)
{
	return f->model.classes.n * (sizeof(struct launch_class) + sizeof(struct stats_bin)) +
	       f->model.terms.n *
		       (sizeof(struct model_term) + f->channels.list.n * sizeof(simd_floats));
}
