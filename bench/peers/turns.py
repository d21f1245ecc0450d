"""One part under several tools at once. They take turns, so all meet the host at one speed."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import measure, process
from .catalog import Setup
from .results import Run

POLL_S = 0.005
TURNS_FIFO = "turns"
WAITS = "waiting for a turn"


def turns_given() -> Iterator[None]:
    """The program's side: it says that it waits, and gets a line for each turn."""
    with open(TURNS_FIFO) as fifo:
        print(WAITS, flush=True)
        for _ in fifo:
            yield
            print(WAITS, flush=True)


class Program:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        os.mkfifo(folder / TURNS_FIFO)
        # Open for reading too, so that neither this nor a write depends on the program.
        self.fifo = (folder / TURNS_FIFO).open("r+b", buffering=0)
        self.output, self.turns = folder / "stdout", 0
        self.child = process.start(command, folder)

    def waits(self, deadline: float) -> bool:
        """False if the program ends, or time runs out, before it asks for the next turn."""
        while self.child.poll() is None and time.monotonic() < deadline:
            if self.output.read_text(errors="replace").count(WAITS) > self.turns:
                return True
            time.sleep(POLL_S)
        return False

    def take_turn(self, deadline: float) -> bool:
        self.turns += 1
        self.fifo.write(b"\n")
        return self.waits(deadline)


def alternate(programs: Sequence[Program], seconds: float, deadline: float) -> None:
    """Every second pass goes backwards. A program that has failed drops out."""
    left = [program for program in programs if program.waits(deadline)]
    end = time.monotonic() + seconds * len(left)
    while left and time.monotonic() < end:
        left = [program for program in left[::-1] if program.take_turn(deadline)]


def measure_in_turns(
    runs: Sequence[Run], setup: Setup, folders: Sequence[Path], timeout_s: float
) -> None:
    began, programs = time.monotonic(), []
    deadline = began + timeout_s
    try:
        for run, folder in zip(runs, folders):
            measure.prepare(run, setup, folder)
            programs.append(Program(run.command, folder))
        alternate(programs, setup.seconds, deadline)
        for program in programs:
            program.fifo.close()
        for program in programs:
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.child.wait(max(deadline - time.monotonic(), 0))
        statuses = [program.child.poll() for program in programs]
    finally:
        process.end([program.child for program in programs])
    for run, folder, status in zip(runs, folders, statuses):
        run.wall_s, run.lines = time.monotonic() - began, process.read_lines(folder / "stdout")
        measure.conclude(run, setup, folder, status, deadline - time.monotonic())
        run.recording.pop("slowdown", None)  # it counts the others' turns as the program's time
