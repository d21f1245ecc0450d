#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

#define LARGEST_VALUE 4e18

struct unit {
	const char *name;
	double scale;
};

static const struct unit time_suffixes[] = {
	{ "", 1e9 },	 { "ns", 1 },	   { "us", 1e3 },  { "µs", 1e3 }, { "μs", 1e3 },
	{ "ms", 1e6 },	 { "s", 1e9 },	   { "sec", 1e9 }, { "m", 60e9 }, { "min", 60e9 },
	{ "h", 3600e9 }, { "d", 86400e9 }, { 0 },
};

static const struct unit size_suffixes[] = {
	{ "", 1 },	   { "B", 1 },	  { "k", 1e3 },	     { "kB", 1e3 },	{ "KiB", 0x1p10 },
	{ "M", 1e6 },	   { "MB", 1e6 }, { "MiB", 0x1p20 }, { "G", 1e9 },	{ "GB", 1e9 },
	{ "GiB", 0x1p30 }, { "T", 1e12 }, { "TB", 1e12 },    { "TiB", 0x1p40 }, { 0 },
};

/* Digits with at most one point, whatever the locale. */
static bool take_decimal(const char **text, double *value)
{
	const char *p = *text;
	double divisor = 1;
	int digits = 0;

	for (*value = 0; isdigit((unsigned char)*p); p++, digits++)
		*value = *value * 10 + (*p - '0');
	if (*p == '.') {
		for (p++; isdigit((unsigned char)*p); p++, digits++) {
			*value = *value * 10 + (*p - '0');
			divisor *= 10;
		}
	}
	*value /= divisor;
	*text = p;
	return digits > 0;
}

static bool round_in_range(double value, int64_t *out)
{
	if (!(value < LARGEST_VALUE))
		return false;
	*out = (int64_t)(value + 0.5);
	return true;
}

static bool parse_scaled(const char *text, const struct unit *units, int64_t *out)
{
	double value;

	if (!take_decimal(&text, &value))
		return false;
	text += strspn(text, " ");
	for (; units->name; units++) {
		if (strcasecmp(text, units->name) == 0)
			return round_in_range(value * units->scale, out);
	}
	return false;
}

static bool parse_clock_face(const char *text, int64_t *ns)
{
	double seconds = 0, part;

	for (int parts = 0; parts < 3; parts++) {
		if (!take_decimal(&text, &part) || (parts && part >= 60))
			return false;
		seconds = seconds * 60 + part;
		if (!*text)
			return round_in_range(seconds * 1e9, ns);
		if (*text++ != ':')
			return false;
	}
	return false;
}

int units_parse_time(const char *text, int64_t *ns, struct error *err)
{
	if (strchr(text, ':') ? parse_clock_face(text, ns) : parse_scaled(text, time_suffixes, ns))
		return 0;
	return error_say(err, EINVAL,
			 "'%s' is not a time; write 20us, 1.5s, 5m, 300 (seconds) or 00:05:00",
			 text);
}

int units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
	if (parse_scaled(text, size_suffixes, bytes))
		return 0;
	return error_say(err, EINVAL, "'%s' is not a size; write 4096, 500MB or 2GiB", text);
}

/* Three significant digits, in the first unit that keeps the figure under 1000. */
static struct units_text format_scaled(double value, const char *const *names)
{
	struct units_text out = { "-" };
	double size = value < 0 ? -value : value;
	int step = 0, decimals;

	if (!isfinite(value))
		return out;
	for (; size >= 999.5 && names[step + 1]; step++) {
		size /= 1000;
		value /= 1000;
	}
	decimals = size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
	if (step == 0 && size == (double)(int64_t)size)
		decimals = 0;
	snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, value, names[step]);
	return out;
}

struct units_text units_time(double ns)
{
	return format_scaled(ns, (const char *[]){ " ns", " us", " ms", " s", NULL });
}

struct units_text units_bytes(double bytes)
{
	return format_scaled(bytes,
			     (const char *[]){ " B", " kB", " MB", " GB", " TB", " PB", NULL });
}

struct units_text units_rate(double bytes_per_s)
{
	return format_scaled(bytes_per_s,
			     (const char *[]){ " B/s", " kB/s", " MB/s", " GB/s", " TB/s", NULL });
}

struct units_text units_count(double count)
{
	return format_scaled(count, (const char *[]){ "", " k", " M", " G", " T", " P", NULL });
}
