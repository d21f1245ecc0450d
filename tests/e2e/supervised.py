"""What the tests of record, start, stop and status share."""

import json
import subprocess
from pathlib import Path

from harness import FAKES, GPUTAP, missing, wait_for

KERNEL = "kernel name=work time=1ms read=1e6"


def loop(*before):
    """Steps that touch `up`, launch until the file `end` exists, and print `finished`."""
    body = [f"{KERNEL} count=5", "sync"]
    return [*before, *body, "touch up", "until end", *body, "end", "print finished"]


def record_loop(machine, *options, before=(), **popen):
    """Starts loop() under `gputap -o run`. The result's `program` is the program's pid."""
    run = machine.start(GPUTAP, "-o", "run", *options, *machine.program(*loop(*before)), **popen)
    run.program = machine.wait_file("up")
    return run


def finish_loop(machine, run):
    """Checks that the program was still running, and ends it."""
    assert run.poll() is None, run.err
    machine.touch("end")
    assert run.finish().out.endswith("finished\n")


def preload(machine, name):
    """The environment in which a command has the fake `storage` or `clock`."""
    machine.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    return {"LD_PRELOAD": f"{FAKES}/lib{name}.so"}


def status(machine, target="run"):
    return json.loads(machine.gputap("status", "--json", target).out)["processes"]


def wait_state(machine, state, ranks=1):
    def reached():
        found = status(machine)
        return [p["state"] for p in found] == [state] * ranks and found

    return wait_for(reached, f"state {state}")


def wait_launches(machine, ranks=1):
    wait_for(lambda: sum(p["launches"] > 0 for p in status(machine)) == ranks, "launches")


def wait_said(run, words):
    wait_for(lambda: words in run.err, repr(words))


def launches(report):
    """Maps each kernel's name to its launches."""
    return {row["name"]: row["launches"] for row in report["kernels"]}


def summaries(text):
    """How many summaries with the kernel `work` were printed, given --csv."""
    return sum(line.count('"work"') + line.count(",work") > 0 for line in text.splitlines())


def jobs(machine, recording="run"):
    return sorted((machine.dir / recording).glob("job-*"))


def process_state(pid):
    """R, S, T, Z and so on, or None once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def unshare(*flags):
    """The words that run a command in namespaces of its own, if this machine allows that."""
    words = ["unshare", "--user", "--map-root-user", *flags]
    if subprocess.run([*words, "true"], check=False, capture_output=True).returncode:
        missing("this machine allows no user namespaces")
    return words
