"""Changes in place between forward and backward, which most classes allow."""

import itertools

import pytest
import torch
from pairs import (
    patched_pair,
)
from torch import nn
from torch.profiler import profile
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

F32, BF16 = torch.float32, torch.bfloat16

WIDTH, ROWS = 256, 1024


def assert_near(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.any()
        assert_close(ours, theirs, rtol=0, atol=0.03 * theirs.abs().max().item())


def gradients_after_a_change(layer, operands, needs_gradient, changed):
    """Adds to the tensor named `changed` after forward. Returns None if autograd refuses that."""
    leaves = {name: each.clone().requires_grad_(needs_gradient) for name, each in operands.items()}
    inputs = {name: leaf * 1 for name, leaf in leaves.items()}
    y, original_weight = layer(*inputs.values()), layer.weight.detach().clone()
    with torch.no_grad():
        (inputs | {"weight": layer.weight})[changed].add_(3)
    differentiated = [layer.weight, *leaves.values()] if needs_gradient else [layer.weight]
    try:
        return torch.autograd.grad(y, differentiated, grad_outputs=operands["x"])
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return None
    finally:
        layer.weight.data = original_weight


LAYERS = {
    "PyTorch": lambda: nn.RMSNorm(WIDTH),
    "Llama": lambda: LlamaRMSNorm(WIDTH),
    "Gemma": lambda: GemmaRMSNorm(WIDTH),
    "gated Mamba 2": lambda: Mamba2RMSNormGated(WIDTH, group_size=64),
    "gated Qwen3-Next": lambda: Qwen3NextRMSNormGated(WIDTH),
}


@pytest.mark.parametrize("name", LAYERS)
def test_every_change_that_the_class_allows_gives_its_gradients(name):
    allowed = 0
    for dtype, needs_gradient in itertools.product((F32, BF16), (True, False)):
        layers = patched_pair(LAYERS[name]().to(dtype))
        operands = {"x": torch.randn(3, WIDTH, dtype=dtype) + 0.5}
        if name.startswith("gated"):
            operands["gate"] = torch.randn(3, WIDTH, dtype=dtype)
        for changed in "weight", *operands:
            ours, theirs = (
                gradients_after_a_change(layer, operands, needs_gradient, changed)
                for layer in layers
            )
            if theirs is not None:
                allowed += 1
                assert ours is not None, (dtype, needs_gradient, changed)
                assert_near(ours, theirs)
    assert allowed >= 4


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = LlamaRMSNorm(WIDTH)

    def forward(self, x):
        h = x * 1
        h += self.norm(h)
        return h


RUNNERS = {
    "eager": lambda model, x: model,
    "compiled": lambda model, x: torch.compile(model, fullgraph=True, backend="eager"),
    "exported": lambda model, x: torch.export.export(model, (x,)).module(),
    "vmap": lambda model, x: torch.vmap(model),
}


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("dtype, needs_gradient", [(BF16, True), (F32, False)])
def test_a_residual_that_is_added_in_place(dtype, needs_gradient, runner):
    x, dy = torch.randn(2, ROWS, WIDTH, dtype=dtype)
    x = x.clone().requires_grad_(needs_gradient)
    results = []
    for model in patched_pair(Residual().to(dtype)):
        y = RUNNERS[runner](model, x)(x)
        leaves = [model.norm.weight, x] if needs_gradient else [model.norm.weight]
        results.append([y, *torch.autograd.grad(y, leaves, dy)])
    assert_near(*results)


def test_second_derivatives_pass_through_a_snapshot():
    x, results = torch.randn(ROWS, WIDTH, dtype=torch.float64, requires_grad=True), []
    for model in patched_pair(Residual().double()):
        (dx,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(dx.square().sum(), [x, model.norm.weight]))
    assert_near(*results)


class FlatteningNorm(LlamaRMSNorm):
    def forward(self, x):
        return super().forward(x.reshape(-1, x.shape[-1])).view(x.shape)


def test_a_class_that_copies_x_only_when_it_is_strided():
    x, results = torch.randn(3, 5, WIDTH, requires_grad=True), []
    for layer in patched_pair(FlatteningNorm(WIDTH)):
        h = (x * 1).transpose(0, 1)
        h += layer(h)
        results.append(torch.autograd.grad(h.square().sum(), [x, layer.weight]))
    assert_near(*results)


@pytest.mark.parametrize(
    "dtype, is_recorded, copies", [(BF16, True, 1), (BF16, False, 0), (F32, True, 0)]
)
def test_x_is_copied_only_where_the_class_saves_a_copy(dtype, is_recorded, copies):
    layer = patched_pair(LlamaRMSNorm(WIDTH).to(dtype))[0]
    x = torch.randn(ROWS, WIDTH, dtype=dtype, requires_grad=True)
    with torch.set_grad_enabled(is_recorded), profile(profile_memory=True) as profiled:
        layer(x)
    allocated = [each.self_cpu_memory_usage for each in profiled.events()]
    assert sum(each for each in allocated if each > 0) // x.nbytes == 1 + copies


def test_the_callers_x_stays_an_ordinary_tensor():
    """A copy-on-write x would move when it is written, which is not safe from two threads."""
    layer = patched_pair(LlamaRMSNorm(WIDTH).to(BF16))[0]
    h = torch.randn(ROWS, WIDTH, dtype=BF16, requires_grad=True) * 1
    address = h.data_ptr()
    h += layer(h)
    assert h.data_ptr() == address
