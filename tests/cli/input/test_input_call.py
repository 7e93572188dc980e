"""A model's layer supplies the weight and the options, and flags override them."""

import pytest
from cli_helpers import assert_near, f32, outputs, write_f32
from command import refusal
from tensor_files import Tensor, write_model

FORWARD = "forward x --model m --layer model.norm"


@pytest.fixture(autouse=True)
def x(scratch_folder):
    write_f32("x", [1, 2])


def write_model_with_norm(config, weight):
    write_model("m", config, {"model.norm.weight": weight})


@pytest.mark.parametrize(
    ("flags", "y"),
    [
        ("", [1, 2]),
        ("--weight-offset 0", [0.5, 1]),
        ("--eps 13.5", [0.5, 1]),
        ("--weight x", [1, 3]),
        ("--channel-axis 0 --factor 3 --bias x", [4, 8]),
        ("--statistic l2 --eps 11", [0.5, 1]),
        ("--activation silu", [0.73105858, 1.76159416]),
    ],
)
def test_flags_override_the_folder(flags, y):
    # With this eps, rstd is 0.5. Gemma adds 1 to the weight.
    write_model_with_norm({"model_type": "gemma", "rms_norm_eps": 1.5}, f32([1, 1]))
    assert_near(outputs(f"{FORWARD} {flags}")["y"], "F32", y)


@pytest.mark.parametrize(("flags", "first_y"), [("", 0.64453125), ("--rounding once", 0.640625)])
def test_a_flag_overrides_the_familys_early_rounding(flags, first_y):
    write_model_with_norm({"model_type": "llama"}, Tensor("BF16", [1.015625] * 2))
    assert outputs(f"{FORWARD} --input-dtype bf16 {flags}")["y"].values[0] == first_y


def test_an_unknown_family_names_the_flags_that_are_missing():
    write_model_with_norm({"model_type": "new"}, Tensor("BF16", [1, 1]))
    missing = "--eps E --weight-offset F --rounding once|before-weight"
    assert f"'new' is not a known family; give {missing}" in refusal(f"{FORWARD} -o y.npy")

    line = f"{FORWARD} --eps 1.5 --weight-offset 0 --rounding once"
    assert "give --output-dtype T" in refusal(f"{line} -o y.npy")
    assert_near(outputs(f"{line} --output-dtype f32")["y"], "F32", [0.5, 1])


def test_an_unknown_layer_names_the_nearest():
    write_model_with_norm({"model_type": "llama"}, f32([1, 1]))
    assert "nearest: 'model.norm.weight'" in refusal("forward x --model m --layer norm -o y.npy")


def test_the_flags_in_the_refusal_give_the_norm_of_an_mlx_folder():
    quantization = {"bits": 4, "group_size": 64}
    config = {"model_type": "qwen3_next", "rms_norm_eps": 3}
    config |= {"quantization": quantization, "quantization_config": quantization}
    write_model_with_norm(config, f32([1.5, 3]))
    write_f32("x", [1, -1])
    flags = "--eps 3 --weight-offset 0 --rounding before-weight"
    assert f"MLX's norm is {flags}" in refusal(f"{FORWARD} -o y.npy")
    assert "MLX converted this folder" in refusal("explain x x --model m --layer model.norm")
    assert outputs(f"{FORWARD} {flags}") == {"y": f32([0.75, -1.5])}
