"""Runs gputap and its peers side by side, and prints their costs and the goals.

A results folder grows with each call, and the tables are of all that it holds. Exits with 1 if a
run failed or none was made; a missed goal is only reported.
"""

from __future__ import annotations

import argparse
import math
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import process, results, tables
from .catalog import LONG_PARTS, PARTS, RECORDER_S, ROOT, TOOLS, Setup, find_nsys
from .measure import measure
from .results import Run
from .turns import measure_in_turns

Plan = dict[str, list[str]]  # the tools of each part


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parts = "\n".join(f"  {name:12} {part.tools}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.peers",
        description=__doc__,
        epilog=f"parts, and their tools:\n{parts}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART[=TOOL,...]", help="default: all but the long ones")
    add("-o", dest="folder", type=Path, default=ROOT / "build" / "peers", help="the results folder")
    add("--tools", default=",".join(TOOLS), metavar="TOOL,...", help="only these, in every part")
    add("--rounds", type=count, default=5, help="default 5; the long parts run once")
    add("--seconds", type=positive, default=5.0, help="of work in each run, default 5")
    add("--budget", type=positive, default=math.inf, help="seconds for everything")
    add("--timeout", type=positive, default=300.0, help="seconds for one run, default 300")
    add("--turns", action="store_true", help="a part's tools run at once, and take turns")
    add("--ranks", type=count, help="of the solver; default one for each GPU")
    add("--build", type=Path, default=ROOT / "build", help="where the programs are")
    add("--nsys", metavar="FILE", help="Nsight Systems, if it is not found")
    add("--tabulate", action="store_true", help="run nothing; print the folder's tables")
    return parser


def make_plan(parts: list[str], tools: str) -> Plan:
    def check(names: list[str], known: list[str], kind: str) -> list[str]:
        for name in names:
            if name not in known:
                raise ValueError(f"'{name}' is no {kind}; there are {', '.join(known)}")
        return names

    wanted, plan = check(tools.split(","), TOOLS, "tool"), {}
    for text in parts or [name for name in PARTS if name not in LONG_PARTS]:
        name, _, named = text.partition("=")
        check([name], list(PARTS), "part")
        known = PARTS[name].tools.split()
        chosen = check(named.split(","), known, f"tool of {name}") if named else known
        plan[name] = [tool for tool in known if tool in chosen and tool in wanted]
    return plan


def drop_missing(plan: Plan, setup: Setup) -> None:
    for name, tools in plan.items():
        reasons = {tool: setup.lacks(name, tool) for tool in tools}
        for reason in dict.fromkeys(filter(None, reasons.values())):
            skipped = ", ".join(tool for tool in tools if reasons[tool] == reason)
            print(f"SKIPPED: {name} under {skipped}: {reason}")
        plan[name] = [tool for tool in tools if not reasons[tool]]


def order(tools: list[str], number: int) -> list[str]:
    """Every second round mirrors the one before, which cancels a drift; then the order turns."""
    turn = number // 2 % len(tools)
    turned = tools[turn:] + tools[:turn]
    return turned[::-1] if number % 2 else turned


def list_gpus() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=20).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def run_group(
    runs: list[Run], setup: Setup, arguments: argparse.Namespace, left_s: float
) -> list[Run]:
    """One run, or those that take turns. Returns those that were made."""
    folders = [arguments.folder / f"{run.round}-{run.part}-{run.tool}" for run in runs]
    if left_s < setup.seconds * len(runs):
        print(f"SKIPPED: {', '.join(folder.name for folder in folders)}: the budget is spent")
        return []
    timeout_s = min(arguments.timeout + (RECORDER_S if runs[0].part == "recorder" else 0), left_s)
    if setup.turns:
        measure_in_turns(runs, setup, folders, timeout_s)
    else:
        measure(runs[0], setup, folders[0], timeout_s)
    for run, folder in zip(runs, folders):
        results.append(arguments.folder, run)
        print(f"{folder.name}: {run.wall_s:.1f} s {run.failure and 'FAILED: '}{run.failure}")
    sys.stdout.flush()
    return runs


def run_rounds(plan: Plan, setup: Setup, gpu: str, arguments: argparse.Namespace) -> list[Run]:
    folder, deadline = arguments.folder, time.monotonic() + arguments.budget
    first = max((run.round for run in results.load(folder)), default=-1) + 1
    took_s = dict.fromkeys(plan, 0.0)
    runs = []
    for number in range(first, first + arguments.rounds):
        for name, tools in plan.items():
            began = time.monotonic()
            if not tools or (name in LONG_PARTS and number > first):
                continue
            if began + took_s[name] > deadline:
                print(f"SKIPPED: {name} in round {number}: it would pass the budget")
                continue
            ordered = [Run(name, tool, number, gpu=gpu) for tool in order(tools, number)]
            for group in [ordered] if setup.turns else [[run] for run in ordered]:
                runs += run_group(group, setup, arguments, deadline - time.monotonic())
            took_s[name] = time.monotonic() - began
    return runs


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    folder, good = arguments.folder, True
    try:
        plan = make_plan(arguments.parts, arguments.tools)
        if arguments.nsys and not shutil.which(arguments.nsys):
            raise ValueError(f"{arguments.nsys} cannot be run")
        if not arguments.tabulate:
            gpus = list_gpus()
            nsys = arguments.nsys and str(Path(shutil.which(arguments.nsys) or "").absolute())
            ranks = arguments.ranks or max(1, len(gpus))
            build = arguments.build.resolve()
            setup = Setup(build, arguments.seconds, ranks, nsys or find_nsys(), arguments.turns)
            drop_missing(plan, setup)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / results.FILE).touch()
            process.adopt_orphans()
            runs = run_rounds(plan, setup, gpus[0] if gpus else "unknown", arguments)
            good = bool(runs) and not any(run.failure for run in runs)
        print(f"\n{tables.render(results.load(folder))}")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return 0 if good else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("interrupted; --tabulate prints the runs that were finished")
