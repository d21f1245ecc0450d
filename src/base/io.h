/* io.h: file calls that finish the job. Each returns 0 or -errno unless it says otherwise. */
#pragma once
#include <stddef.h>
#include <sys/types.h>

struct buf;
struct error;

int io_write_all(int fd, const void *data, size_t size);

/* Returns the bytes read, fewer than `size` only at the end of the file, or -errno. */
ssize_t io_read_at(int fd, void *data, size_t size, off_t offset);

/* Appends the file to `out`; -EFBIG if it is longer than `limit`. */
int io_read_file(const char *path, size_t limit, struct buf *out, struct error *err);

/* mkdir -p, safe against others who make the same folders at once. */
int io_make_folders(const char *path, struct error *err);

/* Joins with a slash into `out`, which holds PATH_MAX bytes. */
int io_join(char *out, const char *folder, const char *name, struct error *err);
