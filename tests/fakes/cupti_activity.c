/* cupti_activity.c: the fake CUPTI's activity kinds and records. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "cupti_fake.h"

static atomic_bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static atomic_bool has_device_buffers, knows_whole_graphs;
static _Atomic uint32_t paging_counters; /* a bit for each that is configured */
/* Graphs that were ever traced, and those of them whose last launch was not. */
static _Atomic uint64_t traced_graphs, lapsed_graphs;

size_t record_size(CUpti_ActivityKind kind)
{
	static const size_t sizes[CUPTI_ACTIVITY_KIND_COUNT] = {
		[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = FAKE_CUPTI_VERSION < CUPTI_13
								  ? sizeof(CUpti_ActivityKernel9)
								  : sizeof(CUpti_ActivityKernel10),
		[CUPTI_ACTIVITY_KIND_MEMCPY] = FAKE_CUPTI_VERSION < CUPTI_13
						       ? sizeof(CUpti_ActivityMemcpy5)
						       : sizeof(CUpti_ActivityMemcpy6),
		[CUPTI_ACTIVITY_KIND_MEMCPY2] = sizeof(CUpti_ActivityMemcpyPtoP4),
		[CUPTI_ACTIVITY_KIND_MEMSET] = sizeof(CUpti_ActivityMemset4),
		[CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = sizeof(CUpti_ActivityGraphTrace2),
		[CUPTI_ACTIVITY_KIND_DRIVER] = sizeof(CUpti_ActivityAPI),
		[CUPTI_ACTIVITY_KIND_RUNTIME] = sizeof(CUpti_ActivityAPI),
		[CUPTI_ACTIVITY_KIND_MARKER] = sizeof(CUpti_ActivityMarker2),
		[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER] =
			FAKE_CUPTI_VERSION <= CUPTI_12_6
				? sizeof(CUpti_ActivityUnifiedMemoryCounter2)
				: sizeof(CUpti_ActivityUnifiedMemoryCounter3),
	};

	return kind < CUPTI_ACTIVITY_KIND_COUNT ? sizes[kind] : 0;
}

uint64_t *record_times(CUpti_Activity *record)
{
	static const size_t offsets[CUPTI_ACTIVITY_KIND_COUNT] = {
		[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = offsetof(CUpti_ActivityKernel10, start),
		[CUPTI_ACTIVITY_KIND_MEMCPY] = offsetof(CUpti_ActivityMemcpy6, start),
		[CUPTI_ACTIVITY_KIND_MEMCPY2] = offsetof(CUpti_ActivityMemcpyPtoP4, start),
		[CUPTI_ACTIVITY_KIND_MEMSET] = offsetof(CUpti_ActivityMemset4, start),
		[CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = offsetof(CUpti_ActivityGraphTrace2, start),
	};
	size_t offset = offsets[record->kind & ~RECORD_PENDING];

	return offset ? (void *)((char *)record + offset) : NULL;
}

#define PLACE(l)                                                                               \
	.start = (l)->work.start_ns, .end = (l)->work.end_ns, .deviceId = (l)->device,         \
	.contextId = (l)->context, .streamId = (l)->stream, .correlationId = (l)->correlation, \
	.graphId = (l)->graph
#define NODE(l) .graphNodeId = ((uint64_t)(l)->graph << 32 | (l)->node)

bool activity_is_enabled(CUpti_ActivityKind kind)
{
	return enabled[kind];
}

static void add(void *record)
{
	if (enabled[((const CUpti_Activity *)record)->kind])
		buffers_add(record);
}

#define PAGING(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name
#define FAULTS_A_PAGE 3
#define MIGRATED_BYTES 65536
#define QUEUE_BATCHES 3700 /* a launch with more loses the rest, and all its faults of the GPU */

/* Each batch has two pages with the same times. The CPU has faulted on the data and fetched it. */
static void add_faults(const struct launch *l)
{
	const uint32_t gpu = l->device, cpu = CUPTI_UNIFIED_MEMORY_CPU_DEVICE_ID;
	const CUpti_ActivityUnifiedMemoryCounter3 batch[] = {
		{ .counterKind = PAGING(CPU_PAGE_FAULT_COUNT), .value = 0x401000, .srcId = 77 },
		{ .counterKind = PAGING(BYTES_TRANSFER_DTOH),
		  .value = MIGRATED_BYTES / 2,
		  .srcId = gpu,
		  .dstId = cpu },
		{ .counterKind = PAGING(GPU_PAGE_FAULT),
		  .value = FAULTS_A_PAGE,
		  .srcId = gpu,
		  .dstId = 77 },
		{ .counterKind = PAGING(GPU_PAGE_FAULT),
		  .value = FAULTS_A_PAGE,
		  .srcId = gpu,
		  .dstId = 77 },
		{ .counterKind = PAGING(BYTES_TRANSFER_HTOD),
		  .value = MIGRATED_BYTES,
		  .srcId = cpu,
		  .dstId = gpu },
	};

	for (uint64_t i = 0; i < l->faults * COUNT_OF(batch) && i < QUEUE_BATCHES * COUNT_OF(batch);
	     i++) {
		CUpti_ActivityUnifiedMemoryCounter3 record = batch[i % COUNT_OF(batch)];
		uint64_t each_ns = l->fault_ns / l->faults;

		record.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
		record.start = cupti_time(l->work.start_ns + i / COUNT_OF(batch) * each_ns);
		if (record.counterKind != PAGING(CPU_PAGE_FAULT_COUNT))
			record.end = record.start + each_ns;
		if (l->faults > QUEUE_BATCHES && record.counterKind == PAGING(GPU_PAGE_FAULT))
			continue;
		if (paging_counters & 1U << record.counterKind)
			add(&record);
	}
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
					   uint32_t count)
{
	CUptiResult result = cupti_attach(__func__);

	if (!result)
		result = (CUptiResult)machine_setting("no-paging", ANY_GPU, 0);
	for (uint32_t i = 0; !result && i < count; i++)
		if (config[i].enable)
			paging_counters |= 1U << config[i].kind;
	return result;
}

static void add_kernel(const struct launch *l)
{
	CUpti_ActivityKernel10 record = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		PLACE(l),
		NODE(l),
		.name = l->name,
		.gridX = (int32_t)l->grid,
		.gridY = 1,
		.gridZ = 1,
		.blockX = (int32_t)l->block,
		.blockY = 1,
		.blockZ = 1,
		.registersPerThread = (uint16_t)l->registers,
		.dynamicSharedMemory = (int32_t)l->shared_bytes,
	};

	add(&record);
	add_faults(l);
}

static uint8_t memory_kind(const struct launch *l, bool on_host)
{
	if (on_host && l->pageable)
		return CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
	return on_host ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

#define COPY(l)                                                                               \
	PLACE(l), NODE(l),                                                                    \
		.bytes = (l)->bytes, .copyKind = (l)->copy_kind,                              \
		.srcKind = memory_kind(l, (l)->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD), \
		.dstKind = memory_kind(l, (l)->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH)

static void add_copy(const struct launch *l)
{
	CUpti_ActivityMemcpy6 local = { .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
					COPY(l),
					.copyCount = 1 };
	CUpti_ActivityMemcpyPtoP4 peer = { .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
					   COPY(l),
					   .srcDeviceId = l->device,
					   .dstDeviceId = !l->device };

	if (l->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
		add(&peer);
	else
		add(&local);
}

static void add_memset(const struct launch *l)
{
	CUpti_ActivityMemset4 record = { .kind = CUPTI_ACTIVITY_KIND_MEMSET,
					 PLACE(l),
					 NODE(l),
					 .bytes = l->bytes,
					 .memoryKind = memory_kind(l, false) };

	add(&record);
}

static void add_graph(const struct launch *l)
{
	CUpti_ActivityGraphTrace2 record = { .kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, PLACE(l) };

	add(&record);
}

static void note_graph(uint64_t bit, bool traced)
{
	if (traced) {
		traced_graphs |= bit;
		lapsed_graphs &= ~bit;
	} else {
		lapsed_graphs |= traced_graphs & bit;
	}
}

bool activity_instruments(const struct launch *kernel)
{
	return enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] &&
	       !(kernel->graph && enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]);
}

void activity_launched(const struct launch *launch)
{
	static void (*const adders[])(const struct launch *) = {
		[LAUNCH_KERNEL] = add_kernel,
		[LAUNCH_COPY] = add_copy,
		[LAUNCH_MEMSET] = add_memset,
		[LAUNCH_GRAPH] = add_graph,
	};
	bool whole = enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE];

	if (launch->type == LAUNCH_GRAPH)
		note_graph(GRAPH_BIT(launch->graph),
			   whole || enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]);
	if (!launch->graph || whole == (launch->type == LAUNCH_GRAPH))
		adders[launch->type](launch);
}

/* CUPTI's default thread id is the low half of pthread_self. */
static atomic_bool system_thread_ids;

static uint32_t thread_id(void)
{
	return system_thread_ids ? (uint32_t)gettid() : (uint32_t)pthread_self();
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
	system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
	return cupti_attach(__func__);
}

void activity_api_call(const struct api_call *call)
{
	CUpti_ActivityAPI record = { .kind = CUPTI_ACTIVITY_KIND_DRIVER,
				     .cbid = call->id,
				     .start = cupti_time(call->start_ns),
				     .correlationId = call->correlation };

	if (!enabled[CUPTI_ACTIVITY_KIND_DRIVER] && !enabled[CUPTI_ACTIVITY_KIND_RUNTIME])
		return;
	record.end = cupti_time(now_ns());
	record.processId = (uint32_t)getpid();
	record.threadId = thread_id();
	/* A driver call under a traced runtime call gets no record of its own. */
	if (call->runtime_id && enabled[CUPTI_ACTIVITY_KIND_RUNTIME]) {
		record.kind = CUPTI_ACTIVITY_KIND_RUNTIME;
		record.cbid = call->runtime_id;
	}
	add(&record);
}

void activity_range(const char *name, uint32_t id)
{
	CUpti_ActivityMarker2 record = {
		.kind = CUPTI_ACTIVITY_KIND_MARKER,
		.flags = name ? CUPTI_ACTIVITY_FLAG_MARKER_START : CUPTI_ACTIVITY_FLAG_MARKER_END,
		.timestamp = now_ns(),
		.id = id,
		.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD,
		.objectId.pt = { (uint32_t)getpid(), thread_id() },
		.name = name,
	};

	add(&record);
}

void activity_finalize(void)
{
	cupti_driver()->broken_graphs |= lapsed_graphs;
	for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
		enabled[kind] = false;
	buffers_flush(true);
	buffers_register(NULL, NULL);
	has_device_buffers = knows_whole_graphs = false;
	traced_graphs = lapsed_graphs = 0;
	paging_counters = 0;
}

static CUptiResult switch_kind(const char *call, CUpti_ActivityKind kind, bool on)
{
	CUptiResult result;
	char text[64];

	snprintf(text, sizeof(text), "%s %d", call, kind);
	result = cupti_attach(text);
	if (result)
		return result;
	if (kind >= CUPTI_ACTIVITY_KIND_COUNT)
		return CUPTI_ERROR_INVALID_KIND;
	if (on && !has_device_buffers && machine_setting("memory-full", ANY_GPU, 0))
		return CUPTI_ERROR_NOT_INITIALIZED;
	if (on && kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER &&
	    (!paging_counters || machine_setting("paging-not-ready", ANY_GPU, 0)))
		return CUPTI_ERROR_NOT_READY;
	if (on && kind == CUPTI_ACTIVITY_KIND_KERNEL)
		machine_log("MISUSE the KERNEL kind serializes the program");
	if (on && kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE &&
	    !atomic_exchange(&knows_whole_graphs, true) && cupti_driver()->graph_count) {
		machine_log("MISUSE GRAPH_TRACE enabled after a graph exists");
		raise(SIGSEGV);
		__builtin_trap(); /* the thread blocks signals */
	}
	if (enabled[kind] != on)
		cupti_check_quiet(call);
	if (on)
		has_device_buffers = true;
	enabled[kind] = on;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	return switch_kind(__func__, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	return switch_kind(__func__, kind, false);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	CUptiResult result = cupti_attach(__func__);

	if (!funcBufferRequested || !funcBufferCompleted)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (!result)
		buffers_register(funcBufferRequested, funcBufferCompleted);
	return result;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
	char text[64];

	if (!valueSize || !value)
		return CUPTI_ERROR_INVALID_PARAMETER;
	snprintf(text, sizeof(text), "%s %d", __func__, attr);
	return cupti_attach(text);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	bool forced = flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
	CUptiResult result =
		cupti_attach(forced ? "cuptiActivityFlushAll 1" : "cuptiActivityFlushAll 0");

	if (!result && !buffers_registered())
		return CUPTI_ERROR_INVALID_OPERATION;
	if (!result)
		buffers_flush(forced);
	return result;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
				       CUpti_Activity **record)
{
	size_t offset = 0;

	if (*record)
		offset = (size_t)((uint8_t *)*record - buffer) + record_size((*record)->kind);
	if (offset >= validBufferSizeBytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (void *)(buffer + offset);
	return record_size((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	*dropped = context || streamId ? 0 : buffers_take_dropped();
	return CUPTI_SUCCESS;
}
