/* sqlite.h: `export --format sqlite`; docs/export.md has the schema. */
#pragma once
#include "output/outfile.h"
#include "output/view.h"

#define SQLITE_EXPORT_SCHEMA "1"

int sqlite_write(struct outfile *out, const struct view *view, struct error *err);
