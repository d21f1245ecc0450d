"""`export --format html`. The tests in web/test drive the pages made here in browsers."""

import base64
import collections
import fcntl
import json
import re
import os
import subprocess

import pytest
from second_reader import Bytes
from harness import BUILD, ROOT, missing, require
from origin_timelines import import_training
from timelines import EPOCH_NS, HOSTILE_NAMES, LAUNCH_COLUMNS, record, rivals, training, with_column

US = 1000
MS = 1000 * US
REAL_RECORDINGS = [
    "examples/resnet50",
    "examples/training",
    "examples/transpose/before",
    "tests/data/h100/decode",
    "tests/data/h100/dependent-launch",
    "tests/data/h100/fsdp",
    "tests/data/origins/bert",
    "tests/data/h100/trainer",
    "tests/data/h200/access",
    "tests/untraced/stranger",
]
MARKUP_NAMES = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    "\u2028\u202eturned",
    "__proto__",
]


def import_timeline(machine, name, launches=(), samples=()):
    """A launch is (start, end, name), and a sample (start, end, bytes read)."""
    tables = []
    if launches:
        rows = ([EPOCH_NS + a, EPOCH_NS + b, "kernel", 7, 132, "", k] for a, b, k in launches)
        tables.append([LAUNCH_COLUMNS, *rows])
    if samples:
        rows = ([EPOCH_NS + a, EPOCH_NS + b, round(read)] for a, b, read in samples)
        tables.append([["start_ns", "end_ns", "dram_read_bytes"], *rows])
    record(machine, name, *tables)


def export(machine, name, *options):
    machine.gputap("export", name, "-o", f"{name}.html", *options)
    return machine.dir / f"{name}.html"


def import_phases(machine):
    """100 ms of load at 2 GB/s, then 100 ms of crunch at 1 GB/s with 20 ms of samples missing."""
    launches = [(t * MS, (t + 4) * MS, "load") for t in range(0, 100, 4)]
    launches += [(t * MS, (t + 2) * MS - 100, "crunch") for t in range(100, 200, 2)]
    times = [t for t in range(200) if not 120 <= t < 140]
    samples = [(t * MS, (t + 1) * MS, 2e6 if t < 100 else 1e6) for t in times]
    import_timeline(machine, "phases", launches, samples)
    import_timeline(machine, "launches", launches)
    import_timeline(machine, "samples", samples=samples)
    pair = [(0, 5 * MS, "sure"), (6 * MS, 15 * MS, "a"), (6 * MS, 15 * MS, "b")]
    import_timeline(machine, "vague", pair, [(0, 5 * MS, 5e9), (6 * MS, 15 * MS, 9e9)])

    # Of each 100 us, one long launch takes a fifth.
    spans = [(0, 20, "long"), *((t, t + 10, "short") for t in range(20, 100, 10))]
    mixed = [((t + a) * US, (t + b) * US, k) for t in range(0, 300_000, 100) for a, b, k in spans]
    import_timeline(machine, "mixed", mixed)


def record_two_windows(machine):
    window = ("profiler-start", "kernel name=k count=5 time=1ms", "sync", "profiler-stop")
    program = machine.program(
        "context", *window, "kernel name=unseen time=50ms", "sync", *window, "exit 3"
    )
    machine.gputap("-o", "windows", "--profile-from-start", "off", *program, status=3)


def make_long(machine):
    """More launches than a page holds; and more samples, one of them 500 GB/s in the middle."""
    machine.run(BUILD / "generate", "long", "1400000", "1", "1", "1")
    count = 260_000
    samples = [
        (t * 50 * US, (t + 1) * 50 * US, 25e6 if t == count // 2 else 5e4) for t in range(count)
    ]
    import_timeline(machine, "spike", samples=samples)


def import_hostile(machine):
    """All of them overlap on one stream."""
    launches = [
        (i * US, 10 * MS - i * US, name) for i, name in enumerate(HOSTILE_NAMES + MARKUP_NAMES)
    ]
    import_timeline(machine, "hostile", launches, [(t * MS, (t + 1) * MS, 1e6) for t in range(11)])


@pytest.fixture(params=["chromium", "firefox"])
def drive(request, machine):
    """Runs a file of web/test in a browser, on the pages in the machine's folder."""
    require("node", "npm", "firefox-esr" if request.param == "firefox" else "chromium")
    with open(ROOT / "web/package.json") as lock:  # tests run in parallel
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["make", "-s", "-C", ROOT, "web-deps"], check=False).returncode:
            missing("npm could not install the browser driver")

    def run(script, **env):
        result = subprocess.run(
            ["node", "--test", ROOT / "web/test" / script],
            env={**os.environ, "PAGES": str(machine.dir), "BROWSER_NAME": request.param, **env},
            capture_output=True,
            text=True,
            timeout=1200,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_the_pages_of_real_recordings(machine, drive):
    paths = [str(ROOT / path) for path in REAL_RECORDINGS]
    for path in paths:
        machine.gputap("export", path, "-o", f"{os.path.basename(path)}.html")
    drive("recordings.test.js", RECORDINGS=":".join(paths), GPUTAP=str(BUILD / "gputap"))


def test_the_pages_of_made_up_recordings(machine, drive):
    import_phases(machine)
    make_long(machine)
    import_hostile(machine)
    import_training(machine, "origins")
    import_timeline(machine, "waiting", [(0, 9 * MS, "first"), (MS, 10 * MS, "second")])
    record(machine, "ranks", training(ranks=2, slow_rank=1))
    record(machine, "rivals", *rivals())
    record(machine, "few", *rivals(steps=4))
    launches, samples = rivals()
    record(machine, "shared", launches, with_column(samples, "state", "shared"))
    next((machine.dir / "shared").iterdir()).joinpath("other.gtap").write_text("rubbish")
    gemm = "kernel name=gemm count=20 time=2ms read=1e8 instructions=1e8 tensor=1e8"
    program = machine.program("push forward", gemm, "pop")
    machine.gputap("-o", "recorded", "-m", "dram_bandwidth,flops", *program)
    beyond = "kernel name=k count=4 time=5ms read=2e10"
    machine.gputap("-o", "beyond", *machine.program(beyond))
    record_two_windows(machine)
    machine.set("untimed-every", 10)
    machine.gputap("-o", "lossy", *machine.program("kernel name=k count=100"))
    imported = ("phases", "launches", "samples", "vague", "spike", "hostile", "ranks", "waiting")
    recorded = ("recorded", "lossy", "beyond", "windows")
    for name in (*imported, *recorded, "mixed", "rivals", "few", "shared", "long", "origins"):
        export(machine, name)
    machine.gputap("export", "long", "--from", "1s", "--to", "1.1s", "-o", "part.html")
    part = machine.gputap("report", "long", "--from", "1s", "--to", "1.1s", "--json")
    (machine.dir / "part.json").write_text(part.out)
    stretch = machine.gputap("report", "phases", "--from", "50ms", "--to", "149.9ms", "--json")
    (machine.dir / "stretch.json").write_text(stretch.out)
    for name in ("phases", "rivals", "shared", "ranks", "lossy", "windows"):
        report = machine.gputap("report", name, "--json", "--overlap", "--steps")
        (machine.dir / f"{name}.json").write_text(report.out)
    drive("page.test.js")


def test_the_page_shows_stalls(machine, drive):
    stalls = "time=1ms count=20 stalls=long_scoreboard:87@41,selected:13@12"
    spmv = f"kernel name=spmv source=/src/<img>.cu {stalls}"
    program = machine.program(spmv, f"{spmv} grid=64", f"kernel name=gemm {stalls}")
    machine.gputap("-o", "stalls", "--stalls", *program)
    export(machine, "stalls")
    drive("stalls.test.js")


def test_the_page_shows_slow_steps(machine, drive):
    work = "kernel name=a count=60 time=10ms read=1e10"
    program = machine.program(work, "sync", "sleep 2s", work)
    machine.name_only_gpu()
    machine.gputap("-o", "kept", "--keep", "1h", "--counters-only", *program)
    export(machine, "kept")
    drive("slow_steps.test.js")


def test_names_cannot_end_the_script_or_swell_the_page(machine):
    import_hostile(machine)
    page = export(machine, "hostile").read_bytes().decode()
    assert page.count("</script") == page.count("<script") == 2
    assert "<!--" not in page
    assert len(page) < 300_000


def test_the_page_is_the_same_in_any_locale_and_through_a_pipe(machine):
    import_phases(machine)
    piped = machine.gputap(
        "export", "phases", "--format", "html", "-o", "-", env={"LC_ALL": "de_DE.UTF-8"}
    )
    assert piped.out == export(machine, "phases").read_text()


def binned_cells(page):
    """Yields the row, launches, time and read bandwidth (0 if not sampled) of each cell."""
    cells = page["cells"]
    names = [page["metrics"][metric]["name"] for metric in cells["metrics"]]
    data = Bytes(base64.b64decode(cells["bytes"]))
    for _ in range(cells["count"]):
        _, row, launches, time_ns, _ = (data.varint() for _ in range(5))
        at = data.at + 3 * names.index("dram_read_bandwidth")
        level = int.from_bytes(data.data[at : at + 2], "little")
        data.at += 3 * len(names)
        yield row, launches, time_ns, level % 0xFFFF and 2 ** ((level - 10_000) / 1000)


@pytest.mark.parametrize("selection", [(), ("--from", "300ms", "--kernels", "kernel_[^1]")])
def test_the_bins_of_a_long_run_add_up_to_the_report(machine, selection):
    """With so many kernels and bins, the sums take several passes, on each of two GPUs."""
    machine.run(BUILD / "generate", "run", "130000", "40", "2", "2")
    text = export(machine, "run", *selection).read_text()
    page = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    assert page["cells"]["binNs"] > 0
    sums = collections.defaultdict(lambda: [0, 0, 0])
    for row, launches, time_ns, rate in binned_cells(page):
        total = sums[page["rows"][row]["name"]]
        for i, more in enumerate([launches, time_ns, rate * time_ns / 1e9]):
            total[i] += more
    assert sums == {
        k["name"]: [
            k["launches"],
            k["time_ns"],
            pytest.approx(k["metrics"]["dram_read_bytes"]["total"], rel=2e-3),
        ]
        for k in machine.report("run", *selection)["kernels"]
    }
