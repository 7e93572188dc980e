"""`revealing_inputs`: the inputs on which `explain` can tell the most.

See docs/reference/explain.md.
"""

import operator
from collections.abc import Sequence
from typing import Any

from .. import _arrays, _native
from .conversion import convert, like_or_default
from .keywords import refuse_unknown, without_none


def revealing_inputs(
    shape: Sequence[int] = (64, 4096),
    eps: float = 1e-6,
    *,
    like: Any = None,
    weight: bool = True,
    bias: bool = False,
    residual: bool = False,
    gate: bool = False,
    dy: bool = False,
    dsum: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Returns the inputs that show the most about an engine, by the names that `explain` takes.

    The same arguments always give the same values.

    Args:
        shape: That of x. 64 or more rows show the most.
        like: An array of the library, device and dtype to give. The default is NumPy's float32.
        weight: Whether to give this input too, as for `bias`, `residual`, `gate`, `dy` and `dsum`.
            The weight and the bias have the shape of one row.
        options: The others that the engine should have beside `eps`, such as `channel_axis`.
    """
    refuse_unknown("revealing_inputs", options, _native.option_names)
    like = like_or_default(like)
    wanted = {
        "weight": weight,
        "bias": bias,
        "residual": residual,
        "gate": gate,
        "dy": dy or dsum,
        "dsum": dsum,
    }
    if options.get("channel_axis") == 0:
        options["channel_axis"] = -len(shape)
    inputs = _native.revealing_inputs(
        [operator.index(size) for size in shape],
        _arrays.dtype_name(like.dtype),
        {"x", *(name for name, is_wanted in wanted.items() if is_wanted)},
        _native.pack_options(eps=eps, **without_none(options)),
    )
    return {name: convert(values, like) for name, values in inputs.items()}
