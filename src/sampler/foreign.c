#include "sampler/foreign.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"

/* NVML goes on listing a process, and its work, for a moment after its end. */
#define LINGER_NS (3 * NS_PER_S)

void sighting_take(struct sighting *out, struct nvml_gpu *gpu, int64_t start_ns)
{
	out->start_ns = start_ns;
	out->end_ns = clock_monotonic_ns();
	nvml_list_processes(gpu, &out->present);
	out->work_known = nvml_list_working(gpu, start_ns + clock_offset_ns(), &out->working) == 0;
}

void sighting_free(struct sighting *sighting)
{
	vec_free(&sighting->present.list);
	vec_free(&sighting->working.list);
}

static bool is_member(const struct members *members, pid_t pid)
{
	vec_each (member, &members->list)
		if (member->pid == pid)
			return true;
	return false;
}

void members_add(struct members *members, pid_t pid)
{
	if (pid > 0 && !is_member(members, pid))
		vec_push(&members->list, (struct member){ pid, clock_monotonic_ns() });
}

void members_refresh(struct members *members)
{
	int64_t now_ns = clock_monotonic_ns();

	vec_each (member, &members->list)
		if (kill(member->pid, 0) == 0 || errno == EPERM)
			member->alive_ns = now_ns;
}

/*
 * In a container NVML may give the host's process ids, and then none is known to us. They can
 * still be counted: as many as the job has live processes are taken to be its own.
 */
bool members_had_company(struct members *members, const struct sighting *sighting)
{
	const struct nvml_pids *seen =
		sighting->work_known ? &sighting->working : &sighting->present;
	size_t strangers = 0, unmatched = 0;

	vec_each (member, &members->list) {
		members->same_pids |= nvml_pids_hold(&sighting->present, member->pid) ||
				      nvml_pids_hold(&sighting->working, member->pid);
		unmatched += member->alive_ns + LINGER_NS > sighting->start_ns;
	}
	vec_each (pid, &seen->list)
		strangers += !is_member(members, *pid) && *pid != getpid();
	return members->list.n > 0 && strangers > (members->same_pids ? 0 : unmatched);
}
