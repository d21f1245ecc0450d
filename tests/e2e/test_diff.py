"""`gputap diff`: silent on noise, and sure of a real change."""

import json

import pytest
from timelines import HOSTILE_NAMES, KERNELS, record, simulate, with_column


def changed(name, time=1.0, size=1.0):
    return [(n, ns * time, b * size) if n == name else (n, ns, b) for n, ns, b in KERNELS]


def diff(machine, *tables, base=None):
    record(machine, "base", *(base or simulate(seed=100)))
    record(machine, "new", *tables)
    return json.loads(machine.gputap("diff", "--json", "base", "new").out)


def statuses(result):
    return {row["name"]: row["status"] for row in result["kernels"] if row["changed"]}


@pytest.mark.parametrize(("clock", "steps"), [(1, 40), (1.04, 40), (0.96, 40), (1.02, 130)])
def test_drift_jitter_and_a_longer_window_are_no_change(machine, clock, steps):
    result = diff(machine, *simulate(seed=steps, clock=clock, steps=steps))
    assert (result["changed"], statuses(result)) == (False, {})
    assert result["length_ratio"] == steps / 40
    said = machine.gputap("diff", "--fail-above", "1%", "base", "new").out
    assert said.startswith("No change beyond noise")


@pytest.mark.parametrize("clock", [0.97, 1, 1.03])
@pytest.mark.parametrize("name", ["gemm", "bias"])
def test_one_kernel_made_ten_percent_slower_is_found(machine, name, clock):
    result = diff(machine, *simulate(changed(name, time=1.1), clock=clock))
    assert statuses(result) == {name: "slower"}
    assert result["worst_slowdown"] == pytest.approx(1.1 * clock - 1, abs=0.01)


def test_fail_above_minds_the_limit_and_the_direction(machine):
    diff(machine, *simulate(changed("softmax", time=1.1)))
    failed = machine.gputap("diff", "base", "new", "--fail-above", "5%", status=1)
    assert "softmax" in failed.out and "gemm" not in failed.out
    assert "more than the 5%" in failed.err
    machine.gputap("diff", "base", "new", "--fail-above=15")
    assert "faster" in machine.gputap("diff", "new", "base", "--fail-above", "5%").out
    for bad in ("soon", "-5%", "5%%", "nan", "0.05"):
        assert (
            "--fail-above"
            in machine.gputap("diff", "base", "new", f"--fail-above={bad}", status=2).err
        )


def test_a_slow_first_launch_neither_is_a_change_nor_hides_one(machine):
    launches, _ = simulate(seed=100)
    launches[2][0] -= 20_000_000
    assert statuses(diff(machine, simulate()[0], base=[launches])) == {}
    result = diff(machine, simulate(changed("reduce", time=1.1))[0], base=[launches])
    assert statuses(result) == {"reduce": "slower"}
    assert result["kernels"][0]["basis"] == "median"


def test_all_kernels_slower_alike_is_a_change(machine):
    result = diff(machine, *simulate(clock=1.2))
    assert result["time_ns"]["significant"]
    assert result["time_ns"]["change"] == pytest.approx(0.2, abs=0.01)
    assert statuses(result)["gemm"] == "slower"


def test_new_and_vanished_kernels_and_other_counts_and_grids(machine):
    launches, _ = simulate([*KERNELS[1:], KERNELS[2], ("fused", 400_000, 0)])
    launches = [[*row[:4], 64, *row[5:]] if row[6] == "scale" else row for row in launches]
    result = diff(machine, launches)
    expected = {"gemm": "vanished", "fused": "new", "softmax": "changed", "scale": "changed"}
    assert statuses(result) == expected
    assert result["worst_slowdown"] == pytest.approx(160 / 517.5, abs=0.01)


def test_more_traffic_in_the_same_time_is_a_change_but_no_failure(machine):
    result = diff(machine, *simulate(changed("reduce", size=1.5)))
    assert statuses(result) == {"reduce": "changed"}
    assert result["kernels"][0]["metrics"]["dram_read_bytes"]["change"] == pytest.approx(0.5, 0.1)
    assert result["metrics"]["dram_read_bytes"]["significant"]
    assert "  dram_read_bytes" in machine.gputap("diff", "--fail-above", "5%", "base", "new").out


def test_other_gpus_clocks_and_metrics_are_warned_of(machine):
    def run(gpu, mhz, columns):
        launches, samples = simulate()
        clocks = with_column([row[:2] for row in samples], "sm_clock_mhz", mhz)
        return with_column(launches, "gpu_name", gpu), [row[:columns] for row in samples], clocks

    gpus, clocks, metrics = diff(machine, *run("H200", 1410, 3), base=run("H100", 1980, 4))[
        "warnings"
    ]
    assert "H100" in gpus and "H200" in gpus
    assert "1980 MHz" in clocks and "1410 MHz" in clocks
    assert "only base has l2_sectors" in metrics


def test_hostile_names_do_not_break_the_table(machine):
    diff(machine, *simulate([(name, 9_000, 0) for name in HOSTILE_NAMES], steps=2))
    for line in machine.gputap("diff", "base", "new").out.splitlines():
        assert line.isprintable() and len(line) <= 100


def test_there_must_be_two_recordings_with_launches(machine):
    launches, samples = simulate()
    record(machine, "run", launches)
    record(machine, "counters", samples)
    machine.gputap("diff", "run", status=2)
    assert "nowhere" in machine.gputap("diff", "run", "nowhere", status=2).err
    assert "counters has no launches" in machine.gputap("diff", "run", "counters", status=2).err


def test_more_launches_of_a_whole_program_are_more_work(machine):
    for name, count in (("base", 20), ("new", 40)):
        machine.gputap("-o", name, *machine.program(f"kernel name=k count={count} time=1ms"))
    assert (
        "2.00 times as often"
        in machine.gputap("diff", "--fail-above", "50%", "base", "new", status=1).out
    )


def test_background_traffic_of_a_program_without_any_is_no_change(machine):
    def spinning(size):
        return simulate([("spin", 5_000_000, size)], steps=10)

    result = diff(machine, *spinning(300_000), base=spinning(100_000))
    assert (result["changed"], statuses(result)) == (False, {})
