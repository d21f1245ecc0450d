"""Unified memory's page faults and migrations, pageable copies, and peak memory."""

import pytest
from harness import GPUTAP, wait_for
from supervised import finish_loop, launches, record_loop, wait_launches, wait_state

FAULTING = "kernel name=reader count=5 time=4ms faults=10 fault-time=3ms"
PAGING = ["--unified-memory", "on"]
ENABLE = "cuptiActivityEnable 25"


def paging_calls(machine):
    return [call for call in machine.calls() if "Unified" in call or call.endswith("able 25")]


@pytest.mark.parametrize("cupti", ["13.0", "12.4"])
def test_faults_and_migrations_are_counted_and_charged_to_kernels(make_machine, cupti):
    machine = make_machine(gpus=2, cupti=cupti)
    other = "kernel name=other time=2ms faults=4 fault-time=1ms"
    steps = ["malloc-managed", FAULTING, "kernel name=clean time=1ms", "device 1", other]
    machine.gputap("-o", "run", *PAGING, *machine.program(*steps))
    paging = machine.report("run")["unified_memory"]
    kernels = {kernel["name"]: kernel["fault_ns"] for kernel in paging.pop("kernels")}
    assert kernels == pytest.approx({"reader": 15e6, "other": 1e6}, rel=0.01)
    assert paging == {
        "gpu_faults": 54 * 6,
        "cpu_faults": 54,
        "to_device_bytes": 54 * 65536,
        "to_host_bytes": 54 * 32768,
        "peer_bytes": 0,
        "fault_ns": sum(kernels.values()),
        "may_lack_events": False,
    }
    text = " ".join(machine.gputap("report", "run", "--full").out.split())
    assert "Page faults: 324 on the GPU, 54 on the CPU. Migrated: 3.54 MB to the GPU" in text
    assert "of 20.0 ms in reader" in text
    assert machine.report("run", "--to", "1ns")["unified_memory"] is None


def test_a_launch_whose_events_overflow_the_drivers_queue_counts_whole(machine):
    """On an H200, kernels that faulted for 174 ms had fault records for 25 ms."""
    flooding = "kernel name=flooding time=60ms faults=12000 fault-time=58ms"
    later = "kernel name=later time=5ms count=2"  # a full queue would have lost its events too
    steps = ["malloc-managed", FAULTING, "sync", "sleep 200ms", flooding, later]
    machine.gputap("-o", "run", *PAGING, *machine.program(*steps))
    report = machine.report("run")
    paging = report["unified_memory"]
    kernels = {kernel["name"]: kernel["fault_ns"] for kernel in paging["kernels"]}
    assert kernels == pytest.approx({"flooding": 60e6, "reader": 15e6, "later": 10e6}, rel=0.01)
    assert paging["may_lack_events"] and paging["gpu_faults"] == 50 * 6
    (finding,) = (f for f in report["findings"] if f["kind"] == "page_faults")
    assert "up to 85.0 ms in all while at least 246 MB move" in finding["text"]
    assert "lower bounds" in " ".join(machine.gputap("report", "run", "--full").out.split())


def test_a_brief_flood_of_faults_is_not_charged_all_of_a_long_launch(machine):
    long = "kernel name=long time=1s faults=1200 fault-time=12ms"
    machine.gputap("-o", "run", *PAGING, *machine.program("malloc-managed", long))
    assert 12e6 <= machine.report("run")["unified_memory"]["fault_ns"] <= 12e6 + 125e6


@pytest.mark.parametrize(
    "options, allocation",
    [
        (PAGING, "malloc"),
        ([], "malloc-managed"),
        (["--unified-memory-profiling", "off"], "malloc-managed"),
    ],
)
def test_other_programs_never_meet_the_counters(machine, options, allocation):
    machine.gputap("-o", "run", *options, *machine.program(allocation, FAULTING))
    assert not paging_calls(machine)
    assert machine.report("run")["unified_memory"] is None


@pytest.mark.parametrize(
    "fault, status, cause", [("no-paging", 30, "peer access"), ("paging-not-ready", 1, "status 13")]
)
def test_a_refusal_is_said_once_and_costs_nothing_else(machine, fault, status, cause):
    machine.set(fault, status)
    steps = ["malloc-managed", FAULTING, "malloc-managed", FAULTING]
    run = machine.gputap("-q", "-o", "run", *PAGING, *machine.program(*steps))
    assert run.err.count("page faults of managed memory are not recorded") == 1
    assert cause in run.err
    report = machine.report("run")
    assert report["health"]["complete"] and launches(report) == {"reader": 10}
    assert report["unified_memory"] is None


def test_the_counters_go_on_with_the_first_window_and_stay_on(machine):
    steps = ["malloc-managed", "touch allocated", "until done", FAULTING, "sync", "end"]
    run = machine.start(GPUTAP, "-o", "run", "--paused", *PAGING, *machine.program(*steps))
    machine.wait_file("allocated")
    wait_state(machine, "paused")
    assert not paging_calls(machine)
    for _ in range(2):
        machine.gputap("start", "run")
        wait_launches(machine)
        machine.gputap("stop", "run")
    machine.touch("done")
    run.finish()
    assert paging_calls(machine) == ["cuptiActivityConfigureUnifiedMemoryCounter", ENABLE]
    assert "cuptiFinalize" not in machine.calls()
    for window in "12":
        report = machine.report("run", "--window", window)
        assert 0 < report["unified_memory"]["fault_ns"] <= report["kernels"][0]["time_ns"]


def test_skipped_launches_take_their_faults_along(machine):
    steps = [
        "malloc-managed",
        FAULTING,
        "kernel name=late count=3 time=2ms faults=1 fault-time=1ms",
    ]
    machine.gputap("-o", "run", "--launch-skip", "6", *PAGING, *machine.program(*steps))
    paging = machine.report("run")["unified_memory"]
    assert [kernel["name"] for kernel in paging["kernels"]] == ["late"]
    assert paging["gpu_faults"] in (6, 12)  # the first begins on the window's edge


def test_a_row_of_copies_tells_its_pageable_part(machine):
    steps = ["copy count=3 time=2ms pageable=1", "copy count=4 time=1ms", "copy kind=dtod"]
    machine.gputap("-o", "run", *machine.program(*steps))
    copies = {row["name"]: row["pageable_ns"] for row in machine.report("run")["copies"]}
    assert copies == pytest.approx({"memcpy HtoD": 6e6, "memcpy DtoD": 0}, rel=0.01)


def test_peak_memory_is_the_highest_reading(machine):
    def peak():
        return machine.report("run")["gpus"][0]["peak_memory_bytes"]

    run = record_loop(machine)
    wait_launches(machine)
    machine.set("memory-used-mib", 3000)
    wait_for(lambda: peak() == 3000 << 20)
    machine.set("memory-used-mib", 100)
    finish_loop(machine, run)
    assert peak() == 3000 << 20


def test_memory_that_nvml_does_not_tell_is_unknown(machine):
    machine.set("memory-used-mib", 0)
    machine.gputap("-o", "run", *machine.program("kernel count=30 time=10ms"))
    assert machine.report("run")["gpus"][0]["peak_memory_bytes"] is None
