"""The PyTorch workloads. Prints a JSON line for each batch of steps."""

import argparse
import contextlib
import json
import os
import runpy
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from . import programs
from .catalog import REAL, ROOT, STALL_S
from .process import PAGE_MB
from .turns import turns_given

WARM_UP_STEPS = 5
STALL_BEFORE_END_S = 30


def resnet() -> Callable[[], Any]:
    # By path, since some installed packages bring a module named `examples` of their own.
    make_step = runpy.run_path(str(ROOT / "examples" / "train_resnet50.py"))["make_step"]
    step: Callable[[], Any] = make_step(batch=256, ranges=True)
    return step


def transformer() -> Callable[[], Any]:
    """Twelve layers so narrow that the GPU waits for the launches."""
    words, width, batch, length = 1000, 128, 4, 64
    layers = [
        torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) for _ in range(12)
    ]
    model = torch.nn.Sequential(
        torch.nn.Embedding(words, width), *layers, torch.nn.Linear(width, words)
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(words, (batch, length), device="cuda")

    def step() -> None:
        with torch.cuda.nvtx.range("step"):
            logits = model(tokens).flatten(0, 1)
            torch.nn.functional.cross_entropy(logits, tokens.flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()

    return step


# Each with the steps of a batch, after which the program waits for the GPU and prints.
MODELS: dict[str, tuple[Callable[[int], programs.Step], int]] = {
    "resnet": (lambda _: resnet(), 5),
    "transformer": (lambda _: transformer(), 5),
    "decode": (programs.decode, 200),
    "decode-ahead": (programs.decode_ahead, 200),
    "generate": (programs.generate, 50),
    "compiled": (programs.compiled, 10),
    "vit": (programs.vit, 5),
    "sparse": (programs.sparse, 20),
}


def time_batch(step: programs.Step, steps: int) -> None:
    began = time.time()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    us = (time.time() - began) * 1e6 / steps
    print(json.dumps({"at": began, "us": us, "steps": steps}), flush=True)


def print_memory() -> None:
    free, total = torch.cuda.mem_get_info()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    print(json.dumps({"host_mb": pages * PAGE_MB, "gpu_mb": (total - free) / 1e6}), flush=True)


def until(end: float) -> Iterator[None]:
    while time.time() < end:
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--under", choices=["torch", "ncu"], help="the profiler to switch on")
    parser.add_argument("--stall", action="store_true", help="once near the end; print memory")
    parser.add_argument("--turns", action="store_true", help="a batch for each turn given")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    make, steps = MODELS[arguments.model]
    with torch.device("cuda") if arguments.model in REAL else contextlib.nullcontext():
        step = make(1)
    time_batch(step, WARM_UP_STEPS)
    profilers: dict[Any, Callable[[], Any]] = {
        "torch": torch.profiler.profile,
        "ncu": torch.cuda.profiler.profile,
        None: contextlib.nullcontext,
    }
    with profilers[arguments.under]():
        end, stalled = time.time() + arguments.seconds, False
        for _ in turns_given() if arguments.turns else until(end):
            time_batch(step, 1 if arguments.under == "ncu" else steps)
            if arguments.stall:
                print_memory()
            if arguments.stall and not stalled and time.time() > end - STALL_BEFORE_END_S:
                print(json.dumps({"stall_at": time.time()}), flush=True)
                time.sleep(STALL_S)
                stalled = True
        if arguments.under == "torch":
            os._exit(0)  # the profiler would take longer to sort its events than the run took


if __name__ == "__main__":
    main()
