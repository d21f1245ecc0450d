"""Keeps gputap's threads busy at once. CI also runs this file under ThreadSanitizer."""

from harness import BUILD, wait_for
from origin_timelines import frame, stack
from timelines import record

THREADS = 4


def launches(report):
    return sum(row["launches"] for row in report["kernels"])


def test_every_launch_of_many_threads_is_kept(machine):
    steps = [f"threads {THREADS}", "repeat 60", "kernel count=100 time=1us", "copy time=1us"]
    steps += ["sleep 20ms", "end", "end"]
    machine.gputap("-o", "run", *machine.program(*steps))
    report = machine.report("run")
    assert launches(report) == THREADS * 6000
    assert sum(row["launches"] for row in report["copies"]) == THREADS * 60
    assert report["health"]["dropped_launches"] == 0


def test_windows_open_and_close_while_threads_launch(machine):
    windows = 3
    steps = ["graph 0", "kernel name=node count=3 time=5us", "end", "touch ready"]
    steps += [f"threads {THREADS}", "until done", "kernel count=20 time=5us", "replay 0", "sync"]
    steps += ["sleep 2ms", "end", "end"]
    run = machine.start("gputap", "-o", "run", "--paused", *machine.program(*steps))
    pid = machine.wait_file("ready")

    def flushes():
        return sum(call.startswith("cuptiActivityFlushAll") for call in machine.calls(pid))

    for _ in range(windows):
        machine.gputap("start", "run")
        before = flushes()
        wait_for(lambda before=before: flushes() > before, "a flush")
        machine.gputap("stop", "run")
    machine.touch("done")
    run.finish()
    report = machine.report("run")
    assert {row["name"] for row in report["kernels"]} == {"kernel", "node"}


def test_ranges_and_api_calls_of_many_threads_are_kept(machine):
    steps = ["push start", "pop"]  # NVTX's own start-up races when threads begin it together
    steps += [f"threads {THREADS}", "repeat 300", "push step", "kernel count=5 time=1us", "pop"]
    steps += ["sleep 2ms", "end", "end"]
    machine.gputap("-o", "run", "--print-api-trace", *machine.program(*steps))
    assert launches(machine.report("run")) == THREADS * 1500
    assert "step" in machine.gputap("report", "run", "--by", "range").out


def test_stalls_are_switched_and_drained_while_threads_launch_and_unload(machine):
    turns = 3
    kernel = "kernel name=spmv count=20 time=50us source=/src/spmv.cu stalls=wait:100@7"
    steps = ["context", "touch ready", f"threads {THREADS}", "until done", kernel, "sync"]
    steps += ["unload", "sleep 2ms", "end", "end"]
    run = machine.start("gputap", "-o", "run", "--stalls", "--paused", *machine.program(*steps))
    pid = machine.wait_file("ready")
    for turn in range(1, turns + 1):
        for verb, call in [("start", "Enable"), ("stop", "Disable")]:
            machine.gputap(verb, "run")
            name = f"cuptiPCSampling{call}"
            wait_for(lambda name=name, turn=turn: machine.calls(pid).count(name) >= turn, name)
    machine.touch("done")
    run.finish()
    (row,) = machine.report("run")["stalls"]
    assert (row["name"], row["lines"][0]["line"]) == ("spmv", 7)


def assert_same_pages(machine):
    for threads in ("1", "3"):
        machine.gputap("export", "run", "--threads", threads, "-o", f"{threads}.html")
    assert (machine.dir / "1.html").read_text() == (machine.dir / "3.html").read_text()


def test_a_binned_page_of_several_gpus_is_the_same_on_any_number_of_threads(machine):
    machine.run(BUILD / "generate", "run", "40000", "5", "3", "2")
    assert_same_pages(machine)


def test_a_flame_graph_of_several_gpus_is_the_same_on_any_number_of_threads(machine):
    header = ["start_ns", "end_ns", "kind", "stream", "blocks", "name", "gpu", "rank"]
    launches = [[*header, "origin_stack"]]
    for rank in range(3):
        for i in range(3000):
            origin = stack(frame("pu", "train.py", "step", 1 + (i + 100 * rank) % 500))
            launches.append([i * 10000, i * 10000 + 5000, "kernel", 7, 1, "k", rank, rank, origin])
    record(machine, "run", launches)
    assert_same_pages(machine)
