"""The operators' rule for DTensor.

Each process computes whole rows, so that y and dx have the bits that one process would give. If a
tensor is sharded within its rows, DTensor gathers it or shards it anew before the call.
"""

from functools import partial
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .call import BROADCAST, SHAPED_LIKE, Tensors
from .operators import OPERATORS, Operator

# One way to run an operator: a placement for each output, and then one for each argument. Those
# that are absent, or are not tensors, have None.
Strategy = tuple[list[Placement | None], list[Placement | None]]


def _strategies(operator: Operator, *arguments: Any) -> list[Strategy]:
    """The rows may be replicated, or sharded along any dimension that is not normalized."""
    operands, options = operator.parse(arguments)
    leading_dims = range(options.axis % operands["x"].ndim)
    computed = ("y",) if operator.is_forward else options.gradients
    strategies = []
    for of_rows in Replicate(), *map(Shard, leading_dims):
        # Each process sums a reduced gradient over its own rows only.
        of_reduced = Partial() if of_rows.is_shard() else Replicate()
        inputs = {name: Replicate() if name in BROADCAST else of_rows for name in operands}
        outputs = {
            name: of_reduced if SHAPED_LIKE[name] in BROADCAST else of_rows for name in computed
        }
        strategies.append(
            (
                [outputs.get(name) for name in operator.output_names],
                [inputs.get(name) for name in operator.argument_names],
            )
        )
    return strategies


def shard_like_operands(y: DTensor, operands: Tensors) -> DTensor:
    """Shards y as PyTorch's own formula would: as x is sharded, or else as the weight is.

    A caller that takes its own part of y relies on that.
    """
    placements = list(y.placements)
    x, weight = operands["x"], operands.get("weight")
    if isinstance(weight, DTensor):
        for mesh_dim, placement in enumerate(weight.placements):
            if type(placement) is Shard:
                placements[mesh_dim] = Shard(y.ndim - weight.ndim + placement.dim)
    if isinstance(x, DTensor):
        for mesh_dim, placement in enumerate(x.placements):
            if not placement.is_replicate() and not placement.is_partial():
                placements[mesh_dim] = placement
    return y if tuple(placements) == y.placements else y.redistribute(placements=placements)


def register() -> None:
    for operator in OPERATORS:
        register_sharding(operator.overload)(partial(_strategies, operator))
