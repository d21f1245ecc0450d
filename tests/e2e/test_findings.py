"""Findings and overlap effects: their values, and that terminal, JSON and page show the same."""

import json
import re

import pytest
from harness import ROOT
from timelines import EPOCH_NS, LAUNCH_COLUMNS, record, rivals, simulate, training, with_column

MS = 1_000_000
ALL_SECTIONS = ("--overlap", "--steps")


def report(machine, name, *options):
    return json.loads(machine.gputap("report", name, "--json", *options).out)


def findings(machine, name, *options):
    return {f["kind"]: f for f in report(machine, name, *ALL_SECTIONS, *options)["findings"]}


def page_data(machine, name):
    page = machine.gputap("export", name, "--format", "html", "-o", "-").out
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def import_launches(machine, name, launches):
    """A launch is (start, end, stream, name)."""
    rows = ([EPOCH_NS + a, EPOCH_NS + b, "kernel", s, 132, "", k] for a, b, s, k in launches)
    return record(machine, name, [LAUNCH_COLUMNS, *rows])


def resnet(_machine):
    return ROOT / "examples/resnet50"


def slowed(machine):
    return record(machine, "slowed", *rivals())


def straggling(machine):
    return record(machine, "straggling", training(ranks=2, slow_rank=1))


def shared(machine):
    launches, samples = rivals()
    return record(machine, "shared", launches, with_column(samples, "state", "shared"))


def lossy(machine):
    machine.set("untimed-every", 10)
    machine.gputap("-o", "lossy", *machine.program("kernel name=k count=100"))
    return "lossy"


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (resnet, "far_below_peak"),
        (slowed, "overlap_slowdown"),
        (straggling, "straggler"),
        (shared, "shared_gpu"),
        (lossy, "missing_data"),
    ],
)
def test_terminal_json_and_page_agree(machine, make, kind):
    name = make(machine)
    whole, page = report(machine, name, *ALL_SECTIONS), page_data(machine, name)
    text = " ".join(machine.gputap("report", name, "--top", "0", *ALL_SECTIONS).out.split())
    assert kind in [f["kind"] for f in whole["findings"]]
    assert all(f"{f['title']} {f['text']}" in text for f in whole["findings"])
    assert all(f"{line['label']} {line['text']}" in text for line in whole["headline"])
    for shown, finding in zip(page["findings"], whole["findings"], strict=True):
        row, kernel = shown.pop("row"), finding["evidence"].pop("kernel")
        assert kernel in (finding["evidence"].pop("kernels") or [None])
        assert shown == finding
        assert (row < 0) == (kernel is None)
        if kernel:
            assert page["rows"][row]["name"] == kernel["short_name"]
            assert page["rows"][row]["blocks"] == kernel["blocks"]
    effects = sorted(row["effect"]["text"] for row in whole["overlap"] if row["effect"])
    assert effects == sorted(b["effect"]["text"] for b in page["overlap"]["besides"] if b["effect"])
    assert all(f"=> {effect}" in text for effect in effects)


def test_a_slowdown_is_a_finding_unless_it_may_be_chance(machine):
    found = findings(machine, slowed(machine))["overlap_slowdown"]
    assert found["text"] == (
        "hog makes victim 1.8 times slower, and its L2 hit rate falls from 90% to 40%."
    )
    assert found["evidence"]["kernel"]["name"] == "victim"
    few = report(machine, record(machine, "few", *rivals(steps=4)), "--overlap")
    (effect,) = [r["effect"] for r in few["overlap"] if r["name"] == "victim" and r["beside"]]
    assert (effect["kind"], effect["may_be_chance"]) == ("slower", True)
    assert effect["slowdown"] == pytest.approx(1.8)
    assert "overlap_slowdown" not in [f["kind"] for f in few["findings"]]


@pytest.mark.parametrize(("beside_ns", "kind"), [(MS, "not_slower"), (MS // 2, "other_work")])
def test_launches_that_are_no_longer_beside_others(machine, beside_ns, kind):
    launches = []
    for now in range(0, 100 * MS, 10 * MS):
        launches += [(now, now + MS, 1, "k"), (now + 2 * MS, now + 6 * MS, 2, "other")]
        launches.append((now + 3 * MS, now + 3 * MS + beside_ns, 1, "k"))
    rows = report(machine, import_launches(machine, "run", launches), "--overlap")["overlap"]
    assert [r["effect"] and r["effect"]["kind"] for r in rows if r["name"] == "k"] == [None, kind]


def diagnosis(machine, name, *options):
    """The report on a real recording, and its savings. The screen must have each of them."""
    path = ROOT / "tests/data" / name
    whole, screen = report(machine, path, *options), machine.gputap("report", path, *options).out
    assert len(screen.splitlines()) <= 32 and max(map(len, screen.splitlines())) <= 100
    assert "Health    complete" in screen and "GPU busy" not in screen
    saved = [f for f in whole["findings"] if f["role"] == "saving"]
    assert all(f["title"] in screen and f["remedy"] in screen for f in saved)
    return whole, saved


def test_a_real_trainers_planted_problems_are_named_in_order(machine):
    """Its products take 3.71 TFLOP a step, by their shapes."""
    whole, saved = diagnosis(machine, "h100/trainer")
    assert [(f["kind"], round(f["saving_ns"] / MS)) for f in saved] == [
        ("pageable_copy", 14),
        ("host_wait", 11),
        ("host_wait", 10),
        ("no_tensor_cores", 8),
        ("copy_kernels", 4),
    ]
    assert whole["headline"][1]["text"] == "GPU computes 36%, copies 25%, idle 39%"
    figures = whole["efficiency"]
    assert figures["flops_per_s"] * figures["time_ns"] / 1e9 == pytest.approx(3.71e12, rel=0.05)


def test_a_real_trainers_problems_are_named_at_their_lines(machine):
    _, saved = diagnosis(machine, ROOT / "examples/training")
    assert [(f["kind"], f["where"]) for f in saved] == [
        ("host_wait", "train.py:30 step"),
        ("pageable_copy", "train.py:31 step"),
        ("no_tensor_cores", "train.py:25 Net.forward"),
        ("host_wait", "train.py:31 step"),
        ("copy_kernels", "train.py:17 Block.forward"),
    ]


def test_real_kernels_bad_accesses_are_named_and_their_stalls_are_nsight_computes(machine):
    whole = report(machine, ROOT / "tests/data/h200/access")
    assert [(f["kind"], f["evidence"]["kernel"]["short_name"]) for f in whole["findings"]] == [
        ("uncoalesced_stores", "write_strided"),
        ("bank_conflicts", "tile<0>"),
        ("uncoalesced_loads", "read_strided"),
    ]
    tops = {row["short_name"]: row["reasons"][0] for row in whole["stalls"]}
    assert {(name, top["reason"]): top["share"] for name, top in tops.items()} == pytest.approx(
        {
            ("copy_coalesced", "long_scoreboard"): 0.893,
            ("read_strided", "long_scoreboard"): 0.967,
            ("write_strided", "long_scoreboard"): 0.685,
            ("tile<0>", "mio_throttle"): 0.421,
            ("tile<1>", "long_scoreboard"): 0.660,
        },
        abs=0.02,
    )


def test_real_page_faults_promise_their_kernels_whole_time(machine):
    whole, saved = diagnosis(machine, "h200/managed")
    (faults,) = (f for f in saved if f["kind"] == "page_faults")
    assert faults["saving_ns"] == pytest.approx(whole["kernels"][0]["time_ns"], rel=0.02)


def test_real_ranks_on_one_gpu_are_told_so(machine):
    _, saved = diagnosis(machine, "h100/fsdp")
    assert saved[0]["kind"] == "exposed_communication"
    assert saved[0]["remedy"] == "a GPU for each rank"


def test_real_training_at_the_power_limit_has_the_flops_of_its_shapes(machine):
    whole, saved = diagnosis(machine, "h100/gpt", "--window", "1")
    assert saved[0]["kind"] == "power_limit"
    assert whole["efficiency"]["flops_per_s"] == pytest.approx(355e12, rel=0.05)


def test_a_real_odd_vocabulary_is_named_at_its_line(machine):
    _, saved = diagnosis(machine, "origins/bert")
    assert (saved[0]["kind"], saved[0]["where"]) == ("unaligned_gemm", "apps.py:116 loss")


def test_real_decoding_has_small_kernels_and_no_idle_time_of_its_own(machine):
    found = report(machine, ROOT / "tests/data/h100/decode")["findings"]
    assert [f["kind"] for f in found if f["role"] == "saving"] == ["small_kernels"]


def test_a_column_without_text_gives_its_room_to_the_titles(machine):
    screen = machine.gputap("report", resnet(machine)).out
    assert "Where" not in screen
    assert "_channels_last_kernel at 23% of peak bandwidth  torch.compile\n" in screen


def test_the_guides_fix_saves_no_more_than_was_promised(machine):
    before, after = (report(machine, ROOT / "examples/transpose" / n) for n in ("before", "after"))
    (finding,) = before["findings"]
    assert (finding["kind"], finding["where"]) == ("far_below_peak", "transpose.cu:66 main")
    saved_ns = before["efficiency"]["time_ns"] - after["efficiency"]["time_ns"]
    assert 0.8 * finding["saving_ns"] < saved_ns <= finding["saving_ns"]
    assert [f["kind"] for f in after["findings"]] == ["near_limit"]


@pytest.mark.parametrize(
    "options",
    ["--full", "--top 3", "--kernels a", "--overlap", "--variants", "--steps", "-m ipc"]
    + ["--by kernel"],
)
def test_an_option_for_a_table_gives_the_full_report(machine, options):
    def has_table(*options):
        path = ROOT / "examples/transpose/before"
        return "65,536 blocks" in machine.gputap("report", path, *options).out

    assert has_table(*options.split()) and not has_table("--to", "1s")


def test_lost_launches_have_the_reports_count(machine):
    name = lossy(machine)
    assert page_data(machine, name)["health"]["lost"] == "10"
    assert "lack 10 launches" in findings(machine, name)["missing_data"]["text"]


def test_launches_that_a_filter_leaves_out_are_not_missing(machine):
    assert "missing_data" not in findings(machine, slowed(machine), "--kernels", "nothing")


def test_a_long_name_is_cut_between_characters(machine):
    name = import_launches(machine, "run", [(0, MS, 1, "\u00e9" * 70)])
    assert findings(machine, name)["top_kernel"]["text"].startswith("\u00e9" * 28 + "... takes")


def test_a_run_too_short_for_its_samples_names_an_interval_that_fits(machine):
    kernels = [("a", 300_000, 3e8), ("b", 250_000, 1e8), ("c", 180_000, 2e8), ("d", 400_000, 5e7)]
    for name, steps, interval_ns in ("short", 1, 10**6), ("fine", 1, 20_000), ("long", 80, 10**6):
        record(machine, name, *simulate(kernels, steps, interval_ns=interval_ns))
    assert "--interval 150us" in findings(machine, "short")["few_samples"]["text"]
    assert "few_samples" not in {*findings(machine, "fine"), *findings(machine, "long")}
