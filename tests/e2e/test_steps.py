"""The steady state: the step, what is left out of it, and `--step-range`."""

import json

import pytest
from harness import ROOT
from timelines import EPOCH_NS, LAUNCH_COLUMNS, record

MS = 1_000_000
H100 = ROOT / "tests/data/h100"


def loop(steps, stalls=(), range_of=lambda step, name: ""):
    """Steps of 3 ms: 1 ms idle, then two kernels. One set-up kernel comes 2 s before them."""
    rows, now = [[EPOCH_NS, EPOCH_NS + 5 * MS, "kernel", 7, 1, "", "set_up", ""]], EPOCH_NS
    now += 2000 * MS
    for step in range(steps):
        for name in ("forward", "backward"):
            now += 300 * MS if step in stalls and name == "backward" else 0
            rows.append([now, now + MS, "kernel", 7, 1, "", name, range_of(step, name)])
            now += MS
        now += MS
    return [[*LAUNCH_COLUMNS, "range"], *rows]


def steps_of(machine, *options):
    (steps,) = machine.report("run", "--steps", *options)["steps"]
    return steps


def test_start_up_and_rare_stalls_are_told_apart_from_the_step(machine):
    record(machine, "run", loop(41, stalls=(0, 10, 30)))
    steps = steps_of(machine)
    assert (steps["steps"], steps["mean_ns"], steps["idle_ns"]) == (37, 3 * MS, MS)
    assert (steps["startup_ns"], steps["doubt"]) == (2303 * MS, None)
    assert not steps["startup_is_least"]
    assert (steps["stall_count"], steps["stall_ns"]) == (2, 600 * MS)
    (stall,) = steps["stalls"]
    assert (stall["after"]["name"], stall["start_ns"]) == ("backward", 2331 * MS)
    text = " ".join(machine.gputap("report", "run", "--steps").out.split())
    assert "Left out: 2.30 s of start-up; 2 stalls, 600 ms in all." in text


def test_a_selection_inside_the_loop_has_no_start_up(machine):
    record(machine, "run", loop(41, stalls=(10,)))
    steps = steps_of(machine, "--from", "2.0295s")
    assert (steps["startup_ns"], steps["stall_count"]) == (0, 1)


@pytest.mark.parametrize("selection", ["--window 2", "--window 3", "--from 6s"])
def test_the_time_before_tracing_resumes_is_no_start_up(machine, selection):
    (steps,) = machine.report(H100 / "gpt", "--steps", *selection.split())["steps"]
    assert steps["steps"] >= 20 and steps["startup_ns"] == 0


def test_one_loop_of_a_benchmark_is_not_the_step_of_all(machine):
    rows = [
        [EPOCH_NS + i * MS, EPOCH_NS + (i + 1) * MS, "kernel", 7, 1, "", f"k{i // 50}"]
        for i in range(150)
    ]
    record(machine, "run", [LAUNCH_COLUMNS, *rows])
    steps = steps_of(machine)
    assert (steps["steps"], steps["compute_ns"]) == (0, 150 * MS)
    assert steps_of(machine, "--from", "100ms")["mean_ns"] == MS


def test_a_short_real_recording_has_steps_and_not_layers(machine):
    (steps,) = machine.report(ROOT / "tests/data/origins/bert", "--steps")["steps"]
    assert (steps["steps"], steps["doubt"]) == (2, "few were seen")
    assert steps["launches"] == pytest.approx(750, abs=20)


def test_a_step_whose_only_own_launch_is_a_collective_is_found(machine):
    ranks = machine.report(ROOT / "tests/recordings/version-1", "--steps")["steps"]
    assert [rank["mean_ns"] for rank in ranks] == pytest.approx([100 * MS] * 2, rel=0.02)


def test_few_steps_are_in_doubt(machine):
    record(machine, "run", loop(5))
    assert steps_of(machine)["doubt"] == "few were seen"


@pytest.mark.parametrize(
    "range_of",
    [
        lambda step, name: f"pair {step // 2}" if name == "forward" else "",
        lambda step, name: "pair" if step % 2 == 0 else "",
    ],
)
def test_a_range_of_an_import_sets_the_step(machine, range_of):
    record(machine, "run", loop(20, range_of=range_of))
    steps = steps_of(machine, "--step-range", "pair")
    assert (steps["steps"], steps["mean_ns"], steps["doubt"]) == (9, 6 * MS, None)


def test_ranges_that_follow_each_other_are_a_step_each(machine):
    layer = "kernel name=layer time=100us"
    step = ["push step", "kernel name=first time=1us", layer, layer, layer, "sync", "pop"]
    machine.gputap("-o", "run", *machine.program("repeat 12", *step, "end"))
    steps = steps_of(machine, "--step-range", "step")
    assert (steps["begins_with"]["name"], steps["launches"], steps["doubt"]) == ("first", 4, None)
    assert steps["steps"] + steps["left_out"] == 11


def test_a_range_without_launches_cuts_at_the_hosts_times(machine):
    step = ["push load", "sleep 5ms", "pop", "repeat 3", "kernel name=a time=100us", "end", "sync"]
    machine.gputap(
        "-o", "run", *machine.program("kernel name=set_up", "sync", "repeat 12", *step, "end")
    )
    steps = steps_of(machine, "--step-range", "load")
    assert (steps["launches"], steps["steps"] + steps["left_out"]) == (3, 11)
    assert "host's times" in steps["doubt"]


def test_an_import_from_pytorch_has_the_profilers_steps(machine):
    events = []
    for step in range(3):
        now = 1000 + 1000 * step
        events.append(
            {"cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": now, "dur": 999}
        )
        for layer in range(8):
            ids = {"correlation": 1 + 8 * step + layer, "stream": 7, "device": 0}
            call = {"ts": now + 1 + 100 * layer, "dur": 5, "args": ids}
            events.append({**call, "cat": "cuda_runtime", "name": "cudaLaunchKernel"})
            events.append({**call, "cat": "kernel", "name": "layer", "dur": 90})
    trace = {"traceEvents": [{"ph": "X", "pid": 1, "tid": 1, **event} for event in events]}
    (machine.dir / "trace.json").write_text(json.dumps(trace))
    machine.gputap("import", "-o", "run", "trace.json")
    steps = steps_of(machine)
    assert (steps["steps"], steps["launches"], steps["mean_ns"]) == (2, 8, MS)


def test_a_range_that_gives_no_step_is_refused(machine):
    record(machine, "run", loop(9, range_of=lambda step, name: "all"))
    for name, reason in [("al", "no NVTX range has that name"), ("all", "does not come twice")]:
        for verb in (["report"], ["export", "-o", "page.html"]):
            assert reason in machine.gputap(*verb, "run", "--step-range", name, status=2).err


def test_a_gaps_causes_go_by_their_share_of_its_time(machine):
    """Between the two uploads the longest gap follows a synchronize, but most do not."""
    (steps,) = machine.report(H100 / "trainer-loader-fixed", "--steps")["steps"]
    gap = next(
        gap
        for gap in steps["gaps"]
        if gap["before"]["name"] == gap["after"]["name"] == "memcpy HtoD"
    )
    assert gap["cause"] == "host_work"
    assert gap["causes"] == pytest.approx({"host_work": 0.78, "synchronize": 0.22}, abs=0.01)


@pytest.mark.parametrize(
    ("name", "count", "mean_ms"), [("trainer", 56, 57.4), ("fsdp", 23, 106), ("server", 55, 38.3)]
)
def test_the_step_of_a_real_program_is_not_one_of_its_layers(machine, name, count, mean_ms):
    for steps in machine.report(H100 / name, "--steps")["steps"]:
        assert steps["steps"] == pytest.approx(count, abs=1)
        assert steps["mean_ns"] == pytest.approx(mean_ms * MS, rel=0.02)
        assert steps["stall_count"] == 0
        assert (steps["doubt"] is None) == (name != "server")


def test_a_wait_for_every_fourth_batch_is_part_of_the_step(machine):
    (steps,) = machine.report(H100 / "trainer", "--steps")["steps"]
    assert steps["idle_ns"] / steps["mean_ns"] == pytest.approx(0.39, abs=0.01)
    assert steps["gaps"][0]["total_ns"] / steps["steps"] == pytest.approx(10.5 * MS, rel=0.02)
    assert 8e9 < steps["startup_ns"] < 10e9
