#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"

#define MAX_WORDS 16

static char scratch[PATH_MAX], home[PATH_MAX];

void expect(bool holds)
{
	if (!holds)
		abort();
}

void scratch_enter(void)
{
	/* The writer syncs, which on a disk takes most of the time. */
	snprintf(scratch, sizeof(scratch), "%s/gputap-fuzz-XXXXXX",
		 access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
	expect(getcwd(home, sizeof(home)) && mkdtemp(scratch) && !chdir(scratch));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

void scratch_leave(void)
{
	expect(!chdir(home) && !nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

void scratch_write(const char *path, const uint8_t *data, size_t size)
{
	FILE *file = fopen(path, "w");

	expect(file && fwrite(data, 1, size, file) == size && !fclose(file));
}

size_t first_piece(const uint8_t *data, size_t size, const char *mark)
{
	const uint8_t *next = size ? memmem(data + 1, size - 1, mark, strlen(mark)) : NULL;

	return next ? (size_t)(next - data) : size;
}

int run_verb(const char *line)
{
	char text[256], *rest = text, *words[MAX_WORDS + 1] = { 0 };
	int count = 0, status;

	snprintf(text, sizeof(text), "%s", line);
	do
		words[count++] = strsep(&rest, " ");
	while (rest && count < MAX_WORDS);
	status = verb_find(words[0])->run(count, words);
	verb_parse_release();
	return status;
}
