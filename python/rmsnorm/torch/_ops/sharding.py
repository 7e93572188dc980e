"""DTensor. A rank computes whole rows, so that y and dx have the bits of one process: a tensor that is
cut within its rows is first gathered, or cut anew."""

from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .call import Backward, Forward

Strategy = tuple[list[Placement | None], list[Placement | None]]


def _inputs(call: Forward | Backward, rows: Placement) -> list[Placement | None]:
    placements = {"x": rows, "weight": Replicate(), "dy": rows, "gate": rows}
    named = call._asdict().items()
    return [None if each is None else placements.get(name) for name, each in named]


def _ways_to_cut(call: Forward | Backward) -> list[Placement]:
    return [Replicate(), *map(Shard, range(call.axis % call.x.ndim))]


def _forward(*arguments: Any) -> list[Strategy]:
    call = Forward(*arguments)
    return [([rows], _inputs(call, rows)) for rows in _ways_to_cut(call)]


def _backward(outputs: int, *arguments: Any) -> list[Strategy]:
    call = Backward(*arguments)
    strategies = []
    for rows in _ways_to_cut(call):
        placements = rows, Partial() if rows.is_shard() else rows, rows
        pairs = zip(placements[:outputs], call.differentiated(), strict=False)
        strategies.append(
            ([None if of is None else each for each, of in pairs], _inputs(call, rows))
        )
    return strategies


def register(operators: Any) -> None:
    register_sharding(operators.forward.default)(_forward)
    register_sharding(operators.backward.default)(lambda *arguments: _backward(2, *arguments))
    register_sharding(operators.gated_backward.default)(lambda *arguments: _backward(3, *arguments))


def cut_like_inputs(call: Forward, y: DTensor) -> DTensor:
    """PyTorch's formula leaves y cut as x is, or else as the weight is. A caller that takes its own
    part of y relies on that."""
    placements = list(y.placements)
    for tensor in call.weight, call.x:
        for index, each in enumerate(tensor.placements if isinstance(tensor, DTensor) else ()):
            if tensor is call.x and not (each.is_replicate() or each.is_partial()):
                placements[index] = each
            elif tensor is not None and type(each) is Shard:
                placements[index] = Shard(y.ndim - tensor.ndim + each.dim)
    return y if tuple(placements) == y.placements else y.redistribute(placements=placements)
