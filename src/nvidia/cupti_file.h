/* cupti_file.h: the files that make up one copy of CUPTI. */
#pragma once

struct error;

const char *cupti_file_path(void *handle); /* of a handle from dlopen */

/*
 * CUPTI reads counters through two companion libraries, and asks the loader for them by name alone.
 * That finds none in a pip wheel, and another version's beside a toolkit, so they are loaded first
 * from its own folder. conda ships them in a package of their own: the check gives -ENOENT.
 */
int cupti_file_check_companions(const char *path, struct error *err);
int cupti_file_load_companions(const char *path, struct error *err);
