"""The parts of the benchmark, the tools, and the command line of each pair."""

from __future__ import annotations

import glob
import os
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECORDING = "recording"
STOP_FILE = "stop"
READS_PER_S = 3500  # of 1 GiB each, about what an H100 does
RECORDER_S = 480
STALL_S = 0.5

GPUTAP_OPTIONS: dict[str, list[str]] = {
    "gputap": [],
    "budget": ["--budget", "1%"],
    "keep": ["--budget", "1%", "--keep", "1m"],
    "counters-only": ["--counters-only"],
    "whole-graphs": ["--graphs", "graph"],
    "no-ranges": ["--ranges", "off"],
    "no-origins": ["--origins", "off"],
}
FLOOR_SETTINGS: dict[str, list[str]] = {"floor": [], "some-replays": ["FLOOR_NODES_EVERY=16"]}
TOOLS = ["plain", *GPUTAP_OPTIONS, *FLOOR_SETTINGS, "nsys", "torch", "ncu"]

# As near to gputap's default as each can be set: kernels and graph nodes, NVTX, samples at 1 ms.
NSYS_OPTIONS = "profile --trace=cuda,nvtx --cuda-graph-trace=node --sample=none --cpuctxsw=none "
NSYS_OPTIONS += "-o nsys"
NSYS_METRICS = "--gpu-metrics-devices=all --gpu-metrics-frequency=1000"
NCU_OPTIONS = "--clock-control none --cache-control none "
NCU_OPTIONS += "--metrics dram__bytes_read.sum,dram__bytes_write.sum"


@dataclass(frozen=True)
class Part:
    what: str
    program: str  # "work", "solver" or "training"
    arguments: str
    tools: str


TRACERS = "plain gputap counters-only floor nsys"
REAL = ["decode", "decode-ahead", "generate", "compiled", "vit", "sparse"]
REAL_TOOLS = "plain gputap no-origins budget nsys torch"
LONG_PARTS = ["soak", "recorder"]  # run once, and only when named
CHURN = f"churn {STOP_FILE} 4 3 0"  # three threads replay graphs, and one launches into a stream
PARTS = {
    "empty": Part(
        "an empty kernel", "work", "tiny {seconds}", f"{TRACERS} no-ranges no-origins budget"
    ),
    "graph": Part(
        "a graph's node", "work", "tiny {seconds} graph", f"{TRACERS} whole-graphs some-replays"
    ),
    "solver": Part("an iteration", "solver", "{seconds}", f"{TRACERS} ncu"),
    "transformer": Part(
        "a step", "training", "transformer {seconds}", f"{TRACERS} no-ranges no-origins torch ncu"
    ),
    "resnet": Part(
        "a step", "training", "resnet {seconds}", f"{TRACERS} no-ranges no-origins torch ncu"
    ),
    **{name: Part("a step", "training", f"{name} {{seconds}}", REAL_TOOLS) for name in REAL},
    "sampler": Part("", "work", "known {reads}", "gputap"),
    "agent": Part("", "work", CHURN, "plain gputap"),
    "soak": Part("", "work", CHURN, "gputap"),
    "recorder": Part("", "training", f"decode {RECORDER_S} --stall", "keep"),
}
TIMED = [name for name, part in PARTS.items() if part.what]


def find_nsys() -> str | None:
    """Nsight Compute brings a copy too, which records but cannot write a report."""
    if found := shutil.which("nsys"):
        return found
    folders = ["/opt/nvidia/nsight-compute/*", "/usr/local/cuda/nsight-compute*"]
    if ncu := shutil.which("ncu"):
        home = Path(ncu).resolve().parent
        folders = [str(home), f"{home.parent}/nsight-compute*", *folders]
    copies = (path for f in folders for path in glob.glob(f"{f}/host/target-linux-*/nsys"))
    return next(copies, None)


@dataclass(frozen=True)
class Setup:
    build: Path
    seconds: float
    ranks: int
    nsys: str | None
    turns: bool = False

    @property
    def gputap(self) -> Path:
        return self.build / "gputap"

    @property
    def floor(self) -> Path:
        return self.build / "bench" / "libfloor.so"

    def binary(self, program: str) -> Path:
        return self.build / ("gpu" if program == "work" else "bench") / program

    def lacks(self, name: str, tool: str) -> str | None:
        """What is missing to run this part under this tool."""
        program = PARTS[name].program
        if self.turns and (name not in REAL or tool == "budget"):
            return "it cannot take turns"
        files = [] if program == "training" else [self.binary(program)]
        files += [self.gputap] if tool in GPUTAP_OPTIONS else []
        files += [self.floor] if tool in FLOOR_SETTINGS else []
        for path in files:
            if not path.exists():
                return f"{path} is not built (make bench-peers)"
        needs = [
            ("PyTorch", program != "training" or find_spec("torch")),
            ("torchvision", name != "resnet" or find_spec("torchvision")),
            ("mpirun", program != "solver" or shutil.which("mpirun")),
            ("Nsight Systems", tool != "nsys" or self.nsys),
            ("Nsight Compute", tool != "ncu" or shutil.which("ncu")),
        ]
        return next((f"{what} was not found" for what, found in needs if not found), None)

    def command(self, name: str, tool: str) -> list[str]:
        part = PARTS[name]
        training = part.program == "training"
        reads = max(1, round(self.seconds * READS_PER_S))
        words = [sys.executable, "-m", "bench.peers.training"]
        words = words if training else [str(self.binary(part.program))]
        words += part.arguments.format(seconds=self.seconds, reads=reads).split()
        words += ["--turns"] if self.turns else []
        if training and tool in ("torch", "ncu"):
            words += ["--under", tool]
        if tool in GPUTAP_OPTIONS:
            options = ["-o", RECORDING, "--print-summary=none", *GPUTAP_OPTIONS[tool]]
            words = [str(self.gputap), *options, "--", *words]
        elif tool in FLOOR_SETTINGS:
            words = ["env", f"CUDA_INJECTION64_PATH={self.floor}", *FLOOR_SETTINGS[tool], *words]
        elif tool == "ncu":
            start = ["--profile-from-start", "off"] if training else []
            words = ["ncu", *NCU_OPTIONS.split(), *start, *words]
        if part.program == "solver":
            root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
            words = ["mpirun", *root, "--bind-to", "core", "-np", str(self.ranks), *words]
        if tool != "nsys":
            return words
        # A GPU's metrics have one owner: so outside mpirun, and not beside gputap.
        metrics = [] if self.turns else NSYS_METRICS.split()
        return [str(self.nsys), *NSYS_OPTIONS.split(), *metrics, *words]
