"""Small simulated timelines in the CSV forms that `gputap import` reads."""

import csv
import random

EPOCH_NS = 1_766_641_255_123_456_789
LAUNCH_COLUMNS = ["start_ns", "end_ns", "kind", "stream", "blocks", "bytes", "name"]
SAMPLE_COLUMNS = ["start_ns", "end_ns", "dram_read_bytes", "l2_sectors", "l2_hit_sectors"]
ALL_REDUCE = "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE"

# Name, duration in nanoseconds, bytes read.
KERNELS = [
    ("gemm", 300_000, 90e6),
    ("reduce", 120_000, 300e6),
    ("softmax", 60_000, 120e6),
    ("scale", 25_000, 40e6),
    ("bias", 9_000, 4e6),
    ("tiny", 1_500, 0),
]

HOSTILE_NAMES = [
    'a "quoted", name',
    "two\nlines\r\nand;\ttabs",
    "=HYPERLINK(1)",
    "'=already guarded",
    "-1",
    " padded ",
    "#no comment",
    "</script>\x1b[2J",
    "'); DROP TABLE kernels; --",
    "not \udcff\udcfe UTF-8",
    "template<" + "T, " * 170_000 + "int>",
]


def simulate(kernels=KERNELS, steps=40, seed=1, clock=1.0, interval_ns=100_003):
    """Runs the kernels in turn on one stream. Returns launches and samples, each with a header."""
    rng = random.Random(seed)
    launches, work, now = [], [], EPOCH_NS + 1_000
    for _ in range(steps):
        for name, duration_ns, size in kernels:
            end = now + round(duration_ns * clock * rng.gauss(1, 0.01) + rng.uniform(-100, 100))
            launches.append([now, end, "kernel", 7, 128, "", name])
            work.append((now, end, size))
            now = end + rng.randrange(1_000, 9_000)
        launches.append([now, now + 2_000, "memcpy", 7, "", 4096, "HtoD"])
        now += 5_000
    read = [0.0] * ((now - EPOCH_NS) // interval_ns + 1)
    for start, end, size in work:
        for i in range((start - EPOCH_NS) // interval_ns, (end - EPOCH_NS) // interval_ns + 1):
            edge = EPOCH_NS + i * interval_ns
            read[i] += size * (min(end, edge + interval_ns) - max(start, edge)) / (end - start)
    samples = [
        [EPOCH_NS + i * interval_ns, EPOCH_NS + (i + 1) * interval_ns, n, n // 16, n // 32 + 0.5]
        for i, n in enumerate(round(size) + 64 for size in read)
    ]
    return [LAUNCH_COLUMNS, *launches], [SAMPLE_COLUMNS, *samples]


def timeline(work, interval_ns=100_003):
    """Launches and samples for a list of (name, stream, start, end, sectors, hits)."""
    samples = [[0, 0] for _ in range(max(w[3] for w in work) // interval_ns + 1)]
    for _, _, start, end, *counts in work:
        for i in range(start // interval_ns, end // interval_ns + 1):
            part = (min(end, (i + 1) * interval_ns) - max(start, i * interval_ns)) / (end - start)
            samples[i] = [old + part * count for old, count in zip(samples[i], counts)]
    return (
        [["name", "stream", "start_ns", "end_ns", "blocks", "kind"]]
        + [[*w[:4], 8, "kernel"] for w in work],
        [["start_ns", "end_ns", "dram_read_bytes", "l2_sectors", "l2_hit_sectors"]]
        + [
            [i * interval_ns, (i + 1) * interval_ns, 32 * (sectors - hits), sectors, hits]
            for i, (sectors, hits) in enumerate(samples)
        ],
    )


def rivals(steps=100):
    """In every other step, hog makes victim 1.8 times slower, and its hit rate 40% from 90%."""
    work = []
    for step in range(steps):
        now = 1000 + step * 3_000_000
        beside = now + 1_200_000 + step * 7919 % 700_000
        work.append(("victim", 1, now, now + 300_000, 1e6, 0.9e6))
        work.append(("hog", 2, now + 1_000_000, now + 2_800_000, 2e6, 0))
        if step % 2:
            work.append(("victim", 1, beside, beside + 540_000, 1e6, 0.4e6))
    launches, samples = timeline(work)
    return launches, with_column(samples, "dram_write_bytes", 0)


def training(ranks, slow_rank=None, steps=20):
    """Launches of a data-parallel job, with a header. A step is 0.5 ms idle, 3 ms of forward,
    6 ms of backward (8 on the slow rank) and an all-reduce that ends 1 ms after the last arrives.
    """
    rng = random.Random(1)
    rows, now = [], EPOCH_NS
    for _ in range(steps):
        arrivals = []
        for rank in range(ranks):
            middle = now + 3_500_000 + rng.randrange(20_000)
            arrivals.append(middle + (8_000_000 if rank == slow_rank else 6_000_000))
            rows += [(now + 500_000, middle, "forward", rank)]
            rows += [(middle, arrivals[-1], "backward", rank)]
        now = max(arrivals) + 1_000_000
        rows += [(arrival, now, ALL_REDUCE, rank) for rank, arrival in enumerate(arrivals)]
    launches = [[a, b, "kernel", 7, 128, "", name, rank, rank] for a, b, name, rank in rows]
    return [[*LAUNCH_COLUMNS, "rank", "gpu"], *launches]


def guard(cell):
    """What an export does to text that a spreadsheet would run."""
    dangerous = isinstance(cell, str) and cell.lstrip("'").startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if dangerous else cell


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding, errors="surrogateescape") as file:
        csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return path


def record(machine, name, *tables):
    """Imports the tables as the recording `name`."""
    paths = [
        save(
            machine.dir / f"{name}{i}.csv",
            ([guard(cell) for cell in row] for row in rows),
            quoting=csv.QUOTE_NONNUMERIC,
        )
        for i, rows in enumerate(tables)
    ]
    machine.gputap("import", "-o", name, *paths)
    return name


def with_column(rows, title, value):
    return [[*rows[0], title], *([*row, value] for row in rows[1:])]
