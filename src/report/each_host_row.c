#include "report/each_host_row.h"

#include "base/error.h"
#include "job/walk.h"

int each_host_row(const struct job *job, struct host_row_query query,
		  int (*visit)(void *context, const struct walk_item *row, struct error *err),
		  void *context, struct error *err)
{
	struct walk_query rows = { query.types, query.span, JOB_NONE, query.process };
	struct walk_item *row;
	struct walk *w = NULL;
	int rc;

	if (query.types & ~(HOST_ROW_TYPES | RECORD_BIT(RECORD_STACK) | RECORD_BIT(RECORD_PAGING)))
		return error_say(err, EINVAL, "launches and samples are read through their checks");
	rc = walk_open(&w, job, &rows, err);
	while (rc == 0 && (rc = walk_next(w, &row, err)) > 0)
		rc = visit(context, row, err);
	walk_close(w);
	return MIN(rc, 0);
}
