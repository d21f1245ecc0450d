"""Runs gputap on a real GPU. Measured figures are printed at the end of the run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / os.environ.get("GPUTAP_BUILD", "build")
TIMEOUT_S = 60
FIGURES = []


class Command(subprocess.Popen):
    def __init__(self, words, log):
        self.log = log
        words = [str(word) for word in words]
        log.with_suffix(".command").write_text(" ".join(words) + "\n")
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as err:
            super().__init__(words, stdout=out, stderr=err, cwd=log.parent, start_new_session=True)

    @property
    def out(self):
        return self.log.with_suffix(".out").read_text()

    @property
    def err(self):
        return self.log.with_suffix(".err").read_text()

    @property
    def results(self):
        return [json.loads(line) for line in self.out.splitlines() if line.startswith("{")]

    def finish(self, status=0, timeout=TIMEOUT_S):
        assert self.wait(timeout) == status or status is None, self.err
        return self

    def until(self, condition, timeout=TIMEOUT_S):
        deadline = time.monotonic() + timeout
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.err
            time.sleep(0.02)


class Gpu:
    """Starts commands in an empty folder, `dir`."""

    tool = BUILD / "gputap"
    work = BUILD / "gpu" / "work"
    frameworks = (sys.executable, HERE / "frameworks.py")
    resnet = (sys.executable, ROOT / "examples" / "train_resnet50.py")

    def __init__(self, folder, name):
        self.dir = folder
        self.name = name
        self.commands = []

    def start(self, *words):
        self.commands.append(Command(words, self.dir / f"command{len(self.commands)}"))
        return self.commands[-1]

    def run(self, *words, status=0):
        return self.start(*words).finish(status)

    def gputap(self, *words, status=0):
        return self.run(self.tool, *words, status=status)

    def report(self, *words):
        return json.loads(self.gputap("report", "--json", *words).out)

    def kernels(self, *words):
        return {kernel["name"]: kernel for kernel in self.report(*words)["kernels"]}

    def figure(self, text):
        FIGURES.append(f"{self.name}: {text}")
        with (self.dir / "figures").open("a") as file:
            print(FIGURES[-1], file=file)

    @staticmethod
    def needs(*modules_or_programs):
        from importlib.util import find_spec

        for name in modules_or_programs:
            if not shutil.which(name) and not find_spec(name):
                pytest.skip(f"{name} is not installed")


@pytest.fixture
def gpu(tmp_path, request):
    if not Gpu.work.exists():
        pytest.skip("run these with tests/gpu/run, which builds their programs")
    machine = Gpu(tmp_path, request.node.name)
    yield machine
    for command in machine.commands:
        if command.poll() is None:
            os.killpg(command.pid, signal.SIGKILL)
            command.wait()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for line in FIGURES:
        terminalreporter.write_line(line)
