/* absence.h: whole streams that a job lacks, as far as its other streams show it. */
#pragma once
#include "report/summary.h"

/* Adds to the summary's health, after health_judge. */
int absence_judge(struct summary *s, struct error *err);
