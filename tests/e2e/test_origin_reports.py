"""Reports by origin: of BERT on an H100, of imports, and of Python with the fakes."""

import pytest
from harness import ROOT
from origin_timelines import LINEAR, frame, import_training, stack
from test_origins import PROGRAM, command, line_with
from timelines import record, simulate

BERT = ROOT / "tests/data/origins/bert"
# torch.profiler's self time in microseconds, for the same steps run again.
BERT_OPERATORS = {
    "aten::addmm": 20203,
    "aten::copy_": 19132,
    "aten::_cudnn_attention_forward": 3230,
}


def total(rows, figure="time_ns"):
    return sum(row[figure] for row in rows)


def read_bytes(rows):
    return sum(row["metrics"]["dram_read_bytes"]["total"] or 0 for row in rows)


def by_name(rows):
    return {row["name"]: row for row in rows}


@pytest.mark.parametrize("by", ["line", "operator", "module", "stack"])
def test_the_outermost_rows_add_up_to_all_launches(machine, by):
    report = machine.report(BERT, "--by", by)
    whole = report["kernels"] + report["copies"]
    outermost = [row for row in report[f"by_{by}"] if len(row["path"]) <= 1]
    assert total(outermost) == total(whole)
    assert read_bytes(outermost) == pytest.approx(read_bytes(whole))
    listed = report["by_stack"] if by == "stack" else outermost
    assert sum(total(row["kernels"] + row["copies"]) for row in listed) == total(whole)
    text = machine.gputap("report", BERT, "--by", by, "--top", "0", "-m", "l2_sectors").out
    assert max(map(len, text.split("\n"))) <= 100 and "\\x1e" not in text


def test_operators_take_the_time_that_pytorch_measures(machine):
    rows = by_name(machine.report(BERT, "--by", "operator")["by_operator"])
    for name, time_us in BERT_OPERATORS.items():
        assert rows[name]["time_ns"] == pytest.approx(time_us * 1000, rel=0.05)
    head = rows["aten::addmm"]["inputs"][0]
    assert head["shapes"] == "bfloat16[30522], bfloat16[31744, 768], bfloat16[768, 30522]"


def test_a_line_that_calls_a_whole_model_is_divided_by_its_calls(machine):
    line = machine.report(BERT, "--by", "line")["by_line"][0]
    assert (line["file"], line["line"], line["function"]) == ("apps.py", 116, "bert.<locals>.loss")
    assert 0.6 < line["backward_ns"] / line["time_ns"] < 0.7
    assert total(line["calls"]) == line["time_ns"]
    assert [call["name"] for call in line["calls"][:2]] == [
        "Linear aten::mm, backward",
        "Linear aten::addmm",
    ]


def test_kernel_rows_stay_whole_and_findings_name_their_line(machine):
    report = machine.report(BERT)
    rows = report["kernels"]
    assert len({(row["name"], row["blocks"]) for row in rows}) == len(rows)
    assert all(total(row["origins"], "launches") == row["launches"] for row in rows)
    assert any(len(row["origins"]) > 1 for row in rows)
    casts = next(finding for finding in report["findings"] if finding["kind"] == "cast_kernels")
    assert casts["where"] == "apps.py:116 loss"


def test_what_has_no_line_or_is_inferred_says_so(machine):
    import_training(machine)
    rows = machine.report("run", "--by", "line")["by_line"]
    line = by_name(rows)["net.py:45 Net.forward"]
    kernels = by_name(line["kernels"])
    assert line["inferred_ns"] == kernels["scale"]["time_ns"]
    assert line["backward_ns"] == line["inferred_ns"] + kernels["reduce"]["time_ns"]
    (unseen,) = (row for row in rows if row.get("capture_unseen"))
    assert unseen["file"] is None and [call["line"] for call in unseen["calls"]] == [9]
    text = machine.gputap("report", "run", "--by", "line").out
    assert "(graph, capture not seen)" in text and "backward, inferred" in text


def import_two_lines(machine, stacks):
    """gemm and scale become one kernel with two origins."""
    (header, *rows), samples = simulate()
    blocks = header.index("blocks")
    launches = [[*header, "origin_stack"]]
    for row in rows:
        origin = stacks.get(row[-1], "")
        launches.append([*row[:-1], "both" if origin else row[-1], origin])
        launches[-1][blocks] = 1 if origin else row[blocks]
    record(machine, "run", launches, samples)


def test_a_kernel_has_a_row_for_each_unlike_line(machine):
    lines = {"gemm": 1, "scale": 2}
    import_two_lines(machine, {n: stack(frame("pu", "a.py", "f", i)) for n, i in lines.items()})
    text = machine.gputap("report", "run", "--full").out.split("\n")
    below = [text[i + 2].strip() for i, line in enumerate(text) if line.startswith("both ")]
    assert sorted(below) == ["a.py:1 f", "a.py:2 f"]
    assert [row["name"] for row in machine.report("run")["kernels"]].count("both") == 1


def test_code_that_a_library_generated_is_not_the_users_line(machine):
    generated = frame("pu", "<string>", "launcher", 5)
    script = frame("pu", "<string>", "<module>", 1)
    import_two_lines(machine, {"gemm": stack(*LINEAR, generated), "scale": stack(script)})
    rows = machine.report("run", "--by", "line")["by_line"]
    assert {row["line"] for row in rows} == {45, 1, None}


def test_a_recording_without_origins_says_why(machine):
    machine.gputap("-o", "run", "--origins", "off", *machine.program("kernel name=a"))
    for recording, why in [("run", "--origins off"), (ROOT / "examples/resnet50", "not yet")]:
        (row,) = machine.report(recording, "--by", "line")["by_line"]
        assert not row["has_origin"] and why in row["why_no_origins"]
    assert "has no origins" in machine.gputap("report", "run", "--by", "module").out


def test_a_call_of_several_kernels_is_not_named_as_one_of_them(machine):
    line = frame("pu", "train.py", "step", 7)
    (header, *rows), samples = simulate()
    origins = {"gemm": stack(line, frame("o", "", "aten::mm", 0))}
    launches = [[*row, origins.get(row[-1], stack(line))] for row in rows]
    record(machine, "run", [[*header, "origin_stack"], *launches], samples)
    assert " and more" in machine.gputap("report", "run", "--by", "line").out


def test_an_idle_gap_is_not_blamed_on_another_thread_where_its_own_was_not_sampled(machine):
    machine.gputap("-o", "run", *command("3.12", "steps_after_a_pool"))
    gaps = machine.report("run", "--steps")["steps"][0]["gaps"]
    assert not max(gaps, key=lambda gap: gap["total_ns"]).get("host")


def test_an_idle_gap_tells_where_the_host_was(machine):
    """Another thread that has launched only waits, and has as many samples."""
    machine.gputap("-o", "run", *command("3.12", "steps"))
    report = machine.report("run", "--steps")
    host = max(report["steps"][0]["gaps"], key=lambda gap: gap["total_ns"])["host"]
    line = line_with("# the wait")
    assert (host["file"], host["line"], host["range"]) == (str(PROGRAM), line, "data")
    idle = next(finding for finding in report["findings"] if finding["kind"] == "host_wait")
    assert idle["where"] == f"{PROGRAM.name}:{line} load_batch"
    assert f"waiting at {idle['where']}" in machine.gputap("report", "run", "--steps").out
