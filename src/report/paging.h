/* paging.h: the page faults and migrations of unified memory, and the kernels that they held up. */
#pragma once
#include "report/summary.h"

struct paging_kernel {
	const struct summary_row *row; /* in summary.kernels */
	int64_t fault_ns;
};

/* Sums over the selection and all GPUs. */
struct paging {
	double gpu_faults, cpu_faults;
	double to_device_bytes, to_host_bytes, peer_bytes;
	/*
	 * The time in which a kernel ran and the driver was serving faults of its process and GPU.
	 * Other warps may have worked meanwhile. Of kernels that overlap, the first gets it.
	 */
	int64_t fault_ns;
	/* The counts are then lower bounds, and fault_ns has the time in which events may lack. */
	bool may_lack_events;
	VEC(struct paging_kernel) kernels; /* most fault_ns first */
};

/* *out stays NULL if the selection has no fault and no migration. */
int paging_build(struct paging **out, const struct summary *s, struct error *err);
void paging_free(struct paging *p); /* accepts NULL */
