#include "import/sorter.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"

#define RUN_BUFFER_BYTES (32 << 10)
#define WRITE_BYTES (256 << 10)

/* A sorted stretch of the scratch file. While reading, `buffer` holds a whole row at `at`. */
struct sorter_run {
	int64_t offset, end;
	char *buffer;
	size_t at, filled;
};

static int compare_keys(const struct sort_key *a, const struct sort_key *b)
{
	if (a->group != b->group)
		return COMPARE(a->group, b->group);
	if (a->start_ns != b->start_ns)
		return COMPARE(a->start_ns, b->start_ns);
	return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->tie, b->tie);
}

static const struct sort_key *row_at(const void *bytes, size_t offset)
{
	return (const void *)((const char *)bytes + offset);
}

static int compare_offsets(const void *a, const void *b, void *rows)
{
	return compare_keys(row_at(rows, *(const size_t *)a), row_at(rows, *(const size_t *)b));
}

static void sort_in_memory(struct sorter *s)
{
	for (size_t i = 1; i < s->order.n; i++) {
		if (compare_offsets(&s->order.at[i - 1], &s->order.at[i], s->rows.at) > 0) {
			qsort_r(s->order.at, s->order.n, sizeof(size_t), compare_offsets,
				s->rows.at);
			return;
		}
	}
}

static int open_scratch(struct sorter *s, struct error *err)
{
	char path[PATH_MAX];
	int rc = io_join(path, s->scratch_folder, ".gputap-sort-XXXXXX", err);

	if (rc < 0)
		return rc;
	s->fd = mkostemp(path, O_CLOEXEC);
	if (s->fd < 0)
		return error_set(err, errno, "cannot make a scratch file in %s", s->scratch_folder);
	unlink(path);
	return 0;
}

static int write_in_order(struct sorter *s)
{
	struct buf out = { 0 };
	int rc = 0;

	for (size_t i = 0; i < s->order.n && rc == 0; i++) {
		const struct sort_key *row = row_at(s->rows.at, s->order.at[i]);

		buf_add(&out, row, row->size);
		if (out.n >= WRITE_BYTES || i + 1 == s->order.n) {
			rc = out.failed ? -ENOMEM : io_write_all(s->fd, out.at, out.n);
			buf_clear(&out);
		}
	}
	buf_free(&out);
	return rc;
}

static int spill(struct sorter *s, struct error *err)
{
	struct sorter_run run = { .offset = s->file_bytes,
				  .end = s->file_bytes + (int64_t)s->rows.n };
	int rc;

	if (vec_reserve(&s->runs, s->runs.n + 1) < 0)
		return error_no_memory(err);
	rc = s->runs.n ? 0 : open_scratch(s, err);
	if (rc < 0)
		return rc;
	s->runs.at[s->runs.n++] = run;
	sort_in_memory(s);
	rc = write_in_order(s);
	if (rc < 0)
		return error_set(err, -rc, "cannot write a scratch file in %s", s->scratch_folder);
	s->file_bytes = run.end;
	buf_clear(&s->rows);
	s->order.n = 0;
	return 0;
}

int sorter_add(struct sorter *s, const struct sort_key *row, struct error *err)
{
	int rc = s->rows.n && s->rows.n + row->size >= s->memory_bytes ? spill(s, err) : 0;

	if (rc < 0)
		return rc;
	rc = vec_push(&s->order, s->rows.n);
	buf_add(&s->rows, row, row->size);
	return rc < 0 || s->rows.failed ? error_no_memory(err) : 0;
}

static int fill_run(const struct sorter *s, struct sorter_run *run, struct error *err)
{
	size_t left = run->filled - run->at, wanted;
	ssize_t got;

	if (left >= sizeof(struct sort_key) && left >= row_at(run->buffer, run->at)->size)
		return 0;
	memmove(run->buffer, run->buffer + run->at, left);
	wanted = MIN(RUN_BUFFER_BYTES - left, (size_t)(run->end - run->offset));
	got = io_read_at(s->fd, run->buffer + left, wanted, run->offset);
	if (got != (ssize_t)wanted)
		return error_set(err, got < 0 ? (int)-got : EIO, "cannot read a scratch file in %s",
				 s->scratch_folder);
	run->offset += got;
	run->at = 0;
	run->filled = left + wanted;
	return 0;
}

/* A run that is used up comes after all others. */
static bool comes_before(const struct sorter_run *a, const struct sorter_run *b)
{
	if (!a->filled || !b->filled)
		return a->filled > 0;
	return compare_keys(row_at(a->buffer, a->at), row_at(b->buffer, b->at)) < 0;
}

static void sift_down(struct sorter *s, size_t at)
{
	struct sorter_run *runs = s->runs.at, moved = runs[at];

	for (size_t child; (child = 2 * at + 1) < s->runs.n; at = child) {
		child += child + 1 < s->runs.n && comes_before(&runs[child + 1], &runs[child]);
		if (!comes_before(&runs[child], &moved))
			break;
		runs[at] = runs[child];
	}
	runs[at] = moved;
}

static int start_merge(struct sorter *s, struct error *err)
{
	int rc = spill(s, err);

	buf_free(&s->rows);
	vec_free(&s->order);
	for (size_t i = s->runs.n; rc == 0 && i-- > 0;) {
		s->runs.at[i].buffer = malloc(RUN_BUFFER_BYTES);
		rc = s->runs.at[i].buffer ? fill_run(s, &s->runs.at[i], err) : error_no_memory(err);
		if (rc == 0)
			sift_down(s, i);
	}
	return rc;
}

static int advance_merge(struct sorter *s, struct error *err)
{
	struct sorter_run *top = s->runs.at;
	int rc;

	if (!top->filled)
		return 0;
	top->at += row_at(top->buffer, top->at)->size;
	rc = fill_run(s, top, err);
	if (rc == 0)
		sift_down(s, 0);
	return rc;
}

int sorter_next(struct sorter *s, const struct sort_key **row, struct error *err)
{
	bool first = !s->reading;
	int rc;

	s->reading = true;
	*row = NULL;
	if (!s->runs.n) {
		if (first)
			sort_in_memory(s);
		if (s->taken < s->order.n)
			*row = row_at(s->rows.at, s->order.at[s->taken++]);
		return 0;
	}
	rc = first ? start_merge(s, err) : advance_merge(s, err);
	if (rc == 0 && s->runs.at->filled)
		*row = row_at(s->runs.at->buffer, s->runs.at->at);
	return rc;
}

void sorter_free(struct sorter *s)
{
	if (s->runs.n)
		close(s->fd);
	vec_each (run, &s->runs)
		free(run->buffer);
	vec_free(&s->runs);
	vec_free(&s->order);
	buf_free(&s->rows);
}
