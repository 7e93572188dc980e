"""Verdicts of `explain`. report/test_reproduction.py tests the command that it prints."""

import re
from pathlib import Path

import pytest
from cli_helpers import ROWS, WIDTH, faulty, outputs, write_wave
from command import refusal, run, run_json
from tensor_files import encode, write_npy

pytestmark = pytest.mark.usefixtures("inputs")


def test_a_right_result_has_no_cause():
    outputs("forward x.npy --weight w.npy")
    report = run_json("explain x.npy out.safetensors --weight w.npy")
    assert report["passed"]
    assert (report["cause"], report["codes"], report["options"]) == ("", [], None)


def test_gradients():
    flags = "--weight w.npy --grad dy.npy --gate z.npy"
    theirs = outputs(f"backward x.npy {flags} --eps 1e-4")
    report = run_json(f"explain x.npy out.safetensors {flags}", status=1)
    assert set(report["wrong"]) == {"dx", "dweight", "dgate"}
    assert "dweight: eps is 0.0001" in report["cause"]
    assert report["codes"] == ["eps"]
    assert outputs("backward x.npy", *report["options"]) == theirs

    report = run_json(f"explain x.npy --dweight out.safetensors:dweight {flags} --eps 1e-4")
    assert report["wrong"] == {"dweight": 0}
    assert "judging dx needs --grad" in refusal("explain x.npy out.safetensors")


def test_the_gradients_of_an_image_with_a_bias():
    write_wave("image", [2, 8, 5, 3])
    write_wave("grad", [2, 8, 5, 3])
    write_wave("gamma", [1, 8, 1, 1])
    flags = "--channel-axis 1 --weight gamma --bias gamma --grad grad"
    gradients = outputs(f"backward image {flags}")
    report = run_json(f"explain image out.safetensors {flags}")
    assert report["wrong"] == {"dx": 0, "dweight": 0, "dbias": 0}

    Path("raw").write_bytes(encode("F32", gradients["dweight"].values))
    raw_flags = "--raw-dtype f32 --raw-shape 2,8,5,3"
    assert run_json(f"explain image --dweight raw {flags} {raw_flags}")["passed"]
    assert run_json(f"explain image --dbias raw {flags} {raw_flags}", status=1)["wrong"]["dbias"]


def test_a_fault_has_a_cause_and_a_code_but_no_options():
    outputs("forward x.npy --backend", faulty("eps_outside_root"))
    report = run_json("explain x.npy out.safetensors", status=1)
    assert report["cause"] == "eps is added outside the root"
    assert report["codes"] == ["eps-outside-root"]
    assert report["options"] is None


@pytest.mark.parametrize(
    "line", ["explain zeros.npy zeros.npy", "check cpu reference x.npy --grad zeros.npy"]
)
def test_inputs_that_cannot_judge_never_exit_with_0(line):
    write_npy("zeros.npy", (ROWS, WIDTH))
    text = run(line, status=2).stdout
    assert re.search(r"\ncannot judge: .*only zeros.*try inputs", text, re.DOTALL)
    assert not re.search("passed|FAILED", text)
    report = run_json(line, status=2)
    assert not report["passed"]
    assert report["inconclusive"]


@pytest.mark.parametrize("line", ["explain wide.npy wide.npy", "check cpu reference wide.npy"])
def test_a_row_that_is_too_wide_is_refused(line):
    write_npy("wide.npy", (1, 2**20 + 1))
    assert "widest that can be judged has 1048576" in refusal(line)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x.npy", "Y is missing"),
        ("x.npy r.npy z.npy", "one argument too many"),
        ("x.npy w.npy", "y has shape [96], but x has [12, 96]"),
        ("x.npy --sum r.npy", "judging sum needs --residual"),
        ("empty.npy empty.npy", "nothing to judge"),
    ],
)
def test_refusals(arguments, message):
    write_npy("empty.npy", (0, 4))
    assert message in refusal(f"explain {arguments}")


@pytest.mark.parametrize(
    ("theirs", "stated", "code"),
    [
        ("--channel-axis 1", "", "channel_axis"),
        ("--channel-axis 1", "--axis -1", "channel_axis"),
        ("--axis -2", "", "axis"),
        ("", "--channel-axis 1", "axis"),
        ("", "--residual second", "no-residual"),
        ("", "--gate second --gate-order before", "no-gate"),
    ],
)
def test_other_axes_and_unused_inputs_are_named_and_the_options_then_pass(theirs, stated, code):
    write_wave("image", [2, 8, 6, 16])
    write_wave("second", [2, 8, 6, 16])
    outputs(f"forward image {theirs}")
    report = run_json(f"explain image out.safetensors {stated}", status=1)
    assert report["codes"] == [code]
    assert run_json("explain image out.safetensors", *report["options"])["passed"]


def test_a_weight_for_each_token_and_its_gradient_are_read_in_parts():
    shape = [4, 100, 64]  # more than one piece
    for name in "x", "dy", "scale":
        write_wave(name, shape)
    flags = "--axis -1 --weight scale --grad dy"
    outputs(f"backward x {flags}")
    assert run_json(f"explain x out.safetensors {flags}")["wrong"] == {"dx": 0, "dweight": 0}
    assert run_json(f"explain x --dweight dy {flags}", status=1)["wrong"]["dweight"] > 25000
