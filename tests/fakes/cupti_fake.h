/* cupti_fake.h: shared by the parts of the fake CUPTI. FAKE_CUPTI_VERSION is its API version. */
#pragma once
#include "driver.h"

#pragma GCC visibility push(hidden)

#ifndef FAKE_CUPTI_VERSION
#define FAKE_CUPTI_VERSION 130001
#endif
#define CUPTI_12_6 24
#define CUPTI_13 130000

struct driver *cupti_driver(void); /* NULL without a usable driver */
/* Logs the call and hooks into the driver, as any call to the real CUPTI does. */
CUptiResult cupti_attach(const char *call);
void cupti_check_quiet(const char *call); /* logs misuse if another thread is in a launch */

uint64_t cupti_time(uint64_t realtime_ns); /* on CUPTI's clock; 0 stays 0 */

bool activity_is_enabled(CUpti_ActivityKind kind);
void activity_launched(const struct launch *launch);
bool activity_instruments(const struct launch *kernel);
void activity_api_call(const struct api_call *call);
void activity_range(const char *name, uint32_t id); /* a NULL name ends the range */
void activity_finalize(void);

void pc_sampling_launch_entered(void);
void pc_sampling_call_began(void);
void pc_sampling_launched(const struct launch *launch);
void pc_sampling_context_ended(CUcontext context);

/* Buffers. A launch's record is stored without times and with this bit in its kind, until a
 * flush finds it finished. */
#define RECORD_PENDING 0x80000000U

void buffers_register(CUpti_BuffersCallbackRequestFunc request,
		      CUpti_BuffersCallbackCompleteFunc complete);
bool buffers_registered(void);
void buffers_add(CUpti_Activity *record);
void buffers_flush(bool forced);
size_t buffers_take_dropped(void);
size_t record_size(CUpti_ActivityKind kind);	/* 0 if unknown */
uint64_t *record_times(CUpti_Activity *record); /* start and end; NULL unless a launch */

/* PM sampling's images. */
#define IMAGE_MAGIC 0x66616b65U
#define MAX_METRICS 256
#define MAX_METRIC_NAME 160

struct config_image {
	uint32_t magic, passes;
	bool uses_nvlink;
};

struct counter_image {
	uint32_t magic, session;
	size_t capacity, count;
	struct span samples[];
};

double metric_value(const char *name, const struct chip *chip, const struct span *sample);

#pragma GCC visibility pop
