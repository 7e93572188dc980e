"""Forward and backward on any library's arrays. The C library has the defaults."""

from os import PathLike
from typing import Any, Literal, TypeVar

from . import _arrays, _native

Array = TypeVar("Array")
BackendName = str | PathLike[str]
GateOrder = Literal["after", "before"]
Activation = Literal["silu", "sigmoid"]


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
    gate: Any = None,
    gate_order: GateOrder = "after",
    gate_activation: Activation = "silu",
    groups: int = 1,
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
        gate: Of x's shape. Its activation multiplies y.
        gate_order: With "before", that multiplies x instead, before it is normalized.
        gate_activation: "silu" or "sigmoid".
        groups: So many equal parts of a row are each normalized by themselves.
    """
    if out is not None and dtype is not None:
        raise TypeError("give out or dtype, not both")
    y: Array = _native.forward(
        _arrays,
        backend,
        x=x,
        weight=weight,
        y=out,
        y_dtype=dtype,
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        early_rounding=early_rounding,
        gate=gate,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
    )[0]
    return y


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
    gate: Any = None,
    gate_order: GateOrder = "after",
    gate_activation: Activation = "silu",
    groups: int = 1,
) -> tuple[Array, Array]:
    """Returns (rms_norm(sum), sum), where sum = x + residual, from one pass over memory.

    The sum goes to `sum_out`, which may be x or residual; by default it has the wider of
    their dtypes. What is normalized is the sum as stored. The other arguments are rms_norm's.
    """
    if residual is None:
        raise TypeError("residual must be a NumPy array or a DLPack tensor, not None")
    y, total = _native.forward(
        _arrays,
        backend,
        x=x,
        residual=residual,
        weight=weight,
        y=out,
        sum=sum_out,
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        early_rounding=early_rounding,
        gate=gate,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
    )
    return y, total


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
    gate: Any = None,
    gate_order: GateOrder = "after",
    gate_activation: Activation = "silu",
    groups: int = 1,
    dgate: Any = None,
) -> tuple[Any, ...]:
    """Returns (dx, dweight), or with a gate (dx, dweight, dgate). dx and dgate have their inputs'
    dtypes. dweight is float32, or float64 where x, the weight or dx is, and None without a weight.

    Args:
        x: Forward's x or, after add_rms_norm, the sum.
        weight: As in forward, like eps, backend, axis, weight_offset, the gate and groups.
        dy: The gradient of y.
        dx: Where to write x's gradient. It may be dy.
        dweight: Where to write the weight's gradient.
        dsum: The gradient of add_rms_norm's sum. dx is then that of both addends.
        accumulate: Add to what `dweight` holds.
        dgate: Where to write the gate's gradient.
    """
    if accumulate and dweight is None:
        raise TypeError("accumulate needs a dweight to add to")
    x_grad, weight_grad, gate_grad = _native.backward(
        _arrays,
        backend,
        x=x,
        weight=weight,
        dy=dy,
        dsum=dsum,
        dx=dx,
        dweight=dweight,
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        accumulate=accumulate,
        gate=gate,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
        dgate=dgate,
    )
    return (x_grad, weight_grad) if gate is None else (x_grad, weight_grad, gate_grad)
