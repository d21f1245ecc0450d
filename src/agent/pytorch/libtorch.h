/*
 * libtorch.h: PyTorch's observer interface, at::RecordFunction, as seen from C.
 *
 * It is a private C++ interface. So libtorch_load checks the release, and finds the fields that we
 * read in objects that PyTorch itself has constructed. After that, only fields are read and
 * trivial getters called: nothing here can throw, dispatch an operator or run Python.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct error;
struct record_function; /* at::RecordFunction: one call of an operator or a backward node */

/* They run on the thread that makes the call. */
struct libtorch_observer {
	void (*operator_started)(const struct record_function *call);
	void (*node_started)(const struct record_function *call);
	void (*ended)(const struct record_function *call);
	bool needs_inputs;
};

/* Autograd numbers the backward nodes that a thread makes. */
struct node_id {
	uint64_t thread;
	int64_t sequence; /* negative for AccumulateGrad, which no operator makes */
};

struct tensor_shape {
	int type; /* c10::ScalarType */
	size_t dimensions;
	const int64_t *sizes;
};

/* 0; -ENOENT if the program has no PyTorch; or -ENOSYS if it is not one that we know. */
int libtorch_load(struct error *err);

/* Replaces the process's observer, or removes it for NULL. Calls that have started still end. */
void libtorch_observe(const struct libtorch_observer *wanted);

/* After libtorch_load: whether entry_points.h and libtorch_thread_is_profiled can be used. */
bool libtorch_has_entry_points(void);

/* Whether the calling thread has an observer of its own, as under emit_nvtx. */
bool libtorch_thread_is_profiled(void);

/* Has the calling thread copy the list of observers now, as its next operator would. */
void libtorch_copy_observers(void);

const char *libtorch_name(const struct record_function *call); /* valid until the call ends */
struct node_id libtorch_node(const struct record_function *node);
uint64_t libtorch_thread(void);
int64_t libtorch_next_sequence(void); /* of the next node that this thread makes */

/* As a call starts. It has inputs only if some observer needs them, be it ours or another. */
size_t libtorch_input_count(const struct record_function *call);
bool libtorch_input_shape(const struct record_function *call, size_t index,
			  struct tensor_shape *out); /* false if it is no tensor */

const char *libtorch_type_name(int type);
