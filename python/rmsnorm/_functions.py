"""The public functions: forward and backward on the arrays of any library.

They only spell out and document the keywords. The native module reads those by the tables of
<rmsnorm/options.h>, and the C library checks them. So to add an option to this package, add its
keyword here, to each function whose direction takes it.
"""

from os import PathLike
from typing import Any, Literal, TypeVar

from . import _native

Array = TypeVar("Array")
BackendName = str | PathLike[str]
GateOrder = Literal["after", "before"]
Activation = Literal["silu", "sigmoid"]
OutputActivation = Literal["silu"] | None
Statistic = Literal["rms", "l2", "l2-clamped"]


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
    channel_axis: int | None = None,
    bias: Any = None,
    statistic: Statistic = "rms",
    factor: float = 1.0,
    activation: OutputActivation = None,
) -> Array:
    """Returns activation(x / sqrt(mean(x²) + eps) * factor * (weight + weight_offset) + bias).

    The mean is over each *row* of x, which is its trailing dimensions, or its channel axis.

    Args:
        x: A NumPy array or DLPack tensor of float16, bfloat16, float32 or float64.
        weight: Is flat with a row's elements, or holds whole rows and broadcasts to x's shape. For
            an x of [B, T, C] with axis=-1, it may be [C], [B, 1, C] or [B, T, C]. For an x of
            [B, C, H, W] with channel_axis=1, it may be [C], [C, 1, 1] or [B, C, 1, 1]. Its dtype
            may differ from x's.
        eps: Is added to the mean square.
        out: An array to write the result into. It may be x itself.
        backend: A name such as "cpu" or "cuda:1", or a plugin's path. The default is
            RMSNORM_BACKEND or, if that is not set, the best backend for x's device.
        axis: The first dimension to normalize. By default, as many are normalized as the weight
            has, or else the bias, or else the last one.
        weight_offset: Is added to the weight. Gemma uses 1.
        early_rounding: A 16-bit dtype to round the normalized value to before the weight
            multiplies it, as Llama does.
        dtype: The dtype of the result, if there is no `out`. The default is x's.
        gate: An array of x's shape, whose activation multiplies the result.
        gate_order: With "before", the gate's activation multiplies x before it is normalized.
        gate_activation: The gate's activation function, "silu" or "sigmoid".
        groups: Cuts a row into this many equal parts, and normalizes each by itself.
        channel_axis: The one dimension to normalize, in place of `axis`. The result then has x's
            layout in memory, where otherwise it is contiguous.
        bias: Is added after the weight, and may have any shape that the weight may.
        statistic: With "l2", x is divided by sqrt(sum(x²) + eps). With "l2-clamped", it is divided
            by max(sqrt(sum(x²)), eps), as in torch.nn.functional.normalize.
        factor: A constant that multiplies before the weight does. It must not be 0.
        activation: With "silu", that function is applied last.

    A gate cannot be combined with a bias, a factor or an activation.
    """
    if out is not None and dtype is not None:
        raise TypeError("give out or dtype, not both")
    options = _native.pack_options(
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        early_rounding=early_rounding,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
        channel_axis=channel_axis,
        statistic=statistic,
        factor=factor,
        activation=activation,
    )
    y: Array
    y, _ = _native.forward_on_arrays(
        backend,
        options,
        x=x,
        weight=weight,
        y=out,
        y_dtype=dtype,
        gate=gate,
        bias=bias,
    )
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
    channel_axis: int | None = None,
    bias: Any = None,
    statistic: Statistic = "rms",
    factor: float = 1.0,
    activation: OutputActivation = None,
    exact_sum: bool = False,
) -> tuple[Array, Array]:
    """Returns (rms_norm(sum), sum), where sum = x + residual, from one pass over memory.

    The sum is written into `sum_out`, which may be x or the residual. Without that, it is a new
    array in the wider of their dtypes. It is normalized as it is stored, after rounding. With
    `exact_sum`, it is normalized in float32, and rounded only to be stored, as many serving engines
    do. The other arguments are as in `rms_norm`.
    """
    if residual is None:
        raise TypeError("residual must be a NumPy array or a DLPack tensor, not None")
    options = _native.pack_options(
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        early_rounding=early_rounding,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
        channel_axis=channel_axis,
        statistic=statistic,
        factor=factor,
        activation=activation,
        exact_sum=exact_sum,
    )
    y, total = _native.forward_on_arrays(
        backend,
        options,
        x=x,
        residual=residual,
        weight=weight,
        y=out,
        sum=sum_out,
        gate=gate,
        bias=bias,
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
    channel_axis: int | None = None,
    bias: Any = None,
    statistic: Statistic = "rms",
    factor: float = 1.0,
    activation: OutputActivation = None,
    dbias: Any = None,
) -> tuple[Any, ...]:
    """Returns the gradients (dx, dweight), and then dgate or dbias if there is a gate or a bias.

    Each has the shape of its operand. dx and dgate have the dtypes of x and the gate. dweight is
    None if there is no weight. It and dbias are float32, or float64 if x, dx or their own operand
    is. The arguments that are not listed here are as in `rms_norm`, and must have the values that
    they had there.

    Args:
        x: The x of `rms_norm`, or the sum that `add_rms_norm` returned.
        dy: The gradient of y.
        dx: An array to write x's gradient into. It may be dy itself.
        dweight: An array to write the weight's gradient into.
        dsum: The gradient of `add_rms_norm`'s sum. dx is then the gradient of both addends.
        accumulate: Adds to what `dweight` and `dbias` hold, in place of overwriting them.
        dgate: An array to write the gate's gradient into.
        dbias: An array to write the bias's gradient into.
    """
    if accumulate:
        if dweight is None and (weight is not None or bias is None):
            raise TypeError("accumulate needs a dweight to add to")
        if dbias is None and bias is not None:
            raise TypeError("accumulate needs a dbias to add to, since there is a bias")
    options = _native.pack_options(
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        accumulate=accumulate,
        gate_order=gate_order,
        gate_activation=gate_activation,
        groups=groups,
        channel_axis=channel_axis,
        statistic=statistic,
        factor=factor,
        activation=activation,
    )
    dx, dweight, dgate, dbias = _native.backward_on_arrays(
        backend,
        options,
        x=x,
        weight=weight,
        dy=dy,
        dsum=dsum,
        dx=dx,
        dweight=dweight,
        gate=gate,
        dgate=dgate,
        bias=bias,
        dbias=dbias,
    )
    if gate is not None:
        return dx, dweight, dgate
    if bias is not None:
        return dx, dweight, dbias
    return dx, dweight
