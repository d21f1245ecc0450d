"""--stalls: PC sampling in turns with the counters. The fakes fail a test on any unsafe call."""

import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from harness import GPUTAP, ROOT, fake_cupti, wait_for
from supervised import finish_loop, launches, record_loop, wait_launches, wait_said, wait_state

SPMV = (
    "kernel name=spmv time=1ms read=1e6 source=/src/spmv.cu"
    " stalls=long_scoreboard:80@41,long_scoreboard:7@43,wait:8@43,selected:5@12"
)
GEMM = "kernel name=gemm time=1ms stalls=math_pipe_throttle:60@26,selected:40@27"
SAMPLES_PER_MS = 132 * 1.98e6 / 2**18
ENABLE, DISABLE = "cuptiPCSamplingEnable", "cuptiPCSamplingDisable"


def by_name(report):
    return {row["name"]: row for row in report["stalls"]}


def shares(row):
    return {reason["reason"]: reason["share"] for reason in row["reasons"]}


def record(machine, *steps, options=(), **popen):
    return machine.gputap("-o", "run", "--stalls", *options, *machine.program(*steps), **popen)


def start_loop(machine, *body, options=("--stalls",), output="run", end="end"):
    steps = [*body, f"touch {output}-up", f"until {end}", *body, "end", "print finished"]
    run = machine.start(GPUTAP, "-o", output, *options, *machine.program(*steps))
    run.program = machine.wait_file(f"{output}-up")
    return run


def wait_calls(machine, call, count=1, pid=None):
    wait_for(lambda: machine.calls(pid).count(call) >= count, f"{count} of {call}")


def counters_are_back(machine):
    calls = [call for call in machine.calls() if call == ENABLE or "PmSamplingStart" in call]
    return ENABLE in calls and calls[-1] != ENABLE


def wait_both(machine, name="spmv", recording="run"):
    """Waits until the kernel has stalls and counters."""

    def has_both():
        report = machine.report(recording)
        return name in by_name(report) and (report["health"]["counter_coverage"] or 0) > 0.1

    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    wait_for(has_both, "stalls and counters")


def test_a_short_program_has_reasons_and_lines_from_its_first_kernel(machine):
    machine.set("pcs-per-read", 1)
    run = record(machine, f"{SPMV} count=30", f"{GEMM} count=10")
    report = machine.report("run")
    spmv, gemm = report["stalls"]
    assert (spmv["name"], gemm["name"]) == ("spmv", "gemm")
    assert spmv["samples"] == pytest.approx(30 * SAMPLES_PER_MS, rel=0.002)
    expected = {"long_scoreboard": 0.87, "wait": 0.08, "selected": 0.05}
    assert shares(spmv) == pytest.approx(expected, abs=0.001)
    top = spmv["reasons"][0]
    assert (top["high"] - top["low"]) / 2 == pytest.approx(0.0032, abs=0.0001)
    places = [(line["file"], line["line"], line["offset"]) for line in spmv["lines"]]
    assert places == [("/src/spmv.cu", line, None) for line in (41, 43, 12)]
    assert [r["reason"] for r in spmv["lines"][1]["reasons"]] == ["wait", "long_scoreboard"]
    assert spmv["text"] == "waits for global memory, 87%, at spmv.cu:41"
    assert [(line["line"], line["offset"]) for line in gemm["lines"]] == [(None, 416), (None, 432)]
    assert launches(report) == {"spmv": 30, "gemm": 10}
    assert [turn["coverage"] for turn in report["stall_turns"]] == [pytest.approx(1, abs=0.001)]
    for words in ("at spmv.cu:41", "offset 0x1a0", "-lineinfo", "Samples have no time"):
        assert words in run.err
    (warning,) = report["health"]["warnings"]
    assert "stalls but no counters" in warning
    assert "an unknown part for --stalls" in " ".join(run.err.split())
    assert report["cost"]["omits_stalls"]
    assert [row["name"] for row in machine.report("run", "--kernels", "gemm")["stalls"]] == ["gemm"]


def test_without_the_option_nothing_is_sampled(machine):
    machine.gputap("-o", "run", *machine.program(f"{SPMV} count=5"))
    assert not [call for call in machine.calls() if "PCSampling" in call]
    assert "stalls" not in machine.report("run")
    assert machine.report("run", "--stalls")["stalls"] == []
    assert "Record with --stalls" in machine.gputap("report", "run", "--stalls").out


def test_one_run_gives_stalls_and_counters_and_a_turn_is_no_loss(machine):
    run = start_loop(machine, f"{SPMV} count=20")
    wait_both(machine)
    finish_loop(machine, run)
    report = machine.report("run")
    assert report["health"]["complete"]
    assert not report["health"]["warnings"]
    assert not [f for f in report["findings"] if f["role"] == "caution"]
    (row,) = report["kernels"]
    assert row["metrics"]["dram_read_bytes"]["per_launch"] == pytest.approx(1e6, rel=0.02)
    covered = sum(turn["coverage"] for turn in report["stall_turns"])
    assert 0 < covered <= 1.001 - report["health"]["counter_coverage"]
    text = machine.gputap("report", "run", "--full").out
    assert "in turns with stalls" in " ".join(text.split())
    assert "waits for global memory, 87%, at spmv.cu:41" in text
    assert "no peak" not in text


@pytest.mark.parametrize(
    "body",
    [
        ["threads 3", f"{SPMV} count=20", "end"],
        [f"{SPMV} stream=1 count=5", f"{GEMM} stream=2 count=5", f"{GEMM} stream=3 count=5"],
        ["graph 1", SPMV, "sleep 30ms", GEMM, "end", "replay 1 count=10"],
        ["kernel name=spmv time=8ms count=100"],
        [f"{SPMV} count=5", "sync", "unload"],
        [f"{SPMV} count=50", "reset"],
    ],
    ids=["threads", "streams", "captures", "a deep queue", "unloads", "resets"],
)
def test_turns_begin_and_end_safely(machine, body):
    machine.set("call-us", 100)
    run = start_loop(machine, *body)
    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    finish_loop(machine, run)
    report = machine.report("run")
    assert by_name(report)["spmv"]["samples"] > 0
    assert "source=" not in "".join(body) or by_name(report)["spmv"]["lines"][0]["line"] == 41
    assert report["health"]["complete"]


def test_an_idle_program_gives_the_gpu_back(machine):
    steps = [f"{SPMV} count=5", "sync", "touch up", "wait end", "print finished"]
    run = machine.start(GPUTAP, "-o", "run", "--stalls", *machine.program(*steps))
    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    finish_loop(machine, run)


def test_a_kernel_that_never_ends_keeps_the_turn_and_hangs_nothing(machine):
    forever = "kernel name=server time=forever stream=1 stalls=sleeping:100@1"
    steps = [forever, "touch up", "until end", SPMV, "end", "print finished", "exit 0"]
    run = machine.start(GPUTAP, "-o", "run", "--stalls", *machine.program(*steps))
    machine.wait_file("up")
    wait_for(lambda: machine.report("run", "--stalls")["stalls"], "samples of the open turn")
    finish_loop(machine, run)
    assert DISABLE not in machine.calls()
    assert shares(by_name(machine.report("run"))["server"]) == {"sleeping": 1}


def test_many_windows_each_have_a_turn(machine):
    run = start_loop(machine, f"{SPMV} count=5", "sync", options=["--paused", "--stalls", "-q"])
    for turn in range(1, 9):
        machine.gputap("start", "run")
        wait_calls(machine, ENABLE, turn)
        machine.gputap("stop", "run")
        wait_calls(machine, DISABLE, turn)
    finish_loop(machine, run)
    report = machine.report("run")
    assert [turn["turn"] for turn in report["stall_turns"]] == list(range(1, 9))
    assert by_name(report)["spmv"]["lines"][0]["line"] == 41
    assert [turn["turn"] for turn in machine.report("run", "--window", "3")["stall_turns"]] == [3]


def test_start_samples_a_job_that_was_not_started_for_it(machine):
    run = start_loop(machine, f"{SPMV} count=5", "sync", options=["--paused", "-q"])
    machine.gputap("start", "run", "--stalls")
    wait_both(machine)
    machine.gputap("stop", "run")
    machine.gputap("start", "run")
    wait_launches(machine)
    finish_loop(machine, run)
    report = machine.report("run")
    assert shares(by_name(report)["spmv"])["long_scoreboard"] == pytest.approx(0.87, abs=0.01)
    assert by_name(report)["spmv"]["lines"][0]["offset"] == 41 * 16
    assert not machine.report("run", "--window", "2")["stall_turns"]


def test_a_capture_that_began_before_start_is_left_alone(machine):
    capture = ["graph 1", SPMV, "touch up", "wait started", *[SPMV, "sleep 20ms"] * 75, "end"]
    steps = [SPMV, "sync", *capture, "until end", "replay 1", "sync", "end", "print finished"]
    run = machine.start(GPUTAP, "-o", "run", "--paused", "-q", *machine.program(*steps))
    machine.wait_file("up")
    machine.gputap("start", "run", "--stalls")
    machine.touch("started")
    wait_calls(machine, ENABLE)
    finish_loop(machine, run)


def test_the_program_chooses_what_is_sampled(machine):
    inside = ["profiler-start", f"{SPMV} count=10", "sync", "profiler-stop"]
    record(machine, GEMM, *inside, f"{GEMM} count=50", options=["--profile-from-start", "off"])
    assert list(by_name(machine.report("run"))) == ["spmv"]


def test_the_sampler_lets_go_while_it_serves_another_job(machine):
    other = record_loop(machine)
    machine.gputap("-o", "mine", "--stalls", *machine.program(f"{SPMV} count=100"))
    assert by_name(machine.report("mine"))["spmv"]["samples"] > 0
    wait_for(lambda: "turn at PC sampling" in str(machine.report("run")["health"]), "the gap")
    finish_loop(machine, other)
    assert "another" not in other.err


@pytest.mark.parametrize("supervisors", [1, 2])
def test_ranks_on_one_gpu_take_turns(machine, supervisors):
    def command(name):
        steps = ["until end", f"kernel name={name} time=1ms count=5", "sync", "end"]
        return machine.program(*steps)

    if supervisors == 1:
        both = " ".join(subprocess.list2cmdline(command(name)) + " &" for name in "ab")
        runs = [machine.start(GPUTAP, "-o", "run", "--stalls", "sh", "-c", f"{both} wait")]
    else:
        ranks = [{"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2"} for _ in "ab"]
        runs = [
            machine.start(
                GPUTAP, "-o", "run", "--stalls", *command(n), env={**e, "SLURM_PROCID": str(rank)}
            )
            for rank, (n, e) in enumerate(zip("ab", ranks))
        ]
    wait_calls(machine, DISABLE, 2)
    machine.touch("end")
    assert not [run for run in runs if "not sampled" in run.finish().err]
    assert set(by_name(machine.report("run"))) == {"a", "b"}


def test_each_gpu_has_its_own_turns(make_machine):
    machine = make_machine(gpus=2)
    record(machine, f"{SPMV} count=5", "device 1", f"{GEMM} count=5")
    report = machine.report("run")
    assert set(by_name(report)) == {"spmv", "gemm"}
    assert len({turn["gpu"] for turn in report["stall_turns"]}) == 2


def test_a_killed_program_frees_the_gpu_for_the_others(machine):
    other = record_loop(machine)
    forever = machine.program("kernel time=forever", "touch stuck", "wait never")
    mine = machine.start(GPUTAP, "-o", "mine", "--stalls", *forever)
    pid = machine.wait_file("stuck")
    wait_calls(machine, ENABLE)
    machine.set("busy")  # as while the driver cleans up
    os.kill(pid, signal.SIGKILL)
    mine.finish(-signal.SIGKILL)
    wait_calls(machine, "cuptiPmSamplingEnable 0", 3)
    machine.clear("busy")
    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    finish_loop(machine, other)
    assert "stands in" not in other.err


def test_a_turn_that_outlasts_its_window_still_keeps_the_sampler_out(machine):
    steps = ["kernel name=long time=4s", "sync", "touch up", "until end", SPMV, "sync", "end"]
    run = machine.start(GPUTAP, "-o", "run", "--stalls", "-q", *machine.program(*steps))
    wait_calls(machine, ENABLE)
    machine.gputap("stop", "run")
    wait_state(machine, "paused")
    machine.gputap("start", "run")
    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    machine.touch("end")
    assert "stands in" not in run.finish().err


def test_an_overflow_is_counted_and_sampling_recovers(machine):
    machine.set("pc-overflow")
    machine.set("pc-drops")
    run = start_loop(machine, f"{SPMV} count=5", "sync")
    wait_calls(machine, ENABLE, 2)
    wait_for(lambda: "spmv" in by_name(machine.report("run", "--stalls")), "samples")
    finish_loop(machine, run)
    report = machine.report("run")
    first, second, *_ = report["stall_turns"]
    assert (first["overflows"], first["samples"]) == (1, 0)
    assert (second["overflows"], second["lost_samples"]) == (0, 1000)
    assert "overflowed 1 time" in str(report["health"]["warnings"])
    assert "1000 PC samples were lost" in str(report["health"]["warnings"])


@pytest.mark.parametrize(
    ("cupti", "fault", "words"),
    [
        ("12.6", None, "older than 12.8"),
        ("13.0", "no-permission", "only to administrators"),
        ("13.0", "busy", "another profiler or user"),
    ],
)
def test_a_refusal_is_one_message_and_costs_nothing_else(make_machine, cupti, fault, words):
    machine = make_machine(cupti=cupti)
    if fault:
        machine.set(fault)
    run = record_loop(machine, "--stalls", "-q")
    wait_said(run, "stalls are not sampled")
    if not fault:
        wait_for(lambda: machine.report("run")["health"]["counter_coverage"], "counters")
    finish_loop(machine, run)
    (line,) = [line for line in run.err.splitlines() if "stalls are not" in line]
    assert words in line
    assert launches(machine.report("run"))["work"] >= 5
    assert machine.calls().count(ENABLE) == bool(fault)


def test_the_cupti_of_a_wheel_gets_the_companion_from_its_own_folder(machine):
    cupti = shutil.copy(fake_cupti("13.0"), machine.dir)
    name = "libnvperf_host.so"
    machine.run("cc", "-shared", f"-Wl,-soname,{name}", "-xc", "/dev/null", "-o", name)
    run = record(machine, f"load-cupti {cupti}", f"{SPMV} count=5", env={"FAKE_COMPANION": name})
    assert "not sampled" not in run.err and "at spmv.cu:41" in run.err


def test_a_cupti_without_its_companion_is_refused_with_the_remedy(machine):
    alone = machine.dir / "libcupti.so.13"
    alone.write_bytes(fake_cupti("13.0").read_bytes() + b"libnvperf_host.so\0")
    run = record(machine, f"load-cupti {alone}", f"{SPMV} count=5", options=["-q"])
    (line,) = [line for line in run.err.splitlines() if "stalls are not" in line]
    assert "cuda-cupti-dev" in line and ENABLE not in machine.calls()


def test_what_switching_off_discards_is_counted(machine):
    machine.set("pcs-left", 7)
    machine.set("pc-last-overflow")
    record(machine, f"{SPMV} count=5")
    (turn,) = machine.report("run")["stall_turns"]
    assert (turn["lost_samples"], turn["overflows"]) == (7, 1)


def test_the_first_turn_outlasts_a_start_up_on_the_host(machine):
    record(machine, "kernel name=init time=10us", "sync", "sleep 1800ms", f"{SPMV} count=50")
    assert "spmv" in by_name(machine.report("run"))


def test_kernels_that_ran_in_no_turn_are_named(machine):
    steps = ["until end", f"{SPMV} count=5", "sync", "end", f"{GEMM} count=200", "print finished"]
    run = machine.start(GPUTAP, "-o", "run", "--stalls", *machine.program(*steps))
    wait_calls(machine, DISABLE)
    finish_loop(machine, run)
    assert "Without samples: gemm, with" in " ".join(run.err.split())
    assert "Without" not in machine.gputap("report", "run", "--stalls", "--kernels", "spmv").out


def test_a_switch_is_no_fault_of_the_program(machine):
    machine.set("pc-switch-ms", 900)
    run = start_loop(machine, f"{SPMV} count=5", f"{GEMM} count=5", "sync")
    wait_both(machine)
    finish_loop(machine, run)
    report = machine.report("run")
    off_ns = report["stall_turns"][0]["end_ns"]
    for finding in report["findings"]:
        gap = finding["evidence"]
        if finding["kind"] in ("rare_stalls", "host_wait"):
            assert not gap["from_ns"] < off_ns + 450e6 < gap["to_ns"], finding["text"]
    assert report["stall_turns"][0]["held_ns"] >= 1800e6


def test_the_launch_that_starts_sampling_counts_as_held(machine):
    """On an H200, enabling took 3 ms and the launch after it 95."""
    machine.set("pc-start-ms", 2500)
    record(machine, f"{SPMV} count=5", "sync")
    assert machine.report("run")["stall_turns"][0]["held_ns"] >= 2500e6


def test_a_window_that_closes_before_any_turn_says_so(machine):
    options = ["-q", "--launch-skip", "1000000"]
    assert "closed before its turn" in record(machine, SPMV, options=options).err


def test_a_count_of_launches_does_not_bound_the_samples_and_says_so(machine):
    run = record(machine, f"{SPMV} count=20", options=["-q", "--launch-count", "5"])
    assert "may include launches after those of --launch-count" in run.err


def test_a_second_context_is_named(machine):
    run = record(machine, SPMV, "second-context", f"{GEMM} count=3", options=["-q"])
    assert run.err.count("several contexts on one GPU") == 1
    report = machine.report("run")
    assert list(by_name(report)) == ["spmv"]
    assert launches(report) == {"spmv": 1, "gemm": 3}


@pytest.mark.parametrize("step", ["subscribe", "cupti-fails"])
def test_cupti_is_given_up_in_a_turn(machine, step):
    record(machine, f"{SPMV} count=5", "sync", step, f"{GEMM} count=5")
    calls = machine.calls()
    assert calls.count(ENABLE) == 1
    if step == "subscribe":
        assert calls.index(DISABLE) < calls.index("cuptiUnsubscribe")
        assert by_name(machine.report("run"))["spmv"]["lines"][0]["line"] == 41


def test_cubins_with_one_crc_get_no_line_rather_than_a_wrong_one(machine):
    kernel = f"kernel name={'k' * 40} time=1ms stalls=wait:100@7 source=/src"
    record(machine, f"{kernel}/a.cu", f"{kernel}/b.cu")
    (row,) = machine.report("run")["stalls"]
    assert [(line["file"], line["offset"]) for line in row["lines"]] == [(None, 112)]


def test_names_stay_text(machine):
    record(machine, "kernel name=a%1b[2J time=1ms stalls=wait:100@7 source=/x/%1b[2J.cu")
    assert "\x1b" not in machine.gputap("report", "run", "--stalls").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--stalls", "--counters-only", "true"], "--counters-only keeps out"),
        (["--stalls", "--duration", "1s"], "started under gputap"),
        (["report", "run", "--stalls", "--csv"], "does not go with"),
    ],
)
def test_what_cannot_work_is_refused(machine, arguments, words):
    assert words in machine.gputap(*arguments, status=2 if "report" in arguments else 125).err


def test_lines_of_a_real_cubin_through_the_real_cupti(machine):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    cupti = [*toolkit.glob("lib64/libcupti.so"), *toolkit.glob("extras/CUPTI/lib64/libcupti.so")]
    if not cupti or not (toolkit / "bin/nvcc").exists():
        pytest.skip("the CUDA toolkit is not installed")
    source = ROOT / "tests/gpu/stalls.cu"
    for name, flags in [("with", ["-lineinfo"]), ("without", [])]:
        command = [toolkit / "bin/nvcc", "-arch=sm_90", "-cubin", *flags, source, "-o", name]
        subprocess.run(command, cwd=machine.dir, check=True)
    every = ",".join(f"wait:5@{instruction}" for instruction in range(20))
    steps = [f"kernel name=copy_rows cubin=with time=2ms stalls={every}"]
    steps += [f"kernel name=read_columns cubin=without time=2ms stalls={every}"]
    machine.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # NVIDIA's library has some
    record(machine, *steps, env={"FAKE_REAL_CUPTI": str(cupti[0])})
    rows = by_name(machine.report("run"))
    text = source.read_text().splitlines()
    found = {(line["file"], text[line["line"] - 1].strip()) for line in rows["copy_rows"]["lines"]}
    assert (str(source), "out[i] = in[i];") in found
    assert {line["offset"] for line in rows["read_columns"]["lines"]} == set(range(0, 320, 16))


def access(name, stalls, **work):
    """A kernel that moves 400 MB in 1 ms, with a memory instruction for every 4 sectors."""
    work = {"read": 2e8, "write": 2e8, "l2": 1.25e7, "instructions": 3.125e6, **work}
    work = {"loads": 6.25e6, "stores": 6.25e6, "local": 0, "conflicts": 0, **work}
    amounts = " ".join(f"{key}={value}" for key, value in work.items())
    return f"kernel name={name} time=1ms count=10 source=/src/k.cu stalls={stalls} {amounts}"


MEMORY = "long_scoreboard:70@5,lg_throttle:20@6,selected:10@7"
SHARED = "mio_throttle:50@8,long_scoreboard:40@5,selected:10@7"
BARRIER = "barrier:60@9,long_scoreboard:30@5,selected:10@7"
NEAR_PEAK = {"read": 1.5e9, "write": 1.5e9}


def record_until(machine, kernels, condition, *options):
    run = start_loop(machine, *kernels, options=["--stalls", "-q", *options])
    wait_for(lambda: counters_are_back(machine), "the counters' turn")
    wait_for(lambda: condition(machine.report("run")), "enough samples")
    finish_loop(machine, run)
    return machine.report("run")


def causes(report):
    found = [f for f in report["findings"] if f["role"] == "saving" and f["evidence"]["kernel"]]
    return {
        f["evidence"]["kernel"]["name"]: f for f in found if f["evidence"]["section"] == "kernels"
    }


def test_stalls_and_counters_together_name_a_cause_and_its_line(machine):
    machine.set("counters-per-pass", 40)
    expected = {
        "strided_load": ("uncoalesced_loads", "k.cu:5"),
        "strided_store": ("uncoalesced_stores", "k.cu:5"),
        "tile": ("bank_conflicts", "k.cu:8"),
        "spill": ("register_spills", "k.cu:5"),
        "reduce": ("barrier_wait", "k.cu:9"),
    }
    kernels = [
        access("strided_load", MEMORY, loads=5e7),
        access("strided_store", MEMORY, stores=5e7),
        access("tile", SHARED, conflicts=1.1e7),
        access("spill", MEMORY, local=3e6),
        access("reduce", BARRIER),
        access("wide", MEMORY, instructions=7.8e5),
        access("padded", SHARED),
        access("unharmed", "wait:90@3,selected:10@7", loads=5e7, conflicts=1.1e7),
        access("at_peak", BARRIER, **NEAR_PEAK),
    ]

    def kinds(report):
        found = causes(report).items()
        return {name: (f["kind"], f["where"]) for name, f in found if f["kind"] != "far_below_peak"}

    def is_judged(report):
        return len(kinds(report)) >= len(expected) and len(causes(report)) >= len(kernels) - 1

    report = record_until(machine, kernels, is_judged, "-m", "access")
    assert kinds(report) == expected
    text = causes(report)["strided_load"]["text"]
    assert (
        "loads touch 16 sectors" in text and "90% of its PC samples, most of all at k.cu:5" in text
    )
    assert (
        "Most often a warp waits for global memory, 70%, at k.cu:5."
        in causes(report)["wide"]["text"]
    )
    assert "-m access" not in str(report["findings"])
    assert causes(report)["wide"]["remedy"] == "more loads in flight"
    assert causes(report)["unharmed"]["remedy"] == "see report --stalls"


def test_without_the_counters_of_access_a_finding_says_how_to_get_them(machine):
    report = record_until(machine, [access("copy", MEMORY, loads=5e7)], causes)
    finding = causes(report)["copy"]
    assert finding["kind"] == "far_below_peak" and "--stalls -m access" in finding["text"]
    assert "waits for global memory, 70%, at k.cu:5" in machine.gputap("report", "run").out


def test_sqlite_has_every_count(machine):
    record(machine, f"{SPMV} count=10", f"{GEMM} count=10")
    machine.gputap("export", "run", "-o", "run.sqlite")
    db = sqlite3.connect(machine.dir / "run.sqlite")
    expected = [
        (row["name"], line["file"], line["line"], line["offset"], each["reason"], each["samples"])
        for row in machine.report("run")["stalls"]
        for line in row["lines"]
        for each in line["reasons"]
    ]
    found = db.execute("SELECT name, file, line, pc_offset, reason, samples FROM stalls").fetchall()
    assert len(found) == 6 and found == expected
    query = "SELECT samples, (SELECT max(start_ns) FROM launches) BETWEEN start_ns AND end_ns"
    turns = db.execute(f"{query} FROM stall_turns").fetchall()
    assert turns == [(sum(row[-1] for row in found), True)]


def test_diff_shows_the_reasons_that_moved(machine):
    fixed = (
        "kernel name=spmv time=1ms stalls=long_scoreboard:30@1,barrier:55@2,wait:10@3,selected:5@4"
    )
    for name, kernel in [("before", SPMV), ("after", fixed)]:
        steps = machine.program(f"{kernel} count=20", f"{GEMM} count=20")
        machine.gputap("-o", name, "--stalls", *steps)
    stalls = json.loads(machine.gputap("diff", "before", "after", "--json").out)["stalls"]
    moved = {(s["name"], s["reason"]): [s["base"], s["new"]] for s in stalls if s["significant"]}
    assert moved == {
        ("spmv", "long_scoreboard"): pytest.approx([0.87, 0.3], abs=0.001),
        ("spmv", "barrier"): pytest.approx([0, 0.55], abs=0.001),
    }
    assert len(stalls) == 6
    text = " ".join(machine.gputap("diff", "before", "after").out.split())
    assert "spmv waits for global memory 87.0% 30.0% -57.0 points" in text
    machine.gputap("-o", "plain", *steps)
    assert "Only after was recorded with --stalls" in machine.gputap("diff", "plain", "after").out


@pytest.mark.parametrize("section", ["WarpStateStats", "SourceCounters"])
def test_a_section_of_nsight_compute_turns_it_on(machine, section):
    run = machine.gputap("--section", section, *machine.program(f"{SPMV} count=10"))
    assert "at spmv.cu:41" in run.err and "ignored" not in run.err


def test_other_sections_do_not(machine):
    run = machine.gputap("--section", "SpeedOfLight", *machine.program(SPMV))
    assert "--section is ignored" in run.err and ENABLE not in machine.calls()


def test_the_stall_metrics_of_nvprof_and_ncu_are_shares_of_the_samples(machine):
    metrics = "stall_memory_dependency,stall_exec_dependency,stall_sync"
    metrics += ",smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct"
    machine.gputap("-o", "run", "--metrics", metrics, *machine.program(f"{SPMV} count=30"))
    text = machine.gputap("report", "run", "--csv").out
    header, *_, row = [row for row in csv.reader(text.splitlines()) if len(row) > 8]
    found = [float(row[header.index(name)]) for name in metrics.split(",")]
    assert found == pytest.approx([87, 8, 0, 87], abs=0.1)


def test_a_stall_metric_stays_empty_where_stalls_cannot_be_sampled(machine):
    run = machine.gputap("-m", "stall_sync", "--counters-only", *machine.program(SPMV))
    assert "stalls are not sampled" in run.err and ENABLE not in machine.calls()
