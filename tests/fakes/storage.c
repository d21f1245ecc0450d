/*
 * storage.c: storage that hangs. Preloaded, it holds up each open, write and sync of a file in a
 * job's folder for as long as the machine has the setting "storage-hangs". A value other than 1
 * limits that to paths that contain it.
 */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POLL_US 10000

static bool hangs(const char *file)
{
	const char *machine = getenv("FAKE_MACHINE");
	char path[PATH_MAX], value[16] = "";

	snprintf(path, sizeof(path), "%s/set/storage-hangs", machine ? machine : "");
	return readlink(path, value, sizeof(value) - 1) > 0 &&
	       (strcmp(value, "1") == 0 || strstr(file, value));
}

static void hang_on_path(const char *path)
{
	while (strstr(path, "/job-") && hangs(path))
		usleep(POLL_US);
}

static void hang_on_file(int fd)
{
	char link[64], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0)
		hang_on_path(path);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int open(const char *path, int flags, ...)
{
	mode_t mode = 0;
	va_list args;

	va_start(args, flags);
	if (flags & O_CREAT)
		mode = va_arg(args, mode_t);
	va_end(args);
	hang_on_path(path);
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t write(int fd, const void *data, size_t size)
{
	hang_on_file(fd);
	return syscall(SYS_write, fd, data, size);
}

int fdatasync(int fd)
{
	hang_on_file(fd);
	return (int)syscall(SYS_fdatasync, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
