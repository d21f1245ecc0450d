"""Real Slurm and real Open MPI, each in a network namespace that has only loopback."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GPUTAP, ROOT, missing, require, wait_for
from second_reader import read_job
from supervised import KERNEL, jobs, launches, loop, status, summaries, wait_launches, wait_state

WORK = f"{KERNEL} count=10"
# Each rank gets a GPU of its own from a wrapper below gputap, as on many clusters.
PICK_GPU = ["sh", "-c", 'CUDA_VISIBLE_DEVICES=$SLURM_PROCID exec "$@"', "sh"]
PRIVATE_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "3"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo"]


def require_network_namespace(*programs):
    require("unshare", "nsenter", "ip", *programs)
    if subprocess.run(["unshare", "--net", "true"], check=False, capture_output=True).returncode:
        missing("a network namespace needs root")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The words that run a command on the cluster's login node."""
    require_network_namespace("sbatch", "/usr/sbin/slurmctld", "/usr/sbin/munged")
    folder = tmp_path_factory.mktemp("slurm")
    script = Path(__file__).with_name("slurm.sh")
    with subprocess.Popen(["unshare", "--net", script, folder], stdin=subprocess.PIPE) as daemons:
        wait_for(lambda: (folder / "ready").exists() or daemons.poll() is not None, "Slurm", 120)
        assert daemons.poll() is None
        yield [
            "nsenter",
            f"--net=/proc/{daemons.pid}/ns/net",
            "env",
            f"SLURM_CONF={folder}/slurm.conf",
        ]


@pytest.fixture
def slurm(cluster, make_machine):
    """A machine with four GPUs, and `sbatch(*words)`, which submits srun with those words."""
    machine = make_machine(gpus=4)

    def sbatch(*words):
        script = machine.dir / "job.sh"
        script.write_text('#!/bin/sh\nsrun "$@"\n')
        options = ["--parsable", "--nodes=2", "--ntasks=4", "--output=log"]
        return machine.run(*cluster, "sbatch", *options, script, *words).out.strip()

    machine.sbatch = sbatch
    machine.wait_idle = lambda: wait_for(lambda: not machine.run(*cluster, "squeue", "-h").out)
    yield machine
    machine.run(*cluster, "scancel", "--me")
    machine.wait_idle()


def ranks(report):
    return [process["rank"] for process in report["processes"]]


def test_the_documented_batch_script_gives_one_complete_report(cluster, slurm):
    [script, *_] = re.findall(
        r"```sh\n(#!/bin/bash\n.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S
    )
    script = script.replace("python train.py", '"$@"').replace("#SBATCH --gpus", "#")
    (slurm.dir / "job.sh").write_text(script)
    options = ["--parsable", "--ntasks-per-node=2", "--output=log"]
    steps = slurm.program(WORK)
    job = slurm.run(*cluster, "sbatch", *options, "job.sh", *PICK_GPU, *steps).out.strip()
    slurm.wait_idle()
    assert (slurm.dir / "log").read_text().count("the recording is in") == 1
    assert [path.name for path in jobs(slurm, f"run-{job}")] == [f"job-slurm-{job}-0"]
    report = slurm.report(f"run-{job}")
    assert report["health"]["complete"]
    assert ranks(report) == [0, 1, 2, 3]
    assert launches(report) == {"work": 40}
    assert report["totals"]["dram_read_bytes"]["total"] == pytest.approx(4e7, rel=1e-3)
    assert not slurm.processes()


def test_control_from_outside_and_scancel(cluster, slurm):
    steps = slurm.program(*loop("signals"))
    job = slurm.sbatch(GPUTAP, "-o", "run", "--paused", *PICK_GPU, *steps)
    slurm.wait_file("up")
    wait_for(lambda: len(status(slurm)) == 4)
    # These run outside the namespace, so they reach the ranks only through the files.
    wait_state(slurm, "paused", ranks=4)
    slurm.gputap("start", "run")
    wait_launches(slurm, ranks=4)
    slurm.run(*cluster, "scancel", "--signal=USR1", f"{job}.0")
    log = slurm.dir / "log"
    wait_for(lambda: log.read_text().count("signal 10") >= 4)
    slurm.gputap("stop", "run")
    slurm.touch("end")
    slurm.wait_idle()
    assert log.read_text().count("signal 10") == 4
    assert slurm.report("run")["health"]["complete"]


def test_a_cancelled_job_is_readable(cluster, slurm):
    job = slurm.sbatch(GPUTAP, "-o", "run", *PICK_GPU, *slurm.program(*loop()))
    slurm.wait_file("up")
    wait_launches(slurm, ranks=4)
    wait_for(lambda: launches(slurm.report("run")), "launches on storage")
    slurm.run(*cluster, "scancel", job)
    slurm.wait_idle()
    report = slurm.report("run")
    assert ranks(report) == [0, 1, 2, 3]
    assert launches(report)["work"] > 0
    assert not report["health"]["complete"]
    assert not slurm.processes()


def test_hosts_takes_slurm_s_node_names(slurm):
    slurm.sbatch(GPUTAP, "-o", "run", "--csv", "--hosts", "n2", *slurm.program(WORK))
    slurm.wait_idle()
    assert ranks(slurm.report("run")) == [2, 3]
    assert summaries((slurm.dir / "log").read_text()) == 1


@pytest.fixture
def mpirun(make_machine):
    require_network_namespace("mpirun")
    machine = make_machine(gpus=2)
    machine.env["TMPDIR"] = str(machine.state)
    return machine


def test_mpirun_twice_into_one_folder(mpirun):
    for count in (1, 2):
        steps = mpirun.program(
            "if OMPI_COMM_WORLD_RANK=2", "device 1", "end", f"{KERNEL} count={count}"
        )
        run = mpirun.run(*PRIVATE_NETWORK, *MPIRUN, GPUTAP, "-f", "-o", "run", "--csv", *steps)
        assert summaries(run.err) == 1
        report = mpirun.report("run")
        assert report["health"]["complete"]
        assert (ranks(report), launches(report)) == ([0, 1, 2], {"work": 3 * count})
    assert len(jobs(mpirun)) == 1


def test_mpi_calls_are_recorded(mpirun):
    # The wrapper is preloaded ahead of the sanitizer, and Open MPI leaks.
    mpirun.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0:detect_leaks=0"
    record = [GPUTAP, "-o", "run", "--annotate-mpi", "openmpi"]
    run = mpirun.run(*PRIVATE_NETWORK, *MPIRUN, *record, *mpirun.program(WORK, "mpi"))
    assert run.out == "sum 3\n" * 3
    calls = read_job(mpirun.dir / "run")["call"]
    assert [(call["name"], call["bytes"]) for call in calls] == [("MPI_Allreduce", 400)] * 3


def test_mpirun_below_gputap(mpirun):
    record = [GPUTAP, "-o", "run", "--ranks", "1-2"]
    mpirun.run(*PRIVATE_NETWORK, *record, *MPIRUN, *mpirun.program(WORK))
    assert launches(mpirun.report("run")) == {"work": 20}


def test_mpirun_passes_a_signal_on_once(mpirun):
    run = mpirun.start(
        *PRIVATE_NETWORK, *MPIRUN, GPUTAP, "-o", "run", *mpirun.program(*loop("signals"))
    )
    mpirun.wait_file("up")
    wait_launches(mpirun, ranks=3)
    run.send_signal(signal.SIGUSR1)
    wait_for(lambda: run.out.count("signal 10") >= 3)
    mpirun.gputap("stop", "run")
    mpirun.touch("end")
    assert run.finish().out.count("signal 10") == 3


def test_one_crashed_rank_under_mpirun(mpirun):
    crash = ["if OMPI_COMM_WORLD_RANK=1", WORK, "wait crash", "abort", "end"]
    run = mpirun.start(
        *PRIVATE_NETWORK, *MPIRUN, GPUTAP, "-o", "run", *mpirun.program(*loop(*crash))
    )
    mpirun.wait_file("up")
    wait_launches(mpirun, ranks=3)
    mpirun.touch("crash")
    assert run.finish(None).returncode != 0
    assert "rank 1" in run.err
    report = mpirun.report("run")
    assert ranks(report) == [0, 1, 2]
    assert launches(report)["work"] > 0
    assert not report["health"]["complete"]
    wait_for(lambda: not mpirun.processes(), "the helpers' end")
