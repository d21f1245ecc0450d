/* cupti_pc_sampling.c: the fake CUPTI's continuous PC sampling, and its source lines. */
#include <cupti_pcsampling.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cupti_fake.h"

#define DECODE_LAG_NS (20 * NS_PER_MS) /* GetData gives only what CUPTI's thread has decoded */
#define LAUNCHING_NS NS_PER_S
#define INSTRUCTION_BYTES 16
#define HASHED_BYTES 30
#define FIRST_INDEX 100
#define NOT_ISSUED 1000 /* added to a reason's index */
#define MAX_KERNELS 4096

static const char *const reasons[] = {
	"barrier",
	"branch_resolving",
	"dispatch_stall",
	"drain",
	"imc_miss",
	"lg_throttle",
	"long_scoreboard",
	"math_pipe_throttle",
	"membar",
	"mio_throttle",
	"misc",
	"no_instructions",
	"not_selected",
	"selected",
	"short_scoreboard",
	"sleeping",
	"tex_throttle",
	"wait",
	"warpgroup_arrive",
};

static const char *const others[] = { "smsp__pcsamp_sample_count",
				      "smsp__pcsamp_samples_data_dropped" };

struct running {
	const struct module *module;
	uint64_t start_ns, end_ns;
};

static struct session {
	CUcontext context;
	int gpu, owner_fd, pc_owner_fd;
	bool clashes, overflowed;
	uint32_t exponent;
	CUpti_PCSamplingData *configured;
	struct running *launches;
	size_t count, capacity;
	struct {
		const struct module *module;
		double time_ns; /* that has not been handed out as samples */
	} kernels[MAX_KERNELS];
} sessions[MAX_GPUS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t last_launch_ns;
static _Thread_local bool has_entered_launch, has_just_enabled;

void pc_sampling_launch_entered(void)
{
	has_entered_launch = true;
	last_launch_ns = now_ns();
}

void pc_sampling_call_began(void)
{
	if (has_just_enabled)
		sleep_until(now_ns() +
			    (uint64_t)machine_setting("pc-start-ms", ANY_GPU, 0) * NS_PER_MS);
	has_just_enabled = false;
}

void pc_sampling_launched(const struct launch *launch)
{
	struct session *s = &sessions[launch->device];

	pthread_mutex_lock(&lock);
	if (s->context && s->context->id == launch->context && launch->type == LAUNCH_KERNEL &&
	    launch->module) {
		if (s->count == s->capacity)
			s->launches = reallocarray(s->launches, s->capacity = 2 * s->count + 64,
						   sizeof(*s->launches));
		s->launches[s->count++] = (struct running){ launch->module, launch->work.start_ns,
							    launch->work.end_ns };
	}
	pthread_mutex_unlock(&lock);
}

/* A file lock, as for PM sampling. -1 if another process has it. */
static int own(const char *name, int gpu)
{
	char path[PATH_MAX];
	int fd;

	machine_path(path, sizeof(path), name, gpu);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0)
		return fd;
	close(fd);
	return -1;
}

static void check_switch(const char *call, CUcontext context)
{
	cupti_check_quiet(call);
	if (cupti_driver()->is_busy((int)context->device))
		machine_log("MISUSE %s while kernels are running", call);
	if (cupti_driver()->captures)
		machine_log("MISUSE %s during a stream capture", call);
	sleep_until(now_ns() + (uint64_t)machine_setting("pc-switch-ms", ANY_GPU, 0) * NS_PER_MS);
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *pParams)
{
	CUptiResult result = cupti_attach(__func__);
	struct driver *driver = cupti_driver();
	const char *companion = getenv("FAKE_COMPANION");
	struct session *s;
	int gpu, pc_owner_fd;

	if (result || !pParams->ctx)
		return result ? result : CUPTI_ERROR_INVALID_PARAMETER;
	if (!has_entered_launch && now_ns() < last_launch_ns + LAUNCHING_NS) {
		machine_log("MISUSE %s from a helper thread while the program launches", __func__);
		driver->launches_hang = true;
		sleep_until(FOREVER);
	}
	s = &sessions[pParams->ctx->device];
	gpu = driver->visible[pParams->ctx->device];
	if (machine_setting("no-permission", gpu, 0))
		return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
	if (companion && !dlopen(companion, RTLD_LAZY | RTLD_NOLOAD))
		return CUPTI_ERROR_UNKNOWN;
	if (s->context)
		return CUPTI_ERROR_INVALID_OPERATION;
	check_switch(__func__, pParams->ctx);
	pc_owner_fd = own("pc-owner", gpu);
	if (pc_owner_fd < 0)
		return CUPTI_ERROR_HARDWARE_BUSY;
	pthread_mutex_lock(&lock);
	*s = (struct session){ .context = pParams->ctx,
			       .gpu = gpu,
			       .pc_owner_fd = pc_owner_fd,
			       .owner_fd = own("owner", gpu) };
	s->clashes = s->owner_fd < 0 || machine_setting("busy", gpu, 0);
	pthread_mutex_unlock(&lock);
	if (s->owner_fd < 0)
		machine_log("MISUSE %s beside PM sampling", __func__);
	has_just_enabled = true;
	return CUPTI_SUCCESS;
}

static struct session *session_of(CUcontext context)
{
	return context && sessions[context->device].context == context ? &sessions[context->device]
								       : NULL;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *pParams)
{
	*pParams->numStallReasons = COUNT_OF(others) + 2 * COUNT_OF(reasons);
	return session_of(pParams->ctx) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *pParams)
{
	size_t at = 0;

	for (uint32_t i = 0; i < COUNT_OF(others); i++, at++) {
		pParams->stallReasonIndex[at] = i;
		snprintf(pParams->stallReasons[at], CUPTI_STALL_REASON_STRING_SIZE, "%s",
			 others[i]);
	}
	for (uint32_t i = 0; i < 2 * COUNT_OF(reasons); i++, at++) {
		pParams->stallReasonIndex[at] = FIRST_INDEX + i / 2 + i % 2 * NOT_ISSUED;
		snprintf(pParams->stallReasons[at], CUPTI_STALL_REASON_STRING_SIZE,
			 "smsp__pcsamp_warps_issue_stalled_%s%s", reasons[i / 2],
			 i % 2 ? "_not_issued" : "");
	}
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *pParams)
{
	struct session *s = session_of(pParams->ctx);

	for (size_t i = 0; s && i < pParams->numAttributes; i++) {
		const CUpti_PCSamplingConfigurationInfo *info =
			&pParams->pPCSamplingConfigurationInfo[i];

		if (info->attributeType ==
		    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD)
			s->exponent = info->attributeData.samplingPeriodData.samplingPeriod;
		if (info->attributeType ==
		    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
			s->configured =
				info->attributeData.samplingDataBufferData.samplingDataBuffer;
		if (info->attributeType ==
			    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE &&
		    info->attributeData.collectionModeData.collectionMode !=
			    CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS)
			machine_log("MISUSE PC sampling that serializes kernels");
	}
	return s ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

/* Moves the time that launches have run up to then to their kernels. */
static void decode(struct session *s, uint64_t until_ns)
{
	size_t kept = 0;

	for (struct running *r = s->launches; r && r < s->launches + s->count; r++) {
		uint64_t to_ns = r->end_ns < until_ns ? r->end_ns : until_ns;
		size_t at = 0;

		while (at < MAX_KERNELS - 1 && s->kernels[at].module &&
		       s->kernels[at].module != r->module)
			at++;
		if (to_ns > r->start_ns) {
			s->kernels[at].module = r->module;
			s->kernels[at].time_ns += (double)(to_ns - r->start_ns);
			r->start_ns = to_ns;
		}
		if (r->end_ns > until_ns)
			s->launches[kept++] = *r;
	}
	s->count = kept;
}

/* One word of a kernel's `stalls`: REASON:PERCENT@INSTRUCTION. */
static void add_pc(CUpti_PCSamplingData *data, const struct module *module, const char *word,
		   double samples)
{
	CUpti_GetCubinCrcParams crc = { CUpti_GetCubinCrcParamsSize, module->size, module->cubin,
					0 };
	CUpti_PCSamplingPCData *pc = &data->pPcData[data->totalNumPcs++];
	size_t length = strcspn(word, ":");
	uint32_t index = 0, count;
	char *end;

	while (index < COUNT_OF(reasons) &&
	       (strlen(reasons[index]) != length || strncmp(reasons[index], word, length) != 0))
		index++;
	count = (uint32_t)(samples * strtod(word + length + 1, &end) / 100 + 0.5);
	cuptiGetCubinCrc(&crc);
	pc->cubinCrc = crc.cubinCrc;
	pc->pcOffset = INSTRUCTION_BYTES * strtoul(end + (*end == '@'), NULL, 10);
	pc->functionName = (char *)module->function;
	pc->stallReasonCount = 3;
	pc->stallReason[0] = (CUpti_PCSamplingStallReason){ 0, count };
	pc->stallReason[1] = (CUpti_PCSamplingStallReason){ FIRST_INDEX + index, count };
	pc->stallReason[2] =
		(CUpti_PCSamplingStallReason){ FIRST_INDEX + index + NOT_ISSUED, count / 2 };
	data->totalSamples += count;
}

static void hand_out(struct session *s, CUpti_PCSamplingData *data)
{
	double per_ns =
		machine_gpu(s->gpu)->chip->sms * (CLOCK_MHZ / 1e3) / (double)(1ULL << s->exponent);
	size_t most = (size_t)machine_setting("pcs-per-read", s->gpu, LONG_MAX);

	data->totalNumPcs = data->totalSamples = data->remainingNumPcs = 0;
	data->droppedSamples = machine_take("pc-drops", s->gpu) ? 1000 : 0;
	for (size_t i = 0; i < MAX_KERNELS && s->kernels[i].module; i++) {
		const struct module *module = s->kernels[i].module;

		if (s->kernels[i].time_ns == 0)
			continue;
		if ((data->totalNumPcs >= most && data != s->configured) ||
		    data->totalNumPcs + strlen(module->stalls) > data->collectNumPcs) {
			data->remainingNumPcs++;
			continue;
		}
		for (const char *word = module->stalls; *word; word += *word == ',') {
			add_pc(data, module, word, s->kernels[i].time_ns * per_ns);
			word += strcspn(word, ",");
		}
		s->kernels[i].time_ns = 0;
	}
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *pParams)
{
	CUpti_PCSamplingData *data = pParams->pcSamplingData;
	CUptiResult result = CUPTI_SUCCESS;
	struct session *s;

	pthread_mutex_lock(&lock);
	s = session_of(pParams->ctx);
	if (!s) {
		machine_log("MISUSE %s without PC sampling", __func__);
		result = CUPTI_ERROR_INVALID_OPERATION;
	} else if (s->clashes) {
		result = CUPTI_ERROR_UNKNOWN;
	} else if ((s->overflowed |= machine_take("pc-overflow", s->gpu))) {
		data->hardwareBufferFull = true;
		result = CUPTI_ERROR_OUT_OF_MEMORY;
	} else {
		decode(s, now_ns() - DECODE_LAG_NS);
		hand_out(s, data);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *pParams)
{
	struct session *s = session_of(pParams->ctx);

	if (!s)
		return CUPTI_ERROR_INVALID_OPERATION;
	check_switch(__func__, pParams->ctx);
	pthread_mutex_lock(&lock);
	decode(s, now_ns());
	if (s->configured && !s->clashes && !s->overflowed) {
		hand_out(s, s->configured);
		s->configured->remainingNumPcs += (size_t)machine_setting("pcs-left", s->gpu, 0);
		s->configured->hardwareBufferFull = machine_take("pc-last-overflow", s->gpu);
	}
	if (s->owner_fd >= 0)
		close(s->owner_fd);
	close(s->pc_owner_fd);
	free(s->launches);
	memset(s, 0, sizeof(*s));
	pthread_mutex_unlock(&lock);
	machine_log("%s", __func__);
	return CUPTI_SUCCESS;
}

void pc_sampling_context_ended(CUcontext context)
{
	if (session_of(context))
		machine_log("MISUSE a context was destroyed while it was being sampled");
}

/* NVIDIA's own function, if $FAKE_REAL_CUPTI names the library. These two need no GPU. */
static void *real_function(const char *name)
{
	const char *path = getenv("FAKE_REAL_CUPTI");

	return path ? dlsym(dlopen(path, RTLD_NOW | RTLD_NODELETE), name) : NULL;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *pParams)
{
	__typeof__(cuptiGetCubinCrc) *real = real_function(__func__);
	const unsigned char *bytes = pParams->cubin;
	uint32_t crc = (uint32_t)pParams->cubinSize;

	if (real)
		return real(pParams);
	for (size_t i = 0; i < HASHED_BYTES && i < pParams->cubinSize; i++)
		crc = crc * 16777619 ^ bytes[i];
	pParams->cubinCrc = crc;
	return CUPTI_SUCCESS;
}

static bool lines_are_freed;

static void free_lines(void)
{
	lines_are_freed = true;
}

static void register_exit_handler(void)
{
	(void)atexit(free_lines);
}

/* In a fake cubin, the path follows the name of the section, and instruction N is on line N. */
CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *pParams)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	__typeof__(cuptiGetSassToSourceCorrelation) *real = real_function(__func__);
	const char *path =
		memmem(pParams->cubin, pParams->cubinSize, LINE_SECTION, sizeof(LINE_SECTION));
	const char *slash;

	pthread_once(&once, register_exit_handler);
	if (lines_are_freed)
		machine_log("MISUSE %s after its exit handler", __func__);
	if (real)
		return real(pParams);
	if (strcmp(pParams->cubin, pParams->functionName) != 0)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (!path)
		return CUPTI_SUCCESS;
	path += sizeof(LINE_SECTION);
	slash = strrchr(path, '/');
	pParams->dirName = strndup(path, slash ? (size_t)(slash - path) : 0);
	pParams->fileName = strdup(slash ? slash + 1 : path);
	pParams->lineNumber = (uint32_t)(pParams->pcOffset / INSTRUCTION_BYTES);
	return CUPTI_SUCCESS;
}
