"""The CSV exports, nvprof's forms, and the file that an export replaces."""

import contextlib
import csv
import os
import pty
import re
import resource
import stat
import subprocess

import pytest

from harness import GPUTAP
from timelines import HOSTILE_NAMES, guard, record, simulate

READ = "dram_read_bytes"
LAUNCHES, SAMPLES = simulate()
NVPROF_COLUMNS = [
    *("Start", "Duration", "Grid X", "Grid Y", "Grid Z", "Block X", "Block Y", "Block Z"),
    *("Registers Per Thread", "Static SMem", "Dynamic SMem", "Size", "Throughput"),
    *("SrcMemType", "DstMemType", "Device", "Context", "Stream", "Name", "Correlation_ID"),
]

csv.field_size_limit(1 << 21)


@pytest.fixture
def run(machine):
    return record(machine, "run", LAUNCHES, SAMPLES)


def export(machine, form, *options):
    machine.gputap("export", "run", "--format", form, "-o", "out", *options)
    with (machine.dir / "out").open(newline="", errors="surrogateescape") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("==")))


def nvprof_rows(text):
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("==")))


def test_samples_come_back_as_they_were(machine, run):
    rows = export(machine, "samples")
    assert list(rows[0])[: len(SAMPLES[0])] == SAMPLES[0]
    assert [[row[name] for name in SAMPLES[0]] for row in rows] == [
        [str(cell) for cell in row] for row in SAMPLES[1:]
    ]
    assert len(export(machine, "samples", "--from", "1ms", "--to", "2ms")) == 10


def test_launches_have_their_shares_which_add_up_to_the_report(machine, run):
    rows = export(machine, "launches", "-m", "l2_hit_rate")
    assert list(rows[0])[: len(LAUNCHES[0])] == LAUNCHES[0]
    assert [int(row["start_ns"]) for row in rows] == [row[0] for row in LAUNCHES[1:]]
    for kernel in machine.report(run)["kernels"]:
        shares = [float(row[READ]) for row in rows if row["name"] == kernel["name"]]
        assert sum(shares) == pytest.approx(kernel["metrics"][READ]["total"], rel=1e-5)
    first = rows[0]
    assert float(first[f"{READ}_low"]) < 90e6 < float(first[f"{READ}_high"])
    assert first[f"{READ}_quality"] in ("measured", "estimated")
    assert float(first["l2_hit_rate"]) == pytest.approx(50, abs=1)
    assert {row["name"] for row in export(machine, "launches", "--kernels", "gemm")} == {"gemm"}


@pytest.mark.parametrize(("form", "column"), [("launches", "name"), ("nvprof", "Name")])
def test_hostile_names_stay_in_their_cell_and_run_nothing(machine, form, column):
    record(machine, "run", *simulate([(name, 20_000, 1e6) for name in HOSTILE_NAMES], steps=1))
    names = [row[column] for row in export(machine, form)][-len(HOSTILE_NAMES) - 1 : -1]
    assert not any(name.startswith(("=", "+", "-", "@")) for name in names)
    assert names == [guard(name) for name in HOSTILE_NAMES]


def test_nvprof_trace_has_its_columns_units_and_the_metrics(machine):
    program = machine.program(
        "kernel name=_Z4copyPKfPfi count=20 time=5ms read=5e8 grid=96 block=128 shared=2048",
        "copy kind=htod bytes=1048576 time=1ms",
    )
    machine.gputap("-o", "run", "-m", "dram_read_throughput,gld_efficiency", *program)
    printed = machine.gputap("report", "run", "--print-gpu-trace", "--csv").out
    assert machine.gputap("export", "run", "--format", "nvprof", "-o", "-").out == printed
    assert "Warning: gld_efficiency is unavailable" in printed
    units, *kernels, copy = nvprof_rows(printed)
    assert list(units) == [*NVPROF_COLUMNS, "dram_read_throughput", "gld_efficiency"]
    assert [units[name] for name in ("Duration", "Size", "Throughput")] == ["us", "MB", "GB/s"]
    kernel = kernels[10]
    assert kernel["Name"] == "copy(float const*, float*, int)"
    assert (kernel["Grid X"], kernel["Block X"], kernel["Size"]) == ("96", "128", "")
    expected = 5e8 / 2**30 / float(kernel["Duration"]) * 1e6
    assert float(kernel["dram_read_throughput"]) == pytest.approx(expected, rel=0.02)
    assert kernel["gld_efficiency"] == ""
    assert (copy["Name"], copy["Size"], copy["Grid X"]) == ("[CUDA memcpy HtoD]", "1.000000", "")


def test_nvprof_summary_in_the_unit_asked_for(machine, run):
    units, gemm, *_ = nvprof_rows(machine.gputap("report", run, "--csv", "-u", "ms").out)
    assert (units["Avg"], gemm["Name"], gemm["Calls"]) == ("ms", "gemm", "40")
    assert float(gemm["Avg"]) == pytest.approx(0.3, rel=0.01)
    columns = machine.gputap("report", run, "--print-gpu-summary").out
    assert columns.splitlines()[3].split()[-1] == "gemm"


def test_api_calls_link_to_their_launches(machine):
    machine.gputap("-o", "run", "--print-api-trace", *machine.program("kernel name=k count=3"))
    calls = nvprof_rows(machine.gputap("report", "run", "--print-api-trace", "--csv").out)
    launching = {row["Correlation_ID"] for row in calls if "Launch" in row["Name"]}
    assert launching == {row["correlation"] for row in export(machine, "launches")}
    assert len(launching) == 3
    summary = nvprof_rows(machine.gputap("report", "run", "--print-api-summary", "--csv").out)
    assert [row["Calls"] for row in summary if "Launch" in row["Name"]] == ["3"]


def test_the_name_of_the_file_tells_the_format(machine, run):
    machine.gputap("export", run, "-o", "my-samples.csv")
    assert (machine.dir / "my-samples.csv").read_text().startswith(f"start_ns,end_ns,{READ}")
    machine.gputap("export", run, "-o", "x.CSV")
    assert (machine.dir / "x.CSV").read_text().startswith("start_ns,end_ns,kind")
    assert "--format" in machine.gputap("export", run, "-o", "x.bin", status=2).err


def test_a_failed_export_keeps_the_old_file_and_leaves_nothing(machine, run):
    (machine.dir / "x.csv").write_text("old")
    before = sorted(machine.dir.iterdir())

    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    failure = machine.gputap("export", run, "-o", "x.csv", status=2, preexec_fn=limit_size)
    assert "cannot write" in failure.err
    assert (machine.dir / "x.csv").read_text() == "old"
    assert sorted(machine.dir.iterdir()) == before
    assert "No such file" in machine.gputap("export", run, "-o", "absent/x.csv", status=2).err
    full = machine.gputap("export", run, "--format", "samples", "-o", "/dev/full", status=2)
    assert "No space" in full.err


def test_an_export_respects_the_umask_and_the_old_mode(machine, run):
    machine.gputap("export", run, "-o", "x.csv", umask=0o027)
    assert stat.S_IMODE((machine.dir / "x.csv").stat().st_mode) == 0o640
    machine.gputap("export", run, "-o", "x.csv", umask=0)
    assert stat.S_IMODE((machine.dir / "x.csv").stat().st_mode) == 0o640


@pytest.mark.parametrize("command", [["export", "--format", "launches", "-o", "-"], ["report"]])
def test_a_closed_pipe_ends_quietly(machine, run, command):
    reading, writing = os.pipe()
    os.close(reading)
    process = machine.run(GPUTAP, *command, run, stdout=writing, stdin=subprocess.DEVNULL)
    os.close(writing)
    assert process.err == ""


def on_terminal(machine, *arguments, status=0):
    ours, theirs = pty.openpty()
    process = machine.start(GPUTAP, *arguments, stdout=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(1 << 16):
            shown += more
    return shown.decode().replace("\r\n", "\n") + process.finish(status).err


def test_a_terminal_gets_no_control_code_and_no_binary_format(machine):
    record(machine, "run", *simulate([(name, 20_000, 1e6) for name in HOSTILE_NAMES[:-1]], steps=1))
    to_terminal = ("export", "run", "-o", "-", "--format")
    for command in (("report", "run", "--csv"), (*to_terminal, "launches")):
        shown = on_terminal(machine, *command)
        assert r"</script>\x1b[2J" in shown
        assert not re.search(r"[\x00-\x09\x0b-\x1f]", shown)
    for form in ("perfetto", "sqlite"):
        assert "not text for a terminal" in on_terminal(machine, *to_terminal, form, status=2)
