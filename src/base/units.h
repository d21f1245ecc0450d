/* units.h: times and sizes as people write and read them. */
#pragma once
#include <stdint.h>

struct error;

/* "20us", "1.5s", "5m", "2h", "300" (seconds), "05:00" or "00:05:00". Never negative. */
int units_parse_time(const char *text, int64_t *ns, struct error *err);

/* "4096", "500M", "2GB" (powers of 1000) or "2GiB" (powers of 1024). */
int units_parse_size(const char *text, int64_t *bytes, struct error *err);

/* Returned by value, so units_time(x).text can stand in a printf call. NaN reads as "-". */
struct units_text {
	char text[32];
};

struct units_text units_time(double ns);	  /* "354 us", "1.42 s" */
struct units_text units_bytes(double bytes);	  /* "1.07 GB" */
struct units_text units_rate(double bytes_per_s); /* "3.02 TB/s" */
struct units_text units_count(double count);	  /* "812", "12.3 M" */
