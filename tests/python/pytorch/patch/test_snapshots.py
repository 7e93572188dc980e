"""Changes in place between forward and backward, which most classes allow."""

import itertools

import pytest
import torch
from patching import pair
from torch import nn
from torch.profiler import profile
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

F32, BF16 = torch.float32, torch.bfloat16
GATED = Mamba2RMSNormGated, Qwen3NextRMSNormGated
WIDTH, ROWS = 256, 1024


def assert_near(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.any()
        assert_close(ours, theirs, rtol=0, atol=0.03 * theirs.abs().max().item())


def gradients_after_a_change(layer, operands, needs_gradient, changed):
    """None if autograd refuses the change."""
    leaves = [each.clone().requires_grad_(needs_gradient) for each in operands]
    inputs = [each * 1 for each in leaves]
    y, weight = layer(*inputs), layer.weight.detach().clone()
    with torch.no_grad():
        [layer.weight, *inputs][changed].add_(3)
    try:
        return torch.autograd.grad(y, [layer.weight, *leaves[: 2 * needs_gradient]], operands[0])
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return None
    finally:
        layer.weight.data = weight


@pytest.mark.parametrize("kind", [nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm, *GATED])
def test_any_change_that_the_class_allows(kind):
    allowed = 0
    for dtype, needs_gradient in itertools.product((F32, BF16), (True, False)):
        layers = pair(kind(*[WIDTH, 64][: 1 + (kind is Mamba2RMSNormGated)]).to(dtype))
        operands = torch.randn(1 + (kind in GATED), 3, WIDTH, dtype=dtype).unbind()
        operands[0].add_(0.5)
        for changed in range(1 + len(operands)):
            ours, theirs = (
                gradients_after_a_change(each, operands, needs_gradient, changed) for each in layers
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
    for model in pair(Residual().to(dtype)):
        run = RUNNERS[runner](model, x)
        y = run(x)
        results.append(
            [y, *torch.autograd.grad(y, [model.norm.weight, x][: 1 + needs_gradient], dy)]
        )
    assert_near(*results)


def test_second_derivatives_pass_through_a_snapshot():
    x, results = torch.randn(ROWS, WIDTH, dtype=torch.float64, requires_grad=True), []
    for model in pair(Residual().double()):
        (dx,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(dx.square().sum(), [x, model.norm.weight]))
    assert_near(*results)


class FlatteningNorm(LlamaRMSNorm):
    def forward(self, x):
        return super().forward(x.reshape(-1, x.shape[-1])).view(x.shape)


def test_a_class_that_copies_x_only_when_it_is_strided():
    x, results = torch.randn(3, 5, WIDTH, requires_grad=True), []
    for layer in pair(FlatteningNorm(WIDTH)):
        h = (x * 1).transpose(0, 1)
        h += layer(h)
        results.append(torch.autograd.grad(h.square().sum(), [x, layer.weight]))
    assert_near(*results)


@pytest.mark.parametrize("dtype, is_recorded, copies", [(BF16, 1, 1), (BF16, 0, 0), (F32, 1, 0)])
def test_x_is_copied_only_where_the_class_saves_a_copy(dtype, is_recorded, copies):
    layer = pair(LlamaRMSNorm(WIDTH).to(dtype))[0]
    x = torch.randn(ROWS, WIDTH, dtype=dtype, requires_grad=True)
    with torch.set_grad_enabled(bool(is_recorded)), profile(profile_memory=True) as profiled:
        layer(x)
    allocated = [each.self_cpu_memory_usage for each in profiled.events()]
    assert sum(each for each in allocated if each > 0) // x.nbytes == 1 + copies


def test_the_callers_x_stays_an_ordinary_tensor():
    """A copy-on-write x would move when it is written, which is not safe from two threads."""
    layer = pair(LlamaRMSNorm(WIDTH).to(BF16))[0]
    h = torch.randn(ROWS, WIDTH, dtype=BF16, requires_grad=True) * 1
    address = h.data_ptr()
    h += layer(h)
    assert h.data_ptr() == address
