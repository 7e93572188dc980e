"""What torch.compile makes of a norm: a direct call of the native module, or the inlined formula.

The graphs that run hold only norms and views, so that Inductor has no C++ to compile.
"""

import re

import pytest
import torch
from pairs import assert_same, drop_in_pair, patched_pair, results_of, unaligned
from torch import nn
from torch._inductor import config
from torch._inductor.utils import get_code, run_and_get_code
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import ModelRMSNorm, rms_norm, set_inlining


@pytest.fixture(autouse=True)
def without_cached_graphs():
    torch.compiler.reset()
    with config.patch(fx_graph_cache=False):
        yield


def test_generated_code_calls_the_native_module_for_any_layout_and_size():
    def norms(x, weight, bias, gate):
        y = rms_norm(x.transpose(1, 2), [6], weight, 1e-3, gate=gate, groups=2)
        y = rms_norm(y[:, 1:], [6], weight, bias=bias, early_rounding=y.dtype, factor=3)
        return rms_norm(y.movedim(-1, 1), [6], channel_axis=1, statistic="l2", activation="silu")

    def operands(batch):
        shapes = (batch, 6, 4), 6, (batch, 1, 6), (batch, 4, 6)
        return [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]

    compiled = torch.compile(norms, fullgraph=True, dynamic=True)
    _, codes = run_and_get_code(compiled, *operands(3))
    # Inductor's cache keeps code with these names from one release of ours to the next.
    assert "from rmsnorm._native import forward as rmsnorm_forward, pack_options as" in codes[-1]
    assert codes[-1].count("rmsnorm_forward(None") == 3
    with torch.compiler.set_stance("fail_on_recompile"):
        for inputs in operands(5), list(map(unaligned, operands(7))):
            assert_close(compiled(*inputs), norms(*inputs), rtol=0, atol=0, check_stride=True)


def test_training_has_the_bits_of_eager_calls():
    model = nn.Sequential(drop_in_pair(40)[0], ModelRMSNorm([2, 40], "gemma"))
    x = torch.randn(3, 2, 40)
    assert_same(results_of(torch.compile(model, fullgraph=True), x), results_of(model, x))


@torch.no_grad()
def test_y_goes_to_the_next_convolution_without_being_transposed():
    model = nn.Sequential(nn.Conv2d(3, 6, 3), ModelRMSNorm(6, channel_axis=1), nn.Conv2d(6, 6, 3))
    with config.patch({"cpp.vec_isa_ok": False}):  # which saves compiling Inductor's own probes
        code = get_code(torch.compile(model, fullgraph=True), torch.randn(2, 3, 9, 8))[0]
    (y,) = re.findall(r"rmsnorm_forward\(None.*y=(\w+)\)", code)
    assert f"extern_kernels.convolution({y}, " in code


def test_a_norm_in_a_branch_of_a_graph():
    def either(flag, x):
        return torch.cond(
            flag, lambda x: rms_norm(x, [6]), lambda x: rms_norm(x, [6], eps=1.0), [x]
        )

    compiled, x = torch.compile(either, fullgraph=True), torch.randn(3, 6)
    assert_same(compiled(torch.tensor(True), x), rms_norm(x, [6]))
    assert_same(compiled(torch.tensor(False), x), rms_norm(x, [6], eps=1.0))


def test_inlining_puts_the_formula_in_compiled_graphs_and_nowhere_else():
    def backend(graph, inputs):
        counts.append(graph.code.count("rmsnorm.forward"))
        return graph

    layers = patched_pair(LlamaRMSNorm(64))[0], drop_in_pair(64)[0], ModelRMSNorm(64, "gemma")
    model, x, counts = nn.Sequential(*layers), torch.randn(32, 64), []
    compiled, ours = torch.compile(model, fullgraph=True, backend=backend), model(x)
    assert_same(compiled(x), ours)
    set_inlining(True)
    try:
        assert_close(compiled(x), ours)
        assert_same(model(x), ours)
        assert counts == [3, 0]
        exported = torch.export.export(model, (x,), strict=True)
        assert str(exported.graph).count("rmsnorm.forward") == 3
    finally:
        set_inlining(False)
