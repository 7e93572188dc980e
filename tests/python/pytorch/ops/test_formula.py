"""The formula in PyTorch's own operators, and the exports that consist of it."""

import onnxruntime
import pytest
import torch
from pairs import (
    patched_pair,
)
from support import run_python
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated
from variants import EPS, VARIANTS, WAN

from rmsnorm.torch import decompositions, rms_norm
from rmsnorm.torch._ops import formula, kernels
from rmsnorm.torch._ops.call import GRADIENT_OF, Options


@pytest.mark.parametrize("early_rounding", [None, torch.bfloat16])
@pytest.mark.parametrize("gate_order", [None, "before", "after"])
@pytest.mark.parametrize("groups", [1, 4])
def test_the_formula_rounds_as_the_kernels_do(groups, gate_order, early_rounding):
    x, gate = torch.randn(2, 16, 4, 2, 64, dtype=torch.bfloat16).transpose(1, 2)
    operands = {"x": x, "weight": x[0, 0].flatten()}
    if gate_order:
        operands["gate"] = gate
    options = Options(
        axis=-2,
        eps=1e-3,
        weight_offset=1.0,
        early_rounding=early_rounding,
        groups=groups,
        gate_order=gate_order or "after",
        memory_format=torch.preserve_format,
    )
    composed = formula.forward(operands, options)["y"]
    ours = kernels.forward(operands, options)["y"]
    assert_close(composed, ours, check_stride=True)
    assert (composed == ours).double().mean() > 0.999


def test_the_formula_takes_a_residual_as_the_kernels_do():
    """It serves that call on a GPU for which there is no backend."""
    x, residual, dy, dsum = torch.randn(4, 3, 8)
    weight, options = torch.randn(8), Options(axis=-1, eps=1e-3)
    forward = {"x": x, "weight": weight, "residual": residual}, options
    assert_close(formula.forward(*forward), kernels.forward(*forward))
    backward = (
        {"x": x, "weight": weight, "dy": dy, "dsum": dsum},
        options.for_backward(("dx", "dweight")),
    )
    assert_close(formula.backward(*backward), kernels.backward(*backward))


class SixNorms(nn.Module):
    def __init__(self):
        super().__init__()
        without_weight = nn.RMSNorm(8, elementwise_affine=False)
        self.ungated = nn.Sequential(
            nn.RMSNorm(8), LlamaRMSNorm(8), GemmaRMSNorm(8), without_weight
        )
        self.gated_before = Mamba2RMSNormGated(8, group_size=4)
        self.gated_after = Qwen3NextRMSNormGated(8)

    def forward(self, x):
        return self.gated_after(self.gated_before(self.ungated(x), x), x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "opset, dtype", [(20, torch.float32), (23, torch.float32), (23, torch.half)]
)
def test_onnx_runtime_runs_an_export(opset, dtype):
    ours, theirs = patched_pair(SixNorms().eval().to(dtype))
    x, other = torch.randn(2, 3, 8, dtype=dtype), torch.randn(5, 3, 8, dtype=dtype)
    shapes = [{0: torch.export.Dim("batch")}]
    model = torch.onnx.export(ours, (x,), opset_version=opset, dynamic_shapes=shapes).model_proto
    norms = [node for node in model.graph.node if node.op_type == "RMSNormalization"]
    assert len(norms) == (6 if opset >= 23 else 0)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": other.numpy()})
    assert_close(torch.tensor(y), theirs(other), rtol=8 * torch.finfo(dtype).eps, atol=1e-5)


def test_a_decomposed_program_loads_without_the_package(tmp_path):
    (ours, theirs), x = patched_pair(SixNorms()), torch.randn(2, 3, 8)
    for strict in False, True:
        program = torch.export.export(
            ours, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}], strict=strict
        )
        assert str(program.graph).count("rmsnorm.forward") == 6
        torch.export.save(program.run_decompositions(decompositions()), tmp_path / f"{strict}.pt2")
    other = torch.randn(5, 3, 8)
    torch.save((other, theirs(other)), tmp_path / "case.pt")
    code = """
        import sys, torch
        x, y = torch.load("case.pt")
        for strict in False, True:
            torch.testing.assert_close(torch.export.load(f"{strict}.pt2").module()(x), y)
        assert "rmsnorm" not in sys.modules
    """
    run_python(code, cwd=tmp_path)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_formula_gives_what_the_kernels_give_in_their_layout(name):
    variant = VARIANTS[name]
    operands = variant.operands()
    operands["x"] = x = operands["x"].transpose(0, 1).contiguous().transpose(0, 1)
    options = Options(axis=-1, eps=EPS, memory_format=torch.preserve_format, **variant.options)
    forward = operands, options
    gradients = tuple(GRADIENT_OF[name] for name in operands)
    backward = operands | {"dy": torch.randn(x.shape)}, options.for_backward(gradients)
    assert_close(formula.forward(*forward), kernels.forward(*forward), check_stride=True)
    assert_close(formula.backward(*backward), kernels.backward(*backward), check_stride=True)


@pytest.mark.parametrize("exact_sum", [False, True])
@pytest.mark.parametrize("bias_dtype", [None, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("weight_dtype", [None, torch.bfloat16, torch.float32])
def test_the_formula_rounds_the_epilogue_as_the_kernels_do(weight_dtype, bias_dtype, exact_sum):
    x, residual = torch.randn(2, 4, 64, 32, dtype=torch.bfloat16)
    dtypes = {"weight": weight_dtype, "bias": bias_dtype}
    operands = {name: torch.randn(64, dtype=dtype) for name, dtype in dtypes.items() if dtype}
    options = Options(
        axis=-1, eps=1e-3, early_rounding=x.dtype, exact_sum=exact_sum, **WAN | {"factor": 7.3}
    )
    call = operands | {"x": x, "residual": residual}, options
    composed, ours = formula.forward(*call), kernels.forward(*call)
    assert torch.equal(composed["sum"], ours["sum"])
    assert ours["y"].any() and (composed["y"] == ours["y"]).double().mean() > 0.999


def test_a_clamped_row_of_zeros_has_finite_derivatives():
    def total(x):
        return rms_norm(x, [4], eps=1e-6, statistic="l2-clamped").square().sum()

    assert_close(torch.func.hessian(total)(torch.zeros(4)), 2e12 * torch.eye(4))
