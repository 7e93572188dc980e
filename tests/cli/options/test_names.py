"""The flags that are derived from the library's tables."""

import re

from cli_helpers import ROOT
from command import run


def flags_in_help(command):
    return set(re.findall(r"^ +(--[a-z-]+)", run(command, "--help").stdout, re.MULTILINE))


def test_forward_lacks_only_the_flags_of_backward():
    assert flags_in_help("forward") < flags_in_help("backward")
    only_backward = flags_in_help("backward") - flags_in_help("forward")
    assert {"--grad", "--grad-residual", "--dweight-dtype", "--dgate-dtype"} <= only_backward
    assert not only_backward & {"--weight", "--residual", "--gate", "--eps", "--sum-dtype"}


def test_what_has_no_meaning_on_a_command_line_has_no_flag():
    assert not flags_in_help("backward") & {"--x", "--dx-dtype", "--accumulate"}


def test_the_manual_has_every_flag_of_a_call():
    in_manual = set(re.findall(r"--[a-z-]+", (ROOT / "docs/reference/cli.md").read_text("utf-8")))
    assert flags_in_help("backward") - in_manual == {"--usage"}


def test_help_lists_the_choices_of_an_option():
    assert "--gate-order=after|before" in run("forward --help").stdout
