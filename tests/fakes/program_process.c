/* program_process.c: the steps for control flow, processes, files and signals. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

#define POLL_NS (5 * NS_PER_MS)
#define STREAMS_PER_THREAD 16
#define HIGHEST_DESCRIPTOR 4096
#define REUSED_DESCRIPTORS 64

struct thread {
	pthread_t id;
	struct runner runner;
	const struct step *step;
};

static int first_number(const struct step *step)
{
	return (int)strtol(step->words[0], NULL, 10);
}

static void run_repeat(struct runner *runner, const struct step *step)
{
	for (int left = first_number(step); left > 0; left--)
		run_block(runner, step);
}

static void run_until(struct runner *runner, const struct step *step)
{
	while (access(step->words[0], F_OK))
		run_block(runner, step);
}

static void run_for(struct runner *runner, const struct step *step)
{
	uint64_t start_ns = now_ns();

	while (now_ns() - start_ns < parse_time(step->words[0]))
		run_block(runner, step);
}

static void run_if(struct runner *runner, const struct step *step)
{
	for (char **variable = environ; *variable; variable++) {
		if (!strcmp(*variable, step->words[0])) {
			run_block(runner, step);
			return;
		}
	}
}

static void *thread_main(void *argument)
{
	struct thread *thread = argument;

	run_block(&thread->runner, thread->step);
	return NULL;
}

static void run_threads(struct runner *runner, const struct step *step)
{
	int count = first_number(step);
	struct thread *threads = calloc((size_t)count, sizeof(*threads));

	for (int i = 0; i < count; i++) {
		threads[i] = (struct thread){ .runner = *runner, .step = step };
		threads[i].runner.first_stream += (uint32_t)(i + 1) * STREAMS_PER_THREAD;
		if (pthread_create(&threads[i].id, NULL, thread_main, &threads[i]))
			fail(EXIT_FAILURE, "cannot start threads", step->text);
	}
	for (int i = 0; i < count; i++)
		pthread_join(threads[i].id, NULL);
	free(threads);
}

/*
 * A child may inherit a lock of AddressSanitizer's allocator from a thread that it does not have.
 * The leak check at exit takes them all, and would hang.
 */
static bool forked_from_threads;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
	return forked_from_threads;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void run_fork(struct runner *runner, const struct step *step)
{
	bool had_cuda = fake_driver.initialized;
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		forked_from_threads = had_cuda;
		run_block(runner, step);
		if (!had_cuda)
			synchronize_all();
		exit(0);
	}
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	if (status)
		fail(EXIT_FAILURE, "fork", "the child failed");
}

static void run_exec(struct runner *runner, const struct step *step)
{
	*step->argument = program_invocation_name;
	execv("/proc/self/exe", step->argument);
	fail(EXIT_FAILURE, "exec", strerror(errno));
}

static void run_daemonize(struct runner *runner, const struct step *step)
{
	if (fork())
		exit(0);
	forked_from_threads = fake_driver.initialized;
	setsid();
	if (fork())
		_exit(0);
}

static void run_sleep(struct runner *runner, const struct step *step)
{
	uint64_t duration_ns = parse_time(step->words[0]);

	sleep_until(duration_ns == FOREVER ? FOREVER : now_ns() + duration_ns);
}

static void run_wait(struct runner *runner, const struct step *step)
{
	while (access(step->words[0], F_OK))
		sleep_until(now_ns() + POLL_NS);
}

static void run_touch(struct runner *runner, const struct step *step)
{
	char temporary[PATH_MAX];
	FILE *file;

	snprintf(temporary, sizeof(temporary), "%s.%d", step->words[0], gettid());
	file = fopen(temporary, "w");
	if (!file)
		fail(EXIT_FAILURE, temporary, strerror(errno));
	fprintf(file, "%d\n", getpid());
	fclose(file);
	rename(temporary, step->words[0]);
}

static void run_print(struct runner *runner, const struct step *step)
{
	puts(step->text);
}

static void run_warn(struct runner *runner, const struct step *step)
{
	fprintf(stderr, "%s\n", step->text);
}

static void run_getenv(struct runner *runner, const struct step *step)
{
	const char *value = getenv(step->words[0]);

	printf("%s=%s\n", step->words[0], value ? value : "(unset)");
}

static void run_echo(struct runner *runner, const struct step *step)
{
	char line[1024];

	if (fgets(line, sizeof(line), stdin))
		fputs(line, stdout);
}

static void report_signal(int number)
{
	char line[16] = "signal ";
	size_t length = sizeof("signal ") - 1;

	if (number >= 10)
		line[length++] = (char)('0' + number / 10);
	line[length++] = (char)('0' + number % 10);
	line[length++] = '\n';
	if (write(STDOUT_FILENO, line, length) < 0)
		_exit(EXIT_FAILURE);
}

static void run_signals(struct runner *runner, const struct step *step)
{
	static const int numbers[] = { SIGINT,	SIGTERM, SIGHUP,  SIGQUIT,
				       SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT };
	struct sigaction action = { .sa_handler = report_signal, .sa_flags = SA_RESTART };

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaction(numbers[i], &action, NULL);
}

static void run_close_all(struct runner *runner, const struct step *step)
{
	flockfile(MACHINE_LOG_LOCK);
	for (int fd = STDERR_FILENO + 1; fd < HIGHEST_DESCRIPTOR; fd++)
		close(fd);
	for (int i = 0; step->words[0] && i < REUSED_DESCRIPTORS; i++)
		if (open(step->words[0], O_RDWR | O_CREAT | O_APPEND, 0666) < 0)
			fail(EXIT_FAILURE, step->words[0], strerror(errno));
	funlockfile(MACHINE_LOG_LOCK);
}

static void run_exit(struct runner *runner, const struct step *step)
{
	exit(first_number(step));
}

static void run_exit_at_once(struct runner *runner, const struct step *step)
{
	_exit(first_number(step));
}

static void run_abort(struct runner *runner, const struct step *step)
{
	abort();
}

static void run_raise(struct runner *runner, const struct step *step)
{
	raise(first_number(step));
}

const struct verb process_verbs[] = {
	{ "repeat", run_repeat, .words = 1, .opens_block = true },
	{ "until", run_until, .words = 1, .opens_block = true },
	{ "for", run_for, .words = 1, .opens_block = true },
	{ "if", run_if, .words = 1, .opens_block = true },
	{ "threads", run_threads, .words = 1, .opens_block = true },
	{ "fork", run_fork, .opens_block = true },
	{ "exec", run_exec, .words = 0 },
	{ "daemonize", run_daemonize, .words = 0 },
	{ "sleep", run_sleep, .words = 1 },
	{ "wait", run_wait, .words = 1 },
	{ "touch", run_touch, .words = 1 },
	{ "print", run_print, .words = 0 },
	{ "warn", run_warn, .words = 0 },
	{ "getenv", run_getenv, .words = 1 },
	{ "echo", run_echo, .words = 0 },
	{ "signals", run_signals, .words = 0 },
	{ "close-all", run_close_all, .words = 0 },
	{ "exit", run_exit, .words = 1 },
	{ "_exit", run_exit_at_once, .words = 1 },
	{ "abort", run_abort, .words = 0 },
	{ "raise", run_raise, .words = 1 },
	{ 0 },
};
