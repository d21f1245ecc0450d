/* pm_host.c: the fake CUPTI's host API. It takes any well-formed name, so only
 * the real library can vouch for a catalog. */
#include <cupti_profiler_host.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cupti_fake.h"

#define DEFAULT_COUNTERS_PER_PASS 12

struct CUpti_Profiler_Host_Object {
	const struct chip *chip;
	size_t count;
	char counters[MAX_METRICS][MAX_METRIC_NAME]; /* without their roll-ups */
};

static const char *const rollups[] = { ".sum", ".avg", ".min", ".max", ".ratio", ".pct" };
/* Parts of names that a chip (or, for "", any chip) refuses. */
static const char *const refused[][2] = {
	{ "", "__sass_" },
	{ "", "bogus" },
	{ "", "no_such" },
	{ "GB202", "dram__bytes_read" },
	{ "GB202", "dram__bytes_write" },
	{ "GB100", "pcie__" },
};
static const char *const need_two_passes[] = { "lts__t_sector_hit_rate", "l1tex__throughput" };

static const char *find_any(const char *text, const char *const *parts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strstr(text, parts[i]))
			return strstr(text, parts[i]);
	return NULL;
}

/* Writes the name without its roll-up; false if the chip has no such metric. */
static bool parse_metric(const struct chip *chip, const char *name, char counter[MAX_METRIC_NAME])
{
	const char *rollup = find_any(name, rollups, COUNT_OF(rollups));

	for (size_t i = 0; i < COUNT_OF(refused); i++)
		if (strstr(chip->name, refused[i][0]) && strstr(name, refused[i][1]))
			return false;
	if (!rollup || !strstr(name, "__"))
		return false;
	snprintf(counter, MAX_METRIC_NAME, "%.*s", (int)(rollup - name), name);
	return true;
}

static bool is_configured(const CUpti_Profiler_Host_Object *host, const char *counter)
{
	for (size_t i = 0; i < host->count; i++)
		if (!strcmp(host->counters[i], counter))
			return true;
	return false;
}

static bool is_known(const struct chip *chip)
{
	return chip && chip->first_cupti && chip->first_cupti <= FAKE_CUPTI_VERSION;
}

CUptiResult
cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params *pParams)
{
	static const char *names[32];

	pParams->numChips = 0;
	for (size_t i = 0; chip_at(i); i++)
		if (is_known(chip_at(i)))
			names[pParams->numChips++] = chip_at(i)->name;
	pParams->ppChipNames = names;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *pParams)
{
	const struct chip *chip = pParams->pChipName ? chip_find(pParams->pChipName) : NULL;

	if (!is_known(chip))
		return CUPTI_ERROR_INVALID_CHIP_NAME;
	pParams->pHostObject = calloc(1, sizeof(*pParams->pHostObject));
	pParams->pHostObject->chip = chip;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *pParams)
{
	free(pParams->pHostObject);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params *pParams)
{
	static const char *counters[] = { "dram__bytes_read", "dram__bytes_write", "lts__t_sectors",
					  "sm__cycles_active" };

	pParams->ppMetricNames = counters;
	pParams->numMetrics =
		pParams->metricType == CUPTI_METRIC_TYPE_COUNTER ? COUNT_OF(counters) : 0;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *pParams)
{
	CUpti_Profiler_Host_Object *host = pParams->pHostObject;

	for (size_t i = 0; i < pParams->numMetrics; i++) {
		if (host->count == MAX_METRICS ||
		    !parse_metric(host->chip, pParams->ppMetricNames[i],
				  host->counters[host->count]))
			return CUPTI_ERROR_INVALID_PARAMETER;
		host->count += !is_configured(host, host->counters[host->count]);
	}
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *pParams)
{
	pParams->configImageSize = sizeof(struct config_image);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *pParams)
{
	size_t per_pass =
		(size_t)machine_setting("counters-per-pass", ANY_GPU, DEFAULT_COUNTERS_PER_PASS);
	const CUpti_Profiler_Host_Object *host = pParams->pHostObject;
	struct config_image image = { .magic = IMAGE_MAGIC,
				      .passes =
					      (uint32_t)((host->count + per_pass - 1) / per_pass) };

	if (pParams->configImageSize < sizeof(image))
		return CUPTI_ERROR_INVALID_PARAMETER;
	for (size_t i = 0; i < host->count; i++) {
		if (find_any(host->counters[i], need_two_passes, COUNT_OF(need_two_passes)))
			image.passes++;
		if (strstr(host->counters[i], "nvl"))
			image.uses_nvlink = true;
	}
	memcpy(pParams->pConfigImage, &image, sizeof(image));
	return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *pParams)
{
	const struct config_image *image = (const void *)pParams->pConfigImage;

	if (pParams->configImageSize < sizeof(*image) || image->magic != IMAGE_MAGIC)
		return CUPTI_ERROR_INVALID_PARAMETER;
	pParams->numOfPasses = image->passes;
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *pParams)
{
	const struct counter_image *image = (const void *)pParams->pCounterDataImage;

	if (image->magic != IMAGE_MAGIC || pParams->rangeIndex >= image->count)
		return CUPTI_ERROR_INVALID_PARAMETER;
	for (size_t i = 0; i < pParams->numMetrics; i++)
		pParams->pMetricValues[i] =
			metric_value(pParams->ppMetricNames[i], pParams->pHostObject->chip,
				     &image->samples[pParams->rangeIndex]);
	return CUPTI_SUCCESS;
}
