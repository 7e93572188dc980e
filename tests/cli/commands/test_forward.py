"""Each flag reaches the kernel with the meaning that the docs give it."""

import pytest
from cli_helpers import X_HAT, assert_near, f32, outputs, write_f32
from command import refusal, run
from tensor_files import Tensor, write_safetensors

DOUBLED_X_HAT = [2 * value for value in X_HAT]


def test_eps():
    write_f32("x", [1e-3])
    assert_near(outputs("forward x")["y"], "F32", [0.70710679])
    assert_near(outputs("forward x --eps 1e-5")["y"], "F32", [0.30151135])


def test_the_axis_defaults_to_the_weights_or_else_the_last():
    write_f32("x", [1, 1, 7, 7], [2, 2])
    write_f32("square", [1] * 4, [2, 2])
    write_f32("flat", [1] * 4)
    for flags in "", "--axis 1", "--axis -1":
        assert_near(outputs(f"forward x {flags}")["y"], "F32", [1] * 4)
    for flags in "--weight square", "--axis 0", "--axis=-2 --weight flat":
        assert_near(outputs(f"forward x {flags}")["y"], "F32", [0.2, 0.2, 1.4, 1.4])
    assert "x of shape [2, 2] has no axis 2" in refusal("forward x --axis 2 -o y.npy")
    assert "[4]" in refusal("forward x --weight flat -o y.npy")


@pytest.mark.parametrize("axis", [0, -2])
def test_the_channel_axis_may_be_the_first(axis):
    write_f32("x", [1, 7, 7, 1, 1, 7], [2, 3])
    y = outputs(f"forward x --channel-axis={axis}")["y"]
    assert y.shape == (2, 3)
    assert_near(y, "F32", [1, 1.4, 1, 1, 0.2, 1])


def test_a_channel_axis_that_cannot_be():
    write_f32("x", [1, 2])
    assert "x of shape [2] has no such axis" in refusal("forward x --channel-axis 1 -o y.npy")
    assert "are both given" in refusal("forward x --channel-axis 0 --axis 0 -o y.npy")


@pytest.mark.parametrize(
    ("flags", "y"),
    [
        ("--statistic l2 --eps 75", [0.3, 0.4]),
        ("--statistic l2-clamped --eps 4", [0.6, 0.8]),
        ("--statistic l2-clamped --eps 10 --factor -2", [-0.6, -0.8]),
        ("--statistic l2 --eps 0 --bias x", [3.6, 4.8]),
        ("--statistic l2 --eps 0 --factor 0.5 --weight x --bias x", [3.9, 5.6]),
        ("--statistic l2 --eps 0 --factor -1.25 --activation silu", [-0.24061598, -0.26894142]),
    ],
)
def test_the_statistic_and_the_epilogue(flags, y):
    write_f32("x", [3, 4])
    assert_near(outputs(f"forward x {flags}")["y"], "F32", y)


def test_the_bias_is_converted_as_the_weight_is_unless_it_has_its_own_dtype():
    write_f32("x", [0])
    write_f32("b", [1.001])  # which is 1 in bf16
    assert outputs("forward x --bias b --weight-dtype bf16")["y"] == f32([1])
    y = outputs("forward x --bias b --weight-dtype bf16 --bias-dtype f32")["y"]
    assert_near(y, "F32", [1.001])


def test_groups():
    write_f32("x", [1, 2])
    assert_near(outputs("forward x --groups 2")["y"], "F32", [0.9999995, 0.99999988])
    assert "width of 2 cannot be cut into 3" in refusal("forward x --groups 3 -o y.npy")


@pytest.mark.parametrize(
    ("flags", "y"),
    [
        ("", [0.46236195, -0.30156214]),
        ("--gate-activation sigmoid", [0.46236195, 0.15078107]),
        ("--gate-order before", [1.18453324, -0.77257734]),
    ],
)
def test_gate(flags, y):
    write_f32("x", [1, 2])
    write_f32("z", [1, -2])
    assert_near(outputs(f"forward x --gate z {flags}")["y"], "F32", y)


@pytest.mark.parametrize("weight_dtype", ["F32", "BF16", "F16"])
def test_f64_input_takes_any_weight(weight_dtype):
    write_safetensors("f", {"x": Tensor("F64", [1, 2]), "w": Tensor(weight_dtype, [2, 2])})
    assert_near(outputs("forward f:x --weight f:w")["y"], "F64", DOUBLED_X_HAT)


# With the weight below, y[0] in bf16 is one ulp larger if x_hat is rounded first.
ROUNDED_ONCE, ROUNDED_EARLY = 0.640625, 0.64453125


@pytest.mark.parametrize(
    ("flags", "first_y"),
    [
        ("--input-dtype bf16", ROUNDED_ONCE),
        ("--input-dtype bfloat16 --rounding once", ROUNDED_ONCE),
        ("--input-dtype bf16 --rounding before-weight", ROUNDED_EARLY),
        ("--output-dtype bf16 --rounding before-weight", ROUNDED_ONCE),  # X is still f32
        ("--output-dtype bf16 --early-rounding bf16", ROUNDED_EARLY),
    ],
)
def test_rounding_and_dtypes(flags, first_y):
    write_f32("x", [1, 2])
    write_f32("w", [1.015625] * 2)
    y = outputs(f"forward x --weight w {flags}")["y"]
    assert (y.dtype, y.values[0]) == ("BF16", first_y)


def test_the_offset_is_added_to_the_converted_weight():
    write_f32("x", [1, 2])
    write_f32("w", [1.001] * 2)  # which is 1 in bf16
    y = outputs("forward x --weight w --weight-dtype bf16 --weight-offset 1")["y"]
    assert_near(y, "F32", DOUBLED_X_HAT)


def test_the_sum_is_normalized_as_it_is_stored_unless_it_is_exact():
    ones = Tensor("BF16", [1] * 4)
    addend = [2**-8] * 3 + [0]  # too small to change 1 in bf16
    write_safetensors("f", {"x": ones, "narrow": Tensor("BF16", addend), "wide": f32(addend)})
    assert outputs("forward f:x --residual f:narrow") == {"y": ones, "residual": ones}
    assert outputs("forward f:x --residual f:narrow --exact-sum") == {
        "y": Tensor("BF16", [1, 1, 1, 0.99609375]),
        "residual": ones,
    }
    for flags in "--residual f:narrow --sum-dtype f32", "--residual f:wide":
        assert outputs(f"forward f:x {flags}") == {
            "y": Tensor("BF16", [1, 1, 1, 0.99609375]),
            "residual": f32([1 + value for value in addend]),
        }


def test_an_npy_output_can_be_an_input():
    write_f32("x", [1, 2])
    run("forward x -o y.npy")
    assert_near(outputs("forward y.npy --eps 0")["y"], "F32", [0.4**0.5, 1.6**0.5])


def test_an_empty_batch():
    write_f32("x", [], [0, 2])
    write_f32("w", [1, 1])
    assert outputs("forward x --weight w") == {"y": f32([], [0, 2])}
