"""The benchmark against the peers: its statistics, its tables, and a rehearsal on the fake GPU."""

import os
import subprocess
import sys

import pytest
from harness import BUILD, FAKES, GPUTAP, ROOT, missing, wait_for
from origin_frames import sanitizer_prefix
from test_cluster import PRIVATE_NETWORK, require_network_namespace

sys.path.append(str(ROOT))

from bench.peers import results, stats, tables  # noqa: E402
from bench.peers.__main__ import order  # noqa: E402
from bench.peers.catalog import PARTS, Setup  # noqa: E402
from bench.peers.goals import GOALS  # noqa: E402
from bench.peers.results import Run  # noqa: E402


def timed(part, **tools):
    """Runs with these times, one for each round, after a slow first batch."""
    return [
        Run(part, tool.replace("_", "-"), number, lines=[{"us": 999}, {"us": us}])
        for tool, times in tools.items()
        for number, us in enumerate(times)
    ]


def churned(part, launches, recorded, seconds=1, host_mb=(100,) * 8):
    lines = [
        {"at": seconds * i / 7, "launches": launches * i / 7, "host_mb": mb, "gpu_mb": 500}
        for i, mb in enumerate(host_mb)
    ]
    return [Run(part, "gputap", 0, lines=lines, recording={"kernels": recorded, "lost": 0})]


def decide(words, runs):
    (goal,) = [goal for goal in GOALS if words in goal]
    return GOALS[goal](runs)


def test_intervals_are_students():
    assert stats.mean([]) is None
    assert stats.mean([3]) == stats.Estimate(3)
    assert stats.mean([1, 2, 3]).interval == pytest.approx((0.314, 3.686), abs=1e-3)
    assert stats.ratio([(2, 1), (80, 10)]).value == pytest.approx(4)


@pytest.mark.parametrize(
    "times, verdict",
    [
        ([100.5, 201.0, 301.5], "met"),
        ([102, 204, 306], "MISSED"),
        ([98, 206, 300], "met, within noise"),
        ([99, 210, 303], "MISSED, within noise"),
        ([102], "MISSED, one run"),
    ],
)
def test_a_slowdown_is_paired_by_round(times, verdict):
    runs = timed("solver", plain=[100, 200, 300], gputap=times)
    assert decide("solver by at most 1%", runs)[1] == verdict


def test_the_floor_is_compared_by_added_time():
    def verdict(us):
        return decide("to a launch", timed("empty", plain=[4, 4], floor=[5, 5], gputap=[us, us]))[1]

    assert (verdict(5.09), verdict(5.2)) == ("met", "MISSED")


def test_dram_time_charges_gputap_its_start_and_report():
    lines = [{"us": 1000, "steps": 500}] * 2
    ours = Run("solver", "gputap", 0, wall_s=1.5, lines=lines, recording={"report_s": 0.5})
    assert decide("bytes of solver", [ours, *timed("solver", ncu=[150_000])]) == (
        "75 times; 150 without start-up and report",
        "MISSED, one run",
    )


def test_loss_is_counted_against_the_program():
    assert decide("no loss", churned("agent", 700_000, 700_000))[1] == "met"
    assert decide("no loss", churned("agent", 700_000, 699_999))[1] == "MISSED"
    assert decide("no loss", churned("agent", 700_000, 700_000, seconds=7))[1] == "open: too slow"


def test_a_soak_must_be_long_and_flat():
    def verdict(launches, host_mb):
        return decide("flat", churned("soak", launches, launches, host_mb=host_mb))[1]

    assert verdict(56e6, [50] + [100] * 7) == "met"
    assert verdict(56e6, range(100, 180, 10)) == "MISSED"
    assert verdict(7e6, [100] * 8) == "open: too few launches"


def test_a_budget_is_judged_only_over_a_minute():
    def verdict(us, steps):
        runs = timed("vit", plain=[1000], budget=[us])
        runs[1].lines[1]["steps"] = steps
        return decide("kept on vit", runs)[1]

    assert verdict(1009, 60_000) == "met, one run"
    assert verdict(1011, 60_000) == "MISSED, one run"
    assert verdict(1009, 5000) == "open: under 60 s"


def test_bursts_are_judged_by_their_worst_notable_kernel():
    def error(**changes):
        figures = {"a ns": 100, "a bytes": 2e6, "a share": 0.9, "b ns": 9, "b bytes": 0}
        whole, bursts = timed("vit", gputap=[1], budget=[1])
        whole.recording = {f"kernel {key}": x for key, x in (figures | {"b share": 0.01}).items()}
        changed = {f"kernel {key.replace('_', ' ')}": x for key, x in changes.items()}
        bursts.recording = whole.recording | changed
        return decide("vit's kernels", [whole, bursts])[0]

    assert (error(b_ns=18), error(a_ns=102), error(a_bytes=1.9e6)) == ("0.0 %", "2.0 %", "5.0 %")


@pytest.mark.parametrize(
    "printed, us, verdict", [(0.16, 113, "met"), (0.16, 111, "MISSED"), (0.001, 100.5, "met")]
)
def test_the_printed_cost_is_held_against_the_programs_timer(printed, us, verdict):
    runs = timed("decode", plain=[100], gputap=[us])
    runs[1].recording = {"slowdown": printed}
    assert decide("cost of decode under gputap", runs)[1] == verdict
    assert f"| gputap | 1 | +{us - 100:.1f}% (decode)" in " ".join(tables.render(runs).split())


def test_the_recorder_must_stay_flat_and_list_the_stall():
    def verdicts(sizes, stall_at):
        usage = [{"sampler_mb": 190, "recording_mb": mb} for mb in sizes]
        lines = [{"host_mb": 900, "gpu_mb": 3000}, {"stall_at": stall_at}]
        facts = {"stall 0 from": 50, "stall 0 to": 50.51}
        runs = [Run("recorder", "keep", 0, lines=lines, usage=usage, recording=facts)]
        return decide("does not grow", runs)[1], decide("planted stall", runs)[1]

    assert verdicts([1, 4, 5, 4, 5, 4, 5, 4], 50) == ("met", "met")
    assert verdicts(range(1, 9), 70) == ("MISSED", "MISSED")


def test_the_real_programs_without_graphs_run_on_a_cpu():
    python = ROOT / os.environ.get("GPUTAP_PYTORCH", ".deps/pytorch") / "bin" / "python3"
    if not python.exists():
        missing("PyTorch is not installed (scripts/setup all)")
    code = """
from bench.peers.training import MODELS
for name in ("generate", "compiled", "vit"):
    MODELS[name][0](32)()
print(MODELS["sparse"][0](32)())
"""
    env = os.environ | {"TORCHDYNAMO_DISABLE": "1", "OMP_NUM_THREADS": "1"}
    residual = subprocess.check_output([python, "-c", code], cwd=ROOT, env=env, timeout=300)
    assert 0 < float(residual) < 0.1  # from about 70


def test_a_failed_run_gives_no_figure():
    runs = timed("empty", plain=[4, 4], gputap=[5, 400], nsys=[4])
    runs[3].failure = runs[4].failure = "exit status 1"
    text = " ".join(tables.render(runs).split())
    assert "| gputap | 1 | 5.00 | 1.2500 | - |" in text
    assert "| nsys |" not in text and "FAILED: empty, nsys, round 0: exit status 1" in text
    assert text.count("not measured") == len(GOALS)


def test_two_rounds_give_each_tool_the_same_mean_place():
    for number in (0, 2, 4):
        first, second = order(list("abcde"), number), order(list("abcde"), number + 1)
        assert {first.index(tool) + second.index(tool) for tool in "abcde"} == {4}


def test_nsight_compute_never_sets_the_clocks():
    parts = [name for name, part in PARTS.items() if "ncu" in part.tools]
    commands = [" ".join(Setup(BUILD, 1, 2, None).command(name, "ncu")) for name in parts]
    assert len(commands) == 3 and all("ncu --clock-control none" in text for text in commands)


@pytest.fixture
def bench(machine):
    """Runs the benchmark with stand-ins for its CUDA programs, and returns the process."""
    build = machine.dir / "build"
    for name in ("gpu/work", "bench/solver"):
        (build / name).parent.mkdir(parents=True)
        (build / name).write_text(f"#!{sys.executable}\nimport bench_work\nbench_work.main()\n")
        (build / name).chmod(0o755)
    (build / "gputap").symlink_to(GPUTAP)
    (build / "bench/libfloor.so").symlink_to(BUILD / "bench/libfloor.so")
    machine.env["FAKE_PROGRAM"] = str(FAKES / "program")
    machine.env["PYTHONPATH"] = f"{ROOT}:{ROOT}/tests/e2e"
    machine.env["TMPDIR"] = str(machine.state)
    machine.name_only_gpu()

    def run(words, status=0, under=()):
        command = [sys.executable, "-m", "bench.peers", "--build", build, "-o", "out"]
        return machine.run(*under, *command, *words.split(), status=status, timeout=180)

    return run


def test_rehearsal(machine, bench):
    tools = "--tools plain,gputap,counters-only,whole-graphs,no-ranges,floor,budget"
    first = bench(f"empty graph=plain,whole-graphs agent {tools} --rounds 1 --seconds 0.2").out
    assert "in 1 of 1 runs" in first and "MB with CUPTI's" in first
    last = bench("empty=plain,gputap sampler --rounds 1 --seconds 0.5").out
    runs = results.load(machine.dir / "out")
    assert [run.round for run in runs if (run.part, run.tool) == ("empty", "gputap")] == [0, 1]
    (agent,) = [run for run in runs if (run.part, run.tool) == ("agent", "gputap")]
    assert results.launched(agent) == agent.recording["kernels"] > 0
    assert runs[-1].recording["kernels"] == 1750 and results.sampler_mb(runs[-1]) > 0
    (budget,) = [run for run in runs if run.tool == "budget"]
    assert budget.recording["slowdown"] > 0 and budget.recording["kernel empty 1024 ns"] > 0
    assert last.endswith(bench("--tabulate").out)


# Stands in for PyTorch and for the programs that need it. A step is a kernel of the fake GPU.
TORCH = """
import ctypes, os, sys, time
from unittest.mock import MagicMock

def step():
    if "--under" in sys.argv and os.environ.get("FAULT"):
        exec(os.environ["FAULT"])
    ctypes.CDLL("libcuda.so.1").script_kernel(b"step", 1000)
    time.sleep(0.002)

sys.modules["torch"] = MagicMock()
sys.modules["bench.peers.programs"] = MagicMock(vit=lambda scale: step)
"""


@pytest.mark.parametrize(
    "fault, failure",
    [("", ""), ("os._exit(3)", "exit status 3"), ("time.sleep(600)", "it ran out of time")],
)
def test_tools_take_turns(machine, bench, fault, failure):
    (machine.dir / "torch.py").write_text(TORCH)
    machine.env |= {"FAULT": fault, "PYTHONPATH": f"{machine.dir}:{machine.env['PYTHONPATH']}"}
    hangs = "sleep" in fault
    words = "empty=plain vit=plain,gputap,budget,torch --turns --rounds 1 --seconds 0.2"
    words += f" --timeout {3 if hangs else 60}"
    out = bench(words, status=1 if fault else 0, under=sanitizer_prefix()).out
    assert out.count("it cannot take turns") == 2
    runs = {run.tool: run for run in results.load(machine.dir / "out")}
    assert runs["torch"].failure == failure
    wait_for(lambda: not machine.processes(), "the programs' end")
    if hangs:
        return
    batches = sorted(
        (line["at"], line["at"] + line["us"] * line["steps"] / 1e6)
        for run in runs.values()
        for line in run.having("us")[1:]
    )
    assert all(first[1] <= second[0] for first, second in zip(batches, batches[1:]))
    assert len(runs["plain"].lines) == len(runs["gputap"].lines) > 1
    facts = runs["gputap"].recording
    assert facts["kernels"] == sum(line["steps"] for line in runs["gputap"].lines)
    assert "slowdown" not in facts


def test_some_replays_alternates_between_nodes_and_whole_graphs(machine, bench):
    steps = ("graph 0", "kernel count=3 time=1us", "end", "replay 0 count=32")
    floor = f"CUDA_INJECTION64_PATH={BUILD}/bench/libfloor.so"
    out = machine.run("env", floor, "FLOOR_NODES_EVERY=16", *machine.program(*steps)).out
    assert '"node_records": 6, "graph_records": 30' in out
    assert "| some-replays |" in bench("graph=some-replays --rounds 1 --seconds 0.2").out
    machine.set("other-subscriber")
    assert "did not alternate" in bench("graph=some-replays --rounds 1 --seconds 0.1", status=1).out


def test_the_solver_runs_under_mpirun(machine, bench):
    require_network_namespace("mpirun")
    machine.env["OMPI_MCA_oob_tcp_if_include"] = "lo"
    out = bench("solver=plain,gputap --rounds 1 --seconds 0.2", under=PRIVATE_NETWORK).out
    assert "times plain" in out


def test_a_tool_that_records_nothing_fails(machine, bench):
    machine.set("old-driver")
    out = bench("empty=gputap,floor,nsys --nsys true --rounds 1 --seconds 0.1", status=1).out
    assert out.count("FAILED: empty") == 3 and "the floor traced nothing" in out
    assert "| gputap " not in out


def test_a_run_that_hangs_is_ended_with_all_it_started(machine, bench):
    (machine.dir / "build/gpu/work").write_text("#!/bin/sh\nsetsid sleep 600 &\nsleep 600\n")
    out = bench("empty=plain --rounds 3 --seconds 0.1 --budget 1", status=1).out
    assert "it ran out of time" in out and "it would pass the budget" in out
    wait_for(lambda: not machine.processes(), "the sleepers' end")


def test_what_is_missing_is_skipped_aloud(machine, bench):
    (machine.dir / "build/bench/libfloor.so").unlink()
    out = bench("empty=plain,floor --rounds 1 --seconds 0.1").out
    assert "SKIPPED: empty under floor:" in out and "0-empty-plain" in out
    assert "'torch' is no tool of empty" in bench("empty=torch", status=2).err
