"""Patched models under the libraries that load, adapt or offload them."""

import json

import accelerate
import diffusers
import peft
import pytest
import torch
import transformers
from diffusers.models.normalization import LuminaRMSNormZero
from pairs import (
    assert_same,
    kernel_calls,
)
from tiny_models import tiny
from torch import nn
from torch.testing import assert_close

from rmsnorm.torch import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


def calls_and_logits(model, tokens):
    """The number of calls that reach our kernel, and the model's output."""
    with kernel_calls() as calls:
        logits = model(tokens).logits
    return len(calls), logits


@pytest.mark.parametrize("patches_first", [True, False])
def test_patching_before_or_after_peft(patches_first):
    model, tokens = tiny("llama"), torch.randint(64, (2, 9))
    config = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["model.norm"])
    if patches_first:
        assert patch(model) == 5
    model = peft.get_peft_model(model, config)
    if not patches_first:
        assert patch(model) == 6
    nn.init.normal_(model.model.model.norm.modules_to_save.default.weight)
    model.enable_input_require_grads()
    calls, logits = calls_and_logits(model, tokens)
    assert calls == 5 and unpatch(model) == 6
    assert_close(calls_and_logits(model, tokens), (0, logits))


@pytest.mark.parametrize("patches_first", [True, False])
def test_patching_before_or_after_offloading_by_accelerate(patches_first, tmp_path):
    model, tokens = tiny("llama"), torch.randint(64, (2, 9))
    nn.init.normal_(model.model.norm.weight)
    expected = model(tokens).logits
    if patches_first:
        assert patch(model) == 5
        accelerate.disk_offload(model, tmp_path, execution_device="cpu")
    else:
        model.save_pretrained(tmp_path)
        devices = {"model": "disk", "lm_head": "cpu"}
        model = type(model).from_pretrained(tmp_path, device_map=devices, offload_folder=tmp_path)
        assert patch(model) == 5
    assert model.model.norm.weight.is_meta
    assert_close(calls_and_logits(model, tokens), (5, expected))
    assert unpatch(model) == 5
    assert_close(calls_and_logits(model, tokens), (0, expected))


def test_a_checkpoint_whose_header_is_not_padded(tmp_path):
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    data = (tmp_path / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end])).encode()
    if len(header) % 2 == 0:
        header += b" "  # so that every tensor starts at an odd address
    (tmp_path / "model.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + data[end:]
    )

    model, tokens = (
        transformers.LlamaForCausalLM.from_pretrained(tmp_path),
        torch.randint(16, (1, 5)),
    )
    expected = model(tokens).logits
    assert patch(model) == 3 and model.model.norm.weight.data_ptr() % 2
    assert_close(model(tokens).logits, expected)


def lumina2():
    sizes = {"hidden_size": 24, "cap_feat_dim": 8, "multiple_of": 8, "axes_dim_rope": (4, 2, 2)}
    counts = {"num_layers": 1, "num_refiner_layers": 1, "num_attention_heads": 3, "num_kv_heads": 1}
    model = diffusers.Lumina2Transformer2DModel(in_channels=4, **sizes, **counts)
    mask = torch.ones(1, 5, dtype=torch.bool)
    return model.eval(), (torch.randn(1, 4, 8, 8), torch.rand(1), torch.randn(1, 5, 8), mask)


def mochi():
    sizes = {"attention_head_dim": 8, "pooled_projection_dim": 16, "text_embed_dim": 16}
    counts = {"num_attention_heads": 2, "num_layers": 2, "in_channels": 4}
    model = diffusers.MochiTransformer3DModel(time_embed_dim=4, **sizes, **counts)
    mask = torch.ones(1, 5, dtype=torch.bool)
    return model.eval(), (torch.randn(1, 4, 2, 8, 8), torch.randn(1, 5, 16), torch.ones(1), mask)


def calls_and_sample(model, inputs):
    with kernel_calls() as calls, torch.no_grad():
        y = model(*inputs).sample
    return len(calls), y


def norms_of(model):
    return [each for each in model.modules() if type(each).__name__ in ("RMSNorm", "MochiRMSNorm")]


@pytest.mark.parametrize("make", [lumina2, mochi])
def test_strict_accepts_an_adaptive_norm_whose_inner_norm_is_patched(make):
    model, inputs = make()
    calls = []
    for each in norms_of(model):
        each.register_forward_hook(lambda *_: calls.append(1))
    expected = calls_and_sample(model, inputs)[1]
    count = len(calls)
    assert patch(model, strict=True) == len(norms_of(model)) >= count > 10
    assert_close(calls_and_sample(model, inputs), (count, expected))


def test_an_adaptive_norm_does_not_hide_an_inner_norm_that_is_left():
    wrapper = LuminaRMSNormZero(8, 1e-5, True)
    wrapper.norm.bias = nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match=r"1 of 1 norms:\n  RMSNorm \(1, first norm\)"):
        patch(wrapper, strict=True)


@pytest.mark.parametrize("patches_first", [True, False])
def test_patching_before_or_after_offloading_by_diffusers(patches_first):
    model, inputs = lumina2()
    _, expected = calls_and_sample(model, inputs)
    if patches_first:
        assert patch(model) == len(norms_of(model))
    model.enable_group_offload(torch.device("cpu"), offload_type="leaf_level")
    assert "forward" in vars(model.layers[0].norm2)
    if not patches_first:
        assert patch(model) == len(norms_of(model))
    assert_close(calls_and_sample(model, inputs), (len(norms_of(model)), expected))
    assert unpatch(model) == len(norms_of(model))
    assert_same(calls_and_sample(model, inputs), (0, expected))
