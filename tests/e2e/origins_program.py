"""origins_program.py CASE: launches through the fake libcuda, on any Python from 3.9.

Each launch has a name of its own, and expected.json has the stack that Python itself gives for it.
"""

import asyncio
import ctypes
import gc
import json
import os
import random
import sys
import threading
import time

cuda = ctypes.CDLL("libcuda.so.1")
expected = {}


def launch(name):
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        file = os.fsencode(code.co_filename).decode(errors="replace")
        frames.insert(0, [file, getattr(code, "co_qualname", code.co_name), frame.f_lineno])
        frame = frame.f_back
    expected[name] = frames
    assert cuda.script_kernel(name.encode(), 10) == 0


class Module:
    def __call__(self, name):
        return self.forward(name)


class Mixin:
    pass


class Linear(Module):
    def forward(self, name):
        launch(name)


class Wide(Mixin, Linear):
    def forward(self, name):  # super() puts self into a cell on some versions
        return (lambda: self) and super().forward(name)


class Net(Module):
    def forward(self, name):
        for layer in (Linear(), Wide()):
            layer(f"{name} {type(layer).__name__}")


class Function:
    def forward(self):
        launch("no module")


class Initializer:
    def __init__(self, name):
        launch(name)


def recurse(depth, name):
    return recurse(depth - 1, name) if depth else launch(name)


def generate(name):
    for i in range(2):
        yield launch(f"{name} {i}")


async def task():
    await asyncio.sleep(0)
    launch("coroutine")


def run_source(source, file):
    exec(compile(source, file, "exec"), {"launch": launch})


def frames():
    launch("plain")
    Net()("module")
    Function().forward()
    for i in range(100):  # often enough to be specialized
        Initializer(f"init {i}")
    list(x for x in generate("generator"))
    sorted([0], key=lambda _: launch("callback"))
    asyncio.run(task())
    recurse(150, "deep")
    recurse(900, "too deep")
    threads = [threading.Thread(target=recurse, args=(i, f"thread {i}")) for i in range(40)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i in range(200):  # each code object is likely to get the address of the last
        run_source("\n" * i + f"launch('freed line {i:03}')", "<cell>")
        run_source(f"launch('freed file {i:03}')", f"<cell {i:03}>")
    run_source("x = 1\n" * 3000 + "\n" * 70000 + "launch(\n'long'\n)", "long.py")
    for i, file in enumerate(["é.py", "模型.py", "🙂.py", "a b\n\"'.py", "\udcff.py", ""]):
        run_source(f"def größe(): launch('file {i}')\ngröße()", file)
    run_source("launch('separators')", "a\x1fb\x1ec.py")
    run_source("launch('library')", "/env/lib/site-packages/torch/linear.py")


def classes():
    """All launches have the same frames at the same instructions, and only a class differs."""
    for i in range(50):  # each class is likely to get the address of an earlier one
        layer = type(f"Made{i}", (Linear,), {})()
        for name in (f"Made{i}", f"Made{i}", f"Renamed{i}"):
            if type(layer).__name__ != name:
                type(layer).__name__ = name
            layer(f"{name} {len(expected)}")
        del layer
        gc.collect()


def graph():
    launch("first")
    cuda.script_begin_capture()
    Net()("node")
    cuda.script_end_capture()
    open("captured", "w").close()
    while not os.path.exists("replay"):
        time.sleep(0.01)
    for _ in range(3):
        cuda.script_replay()  # the replay


def fork():
    """One child starts CUDA itself, and one inherits it and cannot use it."""
    for name in ("child", "heir"):
        pid = os.fork()
        if pid == 0 and name == "heir":
            sys.exit(cuda.script_kernel(b"refused", 1) == 0)
        if pid == 0:
            launch(name)
            finish(name)
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        launch(f"parent after {name}")


def fork_beside_a_library_walk():
    """Like threadpoolctl, a thread needs the GIL while it holds the loader's list of libraries."""

    @ctypes.CFUNCTYPE(ctypes.c_int)
    def visit():
        inside.set()
        done.wait()
        return 1

    inside, done = threading.Event(), threading.Event()
    launch("before")
    threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
    inside.wait()
    time.sleep(0.5)  # the agent's thread comes to wait for that list
    if os.fork() == 0:
        os._exit(0)
    done.set()
    assert os.wait()[1] == 0
    launch("after")


def load_batch():
    time.sleep(0.05)  # the wait


def churn(stop):
    launch("churn")
    while not stop.is_set():
        run_source("def f(n): return n and f(n - 1)\nf(30)", "<churn>")


def waits():
    stop = threading.Event()
    thread = threading.Thread(target=churn, args=(stop,))
    thread.start()
    for i in range(20):
        launch(f"step {i}")
        cuda.script_push(b"data")
        load_batch()
        cuda.script_pop()
    stop.set()
    thread.join()


def launches_only():
    for _ in range(150):
        for _ in range(200):
            cuda.script_kernel(b"brief", 1)  # the brief launch
        time.sleep(0.003)  # the brief pause


def steps():
    stop = threading.Event()
    thread = threading.Thread(target=lambda: (launch("parked"), stop.wait()))
    thread.start()
    for _ in range(12):
        launch("forward")
        launch("update")
        cuda.script_push(b"data")
        load_batch()
        cuda.script_pop()
    stop.set()
    thread.join()


def steps_after_a_pool():
    """Threads that only wait have taken all of the sampler's places."""
    stop, launched = threading.Event(), threading.Barrier(17)
    for _ in range(16):
        threading.Thread(target=lambda: (launch("parked"), launched.wait(), stop.wait())).start()
    launched.wait()
    steps()
    stop.set()


def daemons():
    def spin():
        while True:
            cuda.script_kernel(b"daemon", 1)

    launch("first")
    for _ in range(3):
        threading.Thread(target=spin, daemon=True).start()
    time.sleep(0.05)


def wanders():
    """Like a long compilation, it is in a new deep stack at every sample."""

    def descend(depth):
        if not depth:
            time.sleep(0.005)
        elif random.random() < 0.5:
            descend(depth - 1)
        else:
            descend(depth - 1)

    random.seed(1)
    launch("before")
    for _ in range(2000):
        descend(190)
    launch("after")


def finish(name):
    cuda.fake_synchronize(0)
    with open(f"{name}.json", "w") as file:
        json.dump(expected, file)


globals()[sys.argv[1]]()
finish("expected")
