"""Downloaded models, on the hidden states that they compute for real text."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from command import (
    assert_gradients,
    assert_matches,
    assert_within,
    compute,
    eps_of,
    exact,
    is_rms_norm,
    layers,
    rmsnorm,
    ulp,
)
from huggingface_hub import snapshot_download

TEXT = (
    "A normalization layer divides each row of activations by its root mean square, and then "
    "scales every column by a learned weight. It moves many bytes and does little arithmetic, so "
    "its speed is that of the memory. Models agree on the formula but differ in where they round, "
    "and in 2 cases out of 3 that changes which token comes next."
)
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", torch.bfloat16, 61),
    "google-t5/t5-small": ("AutoModelForSeq2SeqLM", torch.float32, 32),
}


@pytest.fixture(scope="module", params=MODELS)
def checkpoint(request):
    kind, dtype, norm_count = MODELS[request.param]
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(snapshot_download(request.param, allow_patterns=files))
    model = getattr(transformers, kind).from_pretrained(folder, dtype=dtype)
    norms = {name: module for name, module in model.named_modules() if is_rms_norm(module)}
    assert len(norms) == norm_count

    recorded = {}
    for name, norm in norms.items():
        norm.register_forward_hook(
            lambda _, x, y, name=name: recorded.update({name: (x[0][0], y[0])})
        )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        model(input_ids=ids, labels=ids)
    return SimpleNamespace(folder=folder, model=model, norms=norms, recorded=recorded)


def test_threads_and_simd_match_float64(checkpoint, tmp_path):
    variables = {"OMP_NUM_THREADS": "3", "RMSNORM_CPU_ISA": ""}
    backends = json.loads(rmsnorm("backends", "--json", **variables))["backends"]
    (cpu,) = [backend["devices"][0] for backend in backends if backend["name"] == "cpu"]
    assert "portable" not in cpu["description"] and "3 threads" in cpu["description"]

    # Every layer's input together is far more than `cpu` keeps on one thread.
    x = torch.cat([x for x, _ in checkpoint.recorded.values()])
    assert x.numel() > 2**20
    dy = torch.randn_like(x)
    name, norm = list(checkpoint.norms.items())[-1]
    eps = eps_of(norm)
    options = ["--weight", f"{checkpoint.folder}/model.safetensors:{name}.weight", "--eps", eps]
    y, dx, dweight = exact(lambda x, w: torch.rms_norm(x, w.shape, w, eps), x, norm.weight, dy)

    actual = compute(tmp_path, "forward", {"x": x}, *options, **variables)["y"]
    assert actual.dtype == x.dtype
    assert_within(actual, y, (6 if x.dtype == torch.float32 else 1) * ulp(y, x.dtype))
    gradients = compute(tmp_path, "backward", {"x": x, "grad": dy}, *options, **variables)
    assert_gradients(gradients, dx, dweight, x, norm.weight, dy, eps)


def test_every_layer_reproduces_its_output_from_one_file_and_from_shards(checkpoint, tmp_path):
    sharded = tmp_path / "sharded"
    checkpoint.model.save_pretrained(sharded, max_shard_size="40MB")
    assert len({layer["path"] for layer in layers(sharded).values()}) > 2
    assert set(layers(checkpoint.folder)) == {f"{name}.weight" for name in checkpoint.norms}

    outputs = []
    for name, (x, _) in checkpoint.recorded.items():
        whole, pieces = (
            compute(tmp_path, "forward", {"x": x}, "--model", folder, "--layer", layer)["y"]
            for folder, layer in [(checkpoint.folder, name), (sharded, f"{name}.weight")]
        )
        assert torch.equal(whole.view(torch.uint8), pieces.view(torch.uint8))
        outputs.append(whole)
    assert len(outputs) == len(checkpoint.norms)
    for actual, (_, y) in zip(outputs, checkpoint.recorded.values(), strict=True):
        assert_matches(actual, y)
