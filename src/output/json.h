/* json.h: the summary as JSON; docs/report.md lists the fields. */
#pragma once
#include <jansson.h>

#include "output/outfile.h"
#include "output/view.h"

#define JSON_SCHEMA 1

int json_write_summary(struct outfile *out, const struct view *view, struct error *err);

/* Each gives a new reference, or NULL when out of memory, which json_pack's "o" passes on. */
json_t *json_of_text(const char *text); /* any bytes; NULL is null */
json_t *json_of_number(double value);	/* NaN and infinities are null */
json_t *json_of_row(const struct view *view, const struct summary_row *row);
json_t *json_of_health(const struct health *health);
