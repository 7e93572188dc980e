"""The operators' rule for DTensor.

Each process computes whole rows, so that y and dx have the bits that one process would give. If a
tensor is sharded within its rows, DTensor gathers it or shards it anew before the call.
"""

from functools import partial
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .call import BROADCAST, SHAPED_LIKE, Options, Tensors
from .operators import OPERATORS, Operator
from .shapes import broadcast_shape, row_dims

# One way to run an operator: a placement for each output, and then one for each argument. Those
# that are absent, or are not tensors, have None.
Strategy = tuple[list[Placement | None], list[Placement | None]]


def _strategies(operator: Operator, *arguments: Any) -> list[Strategy]:
    """The rows may be replicated, or sharded along any dimension that is not normalized."""
    operands, options = operator.parse(arguments)
    rank = operands["x"].ndim
    normalized = row_dims(rank, options.axis, options.channel_axis)
    computed = ("y",) if operator.is_forward else options.gradients
    strategies = []
    for of_x in Replicate(), *(Shard(dim) for dim in range(rank) if dim not in normalized):
        inputs = {name: _placement(name, of_x, operands, options) for name in operands}
        # If processes with different rows share an operand, each sums a part of its gradient.
        outputs = {
            name: Partial() if of_x.is_shard() and like.is_replicate() else like
            for name, like in ((name, inputs[SHAPED_LIKE[name]]) for name in computed)
        }
        strategies.append(
            (
                [outputs.get(name) for name in operator.output_names],
                [inputs.get(name) for name in operator.argument_names],
            )
        )
    return strategies


def _placement(name: str, of_x: Placement, operands: Tensors, options: Options) -> Placement:
    """The placement that gives each process the rows of an operand that its rows of x use."""
    if name not in BROADCAST or not isinstance(of_x, Shard):
        return of_x
    x_shape = operands["x"].shape
    shape = broadcast_shape(operands[name].shape, x_shape, options)
    dim = of_x.dim - (len(x_shape) - len(shape))
    return Shard(dim) if dim >= 0 and shape[dim] != 1 else Replicate()


def shard_like_operands(y: DTensor, operands: Tensors, options: Options) -> DTensor:
    """Shards y as PyTorch's own formula would: as x is sharded, or else as the weight is.

    A caller that takes its own part of y relies on that.
    """
    placements = list(y.placements)
    x, weight = operands["x"], operands.get("weight")
    if isinstance(weight, DTensor):
        missing_dims = y.ndim - len(broadcast_shape(weight.shape, y.shape, options))
        for mesh_dim, placement in enumerate(weight.placements):
            if type(placement) is Shard:
                placements[mesh_dim] = Shard(missing_dims + placement.dim)
    if isinstance(x, DTensor):
        for mesh_dim, placement in enumerate(x.placements):
            if not placement.is_replicate() and not placement.is_partial():
                placements[mesh_dim] = placement
    return y if tuple(placements) == y.placements else y.redistribute(placements=placements)


def register() -> None:
    for operator in OPERATORS:
        register_sharding(operator.overload)(partial(_strategies, operator))
