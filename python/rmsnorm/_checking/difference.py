"""How far one array is from another, whatever their libraries, devices and dtypes."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import _native
from .conversion import on_host


@dataclass(frozen=True)
class Difference:
    """How far a first array is from a second. An ulp is one step of the narrower dtype."""

    count: int  # the elements that were compared
    unequal: int  # those of them whose bits differ
    max_ulp: float
    max_absolute: float
    bias_ulp: float  # the mean distance, which is positive where the first is farther from zero
    histogram: tuple[int, ...]  # counts distances of 0, up to 1, 2, 4, 8, 16 and 32 ulp, and more
    worst_index: int  # the first element at max_ulp, in row-major order
    worst_values: tuple[float, float]  # that element, in each array
    worst_case: str  # the built-in case that holds it


def compare(first: Any, second: Any, case: str = "") -> Difference:
    """Compares two arrays of one shape, which come from the case with this description."""
    fields = _native.compare(x=on_host(first), y=on_host(second))
    fields["worst_case"] = case
    return Difference(**fields)


def merge(differences: Iterable[Difference]) -> Difference:
    """Returns the difference over all the elements of one or more comparisons."""
    return Difference(**functools.reduce(_native.merge_differences, map(vars, differences)))


def are_equal(first: Any, second: Any) -> bool:
    """Whether two arrays have the same shape and values. NaNs are equal, but -0 and +0 are not."""
    return tuple(first.shape) == tuple(second.shape) and compare(first, second).unequal == 0
