"""The shapes that a weight or a bias may have, and which rows of X they then go with."""

import math
from pathlib import Path

import pytest
from cli_helpers import f32, outputs, write_f32
from command import refusal
from tensor_files import encode

# Every element of this X normalizes to 1, so y shows which element of the weight it got.
SHAPE = (2, 2, 2, 2)
BY_CHANNEL = ([1] * 4 + [2] * 4) * 2


@pytest.fixture(autouse=True)
def x(scratch_folder):
    write_f32("x", [1] * 16, SHAPE)


def counting(shape):
    return range(1, math.prod(shape) + 1)


@pytest.mark.parametrize(
    ("flag", "shape", "y"),
    [
        ("--channel-axis 1", [2], BY_CHANNEL),
        ("--channel-axis 1", [2, 1, 1], BY_CHANNEL),
        ("--channel-axis 1", [2, 1, 1, 1], BY_CHANNEL),
        ("--channel-axis 1", [1, 2, 1, 1], BY_CHANNEL),
        ("--channel-axis -1", [2, 1, 1], [1, 2] * 8),
        ("--channel-axis 1", [2, 2, 1, 1], sorted([1, 2, 3, 4] * 4)),
        ("--axis -1", [2, 1, 1, 2], [1, 2] * 4 + [3, 4] * 4),
        ("--axis -1", [1, 2, 1, 2], ([1, 2] * 2 + [3, 4] * 2) * 2),
        ("--axis -1", [2, 2], [1, 2, 3, 4] * 4),
        ("--axis -1", SHAPE, counting(SHAPE)),
        ("--axis -1", [8, 2], counting(SHAPE)),
        ("", [1, 1, 2], [1, 2] * 8),
    ],
)
def test_y_has_the_shape_of_x_and_a_gradient_that_of_its_operand(flag, shape, y):
    write_f32("w", counting(shape), shape)
    flags = f"--eps 0 --weight w --bias w {flag}"
    assert outputs(f"forward x {flags}")["y"] == f32([2 * value for value in y], SHAPE)

    gradients = outputs(f"backward x --grad x {flags}")
    count = math.prod(shape)
    assert gradients["dweight"] == gradients["dbias"] == f32([16 / count] * count, shape)
    assert gradients["dx"].shape == SHAPE


def test_a_leading_one_may_be_the_only_channel():
    write_f32("x", [1] * 4, [2, 1, 2])
    write_f32("w", [3, 4], [1, 2])
    assert outputs("forward x --eps 0 --channel-axis 1 --weight w")["y"].values == [3, 4, 3, 4]


@pytest.mark.parametrize(
    ("shape", "flag", "message"),
    [
        ([2, 1, 2], "", "give an axis of -1"),
        ([2, 1, 1], "", "give a channel axis of 1"),
        ([16], "--axis -1", "weight has shape [16]"),
        ([3, 1, 1], "--channel-axis 1", "weight has shape [3, 1, 1]"),
    ],
)
def test_refusals(shape, flag, message):
    write_f32("w", counting(shape), shape)
    assert message in refusal(f"forward x --weight w {flag} -o y.npy")


def test_a_raw_weight_is_one_row_unless_it_has_a_shape_of_its_own():
    Path("x.bin").write_bytes(encode("F32", [1] * 12))
    Path("w.bin").write_bytes(encode("F32", [1, 2, 3]))
    line = "forward x.bin --weight w.bin --eps 0 --raw-dtype f32 --raw-shape 2,3,2"
    assert outputs(f"{line} --channel-axis 1")["y"].values == [1, 1, 2, 2, 3, 3] * 2

    Path("w.bin").write_bytes(encode("F32", [1, 2, 3, 4]))
    line = line.replace("2,3,2", "3,2,2") + " --axis -1"
    assert "--raw-shape FILE=A,B" in refusal(f"{line} -o y.npy")
    assert "of shape [3, 2, 2] has 48" in refusal(f"{line} --raw-shape w.bin=3,2,2 -o y.npy")
    assert outputs(f"{line} --raw-shape w.bin=2,2")["y"].values == [1, 2, 3, 4] * 3
