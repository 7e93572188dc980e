"""Patched layers under the tools that wrap, compile, load or look for a model's norms."""

import copy
import functools
import json
import pickle
from unittest import mock

import diffusers
import pytest
import torch
import transformers
from accelerate.hooks import ModelHook, add_hook_to_module
from patching import native_calls, pair, runs_our_kernel
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated
from transformers.models.t5.modeling_t5 import T5LayerNorm

import rmsnorm
from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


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


def counted(model, inputs):
    with native_calls() as spy, torch.no_grad():
        y = model(*inputs).sample
    return spy.call_count, y


def norms_of(model):
    return [each for each in model.modules() if type(each).__name__ in ("RMSNorm", "MochiRMSNorm")]


@pytest.mark.parametrize("make", [lumina2, mochi])
def test_strict_accepts_a_wrapper_whose_inner_norm_is_patched(make):
    model, inputs = make()
    calls = []
    for each in norms_of(model):
        each.register_forward_hook(lambda *_: calls.append(1))
    expected = counted(model, inputs)[1]
    count = len(calls)
    assert patch(model, strict=True) == len(norms_of(model)) >= count > 10
    assert_close(counted(model, inputs), (count, expected))


def test_a_wrapper_does_not_hide_an_inner_norm_that_is_left():
    wrapper = diffusers.models.normalization.LuminaRMSNormZero(8, 1e-5, True)
    wrapper.norm.bias = nn.Parameter(torch.ones(8))
    with pytest.raises(ValueError, match=r"1 of 1 norms:\n  RMSNorm \(1, first norm\)"):
        patch(wrapper, strict=True)


@pytest.mark.parametrize("first", [True, False])
def test_before_or_after_group_offloading(first):
    model, inputs = lumina2()
    _, expected = counted(model, inputs)
    assert not first or patch(model) == len(norms_of(model))
    model.enable_group_offload(torch.device("cpu"), offload_type="leaf_level")
    assert "forward" in vars(model.layers[0].norm2)
    assert first or patch(model) == len(norms_of(model))
    assert_close(counted(model, inputs), (len(norms_of(model)), expected))
    assert unpatch(model) == len(norms_of(model))
    assert_close(counted(model, inputs), (0, expected), rtol=0, atol=0)


def enclose(layer):
    inner = layer.forward
    layer.forward = lambda x: inner(x)


def compile_forward(layer):
    torch.compiler.reset()
    layer.forward = torch.compile(layer.forward, fullgraph=True, backend="eager")


def hook_twice(layer):
    registry = diffusers.hooks.HookRegistry.check_if_exists_or_initialize(layer)
    for name in "first", "second":
        registry.register_hook(diffusers.hooks.ModelHook(), name)


WRAPPERS = {
    "a closure": enclose,
    "torch.compile": compile_forward,
    "accelerate": lambda layer: add_hook_to_module(layer, ModelHook()),
    "diffusers": hook_twice,
    "one on another": lambda layer: (hook_twice(layer), enclose(layer)),
}


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("kind", [LlamaRMSNorm, nn.RMSNorm])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_before_or_after_a_wrapper(wrapper, kind, first):
    layer, x = kind(16), torch.randn(3, 16)
    expected = layer(x)
    assert not first or patch(layer) == 1
    WRAPPERS[wrapper](layer)
    assert first or patch(layer) == 1
    assert_close(layer(x), expected)
    assert runs_our_kernel(layer, x)
    assert unpatch(layer) == 1 and type(layer) is kind
    assert torch.equal(layer(x), expected) and not runs_our_kernel(layer, x)
    assert patch(layer) == 1 and runs_our_kernel(layer, x)


def test_a_forward_that_was_taken_away_runs_the_original_after_unpatch():
    (ours, theirs), x = pair(LlamaRMSNorm(16)), torch.randn(3, 16)
    taken = functools.partial(ours.forward)
    assert unpatch(ours) == 1
    assert torch.equal(taken(x), theirs(x))


@pytest.mark.parametrize("is_wrapped_first", [True, False])
def test_a_wrapper_keeps_the_forward_that_the_class_had_then(is_wrapped_first):
    layers, x = pair(LlamaRMSNorm(16)), torch.randn(3, 16)
    for layer in layers if is_wrapped_first else ():
        enclose(layer)
    with mock.patch.object(LlamaRMSNorm, "forward", lambda self, x: x):
        for layer in () if is_wrapped_first else layers:
            enclose(layer)
        assert_close(*(layer(x) for layer in layers))
    assert_close(*(layer(x) for layer in layers))


def test_a_copy_of_a_wrapped_layer_uses_its_own_weight():
    layer, x = pair(LlamaRMSNorm(16))[0], torch.randn(3, 16)
    layer.kept = layer.forward
    layer.forward = layer.kept
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        other.weight.data *= 2
        assert runs_our_kernel(other, x) and torch.equal(other(x), 2 * layer(x))


@pytest.mark.parametrize("in_place", [True, False])
def test_each_class_has_its_own_place_in_dynamos_cache(in_place):
    def graphs_of(is_patched):
        def backend(graph, inputs):
            graphs.append((len(inputs), "rmsnorm.forward" in graph.code))
            return graph

        torch.compiler.reset()
        graphs, options = [], {"fullgraph": True, "backend": backend}
        for kind in LlamaRMSNorm, GemmaRMSNorm, T5LayerNorm:
            for width in 8, 16, 16, 24:
                layer = kind(width)
                assert not is_patched or patch(layer) == 1
                compiled = layer.compile(**options) if in_place else torch.compile(layer, **options)
                (layer if in_place else compiled)(torch.randn(2, width))
        return graphs

    with torch._dynamo.config.patch(recompile_limit=3, fail_on_recompile_limit_hit=True):
        unpatched, patched = graphs_of(False), graphs_of(True)
    assert len(unpatched) == 9 and patched == [(inputs, True) for inputs, _ in unpatched]


@pytest.mark.parametrize("kind", [LlamaRMSNorm, nn.RMSNorm])
def test_every_name_stays(kind):
    def names(layer):
        return layer._get_name(), repr(layer), repr(type(layer)), type(layer).__name__

    ours, theirs = pair(kind(8))
    assert names(ours) == names(theirs) and isinstance(ours, kind)
    assert RMSNorm(8)._get_name() == "RMSNorm"


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", [LlamaRMSNorm, nn.RMSNorm])
def test_torchscript_compiles_the_original_and_its_result_is_left_alone(kind):
    (ours, theirs), x = pair(kind(8)), torch.randn(2, 8)
    scripted = torch.jit._script.script(ours)
    assert_close(scripted(x), theirs(x))
    assert patch(nn.Sequential(scripted, kind(8)), strict=True) == 1


def test_neither_patching_nor_loading_starts_autograds_engine():
    """Beside a GPU, a child that is forked after that cannot run a backward."""
    with mock.patch.object(torch.autograd.Variable, "_execution_engine", None):
        loaded = pickle.loads(pickle.dumps(pair(Qwen3NextRMSNormGated(24))[0]))
    assert runs_our_kernel(loaded, *torch.randn(2, 3, 24))


def test_a_checkpoint_whose_header_is_not_padded(tmp_path):
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    data = (tmp_path / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end])).encode()
    header += b" " * (len(header) % 2 == 0)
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


def unaligned(tensor):
    memory = bytearray(tensor.nbytes + 1)
    moved = torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape).copy_(tensor)
    assert moved.data_ptr() % 2
    return moved


@pytest.mark.parametrize("moved", ["weight", "x", "gate", "residual", "dy", "dsum"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_unaligned_tensor_gives_the_same_bits(dtype, moved):
    def results(weight, x, gate, residual, dy, dsum):
        leaves = [each.detach().requires_grad_() for each in (weight, x, gate, residual)]
        arguments, keywords = tuple(leaves[1:3]), {"residual": leaves[3]}
        outputs = torch.func.functional_call(layer, {"weight": leaves[0]}, arguments, keywords)
        gradients = torch.autograd.grad(outputs, leaves, (dy, dsum))
        return *outputs, *gradients, rmsnorm.rms_norm(x, weight)

    layer, names = ModelRMSNorm(16, "mamba2"), ("x", "gate", "residual", "dy", "dsum")
    tensors = {name: torch.randn(3, 16, dtype=dtype) for name in names}
    tensors["weight"] = torch.randn(16, dtype=dtype)
    expected = results(**tensors)
    assert_close(results(**tensors | {moved: unaligned(tensors[moved])}), expected, rtol=0, atol=0)
