#!/usr/bin/env python3
"""Times `gputap report` against SQLite, and on ten times the input.

The jobs are generated, but for those that repeat overlap/: half a second of three streams on an
H100. Needs `make all fakes`, and about 50 bytes of scratch space for each launch.
"""

import argparse
import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

QUERY = "SELECT name_id, blocks, count(*), sum(end_ns - start_ns) FROM launches GROUP BY 1, 2"
RUN_QUERY = f"import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute({QUERY!r}).fetchall()"
KERNELS = 200
OVERLAP = Path(__file__).parent / "overlap"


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


class Table:
    """A CSV file of overlap/, each row with its start, its end and its other cells."""

    def __init__(self, name: str) -> None:
        text = lzma.decompress((OVERLAP / f"{name}.csv.xz").read_bytes()).decode()
        self.header, *lines = text.splitlines()
        cells = (line.split(",", 2) for line in lines)
        self.rows = [(int(start), int(end), rest) for start, end, rest in cells]

    def repeated(self, shifts: range) -> Iterator[tuple[int, int, str]]:
        return ((start + ns, end + ns, rest) for ns in shifts for start, end, rest in self.rows)

    def write(self, path: Path, shifts: range) -> None:
        with path.open("w") as file:
            print(self.header, file=file)
            file.writelines(f"{start},{end},{rest}\n" for start, end, rest in self.repeated(shifts))


def insert_launches(database: str, launches: Table, shifts: range) -> None:
    """Into a table like that of `generate`."""
    columns = launches.header.split(",")[2:]
    names: dict[str, int] = {}
    keys = {}
    for *_, rest in launches.rows:
        cells = dict(zip(columns, rest.split(",")))
        keys[rest] = (names.setdefault(cells["name"], len(names)), int(cells["blocks"] or 0))
    rows = ((start, end, *keys[rest]) for start, end, rest in launches.repeated(shifts))
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE launches (start_ns, end_ns, name_id, blocks)")
        connection.executemany("INSERT INTO launches VALUES (?, ?, ?, ?)", rows)


class Bench:
    def __init__(self, build: Path, scratch: Path, repeats: int) -> None:
        self.build, self.scratch, self.repeats = build, scratch, repeats
        self.recording, self.database = str(scratch / "run"), str(scratch / "launches.db")

    def best(self, *command: str) -> Cost:
        return min(run(list(command)) for _ in range(self.repeats))

    def time_report(self, what: object) -> Cost:
        cost = self.best(str(self.build / "gputap"), "report", self.recording)
        print(f"report, {what}: {cost}", flush=True)
        shutil.rmtree(self.recording)
        return cost

    def report(self, job: Job, with_database: bool = False) -> Cost:
        extra = [self.database] if with_database else []
        run([str(self.build / "generate"), self.recording, *map(str, job), "1", *extra])
        return self.time_report(job)

    def report_overlap(self, count: int) -> Cost:
        launches, samples = Table("launches"), Table("samples")
        period_ns = samples.rows[-1][1] - samples.rows[0][0]
        shifts = range(0, max(count // len(launches.rows), 1) * period_ns, period_ns)
        files = [self.scratch / "launches.csv", self.scratch / "samples.csv"]
        launches.write(files[0], shifts)
        samples.write(files[1], shifts)
        run([str(self.build / "gputap"), "import", "-o", self.recording, *map(str, files)])
        for file in files:
            file.unlink()
        insert_launches(self.database, launches, shifts)
        return self.time_report(f"{len(shifts) * len(launches.rows)} overlapping launches")

    def against_sqlite(self, ours: Cost) -> None:
        theirs = self.best(sys.executable, "-c", RUN_QUERY, self.database)
        Path(self.database).unlink()
        print(f"SQLite's GROUP BY: {theirs}")
        print(f"=> {theirs.wall_s / ours.wall_s:.1f} times faster than SQLite (goal: 3)")
        print(f"=> {ours.memory_mb:.0f} MB (goal: 512)", flush=True)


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
        large = bench.report(Job(options.launches, KERNELS, 1), with_database=True)
        bench.against_sqlite(large)
        compare("launches", bench.report(Job(options.launches // 10, KERNELS, 1)), large)
        for what, small, big in [
            ("kernels", Job(1_000_000, 2_000, 1), Job(1_000_000, 20_000, 1)),
            ("ranks", Job(2_000, 20, 100), Job(2_000, 20, 1_000)),
        ]:
            compare(what, bench.report(small), bench.report(big))
        for count in (options.launches // 10, options.launches // 2):
            bench.against_sqlite(bench.report_overlap(count))


if __name__ == "__main__":
    main()
