"""The other ranks and strides that `conform` gives a function, beside packed matrices.

A strided view is made in the function's own array library, by slicing a larger array whose other
elements are NaN. So a function that ignores the strides gives NaN. A library without views makes a
copy there, which does no harm.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .cases import modulated_names, with_axis_moved
from .conversion import convert, move_axis
from .keywords import OPERANDS, Keywords

# Takes a packed NumPy array and `like`, and returns the same values in the library under test.
Layout = Callable[[Any, Any], Any]

# The dimensions that count x's rows in the variants. Each makes 12 rows, except for (), which makes one.
_MATRIX = (12,)
_BATCHES = (3, 4)
_IMAGES = (2, 3, 2)
_VIDEOS = (2, 1, 2, 3)
_OTHER_RANKS = [(), _BATCHES, (12, 1), _IMAGES]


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


def plain_variant(inputs: Keywords, channel_axis: int | None) -> Variant:
    """A case's inputs as they are, but with their rows along the channel axis if there is one."""
    return Variant(inputs if channel_axis is None else with_axis_moved(inputs, -1, channel_axis))


def as_images(inputs: Keywords) -> Keywords:
    """Gives rank 4 to each of a case's inputs that is not flat, by adding axes of size 1."""

    def as_image(values: Any) -> Any:
        *batch, pixels, channels = values.shape
        return values.reshape(*(*batch, 1, 1)[:2], pixels, channels)

    return {
        name: values if values.ndim == 1 else as_image(values) for name, values in inputs.items()
    }


def variants_of(inputs: Keywords, channel_axis: int | None) -> Iterator[Variant]:
    """Yields the variants of a case that has these inputs."""
    if modulated_names(inputs):
        return _variants_of_modulation(plain_variant(inputs, channel_axis).inputs)
    if channel_axis is not None:
        return _variants_of_images(inputs, channel_axis)
    return _variants_of_matrices(inputs)


def _variants_of_matrices(inputs: Keywords) -> Iterator[Variant]:
    for leading in _OTHER_RANKS:
        yield _in_other_rank(_reshaped(inputs, leading))
    matrices, batches = _reshaped(inputs, _MATRIX), _reshaped(inputs, _BATCHES)
    yield _with_rows_laid_out(matrices, _gaps_between_rows, "with gaps between rows")
    yield _with_rows_laid_out(batches, _gaps_between_batches, "with gaps between batches")
    yield _with_rows_laid_out(matrices, _transposed, "with transposed inputs")
    yield from _with_inner_strides(matrices)


def _variants_of_images(inputs: Keywords, channel_axis: int) -> Iterator[Variant]:
    def reshaped(leading: tuple[int, ...]) -> Keywords:
        return with_axis_moved(_reshaped(inputs, leading), -1, channel_axis)

    def channels_last(values: Any, like: Any) -> Any:
        in_memory = move_axis(values, channel_axis, -1).copy()
        return move_axis(convert(in_memory, like), -1, channel_axis)

    for leading in _BATCHES, _VIDEOS:
        rank = len(leading) + 1
        if -rank <= channel_axis < rank:
            yield _in_other_rank(reshaped(leading))
    images = reshaped(_IMAGES)
    yield Variant(images, circumstance="with a batch of images", kind="batch")
    yield _with_rows_laid_out(images, channels_last, "with channels last in memory")
    yield _with_rows_laid_out(images, _gaps_between_rows, "with cropped images")
    yield from _with_inner_strides(images)


def _variants_of_modulation(inputs: Keywords) -> Iterator[Variant]:
    """A model's scale and shift are usually chunks of one projection."""
    for name in sorted(modulated_names(inputs)):
        yield _strided(inputs, {name: _gaps_between_rows}, f"with gaps between the rows of {name}")
    yield from _with_inner_strides(inputs)


def _in_other_rank(inputs: Keywords) -> Variant:
    return Variant(inputs, circumstance=f"with x of rank {inputs['x'].ndim}", kind="rank")


def _strided(inputs: Keywords, layouts: dict[str, Layout], circumstance: str) -> Variant:
    return Variant(inputs, layouts, circumstance, kind=circumstance)


def _with_rows_laid_out(inputs: Keywords, layout: Layout, circumstance: str) -> Variant:
    with_rows = [name for name in inputs if not OPERANDS[name].is_broadcast]
    return _strided(inputs, dict.fromkeys(with_rows, layout), circumstance)


def _with_inner_strides(inputs: Keywords) -> Iterator[Variant]:
    for name in inputs:
        yield _strided(inputs, {name: _inner_stride}, f"with an inner stride in {name}")


def _reshaped(inputs: Keywords, leading: tuple[int, ...]) -> Keywords:
    """Gives each input that has x's rows these leading dimensions."""
    return {
        name: values if OPERANDS[name].is_broadcast else _fill_with_rows(values, leading)
        for name, values in inputs.items()
    }


def _fill_with_rows(values: Any, leading: tuple[int, ...]) -> Any:
    """Each row is rotated by its index, so that none repeats and a row in the wrong place shows."""
    import numpy as np

    matrix = values.reshape(-1, values.shape[-1])
    rows = [np.roll(matrix[i % len(matrix)], i) for i in range(math.prod(leading))]
    return np.reshape(rows, (*leading, -1))


def _slice_of_larger(values: Any, like: Any, larger_shape: tuple[int, ...], index: Any) -> Any:
    import numpy as np

    larger = np.full(larger_shape, np.nan)
    larger[index] = values
    return convert(larger, like)[index]


def _gaps_between_rows(values: Any, like: Any) -> Any:
    """This is how K lies in a fused QKV buffer."""
    *leading, width = values.shape
    return _slice_of_larger(values, like, (*leading, 3 * width), (..., slice(width, 2 * width)))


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
