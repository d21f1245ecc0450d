"""--stalls against Nsight Compute, and beside the programs that serializing would hang or slow."""

import csv
import json
import sys
import time
from pathlib import Path
from statistics import fmean

import pytest

SOURCE = Path(__file__).resolve().with_name("stalls.cu")
TRAINER = SOURCE.with_name("stalls_program.py")
ACCESS = ["copy_rows", "read_columns", "write_columns", "tile_with_conflicts", "tile_padded"]
NCU_PREFIX = "smsp__pcsamp_warps_issue_stalled_"
READY = {"selected", "not_selected"}
MOST_HELD_NS = 250e6
FLAT_MB = 8


@pytest.fixture
def program(gpu):
    gpu.run("nvcc", "-O2", "-lineinfo", "-arch=native", SOURCE, "-o", "stalls")
    return gpu.dir / "stalls"


def functions(report):
    return {row["name"]: row for row in report["stalls"]}


def ncu_shares(gpu, program):
    """Each kernel's share of each reason, from Nsight Compute's own PC samples."""
    options = ("--csv", "--page", "raw", "--clock-control", "none", "--section", "SourceCounters")
    lines = gpu.run("ncu", *options, program, "access", 0).out.splitlines()
    shares = {}
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if row["Kernel Name"]:  # the first row has the units
            counts = {
                key.removeprefix(NCU_PREFIX): float(value.replace(",", ""))
                for key, value in row.items()
                if key.startswith(NCU_PREFIX) and not key.endswith("_not_issued")
            }
            name = row["Kernel Name"].partition("(")[0]
            shares[name] = {key: count / sum(counts.values()) for key, count in counts.items()}
    return shares


def test_the_top_reason_and_its_share_are_nsight_computes(gpu, program):
    gpu.needs("ncu")
    theirs = ncu_shares(gpu, program)
    gpu.gputap("-o", "run", "--stalls", program, "access", 1)
    ours = functions(gpu.report("run"))
    for name in ACCESS:
        mine = {reason["reason"]: reason["share"] for reason in ours[name]["reasons"]}
        for tool, shares in [("gputap", mine), ("ncu", theirs[name])]:
            notable = {reason: round(share, 2) for reason, share in shares.items() if share > 0.05}
            gpu.figure(f"{name}, {tool}: {notable}")
    for name in ACCESS:
        top = next(reason for reason in ours[name]["reasons"] if reason["reason"] not in READY)
        expected = max(theirs[name].keys() - READY, key=theirs[name].get)
        assert top["reason"] == expected
        assert top["share"] == pytest.approx(theirs[name][expected], abs=0.1)
        assert Path(ours[name]["lines"][0]["file"]).name == SOURCE.name


@pytest.mark.long
def test_the_findings_name_the_strided_accesses_and_the_bank_conflict(gpu, program):
    gpu.gputap("-o", "run", "--stalls", "-m", "access", program, "access", 40)
    findings = [f for f in gpu.report("run")["findings"] if f["evidence"]["kernel"]]
    gpu.figure(json.dumps([f["text"] for f in findings], indent=1))
    kinds = {"uncoalesced_loads", "uncoalesced_stores", "bank_conflicts", "register_spills"}
    assert {f["evidence"]["kernel"]["name"]: f["kind"] for f in findings if f["kind"] in kinds} == {
        "read_columns": "uncoalesced_loads",
        "write_columns": "uncoalesced_stores",
        "tile_with_conflicts": "bank_conflicts",
    }


def test_a_triton_kernels_hottest_line_is_in_its_python_file(gpu):
    gpu.needs("torch", "triton")
    gpu.gputap("-o", "run", "--stalls", sys.executable, TRAINER, "triton_add")
    assert Path(functions(gpu.report("run"))["add"]["lines"][0]["file"]).name == TRAINER.name


def test_streams_still_overlap_in_a_turn(gpu, program):
    gpu.gputap("-o", "run", "--stalls", program, "streams", 3)
    report = gpu.report("run")
    turn = report["stall_turns"][0]
    span = ("--from", f"{max(turn['start_ns'], 0)}ns", "--to", f"{turn['end_ns']}ns")
    at_once = gpu.kernels("run", *span)["spin"]["time_ns"] / (turn["end_ns"] - turn["start_ns"])
    gpu.figure(f"{at_once:.2f} kernels at once")
    assert at_once > 2 and functions(report)["spin"]["samples"] > 0


@pytest.mark.parametrize(("kind", "kernel"), [("graphs", "spin"), ("waiting", "wait_for_round")])
def test_programs_that_cannot_be_serialized_finish(gpu, program, kind, kernel):
    gpu.gputap("-o", "run", "--stalls", program, kind, 12)
    report = gpu.report("run")
    assert functions(report)[kernel]["samples"] > 0
    assert len(report["stall_turns"]) >= 2 and report["health"]["counter_coverage"] > 0


def test_two_nccl_ranks_finish(gpu):
    gpu.needs("torchrun", "torch")
    ranks = ("torchrun", "--nproc-per-node", 2, gpu.frameworks[1], "nccl", 0)
    gpu.gputap("-o", "run", "--stalls", *ranks)
    report = gpu.report("run")
    assert report["stalls"] and report["health"]["complete"]


@pytest.mark.long
def test_it_adds_at_most_2_percent_to_a_vision_transformer(gpu):
    gpu.needs("torchvision")

    def step_ms(name, *options):
        run = gpu.start(gpu.tool, "-o", name, *options, sys.executable, TRAINER, "vit", 60)
        return fmean(row["ms"] for row in run.finish(timeout=180).results)

    plain, sampled = step_ms("plain"), step_ms("run", "--stalls")
    held_ns = [turn["held_ns"] for turn in gpu.report("run")["stall_turns"]]
    gpu.figure(
        f"{sampled / plain - 1:+.1%}; turns held it for {[ns // 10**6 for ns in held_ns]} ms"
    )
    # The first turn also has the first launch's wait for the sampler to let go.
    assert sampled < 1.02 * plain and max(held_ns[1:]) < MOST_HELD_NS


@pytest.mark.long
def test_200_turns_leave_pytorch_unharmed_and_its_memory_flat(gpu):
    gpu.needs("torch")
    options = ("-o", "run", "--stalls", "--paused", "--quiet")
    run = gpu.start(gpu.tool, *options, sys.executable, TRAINER, "checked", "stop")
    run.until(lambda: run.results)
    gpu.start(gpu.tool, "record", "--quiet", "-o", "other")  # keeps the sampler alive
    marks = []
    for _ in range(200):
        gpu.gputap("start", "run")
        time.sleep(0.35)
        gpu.gputap("stop", "run")
        time.sleep(0.3)  # the sampler grants no turn for as long as the last one took
        marks.append(time.time())
    (gpu.dir / "stop").touch()
    rows = run.finish().results
    for key in ("host_mb", "gpu_mb"):
        early, late = (  # both are least between turns
            min(row[key] for row in rows if marks[first] < row["at"] < marks[first + 39])
            for first in (40, 160)
        )
        gpu.figure(f"{key} {early:.1f} early, {late:.1f} late")
        assert late - early <= FLAT_MB
    assert len(gpu.report("run")["stall_turns"]) == 200
