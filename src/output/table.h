/* table.h: the summary for people, at most 100 columns wide. */
#pragma once
#include "output/outfile.h"
#include "output/view.h"

int table_write(struct outfile *out, const struct view *view, struct error *err);
