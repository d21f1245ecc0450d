/* pages.h: gives back memory that holds nothing. */
#pragma once
#include <stddef.h>

/*
 * Frees the whole pages in this range that hold only zeros; they read as zeros afterwards too. The
 * range must be private and backed by no file, and no other thread may write to it meanwhile.
 */
void pages_release_zeros(void *start, size_t bytes);
