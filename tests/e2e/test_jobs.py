"""Jobs of several ranks, started as a launcher would. test_cluster.py uses real launchers."""

import os
import signal

import pytest
from harness import GPUTAP, wait_for
from supervised import (
    KERNEL,
    jobs,
    launches,
    loop,
    status,
    summaries,
    wait_launches,
    wait_said,
    wait_state,
)

WORK = f"{KERNEL} count=10"


def rank_env(rank, size):
    """MPICH's variables, which name no job: the hardest case."""
    return {"PMI_RANK": str(rank), "PMI_SIZE": str(size)}


def launch(machine, size, options, steps, ranks=None):
    command = [GPUTAP, "--csv", *options.split(), *machine.program(*steps)]
    return [machine.start(*command, env=rank_env(rank, size)) for rank in ranks or range(size)]


def finish(runs):
    return "".join(run.finish().err for run in runs)


def recorded_ranks(report):
    return sorted(process["rank"] for process in report["processes"])


def together(size):
    """Steps that wait for all ranks, as MPI_Init does."""
    arrive = [step for r in range(size) for step in (f"if PMI_RANK={r}", f"touch at{r}", "end")]
    return arrive + [f"wait at{rank}" for rank in range(size)]


@pytest.mark.parametrize("force", ["", "-f"])
def test_launches_with_one_id_are_not_mixed(machine, force):
    for count in (1, 2, 3):
        for mark in machine.dir.glob("at*"):
            mark.unlink()
        steps = [*together(6), f"{KERNEL} count={count}"]
        assert summaries(finish(launch(machine, 6, f"-o run {force}", steps))) == 1
        assert len(jobs(machine)) == (1 if force else count)
        report = machine.report("run")
        assert launches(report) == {"work": 6 * count}
        assert recorded_ranks(report) == list(range(6))
        assert "mixed" not in str(report["health"])
        total = report["totals"]["dram_read_bytes"]["total"]
        assert total == pytest.approx(6e6 * count, rel=1e-3)  # one GPU's samples, counted once


def test_a_job_that_ended_long_ago_is_not_joined(machine):
    machine.env["PMI_JOBID"] = "7"
    finish(launch(machine, 2, "-o run", [WORK], ranks=[0]))
    for path in jobs(machine)[0].iterdir():
        os.utime(path, (1, 1))
    finish(launch(machine, 2, "-o run", [*together(2), WORK]))
    assert [recorded_ranks(machine.report(job)) for job in jobs(machine)] == [[0], [0, 1]]


def test_a_rank_joins_the_job_of_its_id_after_the_others_have_ended(machine):
    machine.env["PMI_JOBID"] = "7"
    for rank in (0, 1):
        finish(launch(machine, 2, "-o run", [WORK], ranks=[rank]))
    assert [recorded_ranks(machine.report(job)) for job in jobs(machine)] == [[0, 1]]


@pytest.mark.parametrize("killed", [False, True])
def test_the_next_launch_does_not_fill_the_gaps_of_the_last(machine, killed):
    [first] = launch(machine, 2, "-o run", loop(), ranks=[0])
    machine.wait_file("up")
    if killed:
        wait_for(lambda: launches(machine.report("run")), "launches on storage")
        os.killpg(first.pid, signal.SIGKILL)
    machine.touch("end")
    first.wait()
    steps = [*together(2), WORK]
    ranks = launch(machine, 2, "-o run", steps, ranks=[1])
    machine.wait_file("at1")
    said = finish(ranks + launch(machine, 2, "-o run", steps, ranks=[0]))
    assert [recorded_ranks(machine.report(job)) for job in jobs(machine)] == [[0], [0, 1]]
    assert "mixed" not in said


def test_two_jobs_at_once_with_one_id_are_both_warned(machine):
    ranks = []
    for job, rank in (("a", 0), ("b", 1), ("b", 0), ("a", 1)):
        steps = [WORK, f"touch {job}{rank}", "wait end"]
        ranks += launch(machine, 2, "-o run", steps, ranks=[rank])
        machine.wait_file(f"{job}{rank}")
    wait_for(lambda: sum(rank.err.count("may be mixed") for rank in ranks) == 2, "both warnings")
    machine.touch("end")
    finish(ranks)
    healths = [str(machine.report(job)["health"]) for job in jobs(machine)]
    assert ["may be mixed" in health for health in healths] == [True, True]


def test_ranks_agree_on_a_default_name_and_warn_once(machine):
    machine.set("no-permission")
    said = finish(launch(machine, 3, "", [*together(3), WORK])).splitlines()
    [recording] = machine.dir.glob("gputap-*")
    assert recorded_ranks(machine.report(recording)) == [0, 1, 2]
    messages = [line for line in said if line.startswith("gputap: ")]
    assert len(messages) == len(set(messages))
    assert any("permission" in line.lower() for line in messages)


@pytest.mark.parametrize("allocation", ["PBS_JOBID", "LSB_JOBID"])
def test_ranks_that_mpirun_starts_by_ssh_join_the_job(machine, allocation):
    job = {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "991"}
    local = {**job, "OMPI_COMM_WORLD_RANK": "0", allocation: "12"}
    remote = {**job, "OMPI_COMM_WORLD_RANK": "1"}
    finish([machine.start(GPUTAP, *machine.program(WORK), env=env) for env in (local, remote)])
    [recording] = machine.dir.glob("gputap-*")
    assert recorded_ranks(machine.report(recording)) == [0, 1]


def test_ranks_that_are_left_out_run_untouched(machine):
    steps = [*together(4), "getenv CUDA_INJECTION64_PATH", WORK]
    runs = launch(machine, 4, "-o run --ranks 0,2-2", steps)
    assert summaries(finish(runs)) == 1
    assert ["libgputap" in run.out for run in runs] == [True, False, True, False]
    assert int((machine.dir / "at1").read_text()) == runs[1].pid
    report = machine.report("run")
    assert recorded_ranks(report) == [0, 2]
    assert report["health"]["complete"]
    assert not finish(launch(machine, 2, "-o none --hosts elsewhere[1-2]", [WORK]))
    assert not (machine.dir / "none").exists()


def test_a_choice_that_leaves_out_everything_is_named_once(machine):
    [line] = finish(launch(machine, 2, "-o run --ranks 2-3", [WORK])).splitlines()
    assert "the job's ranks are 0 to 1" in line
    alone = machine.gputap("-o", "run", "--hosts", "elsewhere", *machine.program("print ran"))
    assert "--hosts is elsewhere" in alone.err and alone.out == "ran\n"
    assert not (machine.dir / "run").exists()


def test_an_argument_of_a_script_is_no_launcher(machine):
    script = ["sh", "-c", 'echo "$CUDA_INJECTION64_PATH"', "train.py", "--strategy", "deepspeed"]
    assert machine.gputap("--ranks", "0", *script, env=rank_env(1, 2)).out == "\n"


def test_one_rank_alone_under_gputap(machine):
    assert summaries(finish(launch(machine, 8, "-o run", [WORK], ranks=[5]))) == 1
    report = machine.report("run")
    assert recorded_ranks(report) == [5]
    assert report["health"]["complete"]


def test_ranks_started_by_the_program(machine):
    torchrun = machine.dir / "torchrun"
    torchrun.write_text("""#!/bin/sh
        export WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none
        for rank in 0 1 2; do RANK=$rank "$@" & done; wait""")
    torchrun.chmod(0o755)
    for options, env, count in (([], {}, 30), (["--ranks", "1-2"], rank_env(0, 1), 20)):
        command = ["--csv", "-o", "run", *options, torchrun, *machine.program(WORK)]
        assert summaries(machine.gputap(*command, env=env).err) == 1
        assert launches(machine.report("run")) == {"work": count}


def test_a_task_of_the_outer_launcher_hides_no_missing_worker(machine):
    torchrun = machine.dir / "torchrun"
    torchrun.write_text("""#!/bin/sh
        export WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none
        for rank in $WORKERS; do RANK=$rank "$@" & done; wait""")
    torchrun.chmod(0o755)
    command = [GPUTAP, "-o", "run", torchrun, *machine.program(*together(2), WORK)]
    finish(
        [
            machine.start(*command, env={**rank_env(task, 2), "WORKERS": workers})
            for task, workers in enumerate(["0", "2 3"])
        ]
    )
    report = machine.report("run")
    assert [process["rank"] for process in report["processes"]] == [None, None, 0, 2, 3]
    assert "rank 1 of 4 is missing" in report["health"]["warnings"][0]


def test_gpus_have_the_machines_numbers_where_each_rank_sees_its_own(make_machine):
    machine = make_machine(gpus=4)
    command = [GPUTAP, "-o", "run", *machine.program(*together(2), WORK)]
    finish(
        [
            machine.start(*command, env={**rank_env(rank, 2), "CUDA_VISIBLE_DEVICES": visible})
            for rank, visible in enumerate("31")
        ]
    )
    labels = {gpu["uuid"]: gpu["gpu"] for gpu in machine.report("run")["gpus"]}
    assert labels == {machine.uuids[1]: "1", machine.uuids[3]: "3"}


def test_sampling_outlasts_the_first_rank_and_the_last_one_prints(machine):
    steps = [*together(3), "if PMI_RANK=0", WORK, "end", "if PMI_RANK=1", "context", "wait end"]
    first, last, idle = launch(machine, 3, "-o run", [*steps, WORK, "end"])
    assert summaries(finish([first, idle])) == 0
    machine.touch("end")
    assert summaries(finish([last])) == 1
    report = machine.report("run")
    assert report["totals"]["dram_read_bytes"]["total"] == pytest.approx(2e7, rel=1e-3)
    assert [(p["rank"], p["exit_status"]) for p in report["processes"]] == [(0, 0), (1, 0), (2, 0)]


def test_duration_start_and_stop_reach_every_rank(machine):
    runs = launch(machine, 3, "-o run --duration 300ms", loop("context", *together(3)))
    wait_for(lambda: sum(summaries(run.err) for run in runs))
    wait_state(machine, "paused", ranks=3)
    assert "on 3 ranks" in machine.gputap("start", "--duration", "1h", "run").err
    wait_launches(machine, ranks=3)
    machine.gputap("stop", "run")
    assert [(p["state"], p["window"]) for p in status(machine)] == [("paused", 2)] * 3
    machine.touch("end")
    assert summaries(finish(runs)) in (2, 3)  # window 2's may give way to the job's
    assert machine.report("run")["health"]["complete"]


def test_a_rank_whose_supervisor_is_killed(machine):
    runs = launch(machine, 2, "-o run", loop(*together(2)))
    machine.wait_file("up")
    wait_for(lambda: launches(machine.report("run")), "launches on storage")
    os.killpg(runs[0].pid, signal.SIGKILL)
    runs[0].wait()
    machine.touch("end")
    assert summaries(finish(runs[1:])) == 1
    report = machine.report("run")
    assert recorded_ranks(report) == [0, 1]
    assert not report["health"]["complete"]


def test_a_late_rank_does_not_wipe_a_shared_log(machine):
    log = machine.dir / "log"
    log.write_text("an earlier run")
    options, steps = "-o run --log-file log -m flop_count_sp", [WORK, "wait end"]
    ranks = launch(machine, 2, options, steps, ranks=[0])
    wait_for(lambda: "substituted" in log.read_text(), "the note")
    ranks += launch(machine, 2, options, steps, ranks=[1])
    wait_launches(machine, ranks=2)
    assert log.read_text().count("substituted") == 1
    assert "earlier" not in log.read_text()
    machine.touch("end")
    for rank in ranks:
        rank.finish()


def test_a_rank_without_gpu_work_does_not_block_the_next_window(machine):
    steps = ["if PMI_RANK=1", "context", "touch held", "wait end", "exit 0", "end"]
    steps += loop("wait held")
    ranks = launch(machine, 2, "-o run --launch-count 5", steps)
    machine.wait_file("up")
    wait_for(lambda: [p["state"] for p in status(machine)] == ["paused", "recording"])
    assert "window 2 is open on 2 ranks" in machine.gputap("start", "run").err
    machine.touch("end")
    for rank in ranks:
        rank.finish()


def test_a_rank_without_a_gpu_closes_its_window_with_the_others(machine):
    steps = [*together(2), "if PMI_RANK=0", "wait end", "exit 0", "end", *loop()]
    ranks = launch(machine, 2, "-o run --duration 0.2s", steps)
    machine.wait_file("up")
    for window in (1, 2):
        if window == 2:
            machine.gputap("start", "--duration", "0.3s", "run")
        assert [p["window"] for p in wait_state(machine, "paused", ranks=2)] == [window] * 2
        wait_for(lambda n=window: sum(summaries(rank.err) for rank in ranks) == n, "the summary")
        report = machine.report("run")
        assert report["health"]["complete"]
        assert recorded_ranks(report) == [0, 1]
    machine.touch("end")
    said = finish(ranks)
    assert "incomplete" not in said.lower()
    assert "missing" not in said


@pytest.mark.parametrize("options", ["", "--delay 0.1s"])
@pytest.mark.parametrize("context", [[], ["context"]])
def test_a_coordinator_does_not_hold_back_the_summary(machine, options, context):
    steps = ["if PMI_RANK=0", *context, "end", *together(2)]
    steps += ["if PMI_RANK=0", "wait end", "exit 0", "end", *loop()]
    ranks = launch(machine, 2, f"-o run --duration 0.2s {options}", steps)
    machine.wait_file("up")
    wait_for(lambda: sum(summaries(rank.err) for rank in ranks), "the summary")
    assert [p["window"] for p in wait_state(machine, "paused", ranks=2)] == [1, 1]
    wait_for(lambda: not machine.counter_owner(), "free counters")
    health = machine.report("run")["health"]
    assert health["complete"]
    assert ("rank 0 had a GPU, but no launch" in str(health)) == bool(context)
    machine.touch("end")
    assert summaries(finish(ranks)) == 1


def test_a_slow_rank_gets_its_duration_or_is_named(machine):
    steps = ["if PMI_RANK=1", "context", "end", *together(3)]
    steps += ["if PMI_RANK=1", "wait go1", "end", "if PMI_RANK=2", "wait go2", "end", *loop()]
    ranks = launch(machine, 3, "-o run --duration 0.2s", steps)
    machine.wait_file("up")
    wait_for(lambda: [p["state"] for p in status(machine)][::2] == ["paused", "paused"])
    machine.touch("go1")
    first, second, third = (p["launches"] > 0 for p in wait_state(machine, "paused", 3))
    assert first and not third
    machine.touch("go2")
    wait_said(ranks[2], "rank 2 is missing from window 1")
    machine.touch("end")
    finish(ranks)
    health = str(machine.report("run")["health"])
    assert "rank 2 is missing from window 1" in health
    assert second or "rank 1 had a GPU, but no launch" in health


def test_ranks_that_share_a_name_with_a_variable_speak_once(machine):
    machine.env["BATCH"] = "7"
    ranks = launch(machine, 3, "-o run.%q{BATCH} -m flop_count_sp", [*together(3), WORK])
    assert "".join(rank.finish().err for rank in ranks).count("gputap: flop_count_sp") == 1


def test_the_last_rank_prints_even_if_it_never_used_cuda(machine):
    command = [GPUTAP, "-o", "run.%h"]
    last = machine.start(*command, *machine.program("touch up", "wait end"), env=rank_env(1, 2))
    machine.wait_file("up")
    first = machine.run(*command, *machine.program(WORK), env=rank_env(0, 2))
    machine.touch("end")
    assert (first.err + last.finish().err).count("Health") == 1
