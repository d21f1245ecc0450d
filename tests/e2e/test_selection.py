"""--from, --to and --kernels choose launches, and leave their figures alone."""

import csv

import pytest

from harness import ROOT
from timelines import record, simulate

LAUNCHES, SAMPLES = simulate()


def launches(machine, *options):
    machine.gputap("export", "run", "--format", "launches", "-o", "out", *options)
    return (machine.dir / "out").read_text().splitlines()[1:]


@pytest.mark.parametrize("options", [(), ("--kernels", LAUNCHES[1][LAUNCHES[0].index("name")])])
def test_a_stretch_has_the_lines_of_the_whole_export(machine, options):
    """Its ends lie inside launches and samples, whose shares must not be cut off."""
    record(machine, "run", LAUNCHES, SAMPLES)
    whole = launches(machine)
    part = launches(machine, "--from", "1030us", "--to", "2570us", *options)
    assert 0 < len(part) < len(whole)
    assert set(part) <= set(whole)


def test_an_imported_stretch_keeps_the_age_of_its_clock(machine):
    """The launches' clock has drifted by 1.5 us when it begins, which its times cannot show."""

    def ages(name):
        with (machine.dir / name).open() as file:
            return [int(row["clock_age_ns"] or 0) for row in csv.DictReader(file)]

    stretch = [ROOT / "tests/data/h100/decode", "--from", "0.6s", "--to", "0.7s"]
    for name in ("launches", "samples"):
        machine.gputap("export", *stretch, "--format", name, "-o", name)
    machine.gputap("import", "-o", "run", "launches", "samples")
    launches(machine)
    assert ages("launches")[100] == pytest.approx(0.6e9, rel=0.05)
    assert ages("out")[100:-100] == ages("launches")[100:-100]
