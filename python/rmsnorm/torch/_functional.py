"""The public functions. `rms_norm` is the drop-in for torch.nn.functional.rms_norm."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, is_autocast_enabled, nn
from typing_extensions import Unpack

from ._ops import formula
from ._ops.caching import cached_outside_dynamo
from ._ops.call import DTYPES, Options, Tensors, default_eps
from ._ops.dispatch import add_and_normalize, is_dense, normalize
from ._ops.keywords import FunctionOptions, OptionItems, check_options, options_in_effect
from ._ops.prepared import PreparedCalls
from ._ops.shapes import checked_operands

_FLOATS = frozenset(DTYPES.values())
_OPTION_NAMES = tuple(FunctionOptions.__annotations__)
_prepared_norms, _prepared_additions = PreparedCalls(), PreparedCalls()


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    **options: Unpack[FunctionOptions],
) -> Tensor:
    """torch.nn.functional.rms_norm, with the dtype and the layout that it gives.

    Args:
        input: The tensor to normalize.
        normalized_shape: The trailing dimensions that form a row, or the number of channels.
        weight: Multiplies each row. It has that shape, or one that holds whole rows and broadcasts
            to the input's, such as [B, 1, C] for each sample or [C, 1, 1] for an image's channels.
        eps: Added to the mean square. As in PyTorch, the default is the machine epsilon of float32,
            or of float64 for an input of that dtype.
        bias: Added after the weight. It may have any shape that the weight may have.
        gate: A tensor with the input's shape, whose activation multiplies the result.
        **options: `channel_axis`, `statistic`, `factor`, `activation`, `weight_offset`,
            `early_rounding`, `groups`, `gate_order` and `gate_activation`, as in
            `rmsnorm.rms_norm`. With a channel axis, the result has the input's layout.
    """
    row_shape, channel_axis = tuple(normalized_shape), None
    given: OptionItems = tuple(options.items()) if options else ()
    arguments = input, weight, bias, gate, row_shape, eps, given
    y: Tensor | None = _prepared_norms.run(arguments)
    if y is not None:
        return y

    if options:
        check_options(options, _OPTION_NAMES, row_shape)
        channel_axis = options.get("channel_axis")

    if is_dense(input):
        operands = checked_operands(input, weight, gate, bias, row_shape, channel_axis)
        dtype = input.dtype
        call_options = _call_options(row_shape, eps, given, channel_axis, operands, dtype)
        if dtype in _FLOATS:
            y = normalize(operands, call_options, _prepared_norms, arguments)
        if y is not None:
            return y

    is_modulated = isinstance(weight, Tensor) and weight.ndim > len(row_shape)
    has_options = options_in_effect(given, ("x",) if weight is None else ("x", "weight"))
    if bias is None and gate is None and not is_modulated and not has_options:
        return nn.functional.rms_norm(input, list(row_shape), weight, eps)
    _require_dense_floats(input, weight, bias)
    return formula.forward(operands, call_options)["y"]


def add_rms_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    exact_sum: bool = False,
    **options: Unpack[FunctionOptions],
) -> tuple[Tensor, Tensor]:
    """Returns (rms_norm(sum), sum), where sum = input + residual. An eager call takes one pass.

    With `exact_sum`, a sum of 16 bits is normalized as it was in float32, before it was rounded.
    The other arguments are as in `rms_norm`.
    """
    row_shape = tuple(normalized_shape)
    given, channel_axis = (*options.items(), ("exact_sum", exact_sum)), options.get("channel_axis")
    arguments = input, residual, weight, bias, gate, row_shape, eps, given
    results: tuple[Tensor, Tensor] | None = _prepared_additions.run(arguments)
    if results is not None:
        return results

    check_options(options, _OPTION_NAMES, row_shape)
    _require_dense_floats(input, weight, bias)
    operands = checked_operands(input, weight, gate, bias, row_shape, channel_axis)
    options_for = functools.partial(_call_options, row_shape, eps, given, channel_axis)
    return add_and_normalize(operands, residual, options_for, _prepared_additions, arguments)


def _require_dense_floats(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and not (is_dense(tensor) and tensor.dtype in _FLOATS):
            raise TypeError(
                "in a call that PyTorch's rms_norm does not take, x, the weight and the bias must "
                "be dense and floating-point"
            )


def _call_options(
    row_shape: tuple[int, ...],
    eps: float | None,
    given: OptionItems,
    channel_axis: int | None,
    operands: Tensors,
    dtype: torch.dtype,
) -> Options:
    """The options for normalizing an x, or a sum, of this dtype."""
    x, y_dtype = operands["x"], dtype
    if is_autocast_enabled("cuda" if x.is_cuda else "cpu") and dtype in _FLOATS:
        y_dtype = _dtype_under_autocast(x.device, dtype)
    memory_format: torch.memory_format | None = None
    if channel_axis is not None:
        memory_format = torch.preserve_format
    elif x.ndim in (4, 5):
        memory_format = _channels_last_format(x)
    return _options(-len(row_shape), eps, dtype, y_dtype, memory_format, (*operands,), given)


@cached_outside_dynamo
def _options(
    axis: int,
    eps: float | None,
    x_dtype: torch.dtype,
    y_dtype: torch.dtype,
    memory_format: torch.memory_format | None,
    operand_names: tuple[str, ...],
    given: OptionItems,
) -> Options:
    if eps is None:
        eps = default_eps(x_dtype)
    in_effect = options_in_effect(given, operand_names)
    return Options(axis=axis, eps=eps, dtype=y_dtype, memory_format=memory_format, **in_effect)


def _dtype_under_autocast(device: torch.device, x_dtype: torch.dtype) -> torch.dtype:
    """The dtype of torch.rms_norm's result while autocast is on.

    PyTorch's rule differs between its versions and between devices, so we try an empty call.
    """
    ask = _ask_autocast if torch.compiler.is_compiling() else _ask_autocast_once
    return ask(device, x_dtype)


def _ask_autocast(device: torch.device, x_dtype: torch.dtype) -> torch.dtype:
    return torch.rms_norm(torch.empty(0, 1, dtype=x_dtype, device=device), [1]).dtype


_ask_autocast_once = functools.cache(_ask_autocast)


def _channels_last_format(x: Tensor) -> torch.memory_format | None:
    """The memory format of an x with 4 or 5 dimensions if that is channels-last, and else None.

    torch.rms_norm keeps such a layout, even with gaps in it, and makes any other one contiguous.
    """
    if x.layout is not torch.strided:
        return None
    channels, batch, spatial = 1, 0, range(x.ndim - 1, 1, -1)
    least_stride = x.stride(channels)
    for dim in (channels, *spatial, batch):  # from the innermost to the outermost
        if least_stride == 0 or x.stride(dim) < least_stride:
            return None
        least_stride = x.stride(dim) * x.shape[dim]
    return torch.channels_last if x.ndim == 4 else torch.channels_last_3d
