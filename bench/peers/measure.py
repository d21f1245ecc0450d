"""One run of one part under one tool, and the check that the tool really did its work."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from pathlib import Path

from . import process, recording
from .catalog import CHURN, GPUTAP_OPTIONS, PARTS, RECORDING, STOP_FILE, TIMED, Setup
from .goals import SOAK_LAUNCHES
from .results import Run, step_us

SOAK_SHARE = 0.7  # of its time limit; the report needs the rest
LEAST_COVERAGE = 0.95


def has_churned(run: Run, folder: Path, seconds: float, out_of_time: bool) -> bool:
    lines = [line for line in process.read_lines(folder / "stdout") if "launches" in line]
    if run.part == "soak":
        return out_of_time or any(line["launches"] >= SOAK_LAUNCHES for line in lines)
    return bool(lines) and time.time() >= lines[0]["at"] + seconds


def fault(run: Run, folder: Path, status: int | None) -> str:
    """A tool that recorded nothing would look cheap."""
    if status is None:
        return "it ran out of time"
    # An nsys without its importer leaves the raw capture, and may then fail.
    captured = run.tool == "nsys" and any(folder.glob("nsys.*"))
    if status and not captured:
        return f"exit status {status}"
    if run.part in TIMED and step_us(run) is None:
        return "the program timed no batch after the first"
    if run.tool == "nsys" and not captured:
        return "nsys wrote no capture"
    if run.tool == "floor" and not any(x["discarded_bytes"] for x in run.having("discarded_bytes")):
        return "the floor traced nothing"
    counts = run.having("graph_records")
    if run.tool == "some-replays" and not any(
        x["node_records"] and x["graph_records"] for x in counts
    ):
        return "CUPTI did not alternate between nodes and whole graphs"
    if run.tool == "ncu" and b"dram__bytes_read" not in (folder / "stdout").read_bytes():
        return "ncu read no counter"
    return ""


def busy_ns(run: Run) -> range:
    """The timed batches, or else the whole run."""
    times = [line["at"] for line in run.having("us")[1:]]
    began, ended = (times[0], times[-1]) if len(times) > 1 else (run.began, time.time())
    return range(int(began * 1e9), int(ended * 1e9))


def inspect(run: Run, setup: Setup, folder: Path, timeout_s: float) -> str:
    first = (run.part, run.tool) == ("empty", "gputap")
    try:
        run.recording = recording.inspect(
            setup.gputap, folder / RECORDING, timeout_s, busy_ns(run), first
        )
    except subprocess.TimeoutExpired:
        return "reading the recording ran out of time"
    except subprocess.CalledProcessError as error:
        return f"the recording cannot be read: {error.stderr.strip()}"
    if not run.recording["samples"]:
        return "gputap read no hardware counter"
    if run.tool == "keep" and not run.recording["launches"]:
        return ""  # a pause between bursts can outlast the kept time
    if run.tool != "counters-only" and not run.recording["launches"]:
        return "gputap traced nothing"
    if run.tool != "counters-only" and run.recording["coverage"] < LEAST_COVERAGE:
        return f"counters cover only {run.recording['coverage']:.0%} of the launches' time"
    return ""


def prepare(run: Run, setup: Setup, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    run.command, run.began = setup.command(run.part, run.tool), time.time()


def conclude(run: Run, setup: Setup, folder: Path, status: int | None, timeout_s: float) -> None:
    """Of what the tool wrote, only the logs stay in `folder`, unless it failed."""
    run.failure = fault(run, folder, status)
    if run.tool in GPUTAP_OPTIONS and not run.failure:
        run.failure = inspect(run, setup, folder, timeout_s)
    if not run.failure:
        shutil.rmtree(folder / RECORDING, ignore_errors=True)
        for capture in folder.glob("nsys.*"):
            capture.unlink()


def measure(run: Run, setup: Setup, folder: Path, timeout_s: float) -> None:
    part = PARTS[run.part]
    program = Path(sys.executable).name if part.program == "training" else part.program

    def watch(outcome: process.Outcome) -> None:
        # Under every tool alike, so that watching favours none.
        if usage := process.observe(program):
            if run.tool == "keep":
                usage["recording_mb"] = recording.size_of(folder / RECORDING, "*") / 1e6
            outcome.usage.append(usage)
        out_of_time = outcome.wall_s > SOAK_SHARE * timeout_s
        if part.arguments == CHURN and has_churned(run, folder, setup.seconds, out_of_time):
            (folder / STOP_FILE).touch()

    prepare(run, setup, folder)
    outcome = process.run(run.command, folder, timeout_s, watch)
    run.wall_s, run.lines, run.usage = outcome.wall_s, outcome.lines, outcome.usage
    conclude(run, setup, folder, outcome.status, timeout_s - outcome.wall_s)
