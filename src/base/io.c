#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/error.h"

#define READ_STEP_BYTES 16384

int io_write_all(int fd, const void *data, size_t size)
{
	const char *next = data;

	while (size) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, next, size));

		if (done < 0)
			return -errno;
		next += done;
		size -= (size_t)done;
	}
	return 0;
}

ssize_t io_read_at(int fd, void *data, size_t size, off_t offset)
{
	size_t have = 0;

	while (have < size) {
		ssize_t done = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + have, size - have, offset + (off_t)have));

		if (done < 0)
			return -errno;
		if (done == 0)
			break;
		have += (size_t)done;
	}
	return (ssize_t)have;
}

int io_read_file(const char *path, size_t limit, struct buf *out, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t start = out->n;
	int rc = 0;

	if (fd < 0)
		return error_set(err, errno, "cannot open %s", path);
	for (ssize_t done = 1; done > 0 && rc == 0;) {
		char *to = buf_room(out, READ_STEP_BYTES);

		done = to ? TEMP_FAILURE_RETRY(read(fd, to, READ_STEP_BYTES)) : -1;
		if (done < 0)
			rc = error_set(err, to ? errno : ENOMEM, "cannot read %s", path);
		else
			out->n += (size_t)done;
		if (out->n - start > limit)
			rc = error_say(err, EFBIG, "%s is longer than %zu bytes", path, limit);
	}
	close(fd);
	return rc;
}

int io_make_folders(const char *path, struct error *err)
{
	size_t length = strlen(path);
	char partial[PATH_MAX];
	struct stat info;

	if (length == 0 || length >= sizeof(partial))
		return error_set(err, length ? ENAMETOOLONG : ENOENT, "cannot create '%s'", path);
	for (size_t end = 1; end <= length; end++) {
		int cause;

		if (path[end] != '/' && path[end] != '\0')
			continue;
		memcpy(partial, path, end);
		partial[end] = '\0';
		if (mkdir(partial, 0777) == 0)
			continue;
		cause = errno == EEXIST ? ENOTDIR : errno;
		if (stat(partial, &info) < 0 || !S_ISDIR(info.st_mode))
			return error_set(err, cause, "cannot create %s", partial);
	}
	return 0;
}

int io_join(char *out, const char *folder, const char *name, struct error *err)
{
	if (snprintf(out, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		return error_set(err, ENAMETOOLONG, "cannot use %s/%s", folder, name);
	return 0;
}
