"""The peers that have a Python interface: PyTorch, Liger and quack.

Each imports its library only when it is called, so a missing library costs only its own column.
"""

import torch
from inputs import EPS, WAN_EPS, Inputs
from torch import Tensor


class PyTorch:
    @staticmethod
    def forward(inputs: Inputs) -> tuple[Tensor, ...]:
        x = inputs.x if inputs.residual is None else inputs.x + inputs.residual
        y = torch.nn.functional.rms_norm(x, inputs.weight.shape, inputs.weight, EPS)
        return (y,) if inputs.residual is None else (y, x)

    @staticmethod
    def backward(inputs: Inputs) -> tuple[Tensor, ...]:
        wants_dx_and_dweight = [True, True]
        dx, dweight = torch.ops.aten._fused_rms_norm_backward(
            inputs.dy,
            inputs.x,
            inputs.weight.shape,
            inputs.rstd,
            inputs.weight,
            wants_dx_and_dweight,
        )
        if inputs.dsum is not None:
            dx = dx + inputs.dsum
        return dx, dweight


def model_norm(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """adaLN if there is a bias, and else Wan's norm with the SiLU that follows it."""
    if bias is not None:
        return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=EPS) * (1 + weight) + bias
    x_hat = torch.nn.functional.normalize(x.float(), dim=1, eps=WAN_EPS).to(x.dtype)
    return torch.nn.functional.silu(x_hat * x.shape[1] ** 0.5 * weight)


class PyTorchModel:
    """The norms of image and video models, for which PyTorch has no operator."""

    @staticmethod
    def forward(inputs: Inputs) -> tuple[Tensor, ...]:
        return (model_norm(inputs.x, inputs.weight, inputs.bias),)

    @staticmethod
    def backward(inputs: Inputs) -> tuple[Tensor, ...]:
        """This runs forward too. When compiled, it keeps only what the gradients need of that."""
        operands = [each for each in (inputs.x, inputs.weight, inputs.bias) if each is not None]
        return tuple(torch.func.vjp(model_norm, *operands)[1](inputs.dy))


class Liger:
    # Its casting modes. Llama's rounds early, and Gemma's rounds once.
    LLAMA_MODE, GEMMA_MODE = 0, 1
    WEIGHT_OFFSET = 0.0
    STAGES = 2  # which its fused forward passes on to its backward
    IN_PLACE = False
    ROW_MODE = None  # which lets it choose

    @staticmethod
    def forward(inputs: Inputs) -> tuple[Tensor, ...]:
        from liger_kernel.ops import fused_add_rms_norm_forward, rms_norm_forward

        if inputs.residual is None:
            y, *_ = rms_norm_forward(
                inputs.x, inputs.weight, EPS, Liger.WEIGHT_OFFSET, Liger.GEMMA_MODE, Liger.ROW_MODE
            )
            return (y,)
        y, total, *_ = fused_add_rms_norm_forward(
            inputs.x, inputs.residual, inputs.weight, EPS, Liger.WEIGHT_OFFSET, Liger.LLAMA_MODE
        )
        return y, total

    @staticmethod
    def backward(inputs: Inputs) -> tuple[Tensor, ...]:
        from liger_kernel.ops import fused_add_rms_norm_backward, rms_norm_backward
        from liger_kernel.ops.utils import calculate_settings

        block_size, warps = calculate_settings(len(inputs.weight))
        saved = inputs.x, inputs.weight, inputs.rstd, Liger.WEIGHT_OFFSET
        if inputs.dsum is None:
            dx, dweight = rms_norm_backward(
                inputs.dy,
                *saved,
                Liger.GEMMA_MODE,
                block_size,
                warps,
                Liger.IN_PLACE,
                Liger.ROW_MODE,
            )
            return dx, dweight
        # It returns dx twice, as the gradients of x and of the residual.
        _, dx, dweight = fused_add_rms_norm_backward(
            inputs.dy,
            inputs.dsum,
            *saved,
            Liger.LLAMA_MODE,
            block_size,
            warps,
            Liger.STAGES,
            Liger.IN_PLACE,
        )
        return dx, dweight


class Quack:
    @staticmethod
    def forward(inputs: Inputs) -> tuple[Tensor, ...]:
        from quack.rmsnorm import rmsnorm_fwd

        y, total, _ = rmsnorm_fwd(inputs.x, inputs.weight, residual=inputs.residual, eps=EPS)
        return (y,) if inputs.residual is None else (y, total)

    @staticmethod
    def backward(inputs: Inputs) -> tuple[Tensor, ...]:
        from quack.rmsnorm import rmsnorm_bwd

        dx, dweight, *_ = rmsnorm_bwd(
            inputs.x, inputs.weight, inputs.dy, inputs.rstd.view(-1), inputs.dsum
        )
        return dx, dweight
