"""Real CPython of each version launches through the fakes. Its own frames are the reference."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import ROOT, forks_with_threads, missing, wait_for
from origin_frames import Origin, compile_program, sanitizer_prefix
from second_reader import read_job

PROGRAM = Path(__file__).with_name("origins_program.py")
PYTHONS = ROOT / os.environ.get("GPUTAP_PYTHONS", ".deps/pythons")
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]

every_python = pytest.mark.parametrize("version", VERSIONS)


def command(version, case):
    python = PYTHONS / version / "bin" / f"python{version}"
    if not python.exists():
        missing(f"Python {version} is not installed; scripts/setup all does that")
    return [*sanitizer_prefix(), python, PROGRAM, case]


def parse(text):
    """The marks, and the Python and module frames."""
    origin = Origin(text)
    return origin.marks, [frame for frame in origin.frames if frame.letters[0] in "pm"]


def callers(origin):
    """The Python frames outside `launch`, as the program lists them."""
    return [list(f[1:4]) for f in parse(origin)[1] if f.letters[0] == "p"][:-1]


def modules(origin):
    return Origin(origin).names("m")


def line_with(text):
    return next(i for i, line in enumerate(PROGRAM.read_text().split("\n"), 1) if text in line)


def recorded(machine):
    return {row["name"]: row["origin"] for row in read_job(machine.dir / "run", "agent")["launch"]}


def expected(machine, name="expected"):
    return json.loads((machine.dir / f"{name}.json").read_text())


@every_python
def test_frames_are_those_that_python_gives(machine, version):
    machine.gputap("-o", "run", *command(version, "frames"))
    origins, wanted = recorded(machine), expected(machine)

    assert origins.keys() == wanted.keys()
    wanted["separators"][-1][0] = "a b c.py"
    wanted["too deep"] = wanted["too deep"][-199:]
    for name, frames in wanted.items():
        assert callers(origins[name]) == frames, name
        assert ("t" in parse(origins[name])[0]) == (name == "too deep")

    assert modules(origins["module Linear"]) == ["Net", "Linear"]
    assert modules(origins["module Wide"]) == ["Net", "Wide"]
    assert modules(origins["no module"]) == []
    for name in ("coroutine", "thread 3", "library"):
        frames = parse(origins[name])[1]
        assert {f.file for f in frames if f.letters == "pu"} == {str(PROGRAM)}
        assert any(f.letters == "p" for f in frames)


@every_python
def test_a_module_has_the_name_that_its_class_has_now(machine, version):
    machine.gputap("-o", "run", *command(version, "classes"))
    origins = recorded(machine)
    assert len(origins) == 150
    for name, origin in origins.items():
        assert modules(origin) == name.split()[:1]


@every_python
@forks_with_threads
def test_a_forked_child_has_origins_of_its_own(machine, version):
    machine.gputap("-o", "run", *command(version, "fork"))
    wanted = {**expected(machine), **expected(machine, "child")}
    assert len(wanted) == 3
    assert {name: callers(origin) for name, origin in recorded(machine).items()} == wanted


@forks_with_threads
def test_a_fork_does_not_wait_for_ever_for_a_thread_that_lists_libraries(machine):
    machine.gputap("-o", "run", *command("3.12", "fork_beside_a_library_walk"))
    assert list(recorded(machine)) == ["before", "after"]


@every_python
def test_daemon_threads_may_launch_while_python_ends(machine, version):
    machine.gputap("-o", "run", *command(version, "daemons"))
    assert callers(recorded(machine)["first"]) == expected(machine)["first"]


def test_origins_can_be_turned_off(machine):
    machine.gputap("-o", "run", "--origins", "off", *command("3.12", "waits"))
    assert set(recorded(machine).values()) == {""}


def test_a_free_threaded_build_gets_one_note_and_no_frames(machine):
    result = machine.gputap("-o", "run", *command("3.14t", "waits"))
    assert "this is a free-threaded build" in result.err
    assert len(read_job(machine.dir / "run", "agent")["notice"]) == 1
    origins = recorded(machine)
    assert len(origins) == 21 and not any(parse(origin)[1] for origin in origins.values())


OTHER_PYTHON = """
long PyBaseObject_Type[8] = { [4] = 16 }, PyCode_Type[8] = { [4] = CODE_BYTES };
long PyCell_Type, _PyRuntime, state[32] = { [7] = 8 };
const char *Py_GetVersion(void) { return VERSION " (main)"; }
int Py_IsInitialized(void) { return 1; }
void *PyGILState_GetThisThreadState(void) { return state; }
int PyGILState_Check(void) { return 0; }
int script_kernel(const char *name, int us), fake_synchronize(int device);
int main(void) { return script_kernel("a", 1) || script_kernel("b", 1) || fake_synchronize(0); }
"""


@pytest.mark.parametrize(
    ("version", "code_bytes", "reason"),
    [
        ("3.15.0", 208, "this is Python 3.15.0"),
        ("3.14.0b1", 208, "this is Python 3.14.0b1"),
        ("3.12.1", 200, "objects have other sizes"),
        ("3.12.1", 192, "frames have another layout"),
    ],
)
def test_an_unknown_python_gets_one_note_and_is_not_read(machine, version, code_bytes, reason):
    """Its thread's state points to an address that is not mapped."""
    options = ("-rdynamic", f'-DVERSION="{version}"', f"-DCODE_BYTES={code_bytes}")
    program = compile_program(machine, "cc", "python.c", OTHER_PYTHON, *options)
    machine.gputap("-o", "run", *sanitizer_prefix(), program)
    (notice,) = read_job(machine.dir / "run", "agent")["notice"]
    assert reason in notice["text"]
    assert [parse(origin)[1] for origin in recorded(machine).values()] == [[], []]


# As in a C++ program that embeds Python: the thread has a state, but launches from no frame.
IDLE_PYTHON = """
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
long PyBaseObject_Type[8] = { [4] = 16 }, PyCode_Type[8] = { [4] = 192 };
long PyCell_Type, _PyRuntime, state[36] = { [7] = (long)&state[34] }, reads;
const char *Py_GetVersion(void) { return "3.12.1 (main)"; }
int Py_IsInitialized(void) { return 1; }
void *PyGILState_GetThisThreadState(void) { return state; }
int PyGILState_Check(void) { return 0; }
int script_kernel(const char *name, int us);
long syscall(long number, ...);
long process_vm_readv(int pid, void *to, long n, void *from, long m, long flags)
{
	reads++;
	return syscall(SYS_process_vm_readv, pid, to, n, from, m, flags);
}
int main(void)
{
	state[17] = (long)pthread_self();
	for (int i = 0; i < 100; i++)
		script_kernel("k", 1);
	printf("%ld", reads);
}
"""


def test_launches_beside_an_idle_python_make_no_system_calls_for_it(machine):
    program = compile_program(machine, "cc", "python.c", IDLE_PYTHON, "-rdynamic")
    assert machine.gputap("-q", "-o", "run", *sanitizer_prefix(), program).out == "1"
    assert not read_job(machine.dir / "run", "agent")["notice"]


@pytest.mark.parametrize("paused", [False, True])
def test_a_replayed_node_has_the_origin_of_its_capture(machine, paused):
    run = machine.start("gputap", "-o", "run", *["--paused"] * paused, *command("3.12", "graph"))
    wait_for((machine.dir / "captured").exists)
    if paused:
        machine.gputap("start", "run")
    machine.touch("replay")
    run.finish()
    nodes = [row for row in read_job(machine.dir / "run", "agent")["launch"] if row["graph"]]
    assert len(nodes) == 6
    for node in nodes:
        assert callers(node["origin"]) == expected(machine)[node["name"]]
        assert "g" not in parse(node["origin"])[0]


def test_a_node_whose_capture_was_not_seen_says_so(machine):
    machine.set("unseen-captures")
    machine.touch("replay")
    machine.gputap("-o", "run", *command("3.12", "graph"))
    marks, frames = parse(recorded(machine)["node Wide"])
    assert "g" in marks and frames[-1].line == line_with("# the replay")


def test_a_replayed_node_is_in_the_ranges_of_its_launch_and_of_its_capture(machine):
    capture = ["graph 0", "push layer", "kernel name=a", "pop", "kernel name=b", "end"]
    steps = ["push job", *capture, "push step", "replay 0", "pop", "pop"]
    machine.gputap("-o", "run", *machine.program(*steps))
    launches = read_job(machine.dir / "run", "agent")["launch"]
    assert {row["name"]: row["range"].split("\x1f") for row in launches} == {
        "a": ["job", "step", "layer"],
        "b": ["job", "step"],
    }


@pytest.mark.parametrize("paused", [False, True])
def test_a_replayed_collective_has_the_size_of_its_capture(machine, paused):
    def reduce(size):
        call = f"nccl-push ncclAllReduce schema=5 fields=77,0,{size},0,0,0"
        return [call, "kernel name=ncclDevKernel_AllReduce_Sum_f32_RING_LL", "nccl-pop"]

    communicator = ["nccl-push ncclCommInitRank", "nccl-pop schema=0 fields=77,0,4,2,0,0"]
    divided = [*reduce(8)[:2], *reduce(8)[1:]]
    capture = ["graph 0", *reduce(4096), "kernel name=between", *reduce(64), *divided, "end"]
    steps = ["context", *communicator, *capture, "touch captured", "wait go", "replay 0 count=3"]
    run = machine.start("gputap", "-o", "run", *["--paused"] * paused, *machine.program(*steps))
    machine.wait_file("captured")
    if paused:
        machine.gputap("start", "run")
    machine.touch("go")
    run.finish()
    rows = read_job(machine.dir / "run", "agent")["collective"]
    found = [(row["bytes"], row["graph_node"] % 8) for row in rows]
    # Without the launch calls, only the first replay shows that an operation has two kernels.
    assert found == [(4096, 0), (64, 2)] + [(8, 3)] * paused + [(4096, 0), (64, 2)] * 2
    operations = machine.report("run")["communication"]["collectives"]
    calls = {row["bytes"]: row["calls"] for row in operations}
    assert (calls[64], calls[4096]) == (3, 3)


@every_python
def test_a_waiting_thread_is_sampled_with_its_range(machine, version):
    """Meanwhile another thread frees its frames and code as fast as it can."""
    machine.gputap("-o", "run", *command(version, "waits"))
    rows = read_job(machine.dir / "run", "agent")["stack"]
    stacks = [(row, parse(row["origin"])[1]) for row in rows]
    waits = [(row, frames) for row, frames in stacks if frames[-1].line == line_with("# the wait")]
    assert sum(row["samples"] for row, _ in waits) > len(waits) > 0
    assert {tuple(frame.function for frame in frames) for _, frames in waits} == {
        ("<module>", "waits", "load_batch")
    }
    assert max(waits, key=lambda wait: wait[0]["samples"])[0]["range"] == "data"
    others = [frames for row, frames in stacks if row["thread"] != waits[0][0]["thread"]]
    assert any(frame.function == "churn" for frames in others for frame in frames)
    for frames in others:
        assert all(f.file == "<churn>" or Path(f.file).exists() for f in frames), frames


def test_a_thread_is_read_only_between_its_launches(machine):
    machine.gputap("-o", "run", *command("3.12", "launches_only"))
    stacks = [parse(row["origin"]) for row in read_job(machine.dir / "run", "agent")["stack"]]
    found = {(marks, frames[-1].line) for marks, frames in stacks}
    assert ("", line_with("# the brief pause")) in found
    assert {line for marks, line in found if marks == "i"} == {line_with("# the brief launch")}


def test_sampled_stacks_leave_room_for_those_of_launches(machine):
    machine.gputap("-o", "run", *command("3.12", "wanders"))
    assert callers(recorded(machine)["after"]) == expected(machine)["after"]


UNLOADS_PYTHON = """
#include <dlfcn.h>
int script_kernel(const char *name, int us), fake_synchronize(int device);
int main(void)
{
	void *python = dlopen("./libpython3.12.so", RTLD_NOW | RTLD_GLOBAL);

	if (!python || script_kernel("a", 1) || dlclose(python))
		return 1;
	return script_kernel("b", 1) || fake_synchronize(0);
}
"""


def test_a_program_may_unload_python(machine):
    options = ("-shared", "-fPIC", '-DVERSION="3.12.1"', "-DCODE_BYTES=192")
    library = re.sub(r"(Py_IsInitialized.*)return 1", r"\1return 0", OTHER_PYTHON)
    compile_program(machine, "cc", "python.c", library, *options, output="libpython3.12.so")
    program = compile_program(machine, "cc", "main.c", UNLOADS_PYTHON, "-ldl")
    machine.gputap("-o", "run", *sanitizer_prefix(), program)
    assert recorded(machine).keys() == {"a", "b"}
