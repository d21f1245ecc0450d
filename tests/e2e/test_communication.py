"""The report's sections on ranks and on steps."""

import json
import lzma

import pytest
from harness import GPUTAP, ROOT
from timelines import HOSTILE_NAMES, record, simulate, training


def fits_a_terminal(text):
    return all(len(line) <= 100 and line.isprintable() for line in text.splitlines())


def test_a_slow_rank_and_its_kernel_are_named(machine):
    record(machine, "run", training(ranks=40, slow_rank=33))
    section = machine.report("run")["communication"]
    (communicator,) = section["communicators"]
    assert communicator["verdict"] == "kernel"
    assert communicator["straggler"]["rank"] == 33
    assert communicator["straggler"]["wait_share"] == pytest.approx(2 / 12.5, abs=0.01)
    assert [kernel["name"] for kernel in communicator["straggler"]["kernels"]] == ["backward"]
    late, other = section["ranks"][33], section["ranks"][0]
    assert late["communication_ns"] == 20 * 1_000_000
    assert other["exposed_communication_ns"] == pytest.approx(20 * 3_000_000, rel=0.01)
    assert other["idle_ns"] == 19 * 500_000
    table = machine.gputap("report", "run").out
    assert "Straggler: rank 33." in table
    assert "\nrank 33 " in table
    assert fits_a_terminal(table)


def test_tasks_that_share_the_report_agree_with_one(machine):
    record(machine, "run", training(ranks=6, slow_rank=4))
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "3"}
    command = [GPUTAP, "report", "--json", "--steps", "run"]
    tasks = [machine.start(*command, env={**job, "SLURM_PROCID": str(task)}) for task in range(3)]
    outputs = [task.finish().out for task in tasks]
    shared, alone = json.loads(outputs[0]), machine.report("run", "--steps")
    assert outputs[1:] == ["", ""]
    assert (shared["communication"], shared["steps"]) == (alone["communication"], alone["steps"])


def test_even_ranks_have_no_straggler(machine):
    record(machine, "run", training(ranks=4))
    (communicator,) = machine.report("run")["communication"]["communicators"]
    assert (communicator["verdict"], communicator["straggler"]) == ("even", None)


def test_real_ranks_that_take_turns_on_one_gpu_are_even(machine):
    """NCCL kernels of send, receive and all-reduce on an H100. The receiver always ends later."""
    launches = lzma.decompress((ROOT / "tests/data/two-ranks-one-gpu.csv.xz").read_bytes())
    (machine.dir / "launches.csv").write_bytes(launches)
    machine.gputap("import", "-o", "run", "launches.csv")
    section = machine.report("run")["communication"]
    assert [communicator["verdict"] for communicator in section["communicators"]] == ["even"]
    assert any("take turns" in note for note in section["notes"])


def test_a_step_is_split_and_its_gap_listed(machine):
    record(machine, "run", training(ranks=2, slow_rank=1))
    first, _ = machine.report("run", "--steps")["steps"]
    assert (first["steps"], first["launches"]) == (19, 3)
    assert first["begins_with"]["name"] == "forward"
    assert first["compute_ns"] == pytest.approx(9e6, rel=0.01)
    assert first["exposed_communication_ns"] == pytest.approx(3e6, rel=0.01)
    assert first["idle_ns"] == 500_000
    (gap,) = first["gaps"]
    assert (gap["after"]["name"], gap["count"], gap["cause"]) == ("forward", 19, None)


def test_traced_calls_give_a_gap_its_cause(machine):
    step = ["kernel name=a time=1ms", "kernel name=b time=1ms", "sync", "sleep 30ms"]
    machine.gputap("-o", "run", "--print-api-trace", *machine.program("repeat 8", *step, "end"))
    (steps,) = machine.report("run", "--steps")["steps"]
    gap = next(gap for gap in steps["gaps"] if gap["after"]["name"] == "a")
    assert gap["cause"] == "host_work"
    assert "cause: host work outside CUDA" in machine.gputap("report", "run", "--steps").out


def test_names_never_break_the_steps_table(machine):
    launches, _ = simulate([(name, 50_000, 0) for name in HOSTILE_NAMES], steps=6)
    table = machine.gputap("report", record(machine, "run", launches), "--steps").out
    assert "Longest idle gaps" in table
    assert fits_a_terminal(table)
