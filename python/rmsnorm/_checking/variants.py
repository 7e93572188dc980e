"""The other ranks and strides that `conform` gives a function, beside packed matrices.

A strided view is made in the function's own array library, by slicing a larger array whose other
elements are NaN. So a function that ignores the strides gives NaN. A library without views makes a
copy there, which does no harm.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .conversion import convert
from .keywords import OPERANDS, Keywords

# Takes a packed NumPy array and `like`, and returns the same values in the library under test.
Layout = Callable[[Any, Any], Any]

# The leading dimensions of x in the variants. Each makes 12 rows, except for (), which makes one.
_MATRIX = (12,)
_BATCHES = (3, 4)
_OTHER_RANKS = [(), _BATCHES, (12, 1), (2, 3, 2)]


@dataclass(frozen=True)
class Variant:
    """A case's inputs in some rank and layout. The defaults leave the case as it is."""

    inputs: Keywords  # packed NumPy arrays
    layouts: dict[str, Layout] = field(default_factory=dict)  # for the inputs that are not packed
    circumstance: str = ""  # what sets it apart, such as "with x of rank 3"
    kind: str = ""  # equal for variants that test the same thing, as all other ranks do

    def packed_arrays(self, like: Any) -> Keywords:
        return {name: convert(values, like) for name, values in self.inputs.items()}

    def laid_out_arrays(self, like: Any) -> Keywords:
        return {
            name: self.layouts.get(name, convert)(values, like)
            for name, values in self.inputs.items()
        }


def variants_of(inputs: Keywords) -> Iterator[Variant]:
    """Yields the variants of a case whose x is a matrix."""
    for leading in _OTHER_RANKS:
        circumstance = f"with x of rank {len(leading) + 1}"
        yield Variant(_reshaped(inputs, leading), circumstance=circumstance, kind="rank")

    def strided(circumstance: str, leading: tuple[int, ...], layouts: dict[str, Layout]) -> Variant:
        return Variant(_reshaped(inputs, leading), layouts, circumstance, kind=circumstance)

    with_rows = [name for name in inputs if not OPERANDS[name].is_broadcast]
    yield strided("with gaps between rows", _MATRIX, dict.fromkeys(with_rows, _gaps_between_rows))
    yield strided(
        "with gaps between batches", _BATCHES, dict.fromkeys(with_rows, _gaps_between_batches)
    )
    yield strided("with transposed inputs", _MATRIX, dict.fromkeys(with_rows, _transposed))
    for name in inputs:
        yield strided(f"with an inner stride in {name}", _MATRIX, {name: _inner_stride})


def _reshaped(inputs: Keywords, leading: tuple[int, ...]) -> Keywords:
    """Gives each input that has x's rows these leading dimensions."""
    return {
        name: values if OPERANDS[name].is_broadcast else _fill_with_rows(values, leading)
        for name, values in inputs.items()
    }


def _fill_with_rows(matrix: Any, leading: tuple[int, ...]) -> Any:
    """Each row is rotated by its index, so that none repeats and a row in the wrong place shows."""
    import numpy as np

    rows = [np.roll(matrix[i % len(matrix)], i) for i in range(math.prod(leading))]
    return np.reshape(rows, (*leading, -1))


def _slice_of_larger(values: Any, like: Any, larger_shape: tuple[int, ...], index: Any) -> Any:
    import numpy as np

    larger = np.full(larger_shape, np.nan)
    larger[index] = values
    return convert(larger, like)[index]


def _gaps_between_rows(values: Any, like: Any) -> Any:
    """This is how K lies in a fused QKV buffer."""
    rows, width = values.shape
    return _slice_of_larger(values, like, (rows, 3 * width), (..., slice(width, 2 * width)))


def _gaps_between_batches(values: Any, like: Any) -> Any:
    """Here no single stride leads from each row to the next."""
    batches, rows, width = values.shape
    index = (slice(None), slice(rows), slice(None))
    return _slice_of_larger(values, like, (batches, rows + 1, width), index)


def _inner_stride(values: Any, like: Any) -> Any:
    *leading, width = values.shape
    return _slice_of_larger(values, like, (*leading, 2 * width), (..., slice(None, None, 2)))


def _transposed(values: Any, like: Any) -> Any:
    return convert(values.T.copy(), like).T
