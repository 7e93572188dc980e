"""The flags that are derived from the library's tables."""

from cli_helpers import options_of
from command import run


def flags_in_help(command):
    return set(options_of(run(command, "--help").stdout))


def test_forward_lacks_only_the_flags_of_backward():
    assert flags_in_help("forward") < flags_in_help("backward")
    only_backward = flags_in_help("backward") - flags_in_help("forward")
    assert {"--grad", "--grad-residual", "--dweight-dtype", "--dgate-dtype"} <= only_backward
    assert not only_backward & {"--weight", "--residual", "--gate", "--eps", "--sum-dtype"}


def test_what_has_no_meaning_on_a_command_line_has_no_flag():
    assert not flags_in_help("backward") & {"--x", "--dx-dtype", "--accumulate"}


def test_help_lists_the_choices_of_an_option():
    assert "--gate-order after|before" in run("forward --help").stdout
