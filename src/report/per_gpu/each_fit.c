#include "report/per_gpu/each_fit.h"

#include "base/error.h"
#include "base/parallel.h"
#include "report/per_gpu/segments.h"
#include "report/summary.h"

struct listed_fit {
	int gpu;
	struct span segment;
	struct gpu_fit *kept; /* or NULL */
};

struct fit_list {
	const struct summary *s;
	int cores; /* for each visit */
	int (*visit)(void *context, struct gpu_fit *fit, struct error *err);
	void *context;
	VEC(struct listed_fit) list;
};

static int list_fits(struct fit_list *fits, int gpu)
{
	const struct summary *s = fits->s;
	const struct gpu_fits *kept = s->gpus.at[gpu].fits;
	struct segments segments = { 0 };
	int rc = segments_find(&segments, s->job, gpu, s->request.span, s->request.segment_bytes);

	for (size_t i = 0; i < segments.list.n && rc == 0; i++)
		rc = vec_push(&fits->list, (struct listed_fit){ gpu, segments.list.at[i],
								kept ? kept->list.at[i] : NULL });
	vec_free(&segments.list);
	return rc;
}

static int visit_fit(void *context, size_t index, struct error *err)
{
	const struct fit_list *fits = context;
	const struct listed_fit *listed = &fits->list.at[index];
	struct gpu_fit_request request = {
		.job = fits->s->job,
		.gpu = listed->gpu,
		.selection = fits->s->request.span,
		.segment = listed->segment,
		.cores = fits->cores,
	};
	struct gpu_fit *solved = NULL;
	int rc = listed->kept ? 0 : gpu_fit_solve(&solved, &request, err);

	if (rc == 0)
		rc = fits->visit(fits->context, listed->kept ? listed->kept : solved, err);
	gpu_fit_free(solved);
	return rc;
}

int each_fit(const struct summary *s, int at_once,
	     int (*visit)(void *context, struct gpu_fit *fit, struct error *err), void *context,
	     struct error *err)
{
	int cores = s->request.threads ? s->request.threads : parallel_cores();
	struct fit_list fits = { .s = s, .visit = visit, .context = context };
	int rc = 0;

	for (int gpu = 0; gpu < (int)s->job->gpus.n && rc == 0; gpu++)
		rc = list_fits(&fits, gpu) < 0 ? error_no_memory(err) : 0;
	at_once = (int)MIN((size_t)MIN(at_once, cores), MAX(fits.list.n, 1));
	fits.cores = cores / at_once;
	if (rc == 0)
		rc = parallel_for(fits.list.n, at_once, visit_fit, &fits, err);
	vec_free(&fits.list);
	return rc;
}
