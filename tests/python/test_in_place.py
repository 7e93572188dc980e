"""Changes in place between forward and backward, which most classes allow."""

import itertools

import numpy
import pytest
import torch
from patching import pair
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

F32, BF16 = torch.float32, torch.bfloat16
GATED = Mamba2RMSNormGated, Qwen3NextRMSNormGated
WIDTH, MANY_ROWS = 256, 1024  # a snapshot of so many rows shares their memory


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


@pytest.mark.parametrize("rows", [3, MANY_ROWS])
@pytest.mark.parametrize("kind", [nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm, *GATED])
def test_any_change_that_the_class_allows(kind, rows):
    allowed = 0
    for dtype, needs_gradient in itertools.product((F32, BF16), (True, False)):
        layers = pair(kind(*[WIDTH, 64][: 1 + (kind is Mamba2RMSNormGated)]).to(dtype))
        operands = torch.randn(1 + (kind in GATED), rows, WIDTH, dtype=dtype).unbind()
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
    x, dy = torch.randn(2, MANY_ROWS, WIDTH, dtype=dtype)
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
    x, results = torch.randn(MANY_ROWS, WIDTH, dtype=torch.float64, requires_grad=True), []
    for model in pair(Residual().double()):
        (dx,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(dx.square().sum(), [x, model.norm.weight]))
    assert_near(*results)


def test_a_large_x_that_nobody_changes_is_not_copied():
    layer, x = pair(LlamaRMSNorm(WIDTH).to(BF16))[0], torch.randn(MANY_ROWS, WIDTH, dtype=BF16)
    address, dy = x.requires_grad_().data_ptr(), torch.randn_like(x)
    with torch.profiler.profile(profile_memory=True) as profile:
        torch.autograd.grad(layer(x), x, dy)
    allocated = [each.self_cpu_memory_usage for each in profile.events()]
    assert sum(each for each in allocated if each > 0) // x.nbytes == 2  # y and dx
    assert x.data_ptr() == address


@pytest.mark.parametrize(
    "share", [lambda h: h.detach().numpy(), lambda h: numpy.from_dlpack(h.data)]
)
def test_memory_that_another_library_sees_stays_where_it_is(share):
    layer = pair(LlamaRMSNorm(WIDTH).half())[0]
    h = torch.randn(MANY_ROWS, WIDTH, dtype=torch.half, requires_grad=True) * 1
    seen, address = share(h), h.data_ptr()
    h += layer(h)
    assert h.data_ptr() == address and numpy.array_equal(seen, h.detach().numpy())
