#!/usr/bin/env python3
"""Times `gputap report` on generated jobs: against SQLite, and on ten times the input.

Needs `make all fakes`, and about 35 bytes of scratch space for each launch.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

QUERY = "SELECT name_id, blocks, count(*), sum(end_ns - start_ns) FROM launches GROUP BY 1, 2"
RUN_QUERY = f"import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute({QUERY!r}).fetchall()"
KERNELS = 200


class Job(NamedTuple):
    launches: int  # for each rank
    kernels: int
    ranks: int


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:6.2f} s, {self.cpu_s:6.2f} s of CPU, {self.memory_mb:4.0f} MB"


def run(command: list[str]) -> Cost:
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


class Bench:
    def __init__(self, build: Path, scratch: Path, repeats: int) -> None:
        self.build, self.repeats = build, repeats
        self.recording, self.database = str(scratch / "run"), str(scratch / "launches.db")

    def best(self, *command: str) -> Cost:
        return min(run(list(command)) for _ in range(self.repeats))

    def report(self, job: Job, with_database: bool = False) -> Cost:
        shutil.rmtree(self.recording, ignore_errors=True)
        extra = [self.database] if with_database else []
        run([str(self.build / "generate"), self.recording, *map(str, job), "1", *extra])
        cost = self.best(str(self.build / "gputap"), "report", self.recording)
        print(f"report, {job}: {cost}", flush=True)
        return cost

    def against_sqlite(self, launches: int) -> Cost:
        ours = self.report(Job(launches, KERNELS, 1), with_database=True)
        theirs = self.best(sys.executable, "-c", RUN_QUERY, self.database)
        print(f"SQLite's GROUP BY: {theirs}")
        print(f"=> {theirs.wall_s / ours.wall_s:.1f} times faster than SQLite (goal: 3)")
        print(f"=> {ours.memory_mb:.0f} MB (goal: 512)", flush=True)
        return ours


def compare(what: str, small: Cost, large: Cost) -> None:
    wall, cpu = large.wall_s / small.wall_s, large.cpu_s / small.cpu_s
    print(f"=> ten times the {what}: {wall:.1f} times the time, {cpu:.1f} of CPU (goal: 12)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--launches", type=int, default=50_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.build, Path(scratch), options.repeats)
        large = bench.against_sqlite(options.launches)
        compare("launches", bench.report(Job(options.launches // 10, KERNELS, 1)), large)
        for what, small, big in [
            ("kernels", Job(1_000_000, 2_000, 1), Job(1_000_000, 20_000, 1)),
            ("ranks", Job(2_000, 20, 100), Job(2_000, 20, 1_000)),
        ]:
            compare(what, bench.report(small), bench.report(big))


if __name__ == "__main__":
    main()
