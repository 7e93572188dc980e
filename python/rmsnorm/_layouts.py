"""The ranks and strides that `conform` gives a function, beside packed matrices.

A view is made in the function's own array library, by slicing a larger array whose other elements
are NaN. A library without views makes a copy there, which does no harm.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Convert = Callable[[Any], Any]  # from NumPy to the library under test
Layout = Callable[[Any, Convert], Any]

_ROWS = 12


class Variant(NamedTuple):
    description: str  # what sets it apart, such as "with x of rank 3"
    inputs: dict[str, Any]  # packed NumPy arrays
    layouts: dict[str, Layout]  # for those inputs that are not to be packed


def packed(values: Any, convert: Convert) -> Any:
    return convert(values)


def _part_of_larger(values: Any, convert: Convert, shape: tuple[int, ...], index: Any) -> Any:
    import numpy as np

    larger = np.full(shape, np.nan)
    larger[index] = values
    return convert(larger)[index]


def _with_gaps_between_rows(values: Any, convert: Convert) -> Any:
    """As k lies in a packed QKV buffer."""
    rows, width = values.shape
    return _part_of_larger(values, convert, (rows, 3 * width), (..., slice(width, 2 * width)))


def _with_gaps_between_batches(values: Any, convert: Convert) -> Any:
    """No one stride leads from each row to the next."""
    batches, rows, width = values.shape
    index = (slice(None), slice(rows), slice(None))
    return _part_of_larger(values, convert, (batches, rows + 1, width), index)


def _with_inner_stride(values: Any, convert: Convert) -> Any:
    shape = (*values.shape[:-1], 2 * values.shape[-1])
    return _part_of_larger(values, convert, shape, (..., slice(None, None, 2)))


def _transposed(values: Any, convert: Convert) -> Any:
    return convert(values.T.copy()).T


def variants_of(inputs: dict[str, Any]) -> Iterator[Variant]:
    """Cases made from one whose inputs are matrices, and a weight."""
    import numpy as np

    matrices = [name for name, values in inputs.items() if values.ndim == 2]

    def shaped(*outer: int) -> dict[str, Any]:
        """Rows are rotated where they would repeat, so that a row in a wrong place shows."""
        arrays = dict(inputs)
        for name in matrices:
            given = inputs[name]
            rows = [np.roll(given[i % len(given)], i) for i in range(int(np.prod(outer)))]
            arrays[name] = np.reshape(rows, (*outer, -1))
        return arrays

    def strided(description: str, layout: Layout, *outer: int) -> Variant:
        return Variant(description, shaped(*outer), dict.fromkeys(matrices, layout))

    for outer in (), (3, 4), (_ROWS, 1), (2, 3, 2):
        yield Variant(f"with x of rank {len(outer) + 1}", shaped(*outer), {})
    yield strided("with gaps between rows", _with_gaps_between_rows, _ROWS)
    yield strided("with gaps between batches", _with_gaps_between_batches, 3, 4)
    yield strided("with transposed inputs", _transposed, _ROWS)
    for name in inputs:
        yield Variant(f"with an inner stride in {name}", shaped(_ROWS), {name: _with_inner_stride})
