"""Programs in C, C++ and Fortran launch through the fakes, and each launch must get its line."""

import os
import signal
import socket
import struct
import subprocess
from collections import Counter

import pytest
from harness import SANITIZED, wait_for
from origin_frames import (
    compile_program,
    launch_origins,
    line_of,
    recorded_origins,
    sanitizer_prefix,
)
from second_reader import read_job

HEAD = """
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
int script_kernel(const char *name, int duration_us);
static _Atomic int launched; /* which also prevents tail calls */
#define LAUNCH(name) (script_kernel(name, 1), launched++)
#define FUNCTION __attribute__((noinline)) static
"""


def record(machine, program, *arguments):
    return machine.gputap("-o", "run", *sanitizer_prefix(), program, *arguments)


def notes(machine):
    return [row["text"] for row in read_job(machine.dir / "run", "agent")["notice"]]


def user_lines(origin):
    return tuple(frame.line for frame in origin.frames if frame.letters == "nu")


SITES = (
    HEAD
    + """
static inline __attribute__((always_inline)) void inlined(void)
{
	LAUNCH("k"); // inlined
}
FUNCTION void shared(void)
{
	LAUNCH("k"); // shared
}
FUNCTION void variable(int size)
{
	char *volatile room = alloca(size);
	room[0] = 0;
	LAUNCH("k"); // variable
}
FUNCTION void *work(void *unused)
{
	for (int i = 0; i < 60; i++) {
		shared(); // a
		shared(); // b
		inlined(); // c
		inlined(); // d
		variable(16 + i % 7 * 48); // e
		variable(16 + i % 5 * 64); // f
	}
	return unused;
}
int main(void)
{
	pthread_t threads[3];
	LAUNCH("first"); // first
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}
"""
)


@pytest.mark.parametrize(
    "options", ["-O0", "-O2", "-O2 -no-pie -gdwarf-4", "-O2 -gz -fno-omit-frame-pointer"]
)
def test_one_kernel_keeps_each_of_its_call_sites(machine, options):
    # libbacktrace cannot inflate a few small sections, so these must not vary with the folder.
    words = ["-g", "-pthread", f"-fdebug-prefix-map={machine.dir}=/solver", *options.split()]
    program = compile_program(machine, "cc", "sites.c", SITES, *words)
    record(machine, program)
    (_, first), *others = launch_origins(machine)

    assert first.frames == [("nu", "/solver/sites.c", "main", line_of(SITES, "// first"), "")]
    sites = zip("abcdef", ["shared"] * 2 + ["inlined"] * 2 + ["variable"] * 2)
    wanted = {tuple(line_of(SITES, f"// {mark}") for mark in site): 180 for site in sites}
    assert Counter(user_lines(origin) for _, origin in others) == wanted
    assert {origin.marks for _, origin in others} == {""}
    assert {origin.line.function for _, origin in others} == {"shared", "inlined", "variable"}


UNUSUAL = (
    HEAD
    + """
static ucontext_t outside, fiber;
FUNCTION void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		LAUNCH("deep"); // deep
	launched++;
}
FUNCTION void on_signal(int number)
{
	LAUNCH("signal"); // signal
}
FUNCTION void in_fiber(void)
{
	for (int i = 0; i < 3; i++)
		LAUNCH("fiber"); // fiber
}
/* Each of 2^15 paths is a stack of its own. */
FUNCTION void branch(int path, int depth)
{
	if (!depth)
		LAUNCH("branch"); // leaf
	else if (path & 1)
		branch(path / 2, depth - 1); // odd
	else
		branch(path / 2, depth - 1); // even
}
int main(void)
{
	recurse(1000);
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = malloc(1 << 20), .ss_size = 1 << 20 };
	fiber.uc_link = &outside;
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&outside, &fiber);
	for (int path = 0; path < 10000; path++)
		branch(path, 15);
	while (access("end", F_OK) < 0)
		usleep(10000);
}
"""
)


def test_unusual_stacks_lose_outer_frames_but_get_no_wrong_ones(machine):
    program = compile_program(machine, "cc", "unusual.c", UNUSUAL, "-g")
    running = machine.start("gputap", "-o", "run", *sanitizer_prefix(), program)
    wait_for(lambda: len(read_job(machine.dir / "run", "agent")["launch"]) > 10000, "the launches")
    machine.touch("end")
    running.finish()
    origins = recorded_origins(machine)
    for name in ("deep", "signal", "fiber"):
        assert origins[name].line.line == line_of(UNUSUAL, f"// {name}")
    assert origins["deep"].marks == "t"

    leaf, odd, even = (line_of(UNUSUAL, f"// {mark}") for mark in ("leaf", "odd", "even"))
    branches = [origin for name, origin in launch_origins(machine) if name == "branch"]
    assert len(branches) == 10000
    for path, origin in enumerate(branches):
        wanted = (*(odd if path >> bit & 1 else even for bit in range(15)), leaf)
        found = user_lines(origin)[0 if origin.marks else 1 :]
        assert found and found == wanted[-len(found) :]
        assert origin.marks == "t" or found == wanted
    assert 1000 < sum(origin.marks == "t" for origin in branches) < 2000


# What nvcc 13 generates for `kernel<<<...>>>()`, with its #line directives.
STUBS = """
extern "C" int script_kernel(const char *name, int duration_us);
static volatile int calls;
#line 200 "/usr/local/cuda/include/cuda_runtime.h"
template <class T> static inline void cudaLaunchKernel(T name) { script_kernel(name, 1); calls++; }
#line 13 "/tmp/tmpxft_1-6_k.cudafe1.stub.c"
__attribute__((noinline)) void __device_stub__ZN2my4copyEPf(float *) { cudaLaunchKernel("copy"); }
static void __device_stub__Z4tileILi1EEvv() { cudaLaunchKernel("tile"); }
template <int N> static void __wrapper__device_stub_tile() { __device_stub__Z4tileILi1EEvv(); }
#line 4 "k.cu"
namespace my { __attribute__((noinline)) void copy(float *a) { __device_stub__ZN2my4copyEPf(a); } }
template <int N> void tile() { __wrapper__device_stub_tile<N>(); }
struct Solver { template <class T> void step(T) {
  my::copy(0);
  tile<1>(); calls++; } };
int main() { Solver().step(1); return 0; }
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_nvcc_stubs_and_headers_are_not_the_line(machine, level):
    record(machine, compile_program(machine, "c++", "stubs.cc", STUBS, "-g", level))
    for name, line in ("copy", 7), ("tile", 8):
        frames = recorded_origins(machine)[name].frames
        assert [(f.letters, f.function, f.line) for f in frames] == [
            ("nu", "main", 9),
            ("nu", "Solver::step<int>", line),
        ]


FORTRAN = """
module solver
  use iso_c_binding
  interface
    subroutine script_kernel(name, us) bind(c)
      import
      character(c_char) :: name(*)
      integer(c_int), value :: us
    end subroutine
  end interface
contains
  subroutine sweep
    call script_kernel("k" // c_null_char, 1) ! launch
  end subroutine
end module
program heat
  use solver
  call sweep ! call
end program
"""


def test_fortran(machine):
    record(machine, compile_program(machine, "gfortran", "heat.f90", FORTRAN, "-g"))
    origin = recorded_origins(machine)["k"]
    assert origin.line.function == "solver::sweep"
    assert user_lines(origin)[-2:] == (line_of(FORTRAN, "! call"), line_of(FORTRAN, "! launch"))


PLUGIN = HEAD + 'void NAME(void) { LAUNCH("k"); }'
HOST = (
    HEAD
    + """
int main(int count, char **names)
{
	for (int i = 1; i + 1 < count; i += 2) {
		void *plugin = dlopen(names[i], RTLD_NOW);
		void (*run)(void) = (void (*)(void))dlsym(plugin, names[i + 1]);
		if (getenv("REPLACE"))
			rename(getenv("REPLACE"), names[i]);
		do
			run(); // run
		while (getenv("WAIT") && access(names[i + 1], F_OK) < 0 && !usleep(10000));
		dlclose(plugin);
	}
}
"""
)


def plugins(machine, *names):
    for i, name in enumerate(names):
        options = ["-g", "-shared", "-fPIC", f"-DNAME={name}"]
        compile_program(
            machine, "cc", f"{name}.c", "\n" * i + PLUGIN, *options, output=f"{name}.so"
        )
    return compile_program(machine, "cc", "host.c", HOST, "-g", "-ldl")


def test_a_library_in_the_place_of_an_unloaded_one_gets_its_own_lines(machine):
    host = plugins(machine, "one", "two")
    command = [*sanitizer_prefix(), host, "./one.so", "one", "./two.so", "two"]
    running = machine.start("gputap", "-o", "run", *command, env={"WAIT": "1"})
    for name in ("one", "two"):
        wanted = (str(machine.dir / f"{name}.c"), name)
        wait_for(lambda w=wanted: any(o.line[1:3] == w for _, o in launch_origins(machine)), name)
        machine.touch(name)
    running.finish()


def test_a_file_that_was_rebuilt_gives_no_lines(machine):
    command = [*sanitizer_prefix(), plugins(machine, "one", "two"), "./one.so", "one"]
    machine.gputap("-o", "run", *command, env={"REPLACE": "two.so"})
    assert recorded_origins(machine)["k"].line.line == line_of(HOST, "// run")
    (note,) = notes(machine)
    assert "one.so have no lines: the file has changed" in note


def test_one_symbolizer_gives_each_process_the_lines_of_its_own_build(machine):
    plugins(machine, "one", "two")
    library = machine.dir / "one.so"
    intake, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def ask(function):
        channel, passed = socket.socketpair(type=socket.SOCK_SEQPACKET)
        socket.send_fds(intake, [b"x"], [passed.fileno()])
        passed.close()
        symbols = subprocess.check_output(["nm", library], text=True).split()
        address = int(symbols[symbols.index(function) - 2], 16)
        request = (1, 1024, address, library.read_bytes(), bytes(library), b"")
        channel.send(struct.pack("IIQ1024s4096s2048s", *request))
        channel.settimeout(60)
        assert function.encode() in channel.recv(16384).replace(bytes(machine.dir), b"")
        return channel

    with intake, theirs:
        symbolizer = machine.start("gputap", "symbolizer", stdin=theirs)
        with ask("one"):
            (machine.dir / "two.so").rename(library)
            ask("two").close()
        symbolizer.finish()
        with pytest.raises(BrokenPipeError):
            intake.send(b"x")


def section(program, name):
    """Its offset and size."""
    table = subprocess.check_output(["readelf", "-SW", program], text=True)
    words = table.split(f" {name} ")[1].split()
    return int(words[2], 16), int(words[3], 16)


@pytest.mark.parametrize("name", [".debug_info", ".debug_abbrev", ".debug_line", ".symtab"])
@pytest.mark.parametrize("filler", [0xFF, 0x7F])
def test_damaged_debug_information_costs_only_lines(machine, name, filler):
    program = compile_program(machine, "cc", "sites.c", SITES, "-g", "-pthread")
    offset, size = section(program, name)
    data = bytearray(program.read_bytes())
    data[offset + 12 : offset + size] = struct.pack("B", filler) * (size - 12)
    program.write_bytes(data)
    record(machine, program)
    launches = launch_origins(machine)
    assert len(launches) == 1 + 6 * 180
    assert user_lines(launches[0][1]) in ((), (line_of(SITES, "// first"),))
    assert len(notes(machine)) <= 1


def test_without_debug_information_functions_have_names_but_no_line(machine):
    record(machine, compile_program(machine, "cc", "sites.c", SITES, "-pthread"))
    origin = recorded_origins(machine)["k"]
    assert origin.names("n")[-2:] == ["work", "variable"]
    assert origin.line is None and not notes(machine)


def test_a_stuck_symbolizer_delays_only_the_lines(machine):
    """Opening a pipe blocks it, as a huge or distant file of debug information would."""
    host = plugins(machine, "one")
    for step in "--only-keep-debug one.so one.dbg", "-g --add-gnu-debuglink=one.dbg one.so":
        subprocess.run(["objcopy", *step.split()], cwd=machine.dir, check=True)
    (machine.dir / "one.dbg").unlink()
    os.mkfifo(machine.dir / "one.dbg")
    command = [*sanitizer_prefix(), host, "./one.so", "one"]
    running = machine.start("gputap", "-o", "run", *command, env={"WAIT": "1"})

    (note,) = wait_for(lambda: notes(machine), "the note")
    assert "its debug information took long to read" in note
    assert wait_for(lambda: launch_origins(machine))[0][1].line.function == "main"
    (symbolizer,) = (p for p, words in machine.processes().items() if "symbolizer" in words)
    os.kill(symbolizer, signal.SIGKILL)
    # The stack is named anew. The next symbolizer is spared that file, so it has only its symbol.
    wait_for(lambda: launch_origins(machine)[-1][1].names("n")[-1] == "one", "the library's name")
    machine.touch("one")
    running.finish()


LAUNCHING_CONSTRUCTOR = (
    HEAD
    + """
static void *work(void *unused)
{
	LAUNCH("k"); // work
	return unused;
}
__attribute__((constructor)) static void start(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
}
"""
)

LOADS_A_LIBRARY = (
    HEAD
    + """
int cuInit(unsigned int flags), fake_synchronize(int stream);
int main(void)
{
	alarm(20);
	cuInit(0);
	return !dlopen("./library.so", RTLD_NOW) || fake_synchronize(0);
}
"""
)


def test_the_first_launch_may_come_while_another_thread_loads_a_library(machine):
    options = ["-g", "-shared", "-fPIC", "-pthread"]
    compile_program(machine, "cc", "l.c", LAUNCHING_CONSTRUCTOR, *options, output="library.so")
    record(machine, compile_program(machine, "cc", "main.c", LOADS_A_LIBRARY, "-ldl"))
    assert recorded_origins(machine)["k"].line.line == line_of(LAUNCHING_CONSTRUCTOR, "// work")


FORKS_DURING_A_WALK = (
    "#define _GNU_SOURCE"
    + HEAD
    + """
#include <link.h>
#include <sys/wait.h>
typedef int visitor(struct dl_phdr_info *info, size_t size, void *context);
static _Atomic int armed, walking;
static int linger(struct dl_phdr_info *info, size_t size, void *context)
{
	walking = 1;
	usleep(200000);
	return 1;
}
int dl_iterate_phdr(visitor *visit, void *context)
{
	int (*real)(visitor *, void *) = dlsym(RTLD_NEXT, "dl_iterate_phdr");

	if (armed && !walking && gettid() != getpid())
		real(linger, NULL);
	return real(visit, context);
}
int main(void)
{
	int status;

	LAUNCH("k");
	for (armed = 1; !walking;)
		usleep(1000);
	if (fork() == 0) {
		alarm(10);
		_exit(!dlopen("./library.so", RTLD_NOW));
	}
	return wait(&status) < 0 || status != 0;
}
"""
)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers replace dl_iterate_phdr themselves")
def test_a_child_forked_while_the_agent_lists_libraries_can_load_one(machine):
    compile_program(machine, "cc", "l.c", "int x;", "-shared", "-fPIC", output="library.so")
    program = compile_program(machine, "cc", "main.c", FORKS_DURING_A_WALK, "-rdynamic", "-ldl")
    record(machine, program)
    assert "k" in recorded_origins(machine)


MERGED = (
    HEAD
    + """
volatile int n;
FUNCTION void step(int i)
{
	if (i & 1) {
		n += 3;
		script_kernel("k", 1); // odd
	} else {
		n *= 5;
		script_kernel("k", 1); // even
	}
	n++;
}
int main(int count, char **arguments)
{
	for (int i = 0; i < 10 * count; i++)
		step(i);
}
"""
)


def test_calls_that_clang_merges_stay_in_their_function(machine):
    """It gives the merged call line 0."""
    record(machine, compile_program(machine, "clang", "merged.c", MERGED, "-g", "-O2"))
    rows = machine.report("run", "--by", "line")["by_line"]
    assert {row["function"] for row in rows} == {"step"}
    assert {row["line"] for row in rows} <= {None, *(line_of(MERGED, w) for w in ("odd", "even"))}
