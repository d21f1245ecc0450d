/*
 * nvtx.h: receives a program's NVTX calls. Each library has its own copy of NVTX, which calls the
 * two attach functions on first use, perhaps long before CUDA starts.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Data in a layout that the library numbers itself. NULL `data` is none. */
struct nvtx_payload {
	uint64_t schema;
	size_t size;
	const void *data;
};

/* On the program's threads. `domain` lives for ever, and is "" by default; `name` does not. */
struct nvtx_hooks {
	int (*push)(const char *domain, const char *name, const struct nvtx_payload *payload);
	int (*pop)(const char *domain, const struct nvtx_payload *payload);
	uint64_t (*start)(const char *domain, const char *name);
	void (*end)(uint64_t id);
	void (*mark)(const char *domain, const char *name);
};

/* The arguments are those of InitializeInjectionNvtx2 and InitializeInjectionNvtxExtension. */
int nvtx_attach(const struct nvtx_hooks *wanted, const void *(*get_table)(uint32_t id));
int nvtx_attach_extension(const struct nvtx_hooks *wanted, void *module);
