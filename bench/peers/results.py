"""The raw results, one JSON line for each run, and the figures that one run gives."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Optional

from .process import Line

FILE = "runs.jsonl"


@dataclass
class Run:
    part: str
    tool: str
    round: int
    command: list[str] = field(default_factory=list)
    gpu: str = ""
    began: float = 0
    wall_s: float = 0
    failure: str = ""
    lines: list[Line] = field(default_factory=list)  # what the program printed
    usage: list[Line] = field(default_factory=list)  # what /proc showed
    recording: Line = field(default_factory=dict)

    def having(self, key: str) -> list[Line]:
        return [line for line in self.lines if key in line]


Figure = Callable[[Run], Optional[float]]


def append(folder: Path, run: Run) -> None:
    with (folder / FILE).open("a") as file:
        file.write(json.dumps(asdict(run)) + "\n")


def load(folder: Path) -> list[Run]:
    runs = []
    for number, text in enumerate((folder / FILE).read_text().splitlines(), 1):
        try:
            runs.append(Run(**json.loads(text)))
        except (TypeError, ValueError):
            print(f"SKIPPED: line {number} of {folder / FILE} is damaged")
    return runs


def rounds(runs: Sequence[Run], figure: Figure, part: str, *tools: str) -> list[list[float]]:
    """The figure under each of the tools, for every round in which all of them gave it."""
    good = [run for run in runs if run.part == part and not run.failure]
    values = {(run.round, run.tool): v for run in good if (v := figure(run)) is not None}
    return [
        [values[number, tool] for tool in tools]
        for number in sorted({run.round for run in good})
        if all((number, tool) in values for tool in tools)
    ]


def step_us(run: Run) -> float | None:
    """A mean, since a median would hide a stall. The first batch warms up."""
    batches = run.having("us")[1:]
    return statistics.fmean(batch["us"] for batch in batches) if batches else None


def startup_s(run: Run) -> float | None:
    """Until the first batch began, plus its longest call, in case a tool waits in a launch."""
    batches = run.having("longest_ms")
    return batches[0]["at"] + batches[0]["longest_ms"] / 1e3 - run.began if batches else None


def slope(lines: Sequence[Line], key: str) -> float | None:
    if len(lines) < 2:
        return None
    return (lines[-1][key] - lines[0][key]) / (lines[-1]["at"] - lines[0]["at"])


def core_pct(key: str) -> Figure:
    """Over the second half of a run: starting costs more, and a job lasts long."""

    def figure(run: Run) -> float | None:
        share = slope(run.usage[len(run.usage) // 2 :], key)
        return None if share is None else 100 * share

    return figure


def launch_rate(run: Run) -> float | None:
    return slope(run.having("launches"), "launches")


def sampler_mb(run: Run) -> float | None:
    return max((line["sampler_mb"] for line in run.usage), default=None)


def host_mb(run: Run) -> float | None:
    return max((line["host_mb"] for line in run.having("host_mb")), default=None)


def growth_mb(run: Run, key: str) -> float:
    """How far the peak of the whole run lies above that of its first quarter."""
    values = [line[key] for line in run.lines + run.usage if key in line]
    return max(values) - max(values[: len(values) // 4 + 1])


def launched(run: Run) -> float:
    return run.having("launches")[-1]["launches"]


def lost(run: Run) -> float:
    """By the program's own count, so that a loss which gputap did not notice shows too."""
    return max(abs(launched(run) - run.recording["kernels"]), run.recording["lost"])


def bytes_per(size: str, count: str) -> Figure:
    return lambda run: (
        run.recording[size] / run.recording[count] if run.recording.get(count) else None
    )


bytes_per_launch = bytes_per("agent_bytes", "launches")
bytes_per_sample = bytes_per("sampler_bytes", "samples")
