"""Help, the manual page and shell completion, which all come from the verbs' tables."""

import re
import shlex

import pytest
from harness import require


def verbs_of(machine):
    listed = machine.gputap("--help").out.split("Verbs:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listed.splitlines()]


def save(machine, form):
    path = machine.dir / {"man": "gputap.1", "bash": "gputap.bash", "zsh": "_gputap"}[form]
    path.write_text(machine.gputap("manual", form).out)
    return path


def test_version(machine):
    assert re.fullmatch(r"gputap \d+\.\d+\.\d+\n", machine.gputap("--version").out)


def test_no_arguments_is_bad_usage(machine):
    assert "Usage: gputap" in machine.gputap(status=2).err


def test_every_verb_has_help_with_examples_in_100_columns(machine):
    verbs = verbs_of(machine)
    assert len(set(verbs)) == len(verbs)
    for verb in verbs:
        text = machine.gputap(verb, "--help").out
        assert text == machine.gputap("help", verb).out
        assert "\nExamples:\n" in text, verb
        assert max(map(len, text.splitlines())) <= 100, verb


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        (["imprt"], 127, "did you mean 'gputap import'?"),
        (["help", "imprt"], 2, "did you mean 'import'?"),
        (["import", "--ouptut=x"], 2, "unknown option '--ouptut'; did you mean '--output'?"),
        (["import", "-O", "x"], 2, "did you mean '--output'?"),
        (["import", "--\x1b[2J\n"], 2, r"'--\x1b[2J\x0a'"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(machine, words, status, advice):
    (line,) = machine.gputap(*words, status=status).err.splitlines()
    assert advice in line


def test_the_manual_page_has_every_option_of_the_help(machine):
    require("man")
    shown = machine.run("man", "--warnings", "-l", save(machine, "man"), env={"LC_ALL": "C"})
    assert shown.err == ""
    for verb in verbs_of(machine):
        for flag in re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", machine.gputap("help", verb).out):
            assert flag in shown.out


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["imp"], ["import"]),
        (["help", "imp"], ["import"]),
        (["import", "--fo"], ["--force"]),
        (["import", "-o", "--fo"], []),
        (["export", "--format", "perf"], ["perfetto"]),
        (["export", "--format", "=", "sq"], ["sqlite"]),
        (["-o", "run", "--durat"], ["--duration"]),
        (["-o", "run", "./app", "--durat"], []),
    ],
)
def test_bash_completes(machine, words, offered):
    script = f""". {save(machine, "bash")}; COMP_WORDS=(gputap {shlex.join(words)})
        COMP_CWORD={len(words)}; _gputap; echo "${{COMPREPLY[@]}}" """
    assert machine.run("bash", "-c", script).out.split() == offered


ZSH_TYPIST = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; gputap() { echo "<$*>" }'
zpty -w shell "$1"$'\t'
zpty -w shell 'exit'
zpty -r shell
"""


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("impor", "import"),
        ("import --forc", "import --force"),
        ("export --format perf", "export --format perfetto"),
        ("-o run --pause", "-o run --paused"),
    ],
)
def test_zsh_completes(machine, typed, completed):
    require("zsh")
    save(machine, "zsh")
    assert f"<{completed}>" in machine.run("zsh", "-fc", ZSH_TYPIST, "-", f"gputap {typed}").out
