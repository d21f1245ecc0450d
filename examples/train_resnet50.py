"""Trains ResNet-50 on random images in bf16, and prints the step times and the last loss as JSON.

It knows nothing of gputap. With --ranges it marks the parts of a step with NVTX.
"""

import argparse
import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import Any

import torch
import torchvision

STEPS_PER_TIMING = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--deterministic", action="store_true")
    parser.add_argument("--ranges", action="store_true")
    parser.add_argument("--emit-nvtx", action="store_true", help="a range for every operator")
    return parser.parse_args()


def make_step(batch: int, ranges: bool) -> Callable[[], Any]:
    model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.randn(batch, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (batch,), device="cuda")
    part = torch.cuda.nvtx.range if ranges else contextlib.nullcontext

    def step() -> Any:
        with part("forward"), torch.autocast("cuda", dtype=torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        with part("backward"):
            loss.backward()
        with part("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
        return loss

    return step


def main() -> None:
    arguments = parse_arguments()
    if arguments.deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    step = make_step(arguments.batch, arguments.ranges)
    timings = []
    loss = step().item()
    with torch.autograd.profiler.emit_nvtx(enabled=arguments.emit_nvtx):
        for _ in range(arguments.steps // STEPS_PER_TIMING):
            began = time.time()
            for _ in range(STEPS_PER_TIMING):
                last = step()
            loss = last.item()
            timings.append({"at": began, "ms": (time.time() - began) / STEPS_PER_TIMING * 1e3})
    print(json.dumps({"loss": loss, "ended": time.time(), "steps": timings}))


if __name__ == "__main__":
    main()
