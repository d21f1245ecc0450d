"""`gputap doctor` on fake machines."""

import json
import shutil

import pytest
from harness import fake_cupti, wait_for


def examine(machine, *options, status):
    result = json.loads(machine.gputap("doctor", "--json", *options, status=status).out)
    assert result["ok"] == (status == 0)
    return result["checks"]


def with_outcome(checks, outcome):
    return [check for check in checks if check["outcome"] == outcome]


def test_a_sound_machine_passes_by_really_sampling(machine):
    text = machine.gputap("doctor").out
    for check in ("driver", "cupti", "permission", "container", "holders", "mps", "chip", "mig"):
        assert f" {check} " in text
    assert "samples arrive" in text and "cuptiPmSamplingStart 0" in machine.calls()
    wait_for(lambda: not machine.processes(), "the sampler's end")


@pytest.mark.parametrize(
    ("fault", "cause", "remedy"),
    [
        ("no-permission", "no permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("busy", "another tool", "dcgmi profile --pause"),
        ("mig", "MIG", "-mig 0"),
        ("counters-stop", "stopped giving samples", "--cupti"),
    ],
)
def test_a_failure_has_its_gpu_cause_and_remedy(make_machine, fault, cause, remedy):
    machine = make_machine(gpus=2)
    machine.set(fault, gpu=1)
    (failure,) = with_outcome(examine(machine, status=1), "failed")
    assert (failure["check"], failure["gpu"]) == ("counters", 1)
    assert cause in failure["text"] and remedy in failure["remedy"]
    examine(machine, "--gpus", machine.uuids[0][:12], status=0)


def test_an_old_driver_is_named(machine):
    machine.set("old-driver")
    failures = with_outcome(examine(machine, status=1), "failed")
    assert all("driver" in failure["text"] and failure["remedy"] for failure in failures)


def test_no_driver(make_machine):
    (failure,) = with_outcome(examine(make_machine(driver=False), status=1), "failed")
    assert failure["check"] == "driver" and "--gpus all" in failure["remedy"]


def test_warnings_do_not_fail(machine):
    daemon = machine.dir / "nvidia-cuda-mps-control"
    shutil.copy(machine.program()[0], daemon)
    machine.start(daemon, "context", "touch started", "wait never")
    machine.wait_file("started")
    checks = examine(machine, "--cupti", fake_cupti("12.4"), status=0)
    assert {"mps", "users", "cupti"} <= {c["check"] for c in with_outcome(checks, "warning")}


def test_an_unknown_gpu_is_bad_usage(machine):
    assert 'no GPU "7"' in machine.gputap("doctor", "--gpus", "7", status=2).err
