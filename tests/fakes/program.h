/* program.h: the scriptable CUDA program. README.md lists its steps. */
#pragma once
#include "driver.h"

#define MAX_WORDS 24
#define EXIT_BAD_SCRIPT 64
#define EXIT_CUDA_ERROR 70

struct step {
	const struct verb *verb;
	char **argument;	/* its place in argv */
	const char *text;	/* all that follows the verb */
	char *words[MAX_WORDS]; /* the same, split and decoded; ends with NULL */
	char *storage;		/* of the words */
	const struct step *end; /* of the block that it opens */
	struct launch launch;
};

/* The state of one thread. */
struct runner {
	int device;
	uint32_t first_stream;
	struct graph *capture;
};

struct verb {
	const char *name;
	void (*run)(struct runner *runner, const struct step *step);
	int words; /* at least */
	bool opens_block;
	void (*prepare)(struct step *step);
};

extern const struct verb cuda_verbs[], nccl_verbs[], process_verbs[]; /* each ends empty */

_Noreturn void fail(int status, const char *what, const char *detail);
uint64_t parse_time(const char *text);
const char *step_text(const struct step *step, const char *key, const char *fallback);
double step_number(const struct step *step, const char *key, double fallback);
void run_block(struct runner *runner, const struct step *opener);
void synchronize_all(void);
