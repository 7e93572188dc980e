"""Decides whether a layer's results on a sample are those that our kernels give under a plan.

Our side always runs on the `cpu` backend, whichever one the user has chosen. The two sides add in
different orders, so the bounds allow for that, and for nothing more.
"""

from math import prod
from typing import Any

import torch
from torch import Tensor, float32

from ...._functions import rms_norm, rms_norm_backward
from ..._ops.call import BROADCAST, Options, Tensors
from ..runtime.plan import Plan
from .samples import MAGNITUDES, large_rows, without

# Every element must be within the larger of these two relative errors.
_FLOAT32_TOLERANCE = 4e-6  # for the order of a sum in float32
_TOLERANCE_IN_EPSILONS = 3  # of the coarsest dtype, since each rounding may fall the other way

# Most elements must be the same, within this relative error. A layer that rounds at another step
# changes about a quarter of them, where another order of summation changes one in a thousand.
_SAME_ELEMENT_TOLERANCE = 1e-6
_ELEMENTS_PER_ALLOWED_DIFFERENCE = 50

# These are relative to the largest element of the gradient. The second is loose because in 16 bits,
# a layer's own backward rounds after each of its steps.
_FLOAT32_GRADIENT_TOLERANCE = 1e-4
_16_BIT_GRADIENT_TOLERANCE = 0.05


def operands_for_convention(plan: Plan, sample: Tensors) -> Tensors:
    """The sample, without its weight if the layer holds one but does not use it."""
    return sample if plan.weight_name else without("weight", sample)


def options_for(plan: Plan, operands: Tensors) -> Options:
    options = plan.options(operands, plan.eps)
    assert options is not None, "samples have only dtypes that the kernels take"
    return options


def output_matches(plan: Plan, sample: Tensors, theirs: Tensor) -> bool:
    operands = operands_for_convention(plan, sample)
    options = options_for(plan, operands)
    keywords: dict[str, Any] = operands | options.library_keywords
    ours: Tensor = rms_norm(**keywords, dtype=options.dtype, backend="cpu")
    if theirs.dtype != ours.dtype or theirs.shape != ours.shape:
        return False

    theirs, ours = theirs.float(), ours.float()
    error = torch.where(ours.isnan() & theirs.isnan(), 0, theirs - ours).abs_()
    size = ours.nan_to_num().abs_()
    dtypes = float32, *(operand.dtype for operand in without("gate", operands).values())
    coarsest = max(map(torch.finfo, dtypes), key=lambda info: info.eps)
    tolerance = max(_TOLERANCE_IN_EPSILONS * coarsest.eps, _FLOAT32_TOLERANCE)
    if not (error <= size * tolerance + coarsest.tiny).all():  # a NaN on one side fails here
        return False

    # Only the large rows count. Where eps dominates, rstd is a round number such as 1000, so many
    # products are ties, which the least error rounds the other way.
    differs = large_rows(error > size * _SAME_ELEMENT_TOLERANCE)
    return int(differs.sum()) <= 1 + differs.numel() // _ELEMENTS_PER_ALLOWED_DIFFERENCE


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
    width = prod(dy.shape[options.axis :])
    for name in operands:
        # In a narrow row the terms of dx cancel almost wholly, which leaves a large relative error.
        # So all rows of one magnitude share a bound. This shape is [repeats, magnitudes, width].
        shape = -1, 1 if name in BROADCAST else len(MAGNITUDES), width
        actual, expected = theirs[name].float().reshape(shape), ours[name].float().reshape(shape)
        bound = tolerance * expected.abs().amax((0, 2), keepdim=True)
        if not ((actual - expected).abs() <= bound).all():
            return False
    return True
