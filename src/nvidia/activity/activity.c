#include "nvidia/activity/activity.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "nvidia/activity/activity_api.h"
#include "nvidia/loader/cupti_clock.h"

#define API(name) SYMBOL(struct activity_api, name)

/* CUPTI's buffers for timestamps hold 3.2 MB each, in each context. */
#define DEVICE_BUFFER_LIMIT 10

/* Room for the ids of a CUPTI that is newer than the headers. */
#define MAX_DRIVER_CALLS 2048

struct activity_api activity_api;

static const struct symbol symbols[] = {
	API(cuptiGetVersion),
	API(cuptiGetTimestamp),
	API(cuptiGetResultString),
	API(cuptiSubscribe),
	API(cuptiUnsubscribe),
	API(cuptiEnableDomain),
	API(cuptiEnableCallback),
	API(cuptiGetCallbackName),
	API(cuptiGetDeviceId),
	API(cuptiGetGraphNodeId),
	API(cuptiSetThreadIdType),
	API(cuptiActivityRegisterCallbacks),
	API(cuptiActivitySetAttribute),
	API(cuptiActivityEnable),
	API(cuptiActivityDisable),
	API(cuptiActivityFlushAll),
	API(cuptiActivityGetNextRecord),
	API(cuptiActivityGetNumDroppedRecords),
	OPTIONAL_SYMBOL(struct activity_api, cuptiActivityConfigureUnifiedMemoryCounter),
	API(cuptiFinalize),
	{ 0 },
};

/* Whole graphs come first, so that no graph is traced node by node in between. */
static const struct {
	enum activity_kinds set;
	CUpti_ActivityKind kind;
} kind_table[] = {
	{ KINDS_GRAPHS, CUPTI_ACTIVITY_KIND_GRAPH_TRACE },
	{ KINDS_LAUNCHES, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL },
	{ KINDS_LAUNCHES, CUPTI_ACTIVITY_KIND_MEMCPY },
	{ KINDS_LAUNCHES, CUPTI_ACTIVITY_KIND_MEMCPY2 },
	{ KINDS_LAUNCHES, CUPTI_ACTIVITY_KIND_MEMSET },
	{ KINDS_CALLS, CUPTI_ACTIVITY_KIND_RUNTIME },
	{ KINDS_CALLS, CUPTI_ACTIVITY_KIND_DRIVER },
	{ KINDS_PAGING, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER },
};

static const struct {
	const char *prefix;
	enum activity_calls call;
} call_table[] = {
	{ "cuLaunchKernel", CALLS_KERNEL },
	{ "cuLaunchCooperativeKernel", CALLS_KERNEL },
	{ "cuGraphLaunch", CALLS_GRAPH },
	{ "cuStreamBeginCapture", CALLS_CAPTURE_BEGIN },
	{ "cuStreamEndCapture", CALLS_CAPTURE_END },
	{ "cuMemcpy", CALLS_OTHER_WORK },
	{ "cuMemset", CALLS_OTHER_WORK },
	{ "cuMemAllocManaged", CALLS_MANAGED },
	{ "cuProfilerStart", CALLS_PROFILER_START },
	{ "cuProfilerStop", CALLS_PROFILER_STOP },
	{ "cuCtxSynchronize", CALLS_CONTEXT_SYNC },
	{ "cuStreamWaitValue", CALLS_STREAM_WAIT },
	{ "cuStreamBatchMemOp", CALLS_STREAM_WAIT },
	{ "cuWaitExternalSemaphores", CALLS_STREAM_WAIT },
	{ "cuLaunchHostFunc", CALLS_STREAM_WAIT },
	{ "cuStreamAddCallback", CALLS_STREAM_WAIT },
	{ "cuCtxGet", CALLS_QUERY },
	{ "cuCtxSetCurrent", CALLS_QUERY },
	{ "cuCtxPushCurrent", CALLS_QUERY },
	{ "cuCtxPopCurrent", CALLS_QUERY },
	{ "cuDeviceGet", CALLS_QUERY },
	{ "cuDevicePrimaryCtxGetState", CALLS_QUERY },
	{ "cuFuncGet", CALLS_QUERY },
	{ "cuGet", CALLS_QUERY },
	{ "cuKernelGet", CALLS_QUERY },
	{ "cuOccupancy", CALLS_QUERY },
	{ "cuPointerGet", CALLS_QUERY },
	{ "cuStreamGet", CALLS_QUERY },
	{ "cuStreamIsCapturing", CALLS_QUERY },
	{ "cuTensorMap", CALLS_QUERY },
};

static const struct {
	CUptiResult status;
	const char *remedy;
} remedies[] = {
	{ CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
	  "another profiler (torch.profiler, JAX's, nsys, ncu) already has CUPTI in this process; "
	  "turn it off to get kernels" },
	{ CUPTI_ERROR_NOT_INITIALIZED, "GPU memory may be full, or this CUPTI is newer than the "
				       "driver; free 32 MB, or name another with --cupti" },
	{ CUPTI_ERROR_OUT_OF_MEMORY, "memory is full; free 32 MB on the GPU" },
	{ CUPTI_ERROR_INVALID_DEVICE,
	  "this CUPTI is too old for the GPU; name a newer one with --cupti" },
	{ CUPTI_ERROR_INSUFFICIENT_PRIVILEGES,
	  "this machine allows it only to administrators; run `gputap doctor`" },
	{ CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED, "CUPTI cannot count them on this platform" },
	{ CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE, "CUPTI cannot count them on this GPU" },
	{ CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES,
	  "the GPUs have no peer access; leave only one in CUDA_VISIBLE_DEVICES" },
};

static struct {
	char path[PATH_MAX];
	uint32_t version;
	clockid_t clock;
	int64_t clock_offset_ns;
	const struct activity_hooks *hooks;
	CUpti_SubscriberHandle subscriber;
	unsigned int watched;
	uint16_t call_classes[MAX_DRIVER_CALLS]; /* 0: no such call */
} state;

static int fail(struct error *err, const char *call, CUptiResult status)
{
	const char *words = "unknown", *remedy = "run `gputap doctor`";

	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++) {
		if (remedies[i].status == status)
			remedy = remedies[i].remedy;
	}
	activity_api.cuptiGetResultString(status, &words);
	return error_say(
		err, status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ? EBUSY : EIO,
		"%s (%s gave status %d, %s)", remedy, call, (int)status, words ? words : "unknown");
}

static int major_of(uint32_t version)
{
	if (version >= ACTIVITY_VERSION_13_0)
		return (int)(version / 10000);
	return version >= ACTIVITY_VERSION_12_0 ? 12 : 11;
}

int activity_load(const char *path, int newest_major, struct error *err)
{
	void *handle = library_open(path, err);
	uint32_t version = 0;

	if (!handle)
		return -ENOENT;
	if (library_bind(handle, path, symbols, &activity_api, err) < 0)
		return -ENOSYS;
	activity_api.cuptiGetVersion(&version);
	if (version < ACTIVITY_VERSION_11_1)
		return error_say(err, ENOSYS, "%s is older than CUPTI 11.1", path);
	if (major_of(version) > newest_major)
		return error_say(err, ENOSYS,
				 "%s is too new: this driver and GPU need the CUPTI of CUDA %d; "
				 "name one with --cupti",
				 path, newest_major);
	activity_api.handle = handle;
	state.version = version;
	snprintf(state.path, sizeof(state.path), "%s", path);
	return 0;
}

uint32_t activity_version(void)
{
	return state.version;
}

const char *activity_path(void)
{
	return state.path;
}

void *activity_library(void)
{
	return activity_api.handle;
}

int activity_device_of(void *context)
{
	uint32_t device;

	return context && activity_api.cuptiGetDeviceId(context, &device) == CUPTI_SUCCESS
		       ? (int)device
		       : -1;
}

static void CUPTIAPI on_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	int saved = errno;

	*size = *max_records = 0;
	*buffer = state.hooks->lend(size);
	errno = saved;
}

static void CUPTIAPI on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
				 size_t valid_size)
{
	int saved = errno;

	(void)context, (void)stream, (void)size;
	state.hooks->give_back(buffer, valid_size);
	errno = saved;
}

static void on_node(const CUpti_GraphData *graph, bool cloned)
{
	uint64_t node = 0, original = 0;

	if (!graph || !graph->node ||
	    activity_api.cuptiGetGraphNodeId(graph->node, &node) != CUPTI_SUCCESS)
		return;
	if (cloned && graph->originalNode)
		activity_api.cuptiGetGraphNodeId(graph->originalNode, &original);
	if (original || !cloned)
		state.hooks->node_made(node, original);
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
	const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
	uint32_t device;

	if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
		state.hooks->context_ending(resource->context);
	else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED ||
		 id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
		state.hooks->module_changed(module->pCubin, module->cubinSize,
					    id == CUPTI_CBID_RESOURCE_MODULE_LOADED);
	else if (id == CUPTI_CBID_RESOURCE_GRAPH_CREATED)
		state.hooks->graph_created();
	else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED ||
		 id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
		on_node(resource->resourceDescriptor, id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
	else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED &&
		 activity_api.cuptiGetDeviceId(resource->context, &device) == CUPTI_SUCCESS)
		state.hooks->context_created((int)device);
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *data)
{
	int saved = errno;

	(void)unused;
	if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
		on_resource(id, data);
	} else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
		const char *message = ((const CUpti_StateData *)data)->notification.message;

		state.hooks->failed(message ? message : "");
	} else if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
		const CUpti_CallbackData *api = data;
		enum activity_calls call = id < MAX_DRIVER_CALLS && state.call_classes[id]
						   ? state.call_classes[id]
						   : CALLS_OTHER;

		if (api->callbackSite == CUPTI_API_ENTER)
			state.hooks->call_entered(call, activity_correlation(api->correlationId),
						  api->context);
		else
			state.hooks->call_left(call);
	}
	errno = saved;
}

/* By name, so that calls newer than our headers are sorted too. */
static void classify_calls(void)
{
	for (uint32_t id = 1; id < MAX_DRIVER_CALLS; id++) {
		const char *name = NULL;

		if (activity_api.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) !=
			    CUPTI_SUCCESS ||
		    !name)
			continue;
		state.call_classes[id] = CALLS_OTHER;
		for (size_t i = 0; i < ARRAY_SIZE(call_table); i++) {
			if (strncmp(name, call_table[i].prefix, strlen(call_table[i].prefix)) == 0)
				state.call_classes[id] = (uint16_t)call_table[i].call;
		}
	}
}

/* An older CUPTI may not know these; it works without them. */
static void set_attributes(void)
{
	size_t limit = DEVICE_BUFFER_LIMIT, size = sizeof(limit);
	uint8_t yes = 1;

	activity_api.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &size,
					       &limit);
	size = sizeof(yes);
	activity_api.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER,
					       &size, &yes);
}

int activity_attach(const struct activity_hooks *hooks, struct error *err)
{
	static const CUpti_CallbackId resources[] = {
		CUPTI_CBID_RESOURCE_CONTEXT_CREATED,  CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
		CUPTI_CBID_RESOURCE_GRAPH_CREATED,    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
		CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
	};
	CUptiResult status;
	uint64_t now = 0;

	if (!state.hooks)
		state.hooks = hooks;
	state.watched = 0;
	activity_continue_correlation();
	status = activity_api.cuptiSubscribe(&state.subscriber, on_callback, NULL);
	if (status != CUPTI_SUCCESS)
		return fail(err, "cuptiSubscribe", status);
	if (!state.call_classes[CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel])
		classify_calls();
	set_attributes();
	activity_api.cuptiGetTimestamp(&now);
	state.clock = cupti_clock_find(now);
	activity_api.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	status = activity_api.cuptiActivityRegisterCallbacks(on_request, on_complete);
	if (status != CUPTI_SUCCESS) {
		activity_api.cuptiUnsubscribe(state.subscriber);
		return fail(err, "cuptiActivityRegisterCallbacks", status);
	}
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++)
		activity_api.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
						 resources[i]);
	activity_api.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_STATE,
					 CUPTI_CBID_STATE_FATAL_ERROR);
	return 0;
}

static void disable_first(unsigned int kinds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (kinds & kind_table[i].set)
			activity_api.cuptiActivityDisable(kind_table[i].kind);
	}
}

int activity_enable(unsigned int kinds, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(kind_table); i++) {
		CUptiResult status = kinds & kind_table[i].set
					     ? activity_api.cuptiActivityEnable(kind_table[i].kind)
					     : CUPTI_SUCCESS;

		if (status != CUPTI_SUCCESS) {
			disable_first(kinds, i);
			return fail(err, "cuptiActivityEnable", status);
		}
	}
	return 0;
}

void activity_disable(unsigned int kinds)
{
	disable_first(kinds, ARRAY_SIZE(kind_table));
}

#define PAGING_COUNTER(name)                                                                \
	{                                                                                   \
		.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE, \
		.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name, .enable = 1      \
	}

/* CUPTI has ignored the scope and the device since 7.0, and counts on all of the process's GPUs. */
int activity_configure_paging(struct error *err)
{
	CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
		PAGING_COUNTER(BYTES_TRANSFER_HTOD), PAGING_COUNTER(BYTES_TRANSFER_DTOH),
		PAGING_COUNTER(BYTES_TRANSFER_DTOD), PAGING_COUNTER(CPU_PAGE_FAULT_COUNT),
		PAGING_COUNTER(GPU_PAGE_FAULT),
	};
	CUptiResult status = CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;

	if (activity_api.cuptiActivityConfigureUnifiedMemoryCounter)
		status = activity_api.cuptiActivityConfigureUnifiedMemoryCounter(
			counters, ARRAY_SIZE(counters));
	return status == CUPTI_SUCCESS
		       ? 0
		       : fail(err, "cuptiActivityConfigureUnifiedMemoryCounter", status);
}

void activity_watch(unsigned int calls)
{
	unsigned int added = calls & ~state.watched;

	state.watched |= calls;
	if (added & CALLS_RUNTIME)
		activity_api.cuptiEnableDomain(1, state.subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	for (uint32_t id = 1; added && id < MAX_DRIVER_CALLS; id++) {
		if (state.call_classes[id] & added)
			activity_api.cuptiEnableCallback(1, state.subscriber,
							 CUPTI_CB_DOMAIN_DRIVER_API, id);
	}
}

void activity_watch_modules(void)
{
	activity_api.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
					 CUPTI_CBID_RESOURCE_MODULE_LOADED);
	activity_api.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
					 CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
}

int activity_flush(bool forced, struct error *err)
{
	CUptiResult status =
		activity_api.cuptiActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);

	state.clock_offset_ns = cupti_clock_offset_ns(state.clock);
	return status == CUPTI_SUCCESS ? 0 : fail(err, "cuptiActivityFlushAll", status);
}

int64_t activity_clock_offset_ns(void)
{
	return state.clock_offset_ns;
}

size_t activity_take_dropped(void)
{
	size_t count = 0;

	activity_api.cuptiActivityGetNumDroppedRecords(NULL, 0, &count);
	return count;
}

void activity_unsubscribe(void)
{
	activity_api.cuptiUnsubscribe(state.subscriber);
}

void activity_finalize(void)
{
	activity_api.cuptiFinalize();
}
