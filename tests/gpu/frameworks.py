"""The Python programs of the GPU tests, chosen by the first argument. None knows of gputap."""

import json
import os
import sys
import time
from pathlib import Path


def jax_training(profile=None):
    import jax
    import jax.numpy as jnp

    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return jnp.mean(x * x)

    @jax.jit
    def step(weights, x):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, x))]

    weights = [jnp.full((2048, 2048), 1e-3, jnp.bfloat16) for _ in range(4)]
    x = jnp.ones((8192, 2048), jnp.bfloat16)

    def train():
        for _ in range(300):
            result = step(weights, x)
        jax.block_until_ready(result)

    train()
    if profile:
        with jax.profiler.trace(profile):
            train()
        train()
    print("done")


def torch_profiler(when):
    import torch

    def multiply(seconds):
        x = torch.ones(2048, 2048, device="cuda")
        end = time.time() + seconds
        while time.time() < end:
            (x @ x).sum().item()

    if when == "later":
        multiply(1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        multiply(0.5)
    multiply(0.5)
    kernels = sum(event.device_type.name == "CUDA" for event in profile.events())
    print(json.dumps({"own_kernels": kernels}))


def decode(stop):
    """Replays a captured step, as an inference server does, until the file `stop` exists."""
    import torch

    layers = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(8))).half().cuda()
    token = torch.ones(1, 4096, device="cuda").half()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = layers(token).argmax().item()
        with torch.cuda.graph(graph):
            chosen = layers(token).argmax()
    print("ready", flush=True)
    while not Path(stop).exists():
        graph.replay()
        assert chosen.item() == expected


def join_nccl():
    """Two ranks on one GPU: each claims to be another host, and they talk over loopback."""
    rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    import torch.distributed as dist

    meeting = Path("rendezvous").absolute().as_uri()
    dist.init_process_group("nccl", init_method=meeting, rank=rank, world_size=2)
    return dist, rank


def nccl(slow_rank):
    dist, rank = join_nccl()
    import torch

    x = torch.ones(1 << 20, device="cuda")
    work = torch.ones(4096, 4096, device="cuda")
    for _ in range(20):
        for _ in range(10 if rank == int(slow_rank) else 1):
            work @ work
        dist.all_reduce(x)
        dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
    assert x[0].item() == 2**20
    dist.destroy_process_group()


def pipeline(stop):
    """Until `stop` exists, rank 0 nearly always has a receive that waits for its next send."""
    dist, rank = join_nccl()
    import torch

    forward, backward = dist.new_group(), dist.new_group()
    go, reply = torch.ones(1, device="cuda"), torch.ones(1, device="cuda")
    if rank == 0:
        # A pair connects at its first call, on the host, so this round posts nothing ahead.
        dist.send(go, 1, forward)
        dist.recv(reply, 1, backward)
        print("ready", flush=True)
    while go.item():
        if rank == 0:
            go.fill_(not Path(stop).exists())
            posted = dist.irecv(reply, 1, backward)
            time.sleep(0.3)
            dist.send(go, 1, forward)
            posted.wait()
        else:
            dist.recv(go, 0, forward)
            dist.send(go, 0, backward)
    dist.destroy_process_group()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
