import math

import pytest
from cli_helpers import f32, write_f32, write_wave
from command import refusal, run, run_json
from tensor_files import Tensor, write_safetensors


@pytest.fixture
def three_ulp_apart():
    """Two files of one tensor each, which are compared although their names differ."""
    write_f32("first", [1, 2, 3, 0], [2, 2])
    write_f32("second", [1, 2, 3 + 3 * 2**-22, 0], [2, 2])


def test_without_a_tolerance_the_bits_must_be_equal(three_ulp_apart):
    assert "equal bits in all 4" in run("diff first first").stdout
    assert "3 ulp at [1, 0]: 3 against 3.0000007" in run("diff first second", status=1).stdout


def test_tolerances(three_ulp_apart):
    run("diff first second --tolerance 3")
    run("diff first second --tolerance 2 --absolute 1e-6")
    (tensor,) = run_json("diff first second --tolerance 2", status=1)["tensors"]
    assert tensor["beyond_tolerance"] == 1
    assert tensor["difference"]["bias_ulp"] == -0.75


def test_a_bias_that_is_too_small_to_print_has_no_minus_sign():
    write_f32("first", [1.0] * 4000)
    write_f32("second", [1 + 2**-23] + [1.0] * 3999)
    assert run_json("diff first second", status=1)["tensors"][0]["difference"]["bias_ulp"] < 0
    assert "  bias       +0.000 ulp\n" in run("diff first second", status=1).stdout


def test_only_json_makes_up_a_name_for_a_npy_array(inputs):
    assert run("diff x.npy x.npy").stdout.startswith("equal bits in all ")
    assert run_json("diff x.npy x.npy")["tensors"][0]["name"] == "array"
    error = run("diff x.npy w.npy", status=2).stderr
    assert error.startswith("rmsnorm: x.npy and w.npy: the shapes differ")


def test_nan_passes_no_tolerance_and_a_signed_zero_passes_any():
    for path, value in {"zero": 0.0, "minus_zero": -0.0, "nan": math.nan}.items():
        write_f32(path, [value], shape=[])
    run("diff zero nan --tolerance 1e30 --absolute 1e30", status=1)
    run("diff nan nan")
    run("diff zero minus_zero", status=1)
    run("diff zero minus_zero --tolerance 0")


def test_two_dtypes_in_two_formats():
    write_wave("x", [3, 50])
    run("forward x --output-dtype f16 -o y.npy")
    run("forward x --output-dtype f64 -o exact.safetensors --backend reference")
    assert "f16 and f64" in run("diff y.npy exact.safetensors --tolerance 0.51").stdout
    run("diff y.npy exact.safetensors --tolerance 0.1", status=1)


def test_neighbours_in_f64_are_told_apart():
    write_safetensors("first", {"y": Tensor("F64", [1])})
    write_safetensors("second", {"y": Tensor("F64", [1 + 2**-52])})
    assert "1 against 1.0000000000000002" in run("diff first second", status=1).stdout


def test_files_of_several_tensors_are_compared_by_name():
    odd_name = 'a "name"\033[2J'
    write_safetensors("first", {"dx": f32([1]), odd_name: f32([2])})
    write_safetensors("second", {"dx": f32([1]), "dweight": f32([2])})
    text = run("diff first second", status=1).stdout
    assert 'a "name"\\x1b[2J: only in first\n' in text
    assert "dweight: only in second\n" in text

    tensors = run_json("diff first second", status=1)["tensors"]
    assert sorted(tensor["name"] for tensor in tensors) == [odd_name, "dweight", "dx"]
    run("diff", f"first:{odd_name}", "second:dweight")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x", "FILE2 is missing"),
        ("x x x", "one argument too many"),
        ("x:x pair", "as in FILE:NAME"),
        ("x transposed", "[2, 3] and [3, 2]"),
        ("x absent.npy", "absent.npy"),
        ("x x --tolerance=-1", "negative"),
        ("empty empty", "no elements"),
    ],
)
def test_refusals(arguments, message):
    write_wave("x", [2, 3])
    write_wave("transposed", [3, 2])
    write_f32("empty", [])
    write_safetensors("pair", {"a": f32([1]), "b": f32([1])})
    assert message in refusal(f"diff {arguments}")
