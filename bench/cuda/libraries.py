"""PyTorch, Liger and quack. Each imports what it needs when called, so that any may be missing."""

import torch
from inputs import EPS, Inputs
from torch import Tensor


class PyTorch:
    @staticmethod
    def forward(given: Inputs) -> tuple[Tensor, ...]:
        x = given.x if given.addend is None else given.x + given.addend
        y = torch.nn.functional.rms_norm(x, given.weight.shape, given.weight, EPS)
        return (y,) if given.addend is None else (y, x)

    @staticmethod
    def backward(given: Inputs) -> tuple[Tensor, ...]:
        dx, dweight = torch.ops.aten._fused_rms_norm_backward(
            given.dy, given.x, given.weight.shape, given.r, given.weight, [True, True]
        )
        return dx if given.addend is None else dx + given.addend, dweight


class Liger:
    """Its mode 1, for Gemma, rounds once. Mode 0 is Llama's."""

    @staticmethod
    def forward(given: Inputs) -> tuple[Tensor, ...]:
        from liger_kernel.ops import fused_add_rms_norm_forward, rms_norm_forward

        if given.addend is None:
            return tuple(rms_norm_forward(given.x, given.weight, EPS, 0.0, 1, None)[:1])
        return tuple(
            fused_add_rms_norm_forward(given.x, given.addend, given.weight, EPS, 0.0, 0)[:2]
        )

    @staticmethod
    def backward(given: Inputs) -> tuple[Tensor, ...]:
        from liger_kernel.ops import fused_add_rms_norm_backward, rms_norm_backward
        from liger_kernel.ops.utils import calculate_settings

        x, weight, dsum, dy, r = given
        block, warps = calculate_settings(len(weight))
        if dsum is None:
            return tuple(rms_norm_backward(dy, x, weight, r, 0.0, 1, block, warps, False, None))
        settings = block, warps, 2  # the last is the number of stages that its forward passes on
        return tuple(
            fused_add_rms_norm_backward(dy, dsum, x, weight, r, 0.0, 0, *settings, False)[1:]
        )


class Quack:
    @staticmethod
    def forward(given: Inputs) -> tuple[Tensor, ...]:
        from quack.rmsnorm import rmsnorm_fwd

        y, total, _ = rmsnorm_fwd(given.x, given.weight, residual=given.addend, eps=EPS)
        return (y,) if given.addend is None else (y, total)

    @staticmethod
    def backward(given: Inputs) -> tuple[Tensor, ...]:
        from quack.rmsnorm import rmsnorm_bwd

        x, weight, dsum, dy, r = given
        return tuple(rmsnorm_bwd(x, weight, dy, r.view(-1), dsum)[:2])
