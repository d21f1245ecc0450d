"""gputap's own cost, --budget and --keep. tests/unit/test_cost.c has their arithmetic."""

import contextlib
import json
import os
import shlex
import signal
import sqlite3
import time
from pathlib import Path

import pytest
import timelines
from harness import GPUTAP, ROOT, wait_for
from second_reader import read_job
from supervised import finish_loop, jobs, launches, preload, wait_said, wait_state

DATA = ROOT / "tests/data/h100"
# The mock GPU then has 0.5 s of work queued, so a busy machine does not change its pace.
STEP = ["kernel name=a time=12ms read=12e9", "kernel name=b time=4ms read=1e9"]
LIGHT_STEP = [
    "kernel name=a time=3ms read=3e9 instructions=1e6",
    "kernel name=b time=1ms read=1e8",
    "sync",
]
TINY_STEP = ["kernel name=a time=1us count=20", "sync"]
SHORTEST_PERIOD_NS = 2**31


def record(machine, *options, step=STEP, before=(), after=()):
    steps = [*before, "touch up", "until end", *step, "end", *after, "print finished"]
    run = machine.start(GPUTAP, "-o", "run", "-q", *options, *machine.program(*steps))
    run.program = machine.wait_file("up")
    return run


def rows(machine, table, role="agent"):
    return read_job(machine.dir / "run", role)[table]


def wait_bursts(machine, count):
    """Waits until so many have launches and are paid for, and returns them."""

    def ended():
        last = {b["number"]: b for b in rows(machine, "burst")}.values()
        found = [b for b in last if b["switching_ns"] and b["end_ns"] > b["start_ns"]]
        return len(found) >= count and found

    return wait_for(ended, f"{count} bursts", timeout=240)


def skewed_bursts(machine, least_ns):
    return {b["number"] for b in rows(machine, "burst") if b["skew_ns"] > least_ns}


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def test_the_cost_of_real_decoding_is_estimated_and_kept_apart_from_its_idle_time(machine):
    """By the program's timer, a step took 1.83 ms traced and 1.59 to 1.68 ms untraced."""
    report = machine.report(DATA / "decode", "--steps")
    cost = report["cost"]
    assert (cost["method"], cost["traced_share"], cost["bursts"]) == ("estimated", 1, 0)
    assert cost["low"] < 1.83 / 1.68 - 1 and 1.83 / 1.59 - 1 < cost["high"] < 0.3
    assert cost["slowdown"] == pytest.approx(0.13, abs=0.05)
    (finding,) = (f for f in report["findings"] if f["kind"] == "tracing_cost")
    assert "--budget 1%" in finding["remedy"]
    # The GPU is idle for 280 us a step, but most of that is gputap's.
    assert sum(f["saving_ns"] for f in report["findings"] if "Idle" in f["title"]) < 100_000
    text = " ".join(machine.gputap("report", DATA / "decode", "--steps").out.split())
    assert "estimated from its launches" in text
    assert "of idle time in a step is gputap's own" in text


def test_a_slow_data_loader_is_not_gputaps_cost(machine):
    report = machine.report(DATA / "trainer")
    assert report["cost"]["high"] < 0.02
    assert "tracing_cost" not in kinds(report)


def test_an_import_has_no_cost_and_counters_cost_nothing(machine):
    cost = machine.report(timelines.record(machine, "imported", *timelines.simulate()))["cost"]
    assert (cost["method"], cost["slowdown"], cost["traced_share"]) == ("unknown", None, None)
    machine.gputap("-o", "run", "--counters-only", *machine.program(*STEP))
    cost = machine.report("run")["cost"]
    assert (cost["method"], cost["high"], cost["traced_share"]) == ("untraced", 0, 0)


def test_bursts_measure_the_cost_and_their_pauses_are_no_loss(machine):
    machine.set("trace-us", 2000)  # a step of 16 ms takes 20
    run = record(machine, "--budget", "20%")
    wait_bursts(machine, 4)
    finish_loop(machine, run)
    report = machine.report("run", "--steps")
    cost, (steps,) = report["cost"], report["steps"]
    assert cost["method"] == "measured" and cost["budget"] == 0.2
    assert cost["traced_slowdown"]["value"] == pytest.approx(0.25, rel=0.25)
    assert 0 < cost["traced_share"] < 0.6 and cost["slowdown"] < 0.2
    assert report["health"]["complete"] and report["health"]["warnings"] == []
    assert steps["median_ns"] == pytest.approx(20e6, rel=0.02)
    assert not [f for f in report["findings"] if "Idle" in f["title"]]
    assert "unseen_work" not in kinds(report)
    (a,) = (k for k in report["kernels"] if k["name"] == "a")
    assert a["metrics"]["dram_read_bytes"]["per_launch"] == pytest.approx(12e9, rel=0.03)
    assert [c for c in machine.calls() if c.startswith("cuptiPmSamplingStart")] == [
        "cuptiPmSamplingStart 0"
    ]
    assert "cuptiFinalize" not in machine.calls(run.program)
    assert len(report["windows"]) == 1 and "bursts alone" in report["job"]["notes"][0]

    machine.gputap("export", "run", "-o", "run.sqlite")
    with sqlite3.connect(machine.dir / "run.sqlite") as database:
        gaps = set(database.execute("SELECT kind, cause FROM gaps WHERE end_ns - start_ns > 1e9"))
    assert gaps == {("between_bursts", f"process {run.program} was between bursts of --budget")}


def test_a_host_that_runs_ahead_does_not_hide_what_its_bursts_cost(machine):
    machine.set("trace-us", 2000)  # a burst of 1 s costs 0.2 s, which takes 4 s to make up for
    run = record(machine, "--budget", "5%")

    def has_paused_long():
        starts = [burst["start_ns"] for burst in wait_bursts(machine, 3)]
        assert len(starts) < 12
        return any(b - a > 1.5 * SHORTEST_PERIOD_NS for a, b in zip(starts[1:], starts[2:]))

    wait_for(has_paused_long, "a pause that makes up for a burst", timeout=240)
    finish_loop(machine, run)


def test_a_stream_that_runs_ahead_does_not_give_its_untraced_work_to_another(machine):
    step = ["kernel name=a time=12ms read=12e9", "kernel name=b time=2ms read=1e9 stream=2"]
    run = record(machine, "--budget", "20%", step=step)
    wait_bursts(machine, 4)
    finish_loop(machine, run)
    report = machine.report("run", "--steps")
    read = {k["name"]: k["metrics"]["dram_read_bytes"]["per_launch"] for k in report["kernels"]}
    assert read == pytest.approx({"a": 12e9, "b": 1e9}, rel=0.02)
    assert report["steps"][0]["median_ns"] == pytest.approx(12e6, rel=0.02)
    assert report["health"]["complete"] and report["health"]["counter_coverage"] > 0.3


def test_a_burst_that_a_streams_backlog_outlasts_vouches_for_nothing(machine):
    step = ["kernel name=slow time=50ms read=5e10", "kernel name=c time=100us read=1e7 stream=2"]
    run = record_in_phases(machine, ["touch up", "until other", *LIGHT_STEP, "end"], step)
    machine.wait_file("up")
    wait_bursts(machine, 1)
    machine.touch("other")  # the queue of the first stream then holds 3 s
    wait_for(lambda: len(skewed_bursts(machine, 1e9)) >= 2, "two bursts", timeout=240)
    finish_loop(machine, run)
    report = machine.report("run")
    assert report["health"]["complete"] and "shared_gpu" not in kinds(report)


def test_a_run_that_ends_after_a_useless_burst_says_so(machine):
    step = ["kernel name=slow time=50ms read=5e10", "kernel name=c time=100us read=1e7 stream=2"]
    steps = ["for 1s", *step, "end", "touch queued", "until end", *step, "end", "print finished"]
    options = ["-o", "run", "-q", "--paused", "--budget", "0.01%"]
    run = machine.start(GPUTAP, *options, *machine.program(*steps))
    machine.wait_file("queued")
    machine.gputap("start", "run")
    wait_for(lambda: skewed_bursts(machine, 1e9), "a burst")
    machine.gputap("stop", "run")
    finish_loop(machine, run)
    assert "unseen_work" in kinds(machine.report("run"))


def test_a_stream_that_worked_in_an_earlier_burst_may_work_again_untraced(machine):
    before = ["touch up", "until other", "kernel name=side stream=2", *LIGHT_STEP, "end"]
    run = record_in_phases(machine, before, STEP)
    machine.wait_file("up")
    wait_bursts(machine, 2)
    machine.touch("other")
    wait_for(lambda: len(skewed_bursts(machine, 2e8)) >= 2, "two bursts", timeout=240)
    finish_loop(machine, run)


def test_work_that_comes_in_fits_is_not_called_unseen(machine):
    step = [*LIGHT_STEP * 8, "sleep 400ms"]
    run = record(machine, "--budget", "5%", step=step)
    wait_bursts(machine, 3)
    finish_loop(machine, run)
    assert "unseen_work" not in kinds(machine.report("run"))


def test_work_that_no_burst_saw_is_a_caution(machine):
    """CUPTI detaches after the first burst, and the next is at least 4 s off."""
    steps = ["touch up", "until other", *TINY_STEP, "end", "for 1s", *STEP, "end"]
    run = machine.start(GPUTAP, "-o", "run", "-q", "--budget", "0.1%", *machine.program(*steps))
    machine.wait_file("up")
    wait_bursts(machine, 1)
    machine.touch("other")
    run.finish()
    report = machine.report("run")
    assert set(launches(report)) == {"a"} and "unseen_work" in kinds(report)


def test_instructions_do_not_measure_the_cost_since_tracing_adds_some(machine):
    machine.set("trace-us", 2000)
    step = ["kernel name=a time=12ms instructions=1e5", "kernel name=b time=4ms instructions=1e5"]
    run = record(machine, "--budget", "50%", step=step)
    wait_bursts(machine, 4)
    finish_loop(machine, run)
    cost = machine.report("run")["cost"]
    assert (cost["method"], cost["comparisons"]) == ("estimated", 0), cost


def test_start_up_is_not_charged_the_slowdown_of_the_steps(machine):
    run = record(machine, "--budget", "20%", step=LIGHT_STEP, before=["context", "sleep 8s"])
    wait_bursts(machine, 3)
    finish_loop(machine, run)
    report = machine.report("run")
    first_ns = min(launch["start_ns"] for launch in rows(machine, "launch"))
    end_ns = report["job"]["start_ns"] + report["job"]["to_ns"]
    bursts = {b["number"]: b for b in rows(machine, "burst")}.values()
    traced_ns = sum(b["end_ns"] - max(b["start_ns"], first_ns) for b in bursts)
    assert report["cost"]["traced_share"] < traced_ns / (end_ns - first_ns) + 0.1


def test_a_pause_before_the_first_steps_is_neither_start_up_nor_free(machine):
    """The loop begins as the first burst ends, so only the second can show it."""
    loading = [f"kernel name=load{number} time=100us" for number in range(5)]
    run = record(machine, "--budget", "0.1%", before=[*loading, "sync"], step=["wait go", *STEP])
    wait_bursts(machine, 1)
    machine.touch("go")
    first, second, *_ = wait_bursts(machine, 2)
    finish_loop(machine, run)
    report = machine.report("run", "--steps")
    (steps,), pause_ns = report["steps"], second["start_ns"] - first["end_ns"]
    assert pause_ns > 1e9 and steps["startup_ns"] <= first["end_ns"] - report["job"]["start_ns"]
    assert steps["startup_is_least"]
    traced_ns = second["end_ns"] - second["start_ns"]
    assert report["cost"]["traced_share"] < 1.1 * traced_ns / (traced_ns + pause_ns)


def test_the_idle_part_of_the_pause_before_the_first_steps_does_not_thin_the_cost(machine):
    loading = [f"kernel name=load{number} time=100us" for number in range(5)]
    run = record(machine, "--budget", "0.05%", before=[*loading, "sync"], step=["wait go", *STEP])
    wait_bursts(machine, 1)
    time.sleep(3)
    machine.touch("go")
    wait_bursts(machine, 2)
    finish_loop(machine, run)
    report = machine.report("run")
    go_ns = (machine.dir / "go").stat().st_mtime_ns
    end_ns = report["job"]["start_ns"] + report["job"]["to_ns"]
    bursts = {b["number"]: b for b in rows(machine, "burst")}.values()
    traced_ns = sum(max(b["end_ns"] - max(b["start_ns"], go_ns), 0) for b in bursts)
    assert traced_ns / report["cost"]["traced_share"] < end_ns - go_ns + 1e9


def test_the_span_of_bursts_is_not_called_the_programs(machine):
    phases = [
        word
        for number in range(300)
        for word in (f"kernel name=k{number} time=20ms read=1e9", "sync")
    ]
    machine.gputap("-o", "run", "--budget", "1%", *machine.program(*phases))
    span = machine.report("run")["headline"][0]
    assert span["label"] == "Span" and "in the bursts, without the pauses" in span["text"]


def test_a_long_step_gets_its_next_burst_early_while_cupti_may_yet_detach(machine):
    """The step never synchronizes, so too little has been seen for a detach so far."""
    eager = ["repeat 100", "kernel name=a time=1us", "sleep 50us", "end"]
    step = [word for number in range(200) for word in (f"kernel name=k{number} time=1us", *eager)]
    run = record(machine, "--budget", "0.5%", step=step)
    _, second, third, *_ = wait_bursts(machine, 3)
    finish_loop(machine, run)
    assert third["start_ns"] - second["end_ns"] < 2 * SHORTEST_PERIOD_NS


def test_a_budget_that_cannot_be_kept_is_said_while_the_program_runs(machine):
    run = record(machine, "--budget", "0.1%", "--stay-attached", step=TINY_STEP)
    wait_said(run, "the budget of 0.1% cannot be kept")
    finish_loop(machine, run)
    assert "cuptiFinalize" not in machine.calls(run.program)
    assert "tracing_cost" in kinds(machine.report("run"))


def test_cupti_detaches_between_bursts_where_staying_costs_too_much(machine):
    run = record(machine, "--budget", "0.1%", step=TINY_STEP)
    assert wait_bursts(machine, 1)[0]["flags"] == 1
    finish_loop(machine, run)
    assert "cuptiFinalize" in machine.calls(run.program)
    assert "cannot be kept" not in run.err
    assert machine.report("run")["health"]["complete"]


def test_other_work_is_noticed_and_traced_with_its_ranges(machine):
    before = ["until other", "push old", *LIGHT_STEP, "pop", "end"]
    step = ["push new", "kernel name=c time=4ms read=1e6 instructions=1e9", "sync", "pop"]
    run = record_in_phases(machine, before, step)
    wait_for(lambda: len(rows(machine, "sample", "sampler")) > 6000, "the usual work to be known")
    before_change = max(burst["number"] for burst in rows(machine, "burst"))
    machine.touch("other")
    wait_for(
        lambda: any(b["flags"] & 2 and b["number"] > before_change for b in rows(machine, "burst")),
        "a burst after the change",
        timeout=240,
    )
    finish_loop(machine, run)
    found = {(launch["name"], launch["range"]) for launch in rows(machine, "launch")}
    unknown = {(name, "(range not known)") for name in "abc"}
    assert found - unknown == {("a", "old"), ("b", "old"), ("c", "new")}


def test_a_burst_waits_for_a_kernel_that_is_longer_than_itself(machine):
    step = ["kernel name=long time=1500ms read=1e9", "sync"]
    machine.gputap("-o", "run", "--budget", "1%", *machine.program(*step))
    report = machine.report("run")
    assert launches(report) == {"long": 1} and report["health"]["complete"]


def record_in_phases(machine, before, step):
    steps = [*before, "until end", *step, "end", "print finished"]
    return machine.start(GPUTAP, "-o", "run", "-q", "--budget", "20%", *machine.program(*steps))


def test_stop_and_start_work_between_bursts(machine):
    run = record(machine, "--budget", "20%", step=LIGHT_STEP)
    wait_bursts(machine, 1)
    machine.gputap("stop", "run")
    wait_state(machine, "paused")
    machine.gputap("start", "run")
    wait_bursts(machine, 2)
    finish_loop(machine, run)
    report = machine.report("run")
    assert report["health"]["complete"] and len(report["windows"]) == 2


def test_the_programs_own_profiler_ends_the_bursts(machine):
    before = ["touch first", "until own", *LIGHT_STEP, "end", "subscribe"]
    run = record_in_phases(machine, before, LIGHT_STEP)
    machine.wait_file("first")
    wait_bursts(machine, 1)
    machine.touch("own")
    wait_said(run, "a profiler of its own")
    finish_loop(machine, run)
    assert run.out.startswith("subscribe 0")
    assert not machine.report("run")["health"]["complete"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget", "0.5"], "a percentage such as 1%"),
        (["--budget", "0%"], "between 0.01% and 100%"),
        (["--budget", "nan%"], "between 0.01% and 100%"),
        (["--budget", "1%", "--counters-only"], "cannot be combined with --counters-only"),
        (["--budget", "1%", "--launch-count", "5"], "must see every launch"),
        (["--keep", "0"], "at least 1s"),
    ],
)
def test_bad_options_are_refused(machine, options, words):
    assert words in machine.gputap(*options, "true", status=125).err


def first_checkpoint_ns(machine, role):
    return min((c["time_ns"] for c in rows(machine, "checkpoint", role)), default=0)


def wait_cut(machine, after_ns):
    """Waits until every stream begins after that time."""
    roles = ("agent", "sampler", "supervisor")
    wait_for(lambda: all(first_checkpoint_ns(machine, role) > after_ns for role in roles))


def last_launch_ns(machine, name):
    def find():
        return max((x["end_ns"] for x in rows(machine, "launch") if x["name"] == name), default=0)

    return wait_for(find, f"a launch of {name}")


def test_keep_drops_the_past_and_reads_at_any_time(machine):
    run = record(machine, "--keep", "2s", step=LIGHT_STEP, before=["kernel name=early", "sync"])
    early_ns = last_launch_ns(machine, "early")

    def has_forgotten():
        report = machine.report("run")
        assert report["health"]["damaged_chunks"] == 0
        return "early" not in launches(report)

    wait_for(has_forgotten)
    wait_cut(machine, early_ns + 1e9)
    finish_loop(machine, run)
    report = machine.report("run")
    assert report["health"]["complete"] and set(launches(report)) == {"a", "b"}
    assert report["gpus"][0]["name"] and "kernel name=early" in report["job"]["command"]
    assert report["job"]["from_ns"] == 0 and "removed" in report["job"]["notes"][0]
    for role in ("agent", "sampler", "supervisor"):
        times = [c["time_ns"] for c in rows(machine, "checkpoint", role)]
        assert sum(t < times[-1] - 2e9 for t in times) <= 4 and times[-1] - times[0] >= 2e9
    assert not list(jobs(machine)[0].glob("*.gtap.*"))


def test_a_range_from_before_the_kept_time_does_not_lengthen_the_recording(machine):
    run = record(machine, "--keep", "1s", before=["push epoch", *STEP], after=["pop", *STEP])
    opened_ns = last_launch_ns(machine, "a")
    wait_cut(machine, opened_ns + 2e9)
    finish_loop(machine, run)
    assert min(r["start_ns"] for r in rows(machine, "range")) < opened_ns
    assert machine.report("run")["job"]["start_ns"] > opened_ns + 1e9


def test_keep_removes_nothing_between_windows(machine):
    before = ["until other", "kernel name=early time=3ms read=1e9", "sync", "end"]
    steps = [*before, "until end", *LIGHT_STEP, "end", "print finished"]
    run = machine.start(GPUTAP, "-o", "run", "-q", "--keep", "1s", *machine.program(*steps))
    wait_for(lambda: jobs(machine))
    wait_cut(machine, last_launch_ns(machine, "early"))
    machine.gputap("stop", "run")
    wait_state(machine, "paused")
    machine.touch("other")
    time.sleep(5)  # beyond the age at which an ended stream goes
    report = machine.report("run")
    assert report["health"]["complete"] and launches(report)["early"] > 0
    assert report["health"]["counter_coverage"] > 0.5

    def has_forgotten():
        report = machine.report("run")
        assert not [text for text in report["health"]["warnings"] if ".gtap" in text]
        return "early" not in launches(report)

    machine.gputap("start", "run")
    wait_for(has_forgotten)
    wait_for(lambda: len(list(jobs(machine)[0].glob("sampler.*.gtap"))) == 1)
    finish_loop(machine, run)
    assert machine.report("run")["health"]["complete"]


def test_keep_does_not_forget_that_tracing_ended(machine):
    run = record(machine, "--keep", "1s", step=LIGHT_STEP, before=[*LIGHT_STEP, "subscribe"])
    wait_cut(machine, time.time_ns() + 1e9)
    finish_loop(machine, run)
    health = machine.report("run")["health"]
    assert not health["complete"]
    assert f"process {run.program} was not traced" in " ".join(health["warnings"])


def test_a_stall_between_bursts_is_listed_after_a_crash(machine):
    before = ["touch first", "until stall", *STEP, "end"]
    steps = [*before, "sync", "sleep 2s", "touch resumed", "until end", *STEP, "end"]
    options = ["-o", "run", "-q", "--budget", "20%", "--keep", "12s"]
    run = machine.start(GPUTAP, *options, *machine.program(*steps))
    machine.wait_file("first")
    wait_bursts(machine, 2)
    machine.touch("stall")
    machine.wait_file("resumed")
    resumed_ns = (machine.dir / "resumed").stat().st_mtime_ns
    wait_for(lambda: rows(machine, "sample", "sampler")[-1]["end_ns"] > resumed_ns + 1e9)
    for pid in machine.processes():
        os.kill(pid, signal.SIGKILL)
    run.finish(-signal.SIGKILL)
    worst = machine.report("run")["slow_steps"]["episodes"][0]
    assert worst["stall_ns"] >= 1.9e9 and worst["traced_share"] < 0.9
    assert worst["readings"]["dram_bytes_per_s"] < 1e11 and worst["readings"]["sm_clock_mhz"] > 0
    assert "Slowest steps and stalls" in machine.gputap("report", "run").out


def test_the_usual_readings_leave_out_start_up_and_teardown(machine):
    loop = ["for 2s", *STEP, "end", "sync"]
    steps = ["context", "sleep 3s", *loop, "sleep 500ms", *loop, "sleep 3s"]
    machine.gputap("-o", "run", "--keep", "10m", *machine.program(*steps))
    usual = machine.report("run")["slow_steps"]["usual_readings"]
    assert usual["dram_bytes_per_s"] == pytest.approx(13e9 / 0.016, rel=0.1)
    assert "is taken for its teardown" in " ".join(machine.gputap("report", "run").out.split())
    steps = [*loop, "sleep 4s", *loop]
    machine.gputap("-o", "stalled", "--keep", "10m", *machine.program(*steps))
    stall = machine.report("stalled")["slow_steps"]["episodes"][0]
    to = f"{(stall['start_ns'] + 3e9) / 1e9:.3f}s"
    text = " ".join(machine.gputap("report", "stalled", "--to", to).out.split())
    assert "The selection ends in this one" in text and "teardown" not in text


def test_a_pause_after_an_exec_is_no_start_up(machine):
    before = [*LIGHT_STEP, "exec"]
    run = record(machine, "--budget", "1%", "--keep", "3s", step=LIGHT_STEP, before=before)
    wait_for(lambda: first_checkpoint_ns(machine, "sampler") > 0)
    cut_ns, seen = time.time_ns(), []
    wait_for(lambda: first_checkpoint_ns(machine, "sampler") > cut_ns)

    def has_seen_enough():
        seen.extend(s["startup_ns"] for s in machine.report("run", "--steps")["steps"])
        return len(seen) >= 20

    wait_for(has_seen_enough, timeout=240)
    finish_loop(machine, run)
    assert not any(seen)


def test_a_process_that_was_killed_before_the_kept_time_is_still_named(machine):
    first = shlex.join(machine.program("kernel", "sync", "sleep 1s", "raise 9"))
    steps = ["touch up", "until end", *LIGHT_STEP, "end", "print finished"]
    script = ["sh", "-c", f'{first}; exec "$@"', "sh", *machine.program(*steps)]
    run = machine.start(GPUTAP, "-o", "run", "-q", "--keep", "1s", *script)
    machine.wait_file("up")
    up_ns = (machine.dir / "up").stat().st_mtime_ns
    wait_for(lambda: first_checkpoint_ns(machine, "sampler") > up_ns)
    finish_loop(machine, run)
    warnings = machine.report("run")["health"]["warnings"]
    assert "(it stops before the time that was kept)" in warnings[0]


def test_keep_removes_the_streams_of_processes_that_ended_long_ago(machine):
    first = " ".join(f"'{word}'" for word in machine.program("kernel name=early"))
    steps = ["touch up", "until end", *LIGHT_STEP, "end", "print finished"]
    script = ["sh", "-c", f'{first}; exec "$@"', "sh", *machine.program(*steps)]
    run = machine.start(GPUTAP, "-o", "run", "-q", "--keep", "1s", *script)
    program = machine.wait_file("up")

    def agents():
        return [int(path.name.split(".")[-3]) for path in jobs(machine)[0].glob("agent.*.gtap")]

    wait_for(lambda: agents() == [program])
    finish_loop(machine, run)
    report = machine.report("run")
    assert report["health"]["complete"] and set(launches(report)) == {"a", "b"}


def test_keep_leaves_few_streams_of_killed_processes_and_no_copy(machine):
    killed = shlex.join(machine.program("kernel", "sync", "wait go", "_exit 0"))
    stopped = shlex.join(machine.program("kernel", "sync", "touch stopped", "wait end"))
    steps = ["touch up", "until end", *LIGHT_STEP, "end", "print finished"]
    others = f"{stopped} & " + f"{killed} & " * 7
    script = ["sh", "-c", f'{others}"$@"; wait', "sh", *machine.program(*steps)]
    run = machine.start(GPUTAP, "-o", "run", "-q", "--keep", "1s", *script)
    alive = {machine.wait_file("up"), machine.wait_file("stopped")}

    def agents():
        return {int(p.name.split(".")[-3]): p for p in jobs(machine)[0].glob("agent.*.gtap")}

    wait_for(lambda: len(agents()) == 9)
    os.kill(machine.wait_file("stopped"), signal.SIGSTOP)
    machine.touch("go")
    dead = agents().keys() - alive
    wait_for(lambda: not dead & machine.processes().keys())
    copies = [path.with_suffix(".gtap.gtstate") for pid, path in agents().items() if pid in dead]
    for copy in copies:
        copy.touch()
    wait_for(lambda: len(agents()) == 6 and not any(copy.exists() for copy in copies))
    assert alive < agents().keys()
    os.kill(machine.wait_file("stopped"), signal.SIGCONT)
    finish_loop(machine, run)
    assert "was deleted" not in run.err


def test_a_hang_that_outlasts_the_kept_time_is_not_denied(machine):
    hang = ["kernel name=spin time=1000s instructions=1e13", "touch up", "sync"]
    machine.start(GPUTAP, "-o", "run", "--keep", "1s", *machine.program(*LIGHT_STEP, *hang))
    machine.wait_file("up")
    wait_cut(machine, time.time_ns() + 1e9)
    text = " ".join(machine.gputap("report", "run").out.split())
    assert "may also be a hang" in text and "no stall" not in text


def test_a_report_outlives_the_removal_of_streams(machine):
    """There are more of them than the soft limit lets it hold open."""
    once = shlex.join(machine.program("kernel name=a", "sync"))
    machine.gputap("-o", "run", "--keep", "1h", "sh", "-c", f"{once};" * 30)
    streams = sorted(jobs(machine)[0].glob("agent.*.gtap"))
    machine.set("storage-hangs", ".".join(streams[-1].name.split(".")[-3:]))
    command = ["sh", "-c", 'ulimit -Sn 24; exec "$@"', "sh", GPUTAP, "report", "--json", "run"]
    report = machine.start(*command, env=preload(machine, "storage"))

    def held():
        found = set()
        for link in Path(f"/proc/{report.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                found.add(link.readlink())
        return found & set(streams)

    wait_for(lambda: len(held()) > 12)
    for path in (*held(), streams[-1]):
        path.unlink()
    machine.clear("storage-hangs")
    found = json.loads(report.finish().out)
    assert launches(found) == {"a": 29}
    assert not [text for text in found["health"]["warnings"] if "left out" in text]
