"""Operators, backward nodes and shapes, from real PyTorch for the CPU."""

import os
import sys
from pathlib import Path

import pytest
from harness import ROOT, SANITIZED, TIMEOUT_S, forks_with_threads, missing, wait_for
from origin_frames import (
    compile_program,
    launch_origins,
    line_of,
    recorded_origins,
    sanitizer_prefix,
)
from second_reader import read_job

PROGRAM = Path(__file__).with_name("pytorch_program.py")
PYTHON = ROOT / os.environ.get("GPUTAP_PYTORCH", ".deps/pytorch") / "bin" / "python3"

BLAS = """
#include <stdio.h>
int script_kernel(const char *name, int duration_us);
void (*construct)(void);
void sgemm_(char *a, char *b, int *n, int *m, int *k, float *alpha, float *x, int *ldx, float *y,
	int *ldy, float *beta, float *z, int *ldz)
{
	char name[64];
	for (int i = 0; i < *m * *ldz; i++)
		z[i] = *k;
	snprintf(name, sizeof(name), "gemm %d %d %d", *m, *n, *k);
	script_kernel(name, 10);
}
"""


@pytest.fixture
def command(machine):
    if not PYTHON.exists():
        missing("PyTorch is not installed; scripts/setup all does that")
    compile_program(machine, "cc", "blas.c", BLAS, "-shared", "-fPIC", output="libblas.so")
    return lambda case: [*sanitizer_prefix(), PYTHON, PROGRAM, case]


def at(comment):
    return line_of(PROGRAM.read_text(), f"# {comment}")


@pytest.mark.parametrize(
    "case", ["train", pytest.param("train_after_fork", marks=forks_with_threads)]
)
def test_backward_belongs_to_its_forward_line(machine, command, case):
    machine.gputap("-o", "run", *command(case))
    origins = recorded_origins(machine)

    def summary(name):
        o = origins[name]
        return o.marks, o.line.line, o.names("b"), o.names("o")

    assert summary("gemm 2 5 3") == ("", at("linear"), [], ["aten::linear", "aten::addmm"])
    assert summary("gemm 2 7 5") == ("", at("matmul"), [], ["aten::matmul", "aten::mm"])
    assert summary("gemm 5 3 2") == ("b", at("linear"), ["AddmmBackward0"], ["aten::mm"])
    assert summary("gemm 2 5 7") == ("b", at("matmul"), ["MmBackward0"], ["aten::mm"])
    assert origins["gemm 2 5 7"].names("p") == ["<module>", case, "forward"]
    assert not any(frame.detail for frame in origins["gemm 2 7 5"].frames)

    # Python that runs inside a node comes after the forward pass's frames.
    lines = [frame.line for frame in origins["custom backward"].frames if frame.letters == "pu"]
    assert lines[-3:-1] == [at("custom"), at("custom backward")]
    assert origins["custom backward"].names("b") == ["CustomBackward"]
    assert origins["accumulated"].marks == "bi"
    assert at("linear") in [frame.line for frame in origins["accumulated"].frames]


@pytest.mark.parametrize("mode", ["reentrant", "hooks"])
def test_a_checkpoints_recomputation_belongs_to_its_own_module(machine, command, mode):
    machine.gputap("-o", "run", *command("checkpointed"), mode)
    rows = machine.report("run", "--by", "module")["by_module"]
    found = {tuple(row["path"]): row["launches"] for row in rows if row["name"]}
    assert found == {("Sequential",): 4, ("Sequential", "First"): 4}


def test_nodes_of_two_threads_are_told_apart(machine, command):
    machine.gputap("--shapes", "on", "-o", "run", *command("train_on_threads"))
    origins = recorded_origins(machine)
    for name, line in ("gemm 2 3 4", "first thread"), ("gemm 5 6 7", "second thread"):
        assert (origins[name].marks, origins[name].line.line) == ("b", at(line))
    assert origins["gemm 2 3 4"].frames[-1].detail == "float32[2, 4], float32[4, 3]"
    assert origins["odd"].frames[-1][2:] == (
        "test::odd",
        0,
        "bfloat16[1, 2, 3, 1, 2, 3, 1], int64[], bool[0]",
    )


def test_operators_that_nest_too_deeply_are_left_out_and_no_outer_one_stands_in(machine, command):
    machine.gputap("-o", "run", *command("nested"))
    origins = recorded_origins(machine)
    for depth in (3, 23):
        origin = origins[f"depth {depth}"]
        assert (origin.marks, origin.names("o")) == ("", ["Nested"] * depth)
    assert (origins["gemm 2 5 4"].marks, origins["gemm 2 5 4"].names("o")) == ("t", [])
    assert origins["gemm 2 5 4"].line.line == at("innermost")


def test_cuda_may_start_inside_an_operator(machine, command):
    machine.gputap("-o", "run", *command("starts_cuda"))
    origins = recorded_origins(machine)
    for name in ("gemm 2 5 4", "gemm 3 5 4"):
        assert origins[name].line.line == at("starts CUDA")
        assert origins[name].names("o") == ["aten::matmul", "aten::mm"]
    # Shapes are kept without the option while another observer asks for them.
    assert origins["gemm 6 5 4"].frames[-1].detail == "float32[6, 4], float32[4, 5]"
    assert origins["gemm 7 5 4"].frames[-1].detail == ""


def test_pytorch_may_be_loaded_after_cuda(machine, command):
    running = machine.start("gputap", "--shapes", "on", "-o", "run", *command("imported_late"))

    def has_shapes():
        origin = recorded_origins(machine).get("gemm 2 5 4")
        return origin and origin.frames[-1].detail

    wait_for(has_shapes, "an observed operator")
    machine.touch("stop")
    running.finish()


def test_a_capture_outside_a_window_has_operators(machine, command):
    running = machine.start("gputap", "--paused", "-o", "run", *command("captured"))
    wait_for((machine.dir / "captured").exists)
    machine.gputap("start", "run")
    wait_for(lambda: "gemm 2 5 7" in recorded_origins(machine), "a replay")
    machine.touch("stop")
    running.finish()
    origin = recorded_origins(machine)["gemm 2 5 7"]
    assert (origin.marks, origin.line.line) == ("b", at("matmul"))
    assert origin.names("b") + origin.names("o") == ["MmBackward0", "aten::mm"]
    # Observing began inside the first operator.
    assert recorded_origins(machine)["gemm 2 5 3"].names("o")[-1] == "aten::addmm"
    origin = recorded_origins(machine)["gemm 5 3 2"]
    assert (origin.marks, origin.line.line) == ("bi", at("linear"))


def test_a_compiled_function_is_unchanged_and_names_its_sources(machine, command):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(machine.dir / "cache")}
    # Matrix products alone need no C++ compiler, and these keep Inductor from trying one out.
    cache |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
    options = {"env": cache, "timeout": 5 * TIMEOUT_S}
    recorded = machine.gputap("-q", "--shapes", "on", "-o", "run", *command("compiled"), **options)
    assert recorded.out == machine.run(*command("compiled"), **options).out

    origins = recorded_origins(machine)
    forward, backward = origins["gemm 4 16 8"], origins["gemm 8 16 4"]
    assert forward.line.line == backward.line.line == at("compiled")
    assert (forward.marks, backward.marks) == ("", "b")
    assert forward.frames[-1] == ("f", "", "matmul", 0, "aten.mm")
    assert backward.names("b") == ["CompiledFunctionBackward"]
    assert "aten.mm" in backward.frames[-1].detail


MATMUL, MM = ["aten::matmul", "aten::mm"], ["aten::mm"]


def run_suspended(machine, command, case):
    """The marks, line and operators of each kernel's last launch, and the program's output."""
    result = machine.gputap("-q", "-o", "run", *command(case))
    origins = recorded_origins(machine)
    assert origins["gemm 3 5 4"].frames == origins["gemm 1 5 4"].frames
    assert origins["gemm 4 5 4"].frames == origins["gemm 2 5 4"].frames
    seen = {
        name: (o.marks, o.line.line, o.names("b") + o.names("o")) for name, o in origins.items()
    }
    assert seen["gemm 3 5 4"] == ("", at("product"), MATMUL)
    assert seen["gemm 4 5 4"] == ("", at("product"), MM)
    assert seen["direct"][::2] == ("", [])
    return seen, result.out


def test_a_new_operator_on_a_usual_line_brings_the_observer_back(machine, command):
    seen, out = run_suspended(machine, command, "new_operator")
    assert seen["gemm 6 5 4"][:2] == ("i", at("product"))
    assert (seen["gemm 7 5 4"][2], seen["gemm 8 5 4"][2]) == (MATMUL, MM)
    assert out == "True\n"


def test_a_new_line_is_inferred_once_and_the_observer_is_suspended_again(machine, command):
    seen, _ = run_suspended(machine, command, "new_line")
    assert seen["gemm 6 5 4"] == ("i", at("new line"), MATMUL)
    assert seen["gemm 7 5 4"] == ("", at("product"), MATMUL)
    marks = [origin.marks for name, origin in launch_origins(machine) if name == "no operator"]
    assert (marks[0], marks[-1]) == ("i", "")


def test_training_may_begin_while_the_observer_is_suspended(machine, command):
    seen, _ = run_suspended(machine, command, "trains_later")
    assert seen["gemm 6 5 4"] == ("", at("product"), MATMUL)
    assert seen["gemm 6 4 5"] == ("bi", at("product"), ["MmBackward0", *MM])
    assert seen["gemm 2 5 7"] == ("b", at("matmul"), ["MmBackward0", *MM])


def test_a_backward_pass_may_begin_while_the_observer_is_suspended(machine, command):
    seen, _ = run_suspended(machine, command, "trains_earlier")
    assert seen["gemm 7 4 5"][::2] == ("bi", ["MmBackward0", *MM])
    assert seen["gemm 6 4 5"] == ("b", at("product"), ["MmBackward0", *MM])


def test_another_observer_that_starts_later_still_gives_shapes(machine, command):
    run_suspended(machine, command, "profiled_later")
    detail = recorded_origins(machine)["gemm 7 5 4"].frames[-1].detail
    assert detail == "float32[7, 4], float32[4, 5]"


def test_a_capture_brings_the_observer_back(machine, command):
    seen, _ = run_suspended(machine, command, "captures_later")
    assert seen["gemm 6 5 4"] == ("", at("product"), MATMUL)


def test_the_observer_may_go_and_come_while_other_threads_launch(machine, command):
    machine.gputap("-o", "run", *command("resumes_beside_threads"), timeout=5 * TIMEOUT_S)
    wanted = {"gemm 1 5 4": MATMUL, "gemm 2 5 4": ["aten::addmm"]}
    origins = [(name, o) for name, o in launch_origins(machine) if name in wanted]
    assert all(o.names("o") == wanted[name] for name, o in origins if not o.marks)
    assert sum(bool(o.marks) for _, o in origins) < 600 and len(origins) > 20000


def test_a_suspension_may_fall_due_while_a_library_is_being_loaded(machine, command):
    source = "extern void (*construct)(void); __attribute__((constructor)) void f() {construct();}"
    compile_program(machine, "cc", "c.c", source, "-shared", "-fPIC", output="libconstructor.so")
    machine.gputap("-o", "run", *command("launches_while_loading"))
    assert recorded_origins(machine)["new"].names("p")[-2].endswith(".construct")


@pytest.mark.parametrize("state", ["learning", "suspended"])
def test_a_launch_with_the_gil_does_not_wait_for_the_loader(machine, command, state):
    machine.gputap("-o", "run", *command("beside_a_library_walk"), state)
    assert recorded_origins(machine)["with the GIL"].line.line == at("with the GIL")


@pytest.mark.parametrize("reason", ["backward", "boxed", "shapes"])
def test_the_observer_stays_where_it_is_needed(machine, command, reason):
    shapes = "on" if reason == "shapes" else "off"
    program = [*command("stays_observed"), reason]
    assert machine.gputap("-q", "--shapes", shapes, "-o", "run", *program).out == "True\n"
    assert {o.marks for name, o in launch_origins(machine) if name == "gemm 1 5 4"} == {""}


LIBTORCH_HEAD = """
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int script_kernel(const char *name, int duration_us);
int aoti_torch_empty_strided(int64_t dimensions, const int64_t *sizes, const int64_t *strides,
	int type, int device_type, int device, void **tensor);
int aoti_torch_zero_(void *tensor);
static void *tensor;
static pthread_t thread;
static void *make_tensor(void *unused)
{
	aoti_torch_empty_strided(1, &(int64_t){ 1 }, &(int64_t){ 1 }, 6, 0, 0, &tensor);
	return unused;
}
"""


def run_with_libtorch(machine, source, status):
    folder = PYTHON.parents[1] / "lib"
    options = [folder / "libtorch_cpu.so", f"-Wl,-rpath,{folder}", "-pthread", "-rdynamic"]
    program = compile_program(machine, "cc", "main.c", LIBTORCH_HEAD + source, *options)
    machine.gputap("-o", "run", *sanitizer_prefix(), program, status=status)


# The handler is registered before PyTorch makes its list of observers, so it runs after its end.
OPERATOR_AT_EXIT = """
static void last(void)
{
	_exit(aoti_torch_zero_(tensor) ? 1 : 7);
}
int main(void)
{
	atexit(last);
	script_kernel("k", 10);
	pthread_create(&thread, NULL, make_tensor, NULL);
	return pthread_join(thread, NULL);
}
"""


@pytest.mark.usefixtures("command")
def test_a_threads_first_operator_may_come_late_in_the_exit(machine):
    run_with_libtorch(machine, OPERATOR_AT_EXIT, status=7)


# A new thread's first operator new is for its copy of the observers, made under PyTorch's lock.
FORKS_DURING_A_COPY = """
static _Thread_local int armed;
static _Atomic int copying;
void *_Znwm(size_t size)
{
	if (armed && !copying++)
		usleep(300000);
	return malloc(size);
}
static void *work(void *unused)
{
	armed = 1;
	aoti_torch_zero_(tensor);
	return unused;
}
int main(void)
{
	int status;

	make_tensor(NULL);
	script_kernel("k", 10);
	pthread_create(&thread, NULL, work, NULL);
	while (!copying)
		usleep(1000);
	if (fork() == 0) {
		alarm(20);
		_exit(aoti_torch_zero_(tensor));
	}
	return pthread_join(thread, NULL) || wait(&status) < 0 || status != 0;
}
"""


@pytest.mark.skipif(SANITIZED, reason="the sanitizers replace operator new themselves")
@pytest.mark.usefixtures("command")
def test_a_child_forked_while_a_thread_copies_the_observers_can_run_operators(machine):
    run_with_libtorch(machine, FORKS_DURING_A_COPY, status=0)


# The same symbols as libtorch_cpu.so, around an object of another layout.
OTHER_PYTORCH = """
#include <cstdlib>
#include <map>
#include <string>
extern "C" int script_kernel(const char *name, int duration_us);
namespace caffe2 {
const std::map<std::string, std::string> &GetBuildOptions() {
  static std::map<std::string, std::string> options = {
    {"BLAS_INFO", "mkl"}, {"TORCH_VERSION", std::getenv("VERSION")}, {"USE_CUDA", "ON"}};
  return options;
} }
namespace c10 { struct UndefinedTensorImpl { static long _singleton[32]; };
long UndefinedTensorImpl::_singleton[32]; }
namespace at {
enum class RecordScope : unsigned char {};
struct RecordFunctionCallback {};
struct RecordFunction {
  long fields[40] = {0, -1, 0, 0, -1};
  RecordFunction(RecordScope); ~RecordFunction(); void _setAsync();
  const char *name() const; static long currentThreadId();
};
RecordFunction::RecordFunction(RecordScope) {}
RecordFunction::~RecordFunction() {}
void RecordFunction::_setAsync() { fields[3] = 1; }
const char *RecordFunction::name() const { std::abort(); }
long RecordFunction::currentThreadId() { std::abort(); }
long addGlobalCallback(RecordFunctionCallback) { std::abort(); }
void removeCallback(unsigned long) { std::abort(); }
namespace sequence_number { long peek() { std::abort(); } }
namespace _ops {
struct sum_dim_IntList { static void call(); };
struct add__Tensor { static void call(); };
void add__Tensor::call() { script_kernel("add", 10); }
void sum_dim_IntList::call() { script_kernel("sum", 10); add__Tensor::call(); }
} }
namespace torch { namespace autograd { namespace generated {
struct AddBackward0 { static void apply(); };
void AddBackward0::apply() { at::_ops::sum_dim_IntList::call(); }
} } }
extern "C" void backward() { torch::autograd::generated::AddBackward0::apply(); }
"""


@pytest.mark.parametrize(
    "version, abi, reason",
    [
        ("3.1.0", 1, "PyTorch 3.1.0 is not among 2.1 to 2."),
        ("1.13.1", 0, "PyTorch 1.13.1 is not among 2.1 to 2."),
        ("2.5.0", 1, "this build of PyTorch 2.5.0 has an unknown layout"),
    ],
)
def test_an_unknown_pytorch_is_named_from_native_stacks(machine, version, abi, reason):
    options = ["-shared", "-fPIC", f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
    library = compile_program(
        machine, "c++", "torch.cc", OTHER_PYTORCH, *options, output="libtorch_cpu.so"
    )
    source = "void backward(void); int main(void) { backward(); backward(); }"
    program = compile_program(machine, "cc", "main.c", source, library)
    machine.gputap("-o", "run", *sanitizer_prefix(), program, env={"VERSION": version})

    (note,) = read_job(machine.dir / "run", "agent")["notice"]
    assert note["text"].startswith(reason)
    origin = recorded_origins(machine)["add"]
    assert origin.marks == "b"
    assert origin.names("b") + origin.names("o") == ["AddBackward0", "aten::sum", "aten::add_"]


# As PyTorch 2.11 runs a Triton kernel, which needs a GPU.
GENERATED = """
def call(kernel):
    # Topologically Sorted Source Nodes: [gelu, sum_1], Original ATen: [aten.gelu, aten.sum]
    stream0 = 0
    kernel.run(b"triton", stream=stream0)
"""
CALLER = """
import ctypes, runpy, sys, types
cuda = ctypes.CDLL("libcuda.so.1")
exec("def launcher(name, stream): cuda.script_kernel(name, 10)")
runpy.run_path(sys.argv[1])["call"](types.SimpleNamespace(run=launcher))  # caller
"""


def test_generated_code_is_not_the_users(machine):
    generated = machine.dir / "2z" / "c2zp7orhwpz3scfqzlalgmimoybv432mtzyckgrtkqgpiz6e2us3.py"
    generated.parent.mkdir()
    generated.write_text(GENERATED)
    (machine.dir / "caller.py").write_text(CALLER)
    machine.gputap("-o", "run", *sanitizer_prefix(), sys.executable, "caller.py", generated)
    origin = recorded_origins(machine)["triton"]
    assert origin.line[2:4] == ("<module>", line_of(CALLER, "# caller"))
    assert origin.frames[-1] == ("f", "", "gelu, sum_1", 0, "aten.gelu, aten.sum")
