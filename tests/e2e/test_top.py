"""`gputap top` on fake machines."""

import os
import pty
import signal

from harness import wait_for
from second_reader import read_job

# One kernel, so that a loaded machine leaves no gaps: 1 TB/s, of which a quarter hits in L2.
LOAD = ("kernel time=100s read=1e14 hit=0.25", "touch started", "wait stop", "_exit 0")


def test_a_pipe_gets_plain_lines_with_their_source(make_machine):
    machine = make_machine(gpus=3)
    machine.set("busy", gpu=1)
    machine.set("busy", gpu=2)
    machine.set("no-gpm", gpu=2)
    machine.start(*machine.program(*LOAD))
    machine.wait_file("started")
    top = machine.gputap("top", "-n", "2")
    heading, *lines = top.out.splitlines()
    assert heading.split()[:4] == ["time", "GPU", "DRAM", "read"] and len(lines) == 6
    last = {line.split()[1]: line.split()[2:] for line in lines}
    assert last["0"][2:] == "0 B/s 30% 1.50 TB/s 25% 100% 0% 100% 500 W counters".split()
    assert last["1"] == "- - 0% - - 0% 0% 0% 100 W GPM".split()
    assert last["2"] == "- - - - - - - 0% 100 W NVML".split()
    assert "another tool" in top.err and "\033" not in top.out
    wait_for(lambda: machine.counter_owner() is None, "free counters")


def test_a_terminal_is_redrawn_until_ctrl_c(machine):
    ours, theirs = pty.openpty()
    top = machine.start("gputap", "top", stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    while screen.count(b"counters") < 2:
        screen += os.read(ours, 4096)
    assert screen.count(b"\033[HGPU") >= 2
    top.send_signal(signal.SIGINT)
    top.finish()
    os.close(ours)


def test_it_does_not_disturb_a_recording(machine):
    program = machine.program(*LOAD)
    recording = machine.start("gputap", "-o", "run", "-m", "dram_read_bytes", *program)
    machine.wait_file("started")
    wait_for(machine.counter_owner, "sampling")
    assert machine.gputap("top", "-n", "1").out.split()[-1] == "counters"
    machine.touch("stop")
    recording.finish()
    assert machine.calls().count("cuptiPmSamplingStart 0") == 1
    assert not read_job(machine.dir / "run", "sampler")["gap"]


def test_without_a_gpu_it_says_so(make_machine):
    assert "Remedy" in make_machine(driver=False).gputap("top", status=2).err
