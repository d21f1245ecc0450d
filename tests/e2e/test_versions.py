"""Recordings of every released format version keep opening, whole. Never replace one of these."""

import json

import pytest
from harness import ROOT

RECORDINGS = sorted((ROOT / "tests" / "recordings").iterdir())


def measured(report):
    """What the recording itself says, and no better method may change."""
    rows = report["kernels"] + report["copies"]
    collectives = (report["communication"] or {}).get("collectives", [])
    return {
        "complete": report["health"]["complete"],
        "processes": [[p["rank"], p["pid"], p["exit_status"]] for p in report["processes"]],
        "rows": sorted([row["name"], row["launches"], row["time_ns"]] for row in rows),
        "totals": {name: total["total"] for name, total in report["totals"].items()},
        "collectives": sorted([c["operation"], c["calls"], c["bytes"]] for c in collectives),
    }


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_an_earlier_recording_gives_its_report(machine, recording):
    expected = json.loads((recording / "expected.json").read_text())
    assert measured(machine.report(recording)) == expected
