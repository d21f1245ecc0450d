"""Stands in for the benchmark's CUDA programs: the same arguments and lines, on the fake GPU.

The fake program does the launches. It prints a word after each batch, and that is timed here.
"""

import json
import os
import subprocess
import sys
import time

BATCH = 200
KERNELS = f"kernel name=empty count={BATCH} time=20us read=1e3"


def batches(*steps):
    """Yields each batch's start and end."""
    command = [os.environ["FAKE_PROGRAM"], "context", "print ready", *steps]
    began = None
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout:
            if line == "batch\n":
                yield began, time.time()
            elif line != "ready\n":
                print(line, end="")
            began = time.time()
    sys.exit(child.returncode)


def say(**line):
    print(json.dumps(line), flush=True)


def timed(seconds, graph=None):
    capture = ["graph 0", KERNELS, "end"] if graph else []
    batch = ["replay 0" if graph else KERNELS, "sync", "print batch"]
    for began, ended in batches(*capture, *batch, f"for {seconds}s", *batch, "end"):
        say(at=began, us=(ended - began) * 1e6 / BATCH, longest_ms=0, steps=BATCH)


def churn(stop, *_):
    loop = batches(f"until {stop}", KERNELS, "sync", "sleep 50ms", "print batch", "end")
    for number, (_, ended) in enumerate(loop, 1):
        say(at=ended, launches=number * BATCH, host_mb=100, gpu_mb=500)


def known(launches):
    list(batches(f"kernel name=reader count={launches} time=300us read=1e9"))


def main():
    name, *arguments = sys.argv[1:]
    programs = {"tiny": timed, "churn": churn, "known": known}
    if name in programs:
        programs[name](*arguments)
    else:
        timed(name)
