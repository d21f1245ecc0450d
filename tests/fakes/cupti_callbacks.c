/* cupti_callbacks.c: the fake CUPTI's attachment to the driver, its one subscriber, and NVTX. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cupti_fake.h"

#define MAX_CALLBACK_ID 1024
#define MAX_RANGE_DEPTH 64
#define STALLED_NS (15 * NS_PER_MS)

static struct CUpti_Subscriber_st {
	_Atomic(CUpti_CallbackFunc) callback;
	void *_Atomic user;
	atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][MAX_CALLBACK_ID];
	atomic_uint times_off[CUPTI_CB_DOMAIN_SIZE][MAX_CALLBACK_ID];
} subscriber_slot;

/* Threads inside a launch, by whether the subscriber saw them enter it. */
static atomic_int busy_count[2];
static uint64_t clock_behind_ns;
static bool ids_freeze;
static _Atomic uint64_t call_ns, last_call_start_ns;

static const struct {
	CUpti_CallbackDomain domain;
	uint32_t id;
	const char *name;
} callback_names[] = {
#define DRIVER(name)                                                              \
	{                                                                         \
		CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name \
	}
#define RUNTIME(name)                                                               \
	{                                                                           \
		CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, #name \
	}
	DRIVER(cuLaunchKernel),
	DRIVER(cuMemcpyAsync),
	DRIVER(cuMemsetD8Async),
	DRIVER(cuGraphCreate),
	DRIVER(cuGraphInstantiateWithFlags),
	DRIVER(cuGraphLaunch),
	DRIVER(cuStreamBeginCapture_v2),
	DRIVER(cuStreamEndCapture),
	DRIVER(cuModuleUnload),
	DRIVER(cuCtxSynchronize),
	DRIVER(cuMemAlloc_v2),
	DRIVER(cuMemAllocManaged),
	DRIVER(cuProfilerStart),
	DRIVER(cuProfilerStop),
	DRIVER(cuDevicePrimaryCtxRetain),
	DRIVER(cuDevicePrimaryCtxReset_v2),
	RUNTIME(cudaLaunchKernel_v7000),
	RUNTIME(cudaMemcpyAsync_v3020),
	RUNTIME(cudaMemsetAsync_v3020),
	RUNTIME(cudaGraphLaunch_v10000),
	RUNTIME(cudaDeviceSynchronize_v3020),
	RUNTIME(cudaMalloc_v3020),
	RUNTIME(cudaMallocManaged_v6000),
	RUNTIME(cudaProfilerStart_v4000),
	RUNTIME(cudaProfilerStop_v4000),
};

static bool notify(CUpti_CallbackDomain domain, uint32_t id, const void *data)
{
	CUpti_CallbackFunc callback = subscriber_slot.callback;

	if (!callback || !subscriber_slot.enabled[domain][id])
		return false;
	callback(subscriber_slot.user, domain, id, data);
	return true;
}

static bool notify_api(struct api_call *call, CUpti_CallbackDomain domain,
		       CUpti_ApiCallbackSite site)
{
	bool runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
	CUresult result = CUDA_SUCCESS;
	CUpti_CallbackData data = {
		.callbackSite = site,
		.functionName = runtime ? call->runtime_name : call->name,
		.functionReturnValue = &result,
		.context = call->context,
		.contextUid = call->context ? call->context->id : 0,
		.correlationData = &call->user_data,
		.correlationId = call->correlation,
	};

	return data.functionName && notify(domain, runtime ? call->runtime_id : call->id, &data);
}

/* A thread gets a new id only outside a call, and leaves a call only if that was watched
 * throughout. */
static _Atomic uint32_t last_correlation; /* since CUPTI attached */
static _Thread_local uint32_t open_correlation;
static _Thread_local bool entered[2];
static _Thread_local unsigned int times_off_at_entry;
static _Thread_local int call_depth;

static bool is_watched(const struct api_call *call, bool runtime)
{
	if (runtime)
		return call->runtime_id &&
		       (subscriber_slot.enabled[CUPTI_CB_DOMAIN_RUNTIME_API][call->runtime_id] ||
			activity_is_enabled(CUPTI_ACTIVITY_KIND_RUNTIME));
	return subscriber_slot.enabled[CUPTI_CB_DOMAIN_DRIVER_API][call->id] ||
	       activity_is_enabled(CUPTI_ACTIVITY_KIND_DRIVER);
}

static void on_enter(struct api_call *call)
{
	if (call->id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel ||
	    call->id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch)
		pc_sampling_launch_entered();
	if (!call_depth && !(ids_freeze && open_correlation))
		open_correlation = ++last_correlation;
	call->correlation = open_correlation;
	times_off_at_entry = subscriber_slot.times_off[CUPTI_CB_DOMAIN_DRIVER_API][call->id];
	for (int runtime = 0; runtime < 2; runtime++) {
		entered[runtime] = is_watched(call, runtime);
		call_depth += entered[runtime];
	}
	notify_api(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_ENTER);
	call->entry_seen = notify_api(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_ENTER);
	pc_sampling_call_began();
}

static void on_exit_call(struct api_call *call)
{
	if (times_off_at_entry != subscriber_slot.times_off[CUPTI_CB_DOMAIN_DRIVER_API][call->id])
		entered[false] = false;
	for (int runtime = 0; runtime < 2; runtime++) {
		call_depth -= entered[runtime] && is_watched(call, runtime);
		entered[runtime] = false;
	}
	activity_api_call(call);
	notify_api(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_EXIT);
	notify_api(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_EXIT);
}

static void on_resource(CUpti_CallbackIdResource id, CUcontext context)
{
	CUpti_GraphData graph = { 0 };
	CUpti_ResourceData data = { .context = context, .resourceDescriptor = &graph };

	if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
		cupti_driver()->context_callback_thread = gettid();
	notify(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
	cupti_driver()->context_callback_thread = 0;
	if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
		pc_sampling_context_ended(context);
}

/* The cubin is valid only during the callback. */
static void on_module_changed(CUpti_CallbackIdResource id, const struct module *module)
{
	char *cubin = malloc(module->size);
	CUpti_ModuleResourceData data = { .cubinSize = module->size, .pCubin = cubin };

	memcpy(cubin, module->cubin, module->size);
	notify(CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){ .resourceDescriptor = &data });
	explicit_bzero(cubin, module->size);
	free(cubin);
}

static void on_launched(const struct launch *launch)
{
	activity_launched(launch);
	pc_sampling_launched(launch);
}

/* A node's handle points to its id. */
static void on_node_made(uint64_t node, uint64_t original)
{
	CUpti_GraphData graph = { .node = (CUgraphNode)&node,
				  .originalNode = original ? (CUgraphNode)&original : NULL };

	if (!machine_setting("unseen-captures", ANY_GPU, 0))
		notify(CUPTI_CB_DOMAIN_RESOURCE,
		       original ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED
				: CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
		       &(CUpti_ResourceData){ .resourceDescriptor = &graph });
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *nodeId)
{
	*nodeId = *(const uint64_t *)node;
	return CUPTI_SUCCESS;
}

static void on_busy(const struct api_call *call, bool busy)
{
	busy_count[call->entry_seen] += busy ? 1 : -1;
	if (busy)
		last_call_start_ns = call->start_ns;
	if (busy && call_ns)
		sleep_until(now_ns() + call_ns);
}

/* Two launches are held against nobody, since on a loaded machine no wait for them is long enough:
 * one that began before entry callbacks were turned on, and one whose thread has lost its core. */
void cupti_check_quiet(const char *call)
{
	bool gated = subscriber_slot.enabled[CUPTI_CB_DOMAIN_DRIVER_API]
					    [CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel];

	if (now_ns() > last_call_start_ns + call_ns + STALLED_NS)
		return;
	if (busy_count[true] || (busy_count[false] && !gated))
		machine_log("MISUSE %s while another thread is inside a launch", call);
}

static const struct hooks hooks = {
	on_enter,    on_exit_call, on_resource,		 on_busy,
	on_launched, on_node_made, activity_instruments, on_module_changed
};
static struct driver *driver;

static void find_driver(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	struct timespec raw;

	ids_freeze = machine_setting("frozen-ids", ANY_GPU, 0);
	if (FAKE_CUPTI_VERSION >= CUPTI_13 && machine_setting("wsl", ANY_GPU, 0) &&
	    clock_gettime(CLOCK_MONOTONIC_RAW, &raw) == 0)
		clock_behind_ns =
			now_ns() - (uint64_t)raw.tv_sec * NS_PER_S - (uint64_t)raw.tv_nsec;
	if (library && !machine_setting("old-driver", ANY_GPU, 0))
		driver = dlsym(library, "fake_driver");
	if (driver)
		driver->tracing_cost_ns =
			(uint64_t)machine_setting("trace-us", ANY_GPU, 0) * NS_PER_US;
	call_ns = (uint64_t)machine_setting("call-us", ANY_GPU, 0) * NS_PER_US;
}

struct driver *cupti_driver(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_driver);
	return driver;
}

uint64_t cupti_time(uint64_t realtime_ns)
{
	cupti_driver();
	return realtime_ns ? realtime_ns - clock_behind_ns : 0;
}

CUptiResult cupti_attach(const char *call)
{
	const struct hooks *holder = NULL;

	machine_log("%s", call);
	if (!cupti_driver())
		return CUPTI_ERROR_NOT_INITIALIZED;
	if (!atomic_compare_exchange_strong(&driver->hooks, &holder, &hooks) && holder != &hooks)
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED; /* a second CUPTI */
	if (!holder)
		driver->wait_until_idle();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	CUptiResult result = cupti_attach(__func__);
	CUpti_CallbackFunc none = NULL;

	if (result)
		return result;
	if (machine_setting("other-subscriber", ANY_GPU, 0) ||
	    !atomic_compare_exchange_strong(&subscriber_slot.callback, &none, callback))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	subscriber_slot.user = userdata;
	*subscriber = &subscriber_slot;
	return CUPTI_SUCCESS;
}

static void set_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool enable)
{
	if (atomic_exchange(&subscriber_slot.enabled[domain][id], enable) && !enable)
		subscriber_slot.times_off[domain][id]++;
}

static void set_domain(CUpti_CallbackDomain domain, bool enable)
{
	for (CUpti_CallbackId id = 0; id < MAX_CALLBACK_ID; id++)
		set_callback(domain, id, enable);
}

static void drop_subscriber(void)
{
	for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
		set_domain(domain, false);
	subscriber_slot.callback = NULL;
}

static CUptiResult check_subscriber(const char *call, CUpti_SubscriberHandle subscriber,
				    CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	CUptiResult result = cupti_attach(call);

	if (!result && (subscriber != &subscriber_slot || !subscriber_slot.callback ||
			domain >= CUPTI_CB_DOMAIN_SIZE || id >= MAX_CALLBACK_ID))
		return CUPTI_ERROR_INVALID_PARAMETER;
	return result;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	CUptiResult result = check_subscriber(__func__, subscriber, 0, 0);

	if (!result)
		drop_subscriber();
	return result;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
			      CUpti_CallbackDomain domain)
{
	CUptiResult result = check_subscriber(__func__, subscriber, domain, 0);

	if (!result && !enable && FAKE_CUPTI_VERSION <= CUPTI_12_6)
		machine_log("MISUSE disabling a domain can disable activity kinds before 12.6 U1");
	if (!result)
		set_domain(domain, enable);
	return result;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	CUptiResult result = check_subscriber(__func__, subscriber, domain, cbid);

	if (!result)
		set_callback(domain, cbid, enable);
	return result;
}

CUptiResult cuptiFinalize(void)
{
	CUptiResult result = cupti_attach(__func__);

	if (result)
		return result;
	driver->wait_until_idle();
	drop_subscriber();
	activity_finalize();
	driver->hooks = NULL;
	last_correlation = 0;
	return CUPTI_SUCCESS;
}

void fake_cupti_fail(void)
{
	CUpti_StateData data = { .notification = { CUPTI_ERROR_UNKNOWN, "a fault was planted" } };

	notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
	cuptiFinalize();
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	*version = FAKE_CUPTI_VERSION;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	*timestamp = cupti_time(now_ns());
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
	if (!context)
		return CUPTI_ERROR_INVALID_CONTEXT;
	*deviceId = context->device;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *contextId)
{
	if (!context)
		return CUPTI_ERROR_INVALID_CONTEXT;
	*contextId = context->id;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
	*name = NULL;
	for (size_t i = 0; i < COUNT_OF(callback_names); i++)
		if (callback_names[i].domain == domain && callback_names[i].id == cbid)
			*name = callback_names[i].name;
	return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
#define NAME(suffix) [CUPTI_##suffix] = "CUPTI_" #suffix
	static const char *const names[] = {
		NAME(SUCCESS),
		NAME(ERROR_INVALID_PARAMETER),
		NAME(ERROR_INVALID_DEVICE),
		NAME(ERROR_INVALID_CONTEXT),
		NAME(ERROR_INVALID_OPERATION),
		NAME(ERROR_OUT_OF_MEMORY),
		NAME(ERROR_MAX_LIMIT_REACHED),
		NAME(ERROR_NOT_INITIALIZED),
		NAME(ERROR_INVALID_METRIC_NAME),
		NAME(ERROR_INVALID_KIND),
		NAME(ERROR_HARDWARE_BUSY),
		NAME(ERROR_NOT_SUPPORTED),
		NAME(ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED),
		NAME(ERROR_INSUFFICIENT_PRIVILEGES),
		NAME(ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
		NAME(ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES),
		NAME(ERROR_MIG_DEVICE_NOT_SUPPORTED),
		NAME(ERROR_INVALID_CHIP_NAME),
	};

	*str = result < COUNT_OF(names) ? names[result] : NULL;
	return *str ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

static _Thread_local uint32_t open_ranges[MAX_RANGE_DEPTH];
static _Thread_local int range_depth;

static int push_range(const char *name)
{
	static _Atomic uint32_t last_id;

	if (range_depth == MAX_RANGE_DEPTH)
		return -1;
	open_ranges[range_depth] = ++last_id;
	activity_range(name, open_ranges[range_depth]);
	return range_depth++;
}

static int pop_range(void)
{
	if (!range_depth)
		return -1;
	activity_range(NULL, open_ranges[--range_depth]);
	return range_depth;
}

CUptiResult cuptiNvtxInitialize2(NvtxGetExportTableFunc_t get_table);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

CUptiResult cuptiNvtxInitialize2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	NvtxFunctionTable table;
	unsigned int size;

	if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
		return CUPTI_ERROR_INVALID_PARAMETER;
	*table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push_range;
	*table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop_range;
	return CUPTI_SUCCESS;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	return cuptiNvtxInitialize2(get_table) == CUPTI_SUCCESS;
}
