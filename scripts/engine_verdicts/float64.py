"""The formula in float64, and a result's distance from it. Nothing here uses rmsnorm."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from subject import EPS, Arrays

# A result matches a formula within these limits.
MAX_F32_ULP = 64  # the root of the rows' width, which is how the error of a sum in f32 grows
# A near tie in an early rounding moves a value by up to 2 ulp of y, and then y is rounded.
MAX_16_BIT_ULP = 2.5
MIN_IDENTICAL = 0.99  # of a 16-bit y
# Roundings cancel over a row, and an error in rstd does not. So the factor that best fits a 16-bit
# row is much nearer to 1 than an ulp.
MAX_ROW_FACTOR_ULP = 0.1

# The faults that `evaluate` can compute, by their codes in rmsnorm.explain.
KNOWN_FAULTS = {"gradient-mean-term"}


def evaluate(inputs: Arrays, options: dict[str, Any], faults: Collection[str] = ()) -> Arrays:
    """Returns each result before its last rounding."""

    def rounded(value: NDArray[Any]) -> NDArray[Any]:
        return value.astype(inputs["x"].dtype).astype(np.float64)

    def rounded_if_early(value: NDArray[Any]) -> NDArray[Any]:
        return rounded(value) if options.get("early_rounding") else value

    def mean(value: NDArray[Any]) -> Any:
        return value.mean(axis=-1, keepdims=True)

    x, weight, dy = (inputs[name].astype(np.float64) for name in ("x", "weight", "dy"))
    total = x + inputs["residual"].astype(np.float64) if "residual" in inputs else x
    x = total if options.get("exact_sum") else rounded(total)
    scale = weight + options.get("weight_offset", 0)
    rstd = 1 / np.sqrt(mean(x * x) + EPS)
    x_hat = x * rstd

    # After an early rounding, autograd keeps both products with dy in x's dtype.
    g = rounded_if_early(dy * scale)
    mean_term = mean(g) if "gradient-mean-term" in faults else 0
    return {
        "y": rounded_if_early(x_hat) * scale,
        "sum": total,
        "dx": rstd * (g - mean_term - x_hat * mean(g * x_hat)),
        "dweight": rounded_if_early(dy * rounded_if_early(x_hat)).sum(axis=0),
    }


@dataclass(frozen=True)
class Distance:
    max_ulp: float  # NaN if the result has one
    identical: float  # the share of elements that are the exact value, correctly rounded
    is_16_bit: bool
    matches: bool


def distance(name: str, result: NDArray[Any], exact: NDArray[Any]) -> Distance:
    """The terms of a gradient cancel, so its ulp is that of the largest element in the row."""
    assert result.shape == exact.shape and exact.any()
    is_gradient = name in ("dx", "dweight")
    size = np.abs(exact).max(axis=-1, keepdims=True) if is_gradient else np.abs(exact)
    info = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
    ulp = np.exp2(np.floor(np.log2(np.maximum(size, float(info.smallest_normal)))) - info.nmant)
    error = result.astype(np.float64) - exact
    max_ulp = float(np.max(np.abs(error) / ulp))
    identical = float(np.mean(result == exact.astype(result.dtype)))
    if result.dtype == np.float32:
        return Distance(max_ulp, identical, is_16_bit=False, matches=max_ulp <= MAX_F32_ULP)

    row_factor_errors = np.sum(error * exact, axis=-1) / np.sum(exact * exact, axis=-1)
    matches = (
        max_ulp <= MAX_16_BIT_ULP
        and float(np.max(np.abs(row_factor_errors))) <= MAX_ROW_FACTOR_ULP * float(info.eps)
        and (is_gradient or identical >= MIN_IDENTICAL)
    )
    return Distance(max_ulp, identical, is_16_bit=True, matches=matches)
