"""How far one array is from another, whatever their libraries, devices and dtypes."""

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


class RunningDifference:
    """The difference over any number of cases, each of which is a pair of arrays of one shape."""

    def __init__(self) -> None:
        self._running = _native.RunningDifference()

    def add(self, first: Any, second: Any, case: str = "") -> None:
        self._running.add(case, x=on_host(first), y=on_host(second))

    def total(self) -> Difference:
        return Difference(**self._running.total())


def are_equal(first: Any, second: Any) -> bool:
    """Whether two arrays have the same shape and values. NaNs are equal, but -0 and +0 are not."""
    if tuple(first.shape) != tuple(second.shape):
        return False
    difference = RunningDifference()
    difference.add(first, second)
    return difference.total().unequal == 0
