import math
import re
import shutil

import pytest
from cli_helpers import faulty, write_wave
from command import refusal, run, run_json

OWN_TENSORS = "x --weight weight --grad dy --eps 1e-5"


@pytest.fixture
def own_tensors():
    write_wave("x", [2, 3, 10])
    write_wave("weight", [10])
    write_wave("dy", [2, 3, 10])


def table_of(text):
    """The cells of each row of the table, by the row's first one."""
    table = text.split("\n\n")[-2]
    rows = [re.split(r"\s{3,}", line.strip()) for line in table.splitlines()]
    return {row[0]: row[1:] for row in rows}


def test_the_report_is_a_short_table_and_a_verdict():
    text = run("check cpu reference").stdout
    assert text.startswith("cpu against reference, on 96 built-in cases in f32, bf16 and f16\n")
    assert text.endswith("passed: both are within bounds, with different bits\n")
    assert len(text.splitlines()) <= 12 and max(map(len, text.splitlines())) <= 80
    table = table_of(text)
    assert table.pop("output") == ["bits", "error of cpu", "error of reference"]
    assert list(table) == ["y", "sum", "dx", "dweight", "dgate", "dbias"]
    assert table.pop("sum")[0] == "equal"
    for bits, of_cpu, _ in table.values():
        assert re.fullmatch(r"\d+% differ", bits)
        assert 0.5 < float(of_cpu.removesuffix(" ulp")) < 50  # dx's plain ulp are in the thousands


def test_the_wrong_side_is_named_and_the_details_say_where():
    text = run("check --details cpu", faulty("truncated_bf16"), status=1).stdout
    assert re.search(r"== f32.*== bf16.*== f16", text, re.DOTALL)
    assert re.search(r"truncated_bf16 \d+ OUT OF BOUNDS, .* bias -0\.[45]\d+", text)
    assert re.search(r"largest    1 ulp at \[\d+, \d+\]", text)
    _, of_cpu, of_faulty = table_of(text)["y"]
    assert "WRONG" not in of_cpu
    assert re.fullmatch(r"[\d.]+ ulp, WRONG in \d+ of \d+ \(bf16\)", of_faulty)
    assert text.endswith("\nFAILED: truncated_bf16 is wrong\n")


def test_two_builds_of_one_plugin_are_told_apart_by_their_paths(own_tensors):
    for copy in "old.so", "new.so":
        shutil.copy(faulty("nan_output"), copy)
    text = run(f"check ./old.so ./new.so {OWN_TENSORS}", status=1).stdout
    assert table_of(text)["y"] == ["equal", *["inf ulp, WRONG in 6 of 60"] * 2]
    assert text.endswith("FAILED: ./old.so is wrong, and so is ./new.so\n")


def test_a_broken_promise_is_named():
    text = run("check", faulty("false_same_bits"), "cpu", status=1).stdout
    assert "FAILED: both promise the same bits, but their bits differ" in text


def test_a_fault_is_located_in_the_users_tensors(own_tensors):
    report = run_json("check", faulty("nan_output"), "cpu", *OWN_TENSORS.split(), status=1)
    assert not report["passed"]
    assert report["wrong"] == [True, False]
    outputs = report["sections"][0]["outputs"]
    assert list(outputs) == ["y", "dx", "dweight"]
    assert [side["out_of_bounds"] for side in outputs["y"]["sides"]] == [6, 0]
    between = outputs["y"]["between"]
    assert between["max_ulp"] == "inf"
    assert between["worst"]["index"] == [0, 0, 4]
    assert sum(between["histogram"].values()) == 60


def test_with_a_residual_the_sum_is_checked_too(own_tensors):
    flags = "--residual x --input-dtype bf16 --rounding before-weight"
    report = run_json(f"check cpu reference {OWN_TENSORS} {flags}")
    assert list(report["sections"][0]["outputs"]) == ["y", "sum", "dx", "dweight"]


@pytest.mark.parametrize(
    ("axis", "shape"), [("--channel-axis 1", [3, 1]), ("--axis -1", [2, 1, 10])]
)
def test_with_a_bias_dbias_is_checked_too(own_tensors, axis, shape):
    write_wave("weight", shape)
    flags = f"{axis} --bias weight --statistic l2 --factor 3 --activation silu"
    outputs = run_json(f"check cpu reference {OWN_TENSORS} {flags}")["sections"][0]["outputs"]
    counts = {name: output["between"]["count"] for name, output in outputs.items()}
    assert counts == {"y": 60, "dx": 60, "dweight": math.prod(shape), "dbias": math.prod(shape)}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cpu"], "BACKEND2 is missing"),
        (["cpu", "nonesuch"], "unknown backend"),
        (["cpu", "cpu", "x", "dy"], "one argument too many"),
        (["cpu", "cpu", "--eps", "1"], "need X"),
        (["cpu", "cpu", "--raw-dtype", "f32"], "need X"),
        (["cpu", "cpu", "x", "--grad", "dy"], "dy has shape [10, 2]"),
        (["cpu", faulty("none"), "x", "--residual", "x"], "does not support residual"),
        (["cpu", faulty("only_f64")], "no built-in case"),
        (["cpu", faulty("hostile_text")], r"\x1b[31m a colour, \x0a a line"),
    ],
)
def test_refusals(words, message):
    write_wave("x", [2, 10])
    write_wave("dy", [10, 2])
    assert message in refusal("check", *words)
