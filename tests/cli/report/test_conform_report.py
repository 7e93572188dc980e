"""Each faulty plugin is caught, and the report makes its fault recognizable."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cli_helpers import FAULTY_FOLDER, faulty
from command import ENVIRONMENT, run, run_json

# What the report must say about each fault. An indented line after "examples fail:" is the title of
# a worked example.
PATTERNS_BY_FAULT = {
    "dropped_tail": [
        "cause     a dropped tail",
        "rows 1, width 9,",
        "in all    width not a multiple of 8",
    ],
    "eps_outside_root": [
        "cause     eps is added outside the root\n",
        r"is 0\.999000.*expected 0\.7071067",
    ],
    "truncated_bf16": ["cause     values are truncated", "in all    x bf16, .*too near zero"],
    "narrow_accumulation": [
        "cause     the statistic is kept in 16 bits.*\n  smallest  forward",
        "in all    x of 16 bits",
    ],
    "nan_output": ["FAILED: NaN output", r"y\[0, 4\] is nan; expected -?\d"],
    "unwritten_output": ["FAILED: unwritten output", r"y\[1, 0\] was never written"],
    "write_past_row": ["FAILED: write outside a row", r"at y\[0, 1\], but the width is 1"],
    "read_past_row": [r"crashed \(Segmentation fault\)\n  where .*at the end of its memory"],
    "changed_dy": ["FAILED: changed input", r"the input dy\[0, 0\] was"],
    "weight_twice": ["cause     dx: the weight multiplies dy, then all of dx again"],
    "no_accumulation": ["in all    backward, accumulate,", "fail:\n  accumulating adds to dweight"],
    "ignored_strides": [r"result    y\[1, 0\]", "in all    several rows"],
    "early_dx": [
        "; the same call is right when it is not in place, .* shares its memory\n",
        "in all .*dx over dy.*dweight fails",
        "fail:\n  dx may be written over dy\n\n",
    ],
    "dirty_scratch": ["FAILED: NaN output", "in all .*dweight fails"],
    "scratch_overrun": [r"wrote 0 at scratch\["],
    "unrepeatable": ["FAILED: not repeatable", "the same call again gives"],
    "changed_mode": ["FAILED: changed floating-point mode"],
    "false_accuracy": ["held to the tight bounds", r"result .* \d+(\.\d+)? ulp off"],
    "false_full_range": [
        "over the full range",
        "cause     the squares underflow f32, and .* overflow",
    ],
    "false_same_bits": ["FAILED: promises the same bits, but has others", "but cpu gives"],
    "refuses_all": ["FAILED: no case ran", " passed, 0 failed"],
    "refuses_backward": ["or none in backward; a forward-only backend leaves"],
    "crash": [r"crashed \(Segmentation fault\)\n  where     forward, rows 1, width 17,"],
    "crash_on_open": [r"crashed \(Aborted\)\n  where     while opening the device"],
    "early_exit": [r"crashed \(exit status 0\)"],
    "long_dweight_zero": ["smallest  backward, rows 73729,", r"dweight\[0\] is -?0,"],
    "long_dweight_scaled": ["in all .*dweight fails"],
    "wide_dx_scaled": ["smallest  backward, rows 1, width 262144,", "in all .*dx fails"],
    "gate_always_after": ["cause     gate_order is after, not before"],
    "gate_always_silu": ["cause     gate_activation is silu, not sigmoid"],
    "no_gate_rounding": ["in all .*gate_order after"],
    "rough_exponential": ["\n  a gate after the weight"],
    "ignored_groups": ["cause     groups is 1, not 2"],
    "first_groups_weight": ["in all .*with a weight", "\n  each group has its own statistic"],
}


def run_in_shell(command):
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, encoding="utf-8", env=ENVIRONMENT, check=False
    )


@pytest.mark.parametrize("fault", PATTERNS_BY_FAULT)
def test_each_fault_is_recognizable(fault):
    report = run("conform", faulty(fault), status=1).stdout
    assert "does not conform" in report
    for pattern in PATTERNS_BY_FAULT[fault]:
        assert re.search(pattern, report)


def test_a_cause_takes_the_place_of_all_guesses():
    text = run("conform --quick", faulty("n_minus_1"), status=1).stdout
    assert "  cause     the sum of squares is divided by n - 1\n" in text
    assert "  inputs    x [0.001], weight [1]\n" in text
    assert not re.search("worked examples|compare the kernel", text)
    (finding,) = run_json("conform --quick", faulty("n_minus_1"), status=1)["findings"]
    assert finding["codes"] == ["n-minus-1"]


def test_the_replay_command_shows_the_same_failure():
    """The backend is chosen by variables, so the command has to repeat those."""
    variables = {"RMSNORM_PLUGIN_PATH": FAULTY_FOLDER, "RMSNORM_BACKEND": "dropped_tail"}
    finding = run_json("conform --quick", status=1, env=variables)["findings"][0]
    replayed = run_in_shell(finding["replay"])
    assert replayed.returncode == 1
    assert finding["detail"] in replayed.stdout
    assert "0 passed, 1 failed" in replayed.stdout


@pytest.mark.parametrize(
    "folder",
    ['it\'s $(touch marker) "a" folder', "a\nline \033[2J `touch marker` '\udcff"],
    ids=["printable", "unprintable"],
)
def test_a_plugins_text_and_path_stay_text(folder, plain_case):
    Path(folder).mkdir()
    plugin = Path(shutil.copy(faulty("hostile_text"), folder)).absolute()
    text = run("conform --case", plain_case, plugin, status=1).stdout
    assert all(line.isprintable() for line in text.split("\n"))
    assert r'a "quote", \x1b[31m a colour, \x0a a line' in text
    assert "chatter" not in text  # which the plugin prints on its stdout

    finding = run_json("conform --case", plain_case, plugin, status=1)["findings"][0]
    assert 'a "quote"' in finding["detail"]
    assert finding["replay"] in text
    assert run_in_shell(finding["replay"]).stdout == text
    assert not Path("marker").exists()
