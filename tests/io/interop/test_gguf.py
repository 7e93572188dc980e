"""We read the GGUF files that the gguf package writes."""

import gguf
import numpy as np
import pytest
import torch
from command import run
from gguf import GGMLQuantizationType as Type
from gguf_model import convert, writing
from tiny_model import TinyModel
from torch_command import compute, forward_error, list_layers

NORM = "output_norm.weight"


def stored_values(tmp_path, tensor, shape):
    """Reads a tensor back. The norm of a row of ones, with no eps, is its weight."""
    ones = {"x": torch.ones(shape, dtype=torch.float64)}
    return compute(tmp_path, "forward", ones, "--weight", tensor, "--eps", 0)["y"].numpy()


@pytest.mark.parametrize("order", gguf.GGUFEndian)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_keep_their_values_and_their_shape(dtype, order, tmp_path):
    weight = np.random.default_rng(0).normal(size=(2, 8)).astype(dtype)
    with writing(tmp_path / "m.gguf", "llama", endianess=order) as writer:
        writer.add_custom_alignment(64)
        writer.add_token_list([f"token {number}" for number in range(2000)])
        writer.add_array("nested", [[1, 2], [3]])
        for kind in set(gguf.GGUFValueType) - {gguf.GGUFValueType.ARRAY}:
            writer.add_key_value(kind.name, "text" if kind.name == "STRING" else 1, kind)
        writer.add_tensor("before", np.ones(3, dtype))
        writer.add_tensor("w", weight)
    assert np.array_equal(stored_values(tmp_path, f"{tmp_path}/m.gguf:w", (2, 8)), weight)


def test_bf16_is_read_and_every_other_type_is_refused_by_name(tmp_path):
    weight = torch.randn(16).bfloat16().float().numpy()
    others = set(Type) - {Type.F32, Type.F16, Type.BF16, Type.F64}
    with writing(tmp_path / "m.gguf", "llama") as writer:
        for kind in others:
            _, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            writer.add_tensor(f"{kind.value}_norm", np.zeros(block_bytes, "u1"), raw_dtype=kind)
        writer.add_tensor("w", gguf.quantize(weight, Type.BF16), raw_dtype=Type.BF16)
    assert np.array_equal(stored_values(tmp_path, f"{tmp_path}/m.gguf:w", 16), weight)

    layers = list_layers(tmp_path / "m.gguf")
    assert len(layers) == len(others) > 25
    for kind in others:
        assert f"has type {kind.name}," in layers[f"{kind.value}_norm"]["problem"]


def test_a_split_model_whose_first_part_has_no_tensor(tmp_path):
    weights = {f"blk.{block}.attn_norm.weight": np.full(4, block + 1, "f4") for block in range(5)}
    split = {"split_max_tensors": 2, "small_first_shard": True}
    with writing(tmp_path / "m.gguf", "qwen3", **split) as writer:
        writer.add_layer_norm_rms_eps(1e-6)
        for name, weight in weights.items():
            writer.add_tensor(name, weight)
    first = tmp_path / "m-00001-of-00004.gguf"
    layers = list_layers(first)
    assert len({layer["path"] for layer in layers.values()}) == 3
    for name, weight in weights.items():
        assert layers[name]["convention"]["eps"] == 1e-6
        assert np.array_equal(stored_values(tmp_path, f"{first}:{name}", 4), weight)


def test_the_command_names_a_missing_file_and_keeps_its_input(tmp_path):
    x, model = tmp_path / "x.npy", tmp_path / "m.gguf"
    np.save(x, np.ones(4, "f4"))
    assert f"{model}: cannot open" in forward_error(tmp_path, x, "--weight", f"{model}:{NORM}")
    with writing(model, "llama") as writer:
        writer.add_layer_norm_rms_eps(1e-6)
        writer.add_tensor(NORM, np.ones(4, "f4"))
    (tmp_path / "y.npy").symlink_to(model)
    assert "would be lost" in forward_error(tmp_path, x, "--model", model, "--layer", NORM)
    run("forward", x, "--model", model, "--layer", NORM, "-o", tmp_path / "other.npy")


def add_one(name, weight):
    return weight if "linear_attn" in name else weight + 1


def split_into_groups(name, weight):
    return weight.reshape(2, -1) if "mixer" in name else weight


@pytest.mark.parametrize(
    ("model_type", "architecture", "as_stored"),
    [
        ("gemma3_text", "gemma3", add_one),
        ("qwen3_next", "qwen3next", add_one),
        ("mamba2", "mamba2", split_into_groups),
    ],
)
def test_a_converted_model_has_the_f32_results_of_its_folder(
    model_type, architecture, as_stored, tmp_path
):
    model = TinyModel(tmp_path, model_type)
    model.configure({"dtype": "float32"})
    names = convert(model.path, tmp_path / "m.gguf", architecture, as_stored)
    assert len(names) == len(list_layers(tmp_path / "m.gguf")) == len(model.layers) > 2

    for name, layer in model.layers.items():
        operands = ["x", "gate"] if layer["convention"]["gate"] else ["x"]
        inputs = {operand: torch.randn(3, *layer["shape"]) for operand in operands}
        expected = compute(tmp_path, "forward", inputs, *model.options(name))["y"]
        options = "--model", tmp_path / "m.gguf", "--layer", names[name]
        assert expected.any()
        assert torch.equal(compute(tmp_path, "forward", inputs, *options)["y"], expected), name
