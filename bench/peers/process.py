"""Runs one command under a time limit, and watches the processes below it."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .catalog import ROOT

PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.2
LINGER_S = 3.0
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_MB = os.sysconf("SC_PAGESIZE") / 1e6
SAMPLER = "gputap-sampler"
AGENT_THREADS = "gputap-"

Line = dict[str, float]


@dataclass
class Task:
    pid: int
    name: str
    parent: int
    cpu_s: float
    resident_mb: float


@dataclass
class Outcome:
    wall_s: float = 0
    status: int | None = None  # None after a timeout
    lines: list[Line] = field(default_factory=list)
    usage: list[Line] = field(default_factory=list)


def adopt_orphans() -> None:
    """Keeps daemons such as the sampler below this process, where they can be told from others'."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def read_tasks(folder: str) -> list[Task]:
    tasks = []
    for path in Path(folder).glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            head, _, tail = (path / "stat").read_text(errors="replace").rpartition(") ")
            words = tail.split()
            cpu_s = (int(words[11]) + int(words[12])) / TICKS_PER_S
            name, resident_mb = head.partition("(")[2], int(words[21]) * PAGE_MB
            tasks.append(Task(int(path.name), name, int(words[1]), cpu_s, resident_mb))
    return tasks


def descendants() -> list[Task]:
    tasks = read_tasks("/proc")
    found = [task for task in tasks if task.parent == os.getpid()]
    for ancestor in found:
        found += [task for task in tasks if task.parent == ancestor.pid]
    return found


def observe(program: str) -> Line:
    """The use of the busiest sampler, and of the agent's threads, while `program` runs."""
    tasks = [task for task in descendants() if task.resident_mb]
    samplers = [task for task in tasks if task.name == SAMPLER]
    programs = [task for task in tasks if task.name == program]
    if not samplers or not programs:
        return {}
    threads = read_tasks(f"/proc/{programs[0].pid}/task")
    return {
        "at": time.time(),
        "sampler_cpu_s": max(task.cpu_s for task in samplers),
        "sampler_mb": max(task.resident_mb for task in samplers),
        "agent_cpu_s": sum(task.cpu_s for task in threads if task.name.startswith(AGENT_THREADS)),
    }


def clear_away(patience_s: float) -> None:
    """Lets what the last command left behind end, so that the next finds the counters free."""
    deadline = time.monotonic() + patience_s
    while (left := descendants()) and time.monotonic() < deadline + LINGER_S:
        for task in left:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                if time.monotonic() >= deadline:
                    os.kill(task.pid, signal.SIGKILL)
                os.waitpid(task.pid, os.WNOHANG)
        time.sleep(0.02)


def read_lines(path: Path) -> list[Line]:
    lines = []
    for text in path.read_text(errors="replace").splitlines():
        with contextlib.suppress(ValueError):
            if text.startswith("{"):
                lines.append(json.loads(text))
    return lines


def start(command: Sequence[str], folder: Path) -> subprocess.Popen[bytes]:
    """Leaves the output in `folder`."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=folder, env=environment
        )


def end(children: Sequence[subprocess.Popen[bytes]]) -> None:
    running = [child for child in children if child.poll() is None]
    for child in running:
        child.kill()
    clear_away(0 if running else LINGER_S)
    for child in running:
        child.wait()


def run(
    command: Sequence[str], folder: Path, timeout_s: float, watch: Callable[[Outcome], None]
) -> Outcome:
    """Calls `watch` five times a second."""
    outcome, began = Outcome(), time.monotonic()
    child = start(command, folder)
    try:
        while outcome.status is None and time.monotonic() < began + timeout_s:
            with contextlib.suppress(subprocess.TimeoutExpired):
                outcome.status = child.wait(POLL_S)
            outcome.wall_s = time.monotonic() - began
            watch(outcome)
    finally:
        end([child])
    outcome.lines = read_lines(folder / "stdout")
    return outcome
