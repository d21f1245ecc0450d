/*
 * clock.c: a system clock that is wrong, or is stepped. Preloaded, it adds the seconds of the
 * machine's setting "clock-ahead-s" to CLOCK_REALTIME. The times of files stay right.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static time_t seconds_ahead(clockid_t clock)
{
	const char *machine = getenv("FAKE_MACHINE");
	char path[PATH_MAX], value[32] = "";
	int saved = errno;
	ssize_t size;

	if (clock != CLOCK_REALTIME || !machine)
		return 0;
	snprintf(path, sizeof(path), "%s/set/clock-ahead-s", machine);
	size = readlink(path, value, sizeof(value) - 1);
	errno = saved;
	return size > 0 ? strtol(value, NULL, 10) : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int clock_gettime(clockid_t clock, struct timespec *out)
{
	time_t ahead = seconds_ahead(clock);

	if (syscall(SYS_clock_gettime, clock, out) < 0)
		return -1;
	out->tv_sec += ahead;
	return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left)
{
	struct timespec true_time = *until;

	if (flags & TIMER_ABSTIME)
		true_time.tv_sec -= seconds_ahead(clock);
	return syscall(SYS_clock_nanosleep, clock, flags, &true_time, left) < 0 ? errno : 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
