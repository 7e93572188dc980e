"""Finding the file of FILE:NAME, and never replacing it."""

import os
from pathlib import Path

import pytest
from cli_helpers import f32, write_f32
from command import refusal, run
from tensor_files import read_safetensors, write_model, write_safetensors


def test_paths_and_names_may_hold_colons_and_dashes():
    write_safetensors("-12:30.safetensors", {"a:0": f32([3]), "b": f32([-3])})
    run("forward --eps 0 -o y.safetensors -- -12:30.safetensors:a:0")
    assert read_safetensors("y.safetensors") == {"y": f32([1])}
    message = refusal("forward ./-12:30.safetensors -o y.npy")
    assert "such as 'a:0', 'b', as in FILE:NAME" in message


def test_a_missing_file_is_named_without_the_tensor():
    assert "no.safetensors: cannot open it" in refusal("forward no.safetensors:x -o y.npy")


@pytest.mark.parametrize("output", ["./in.safetensors", "link.safetensors"])
@pytest.mark.parametrize(
    "line",
    [
        "forward",
        "forward x --weight",
        "forward x --residual",
        "backward x --grad",
        "backward x --grad x --grad-residual",
    ],
)
def test_an_output_that_is_an_input_is_refused(line, output):
    write_f32("x", [1, 2])
    write_safetensors("in.safetensors", {"a": f32([1, 2]), "b": f32([3, 4])})
    os.symlink("in.safetensors", "link.safetensors")
    before = Path("in.safetensors").read_bytes()
    assert "would be lost" in refusal(f"{line} in.safetensors:a -o {output}")
    assert Path("in.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        "forward x --model m --layer norm -o m/model.safetensors",
        "diff y x --picture x.svg",
        "check cpu reference x --picture x.svg",
        "explain y x --picture x.svg",
        "explain y y --weight x --picture x.svg",
        "explain y y --model m --layer norm --picture m.svg",
    ],
)
def test_models_are_inputs_and_pictures_are_outputs_too(line):
    write_f32("x", [1, 2])
    write_f32("y", [1, 2])
    write_model("m", {"model_type": "llama"}, {"norm.weight": f32([1, 1])})
    os.symlink("x", "x.svg")
    os.symlink("m/model.safetensors", "m.svg")
    assert "would be lost" in refusal(line)
