"""Decides whether a layer's results on a sample are those that our kernels give under a plan.

Our side always runs on the `cpu` backend, whichever one the user has chosen. The two sides add in
different orders, so the bounds allow for that, and for nothing more.
"""

from math import nan, prod
from typing import Any

import torch
from torch import Tensor, float32

from ...._functions import rms_norm, rms_norm_backward
from ..._ops.call import BROADCAST, Options, Tensors
from ..._ops.shapes import broadcast_shape
from ..runtime.plan import Plan
from ..runtime.snapshots import signature_of
from .rows import with_rows_last
from .samples import MAGNITUDES, large_rows, without

# Every element must be within the larger of these two relative errors.
_FLOAT32_TOLERANCE = 4e-6  # for the order of a sum in float32
_TOLERANCE_IN_EPSILONS = 3  # of the coarsest dtype, since each rounding may fall the other way
# For a layer that also rounds the squares, their mean and its root. Each adds half an epsilon.
_INEXACT_TOLERANCE_IN_EPSILONS = 5

# Most elements must be the same, within float32's tolerance. A layer that rounds at another step
# changes about a quarter of them, where another order of summation changes one in a thousand.
_ELEMENTS_PER_ALLOWED_DIFFERENCE = 50

# These are relative to the largest element of the gradient. The second is loose because in 16 bits,
# a layer's own backward rounds after each of its steps.
_FLOAT32_GRADIENT_TOLERANCE = 1e-4
_16_BIT_GRADIENT_TOLERANCE = 0.05


def operands_for_convention(plan: Plan, sample: Tensors) -> Tensors:
    """The sample, without its weight or its bias if the layer holds one but does not use it."""
    operands = sample if plan.weight_name else without("weight", sample)
    return operands if plan.bias_name else without("bias", operands)


def options_for(plan: Plan, operands: Tensors) -> Options:
    options = plan.options(operands, plan.eps)
    assert options is not None, "samples have only dtypes that the kernels take"
    return options


def output_matches(plan: Plan, sample: Tensors, theirs: Tensor) -> bool:
    """Whether the layer has the plan's formula and its roundings."""
    operands = operands_for_convention(plan, sample)
    measured = _error_and_size(plan, operands, theirs)
    if measured is None:
        return False
    error, size = measured
    coarsest = max(_number_formats(without("gate", operands)), key=lambda info: info.eps)
    tolerance = max(_TOLERANCE_IN_EPSILONS * coarsest.eps, _FLOAT32_TOLERANCE)
    if not (error <= size * tolerance + coarsest.tiny).all():  # a NaN on one side fails here
        return False

    # Only the large rows count. Where eps dominates, rstd is a round number such as 1000, so many
    # products are ties, which the least error rounds the other way.
    differs = large_rows(with_rows_last(error > size * _FLOAT32_TOLERANCE, plan.channel_axis))
    return int(differs.sum()) <= 1 + differs.numel() // _ELEMENTS_PER_ALLOWED_DIFFERENCE


def output_is_close(plan: Plan, sample: Tensors, theirs: Tensor) -> bool:
    """Whether the layer has the plan's formula, if it may round to 16 bits after each step."""
    operands = operands_for_convention(plan, sample)
    measured = _error_and_size(plan, operands, theirs)
    if measured is None:
        return False
    error, size = measured
    formats = _number_formats(operands)
    tolerance = _INEXACT_TOLERANCE_IN_EPSILONS * max(info.eps for info in formats)
    return bool((error <= size * tolerance + max(info.tiny for info in formats)).all())


def best_fitting_factor(plan: Plan, sample: Tensors, theirs: Tensor) -> float:
    """The multiple of the plan's output that is closest to the layer's."""
    ours = _our_output(plan, operands_for_convention(plan, sample)).double()
    if theirs.shape != ours.shape:
        return nan
    return float((theirs.double() * ours).sum() / ours.square().sum())


def _our_output(plan: Plan, operands: Tensors) -> Tensor:
    options = options_for(plan, operands)
    keywords: dict[str, Any] = operands | options.library_keywords
    ours: Tensor = rms_norm(**keywords, dtype=options.dtype, backend="cpu")
    return ours


def _error_and_size(plan: Plan, operands: Tensors, theirs: Tensor) -> tuple[Tensor, Tensor] | None:
    """The error of each element, and the size to which it is relative.

    Returns None if the two outputs differ in dtype or in shape.
    """
    ours = _our_output(plan, operands)
    if theirs.dtype != ours.dtype or theirs.shape != ours.shape:
        return None
    theirs, ours = theirs.float(), ours.float()
    error = torch.where(ours.isnan() & theirs.isnan(), 0, theirs - ours).abs_()
    size = ours.nan_to_num().abs_()
    if "bias" in operands:  # it may cancel the rest of an element, but not that rest's error
        shape = broadcast_shape(operands["bias"].shape, ours.shape, options_for(plan, operands))
        size += operands["bias"].abs().view(shape)
    return error, size


def _number_formats(operands: Tensors) -> list[torch.finfo]:
    return [torch.finfo(dtype) for dtype in (float32, *signature_of(operands))]


@torch.no_grad()
def gradients_match(plan: Plan, sample: Tensors, dy: Tensor, theirs: Tensors) -> bool:
    """`theirs` has a gradient under each operand's name. The sample must have all magnitudes."""
    operands = operands_for_convention(plan, sample)
    options = options_for(plan, operands).for_backward(gradients=())
    keywords = {"weight": None, **operands, **options.library_keywords}
    results = rms_norm_backward(**keywords, dy=dy, backend="cpu")
    ours = dict(zip(operands, [each for each in results if each is not None], strict=True))

    is_float32 = all(gradient.dtype is float32 for gradient in theirs.values())
    tolerance = _FLOAT32_GRADIENT_TOLERANCE if is_float32 else _16_BIT_GRADIENT_TOLERANCE
    width = prod(with_rows_last(dy, plan.channel_axis).shape[options.axis :])
    for name in operands:
        # In a narrow row the terms of dx cancel almost wholly, which leaves a large relative error.
        # So all rows of one magnitude share a bound. This shape is [repeats, magnitudes, width].
        shape = -1, 1 if name in BROADCAST else len(MAGNITUDES), width
        axis = None if name in BROADCAST else plan.channel_axis
        actual, expected = (
            with_rows_last(side[name], axis).float().reshape(shape) for side in (theirs, ours)
        )
        bound = tolerance * expected.abs().amax((0, 2), keepdim=True)
        if not ((actual - expected).abs() <= bound).all():
            return False
    return True
