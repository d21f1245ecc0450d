"""The PyTorch workloads. Prints a JSON line for each batch of training steps."""

import argparse
import contextlib
import json
import runpy
import time
from collections.abc import Callable
from typing import Any

import torch

from .catalog import ROOT

WARM_UP_STEPS = 5
STEPS_PER_BATCH = 5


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


def time_batch(step: Callable[[], Any], steps: int) -> None:
    began = time.time()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    us = (time.time() - began) * 1e6 / steps
    print(json.dumps({"at": began, "us": us, "steps": steps}), flush=True)


def main() -> None:
    models = {"resnet": resnet, "transformer": transformer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=models)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--under", choices=["torch", "ncu"], help="the profiler to switch on")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    step = models[arguments.model]()
    time_batch(step, WARM_UP_STEPS)
    profilers: dict[Any, Callable[[], Any]] = {
        "torch": torch.profiler.profile,
        "ncu": torch.cuda.profiler.profile,
        None: contextlib.nullcontext,
    }
    with profilers[arguments.under]():
        end = time.time() + arguments.seconds
        while time.time() < end:
            time_batch(step, 1 if arguments.under == "ncu" else STEPS_PER_BATCH)


if __name__ == "__main__":
    main()
