"""Forward and backward on any library's arrays.

A small call spends longer here than in its kernel, so each function goes straight to _native.
"""

from os import PathLike, fsencode
from typing import Any, TypeVar

from . import _native
from ._arrays import dtype_name, library_of

Array = TypeVar("Array")
BackendName = str | PathLike[str]


def rms_norm(
    x: Array,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    out: Array | None = None,
    backend: BackendName | None = None,
    axis: int | None = None,
    weight_offset: float = 0.0,
    early_rounding: object = None,
    dtype: object = None,
) -> Array:
    """y = x / sqrt(mean(x²) + eps) * (weight + weight_offset), over x's trailing dimensions.

    Args:
        x: A NumPy array or DLPack tensor of float16, bfloat16, float32 or float64.
        weight: Of the normalized dimensions' shape, or flat. Its dtype may differ from x's.
        eps: Added to the mean square.
        out: Where to write y. It may be x.
        backend: A name such as "cpu" or "cuda:1", or a plugin's path. By default RMSNORM_BACKEND,
            and without that the best backend for x's device.
        axis: The first normalized dimension. By default they are the weight's, else the last.
        weight_offset: Gemma's is 1.
        early_rounding: A 16-bit dtype to round to before the weight, as Llama does.
        dtype: y's, where there is no `out`. By default x's.
    """
    library = library_of(type(x))
    source = library.read(x, "x")
    name = None if backend is None else fsencode(backend)
    if out is None:
        y = library.empty(x, "x", None if dtype is None else dtype_name(dtype), name)
    elif dtype is None:
        y = out
    else:
        raise TypeError("give out or dtype, not both")
    _native.forward(
        source,
        None if weight is None else library.read(weight, "weight"),
        library.write(y, "out"),
        None,
        None,
        eps,
        axis,
        weight_offset,
        None if early_rounding is None else dtype_name(early_rounding),
        name,
        library.queue(x),
    )
    result: Array = library.adopt(y, x) if out is None else out
    return result


def add_rms_norm(
    x: Array,
    residual: Array,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    out: Array | None = None,
    sum_out: Array | None = None,
    backend: BackendName | None = None,
    axis: int | None = None,
    weight_offset: float = 0.0,
    early_rounding: object = None,
) -> tuple[Array, Array]:
    """Returns (rms_norm(sum), sum), where sum = x + residual, from one pass over memory.

    The sum goes to `sum_out`, which may be x or residual; by default it has residual's dtype.
    What is normalized is the sum as stored. The other arguments are rms_norm's.
    """
    library = library_of(type(x))
    source, addend = library.read(x, "x"), library.read(residual, "residual")
    name = None if backend is None else fsencode(backend)
    sums = library_of(type(residual))
    y = library.empty(x, "x", None, name) if out is None else out
    total = sums.empty(residual, "residual", None, name) if sum_out is None else sum_out
    _native.forward(
        source,
        None if weight is None else library.read(weight, "weight"),
        library.write(y, "out"),
        addend,
        library.write(total, "sum_out"),
        eps,
        axis,
        weight_offset,
        dtype_name(early_rounding),
        name,
        library.queue(x),
    )
    return (
        library.adopt(y, x) if out is None else out,
        sums.adopt(total, residual) if sum_out is None else sum_out,
    )


def rms_norm_backward(
    x: Array,
    weight: Any,
    dy: Any,
    eps: float = 1e-6,
    *,
    dx: Array | None = None,
    dweight: Any = None,
    dsum: Any = None,
    accumulate: bool = False,
    backend: BackendName | None = None,
    axis: int | None = None,
    weight_offset: float = 0.0,
) -> tuple[Array, Any]:
    """Returns (dx, dweight), shaped and typed as x and weight. With no weight, dweight is None.

    Args:
        x: What forward normalized: after add_rms_norm, the sum.
        weight: As in forward, like eps, backend, axis and weight_offset.
        dy: The gradient of y.
        dx: Where to write x's gradient. It may be dy.
        dweight: Where to write the weight's gradient.
        dsum: The gradient of add_rms_norm's sum. dx is then that of both addends.
        accumulate: Add to what `dweight` holds.
    """
    if accumulate and dweight is None:
        raise TypeError("accumulate needs a dweight to add to")
    library, weights = library_of(type(x)), library_of(type(weight))
    source = library.read(x, "x")
    scale = None if weight is None else library.read(weight, "weight")
    name = None if backend is None else fsencode(backend)
    new_dweight = dweight is None and weight is not None
    x_grad = library.empty(x, "x", None, name) if dx is None else dx
    weight_grad = weights.empty(weight, "weight", None, name) if new_dweight else dweight
    _native.backward(
        source,
        scale,
        library.read(dy, "dy"),
        None if dsum is None else library.read(dsum, "dsum"),
        library.write(x_grad, "dx"),
        None if weight_grad is None else library.write(weight_grad, "dweight"),
        eps,
        axis,
        weight_offset,
        accumulate,
        name,
        library.queue(x),
    )
    return (
        library.adopt(x_grad, x) if dx is None else dx,
        weights.adopt(weight_grad, weight) if new_dweight else dweight,
    )
