/*
 * lockstep.h: finds rows that run only while given stretches of other launches run. No sample can
 * tell the work of such a row from those stretches' work.
 */
#pragma once
#include "analysis/model/concurrency.h"
#include "base/intern.h"

struct launch_stats;
struct inseparable;

struct lockstep {
	struct intern keys; /* pairs of rows */
	VEC(struct phase_table) tables;
};

int lockstep_add(struct launch_stats *s, const struct running_launch *f); /* 0 or -ENOMEM */
void lockstep_free(struct lockstep *l);

/* Joins each locked row with its partners. Returns 0 or -ENOMEM. */
int lockstep_join(const struct launch_stats *s, struct inseparable *inseparable);
