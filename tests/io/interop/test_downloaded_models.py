"""Checks two real models, on the hidden states that they compute for real text."""

from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import transformers
from accuracy import (
    F32_FORWARD_ULP,
    assert_gradients,
    assert_matches,
    assert_within,
    in_float64,
    ulp,
)
from command import run_json
from gguf_model import convert
from huggingface_hub import snapshot_download
from norm_classes import eps_of, is_rms_norm
from torch_command import compute, list_layers

TEXT = (
    "A normalization layer divides each row of activations by its root mean square, and then "
    "scales every column by a learned weight. It moves many bytes and does little arithmetic, so "
    "its speed is that of the memory. Models agree on the formula but differ in where they round, "
    "and in 2 cases out of 3 that changes which token comes next."
)


class Download(NamedTuple):
    repository: str
    auto_class: str
    dtype: torch.dtype
    norm_count: int


DOWNLOADS = [
    Download("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", torch.bfloat16, 61),
    Download("google-t5/t5-small", "AutoModelForSeq2SeqLM", torch.float32, 32),
]


class Checkpoint(NamedTuple):
    """A model that has run on TEXT. The three dicts go by the names of the norms' modules."""

    folder: Path
    model: torch.nn.Module
    norms: dict
    inputs: dict
    outputs: dict


@pytest.fixture(scope="module", params=DOWNLOADS, ids=lambda download: download.repository)
def checkpoint(request):
    download = request.param
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(snapshot_download(download.repository, allow_patterns=files))
    model = getattr(transformers, download.auto_class).from_pretrained(folder, dtype=download.dtype)
    norms = {name: module for name, module in model.named_modules() if is_rms_norm(module)}
    names = {module: name for name, module in norms.items()}
    inputs, outputs = {}, {}

    def record(module, arguments, y):
        inputs[names[module]] = arguments[0].squeeze(0)
        outputs[names[module]] = y.squeeze(0)

    for norm in norms.values():
        norm.register_forward_hook(record)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        model(input_ids=ids, labels=ids)
    assert len(norms) == len(inputs) == download.norm_count
    return Checkpoint(folder, model, norms, inputs, outputs)


def test_threads_and_simd_match_float64(checkpoint, tmp_path):
    env = {"OMP_NUM_THREADS": "3"}
    backends = run_json("backends", env=env)["backends"]
    (cpu,) = [backend["devices"][0] for backend in backends if backend["name"] == "cpu"]
    assert "portable" not in cpu["description"] and "3 threads" in cpu["description"]

    # The inputs of all layers together are far more than `cpu` keeps on one thread.
    x = torch.cat(list(checkpoint.inputs.values()))
    assert x.numel() > 2**20
    dy = torch.randn_like(x)
    name, norm = list(checkpoint.norms.items())[-1]
    eps = eps_of(norm)
    options = ["--weight", f"{checkpoint.folder}/model.safetensors:{name}.weight", "--eps", eps]
    exact = in_float64(lambda x, w: torch.rms_norm(x, w.shape, w, eps), x, norm.weight, dy)

    y = compute(tmp_path, "forward", {"x": x}, *options, env=env)["y"]
    assert y.dtype == x.dtype
    max_ulp = F32_FORWARD_ULP if x.dtype == torch.float32 else 1
    assert_within(y, exact.y, max_ulp * ulp(exact.y, x.dtype))
    gradients = compute(tmp_path, "backward", {"x": x, "grad": dy}, *options, env=env)
    assert_gradients(gradients, exact, x=x, scale=norm.weight, dy=dy, eps=eps)


def layer_output(scratch, x, model, layer):
    return compute(scratch, "forward", {"x": x}, "--model", model, "--layer", layer)["y"]


def test_every_layer_reproduces_its_output_from_one_file_and_from_shards(checkpoint, tmp_path):
    sharded = tmp_path / "sharded"
    checkpoint.model.save_pretrained(sharded, max_shard_size="40MB")
    assert len({layer["path"] for layer in list_layers(sharded).values()}) > 2
    assert set(list_layers(checkpoint.folder)) == {f"{name}.weight" for name in checkpoint.norms}

    for name, x in checkpoint.inputs.items():
        from_one_file = layer_output(tmp_path, x, checkpoint.folder, name)
        from_shards = layer_output(tmp_path, x, sharded, f"{name}.weight")
        assert torch.equal(from_one_file.view(torch.uint8), from_shards.view(torch.uint8))
        assert_matches(from_one_file, checkpoint.outputs[name])


def test_a_gguf_file_gives_the_f32_results_of_its_folder(checkpoint, tmp_path):
    path = tmp_path / "model.gguf"
    names = convert(checkpoint.folder, path, checkpoint.model.config.model_type)
    assert len(list_layers(path)) == len(checkpoint.norms)

    for name, x in checkpoint.inputs.items():
        expected = layer_output(tmp_path, x.float(), checkpoint.folder, name)
        assert expected.any()
        assert torch.equal(
            layer_output(tmp_path, x.float(), path, names[f"{name}.weight"]), expected
        )
