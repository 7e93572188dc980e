"""Runs a recorded layer again, on rows of our choice."""

from typing import Any

import torch
from torch import Tensor

from ..._checking.revealing import revealing_inputs
from .._ops.call import Tensors
from .pair import Pair
from .recording import Call, with_residual_added
from .rows import Layout

_REVEALING_ROWS = 64
# Without a formula, a whole tensor counts as one row, and is filled with repeats of a shorter one.
_REVEALING_TENSORS = 16
_REPEATED_WIDTH = 4093  # a prime, so that the layer's own rows differ from each other
_LEAST_USUAL_EPS = 1e-12


def revealing_rows(pair: Pair, layout: Layout) -> Tensors:
    """Inputs that show the most about a pair's layers. `layout` is b's."""
    theirs = layout.all_to_rows(with_residual_added(pair.partner.inputs))
    options: dict[str, Any]
    if pair.formula:
        shape = _REVEALING_ROWS, layout.width
        keywords = pair.formula.keywords(torch.float32, ())
        options = {name: keywords.get(name) for name in ("eps", "statistic", "groups")}
    else:
        shape, options = (_REVEALING_TENSORS, _REPEATED_WIDTH), {"eps": _LEAST_USUAL_EPS}
    narrowest_range = torch.float16 if torch.float16 in pair.dtypes else torch.float32
    like = torch.empty(0, dtype=narrowest_range, device="cpu")
    drawn = revealing_inputs(shape, like=like, weight=False, gate="gate" in theirs, **options)

    inputs = {role: rows[:1].expand(shape[0], -1) for role, rows in theirs.items()}
    columns = torch.arange(layout.width, device="cpu") % shape[1]
    for role, rows in drawn.items():
        # Both layers must get the very same values, so those are rounded to both dtypes.
        inputs[role] = rows[:, columns].to(pair.call.inputs[role].dtype).to(theirs[role].dtype)
    return inputs


def as_taken_by(call: Call, inputs: Tensors) -> Tensors:
    """The inputs in the call's dtypes, and with a residual only if it has one."""
    if "residual" not in call.inputs:
        inputs = with_residual_added(inputs)
    elif "residual" not in inputs:
        inputs = inputs | {"residual": torch.zeros_like(inputs["x"])}
    return {role: rows.to(call.inputs[role].dtype) for role, rows in inputs.items()}


def replay(call: Call, layout: Layout, inputs: Tensors) -> Tensor:
    """The output of the call's layer for these rows.

    The layer gets only the shape that it had in the call, since it may take no other. So the rows
    are cut into as many tensors as they need, and the last one is filled with repeats.
    """
    assert call.site is not None
    inputs = as_taken_by(call, inputs)
    count = len(inputs["x"])
    outputs = []
    for start in range(0, count, layout.count):
        chosen = torch.arange(start, start + layout.count, device="cpu") % count
        tensors = {
            role: layout.from_rows(rows[chosen], call.inputs[role].shape)
            for role, rows in inputs.items()
        }
        outputs.append(layout.to_rows(call.site.call(tensors)))
    return torch.cat(outputs)[:count]
