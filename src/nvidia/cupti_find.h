/* cupti_find.h: where copies of CUPTI lie on this machine. It loads none of them. */
#pragma once
#include "base/intern.h"

/* Each may be NULL or "". */
struct cupti_hints {
	const char *named;   /* a file or folder that the user gave */
	const char *loaded;  /* the copy that the program brought */
	const char *program; /* its path, which tells its virtual or conda environment */
};

/*
 * Adds candidates for dlopen to `out`, best first: the hints, Python and conda environments, then
 * toolkits. What the user named is always added, so that trying it tells what is wrong with it.
 */
void cupti_find(const struct cupti_hints *hints, struct intern *out);
