"""The step from tensors to the C library: backends, and tensors that are not aligned."""

import pytest
import torch
from pairs import (
    assert_same,
    unaligned,
)
from torch import func

import rmsnorm
from rmsnorm.torch import ModelRMSNorm, RMSNorm
from rmsnorm.torch._ops import kernels


def test_the_backend_variable_applies(monkeypatch):
    monkeypatch.setenv("RMSNORM_BACKEND", "nowhere")
    with pytest.raises(ValueError, match="RMSNORM_BACKEND=nowhere"):
        RMSNorm(4)(torch.ones(4))


def test_a_device_without_a_backend_gets_a_warning(monkeypatch):
    monkeypatch.setenv("RMSNORM_BACKEND", "nowhere")
    with pytest.warns(UserWarning, match="runs PyTorch's formula on cpu: .*nowhere"):
        assert not kernels._has_backend.__wrapped__(torch.device("cpu"))


@pytest.mark.parametrize("name", ["weight", "x", "gate", "residual", "dy", "dsum"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_unaligned_tensor_gives_the_same_bits(dtype, name):
    def results(weight, x, gate, residual, dy, dsum):
        of_plain_function = rmsnorm.rms_norm(x, weight)
        leaves = [tensor.detach().requires_grad_() for tensor in (weight, x, gate, residual)]
        weight, x, gate, residual = leaves
        outputs = func.functional_call(layer, {"weight": weight}, (x, gate), {"residual": residual})
        return *outputs, *torch.autograd.grad(outputs, leaves, (dy, dsum)), of_plain_function

    layer = ModelRMSNorm(16, "mamba2")
    tensors = {
        each: torch.randn(3, 16, dtype=dtype) for each in ("x", "gate", "residual", "dy", "dsum")
    }
    tensors["weight"] = torch.randn(16, dtype=dtype)
    assert_same(results(**tensors | {name: unaligned(tensors[name])}), results(**tensors))
