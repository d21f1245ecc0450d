/* support.h: what the fuzzers share. They run gputap's verbs in their own process. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Makes an empty scratch folder the working directory, until scratch_leave removes it. */
void scratch_enter(void);
void scratch_leave(void);
void scratch_write(const char *path, const uint8_t *data, size_t size);

/* The size of the first piece of the data; every later piece starts with `mark`. */
size_t first_piece(const uint8_t *data, size_t size, const char *mark);

/* Runs a command line such as "report --json run", and returns its exit status. */
int run_verb(const char *line);

/* Aborts, which libFuzzer reports with a stack trace. */
void expect(bool holds);
