"""pytorch_program.py CASE: real PyTorch on the CPU, whose matrix products launch fake kernels.

A product of M x K and K x N launches "gemm M N K". Tests find a line by the comment on it.
"""

import ctypes
import os
import sys
import threading
import time

blas = ctypes.CDLL(os.path.abspath("libblas.so"), ctypes.RTLD_GLOBAL)
cuda = ctypes.CDLL("libcuda.so.1")
if sys.argv[1] == "imported_late":
    cuda.script_kernel(b"early", 10)

import torch  # noqa: E402


def launch(name):
    assert cuda.script_kernel(name.encode(), 10) == 0


def leaf(*shape):
    return torch.ones(*shape, requires_grad=True)


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        launch("custom forward")  # custom forward
        return x * 2

    @staticmethod
    def backward(_, gradient):
        launch("custom backward")  # custom backward
        return gradient * 2


def forward():
    weight = leaf(5, 3)
    weight.register_post_accumulate_grad_hook(lambda _: launch("accumulated"))
    x = torch.nn.functional.linear(torch.ones(2, 3), weight, leaf(5))  # linear
    x = Custom.apply(x)  # custom
    return (x @ leaf(5, 7)).sum()  # matmul


def train_on_threads():
    """Both forward threads number their nodes from 0, and a third runs them."""
    launch("start")
    losses = []
    for work in (
        lambda: losses.append((leaf(2, 3) @ torch.ones(3, 4)).sum()),  # first thread
        lambda: losses.append((leaf(5, 6) @ torch.ones(6, 7)).sum()),  # second thread
        lambda: sum(losses).backward(),
    ):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    odd_inputs()


class Nested(torch.autograd.Function):
    @staticmethod
    def forward(_, x, depth):
        y = Nested.apply(x, depth + 1) if depth < 30 else x @ torch.ones(4, 5)  # innermost
        launch(f"depth {depth}")
        return y


def nested():
    launch("start")
    Nested.apply(torch.ones(2, 4), 1)


def starts_cuda():
    for size in (2, 3):
        torch.ones(size, 4) @ torch.ones(4, 5)  # starts CUDA
    # Like emit_nvtx(record_shapes=True), which needs a GPU, this observer asks for inputs.
    with torch.autograd.profiler_legacy.profile(record_shapes=True):
        torch.ones(6, 4) @ torch.ones(4, 5)
    torch.ones(7, 4) @ torch.ones(4, 5)


def imported_late():
    while not os.path.exists("stop"):
        torch.ones(2, 4) @ torch.ones(4, 5)
        time.sleep(0.01)


def odd_inputs():
    @torch.library.impl(library := torch.library.Library("test", "DEF"), "odd", "CPU")
    def odd(*_):
        launch("odd")

    library.define("odd(Tensor a, Tensor? b, int c, Tensor d, Tensor e) -> ()")
    wide = torch.ones(1, 2, 3, 1, 2, 3, 1, dtype=torch.bfloat16)
    torch.ops.test.odd(wide, None, 3, torch.tensor(1), torch.ones(0, dtype=torch.bool))


class First(torch.nn.Module):
    def forward(self, x):
        return x @ leaf(3, 4)


class Last(torch.nn.Module):
    def forward(self, x):
        return x.relu()


def checkpointed():
    from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

    launch("start")
    model = torch.nn.Sequential(First(), Last())
    # Stopping early throws a C++ exception, which a preloaded ASan cannot.
    with set_checkpoint_early_stop(False):
        checkpoint(model, leaf(2, 3), use_reentrant=sys.argv[2] == "reentrant").sum().backward()


def captured():
    launch("start")
    cuda.script_begin_capture()
    forward().backward()
    cuda.script_end_capture()
    open("captured", "w").close()
    while not os.path.exists("stop"):
        cuda.script_replay()
        time.sleep(0.01)


def compiled():
    """Prints what must not change: the result, and the number of compilations."""
    launch("start")
    weight = leaf(8, 16)
    step = torch.compile(lambda x: x @ weight)  # compiled
    for _ in range(3):
        y = step(torch.ones(4, 8))
        y.backward(torch.ones(4, 16))
    print(y.sum(), weight.grad.sum(), torch._dynamo.utils.counters["frames"]["total"])


def is_observed():
    libtorch = ctypes.CDLL("libtorch_cpu.so")
    libtorch._ZN2at18hasGlobalCallbacksEv.restype = ctypes.c_bool
    return libtorch._ZN2at18hasGlobalCallbacksEv()


def product(rows, function=torch.matmul, make=torch.ones):
    return function(make(rows, 4), torch.ones(4, 5))  # product


def addmm(x, y):
    return torch.addmm(torch.ones(5), x, y)


def directly(*_):
    launch("direct")


def at_usual_places(*others):
    """Launches in three ways until the observer is gone, once more, and then each of `others`.

    Products have one Python stack. Those with 1 and 2 rows are observed, and with 3 and 4 not.
    """

    def calls():
        while is_observed():
            yield from ((1, torch.matmul), (1, directly), (2, torch.mm)) * 100
            time.sleep(0.001)
        yield from ((3, torch.matmul), (3, directly), (4, torch.mm), *others)

    launch("start")
    return [product(*call) for call in calls()][-1]


def new_operator():
    at_usual_places((6, torch.ops.aten.mm), (7, torch.ops.aten.matmul), (8, torch.mm))
    print(is_observed())


def new_line():
    at_usual_places()
    torch.ones(6, 4) @ torch.ones(4, 5)  # new line
    product(7)
    for _ in range(300):
        launch("no operator")
    at_usual_places()


def trains_later():
    at_usual_places((6, torch.matmul, leaf)).sum().backward()
    forward().backward()


def trains_earlier():
    launch("start")
    loss = product(6, make=leaf).sum() + (leaf(7, 4) @ torch.ones(4, 5)).sum()  # earlier
    at_usual_places()
    loss.backward()


def profiled_later():
    def profiled(rows, columns):
        if rows == 6:
            profile.__enter__()
        return torch.ones(rows, columns)

    profile = torch.autograd.profiler_legacy.profile(record_shapes=True)
    at_usual_places((6, torch.mm, profiled), (7, torch.mm))
    profile.__exit__(None, None, None)


def captures_later():
    at_usual_places()
    cuda.script_begin_capture()
    launch("first node")
    product(6)
    cuda.script_end_capture()
    cuda.script_replay()


def resumes_beside_threads():
    """Threads launch at their own usual places while the observer goes and comes back."""

    def work(rows, function):
        while not stop.is_set():
            product(rows, function)

    stop = threading.Event()
    threads = [threading.Thread(target=work, args=call) for call in ((1, torch.matmul), (2, addmm))]
    launch("start")
    for thread in threads:
        thread.start()
    for file in ("<first>", "<second>"):
        while is_observed():
            time.sleep(0.01)
        exec(compile("launch('new')", file, "exec"))
    stop.set()
    for thread in threads:
        thread.join()


def launches_while_loading():
    """A library's constructor, which holds the loader's lock, launches often and then elsewhere."""

    @ctypes.CFUNCTYPE(None)
    def construct():
        for _ in range(12000):
            launch("usual")
        time.sleep(0.5)
        launch("new")

    launch("start")
    product(1)
    ctypes.c_void_p.in_dll(blas, "construct").value = ctypes.cast(construct, ctypes.c_void_p).value
    ctypes.CDLL(os.path.abspath("libconstructor.so"))


def beside_a_library_walk():
    """Like threadpoolctl, a thread needs the GIL while it holds the loader's list of libraries."""

    @ctypes.CFUNCTYPE(ctypes.c_int)
    def visit():
        inside.set()
        done.wait()
        return 1

    inside, done = threading.Event(), threading.Event()
    with_gil = ctypes.PyDLL("libcuda.so.1").script_kernel
    walker = threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None))
    if sys.argv[2] == "suspended":
        at_usual_places()
    for _ in range(2000 if sys.argv[2] == "learning" else 0):
        launch("usual")
    walker.start()
    inside.wait()
    with_gil(b"with the GIL", 10)  # with the GIL
    done.set()
    walker.join()


def stays_observed():
    """It has more launches at usual places than it takes to suspend the observer."""
    launch("start")
    if sys.argv[2] == "backward":
        forward().backward()
    for i in range(12000):
        product(1, torch.ops.aten.mm if sys.argv[2] == "boxed" and i % 2 else torch.mm)
    time.sleep(0.5)
    print(is_observed())


def train():
    launch("start")
    forward().backward()


def train_after_fork():
    launch("start")
    if os.fork() == 0:
        (leaf(3) * 2).sum().backward()
        os._exit(0)
    assert os.wait()[1] == 0
    forward().backward()


globals()[sys.argv[1]]()
