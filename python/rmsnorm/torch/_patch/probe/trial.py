"""One attempt to measure a layer, on the assumption that its rows have a certain shape."""

import inspect
from collections.abc import Iterable
from itertools import product

import torch
from torch import Tensor, nn

from ..._ops.call import DTYPES, Tensors
from ..introspection import find_weight
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from ..sandbox.sandbox import Mode, Sandbox
from .comparison import output_matches
from .gradients import backpropagate
from .samples import Dtypes, Samples, Shape

# A layer that has no width of its own is measured at the first of these, and checked at the second.
# Both divide into the usual numbers of groups.
TRIAL_WIDTHS = 192, 320


class Trial:
    """Holds the layer's sandbox and its samples. A `row_shape` of None means rows of any width.

    Every method raises `Rejected` if the layer does something that rules out patching it.
    """

    def __init__(
        self, layer: nn.Module, layer_class: type[nn.Module], row_shape: Shape | None
    ) -> None:
        weight = find_weight(layer)
        self.row_shape = row_shape
        self.weight_name = weight.name if weight else None
        self.parameters = list(inspect.signature(layer_class.forward).parameters.values())[1:]
        self.samples = Samples(
            row_shape or TRIAL_WIDTHS[:1],
            has_weight=weight is not None,
            has_gate=len(self.parameters) > 1,
        )
        self.sandbox = Sandbox(
            layer,
            layer_class,
            weight_name=self.weight_name,
            row_rank=len(self.samples.row_shape),
            has_fixed_row=row_shape is not None,
        )

    def dtype_combinations(self, plan: Plan) -> list[Dtypes]:
        """Every pair of dtypes for x and the weight, and then every pair for x and the gate."""
        pairs = list(product(DTYPES.values(), repeat=2))
        combinations = [
            Dtypes(x=x, weight=weight, gate=x)
            for x, weight in pairs
            if weight is x or plan.weight_name
        ]
        if self.samples.has_gate:
            combinations += [Dtypes(x=x, weight=x, gate=gate) for x, gate in pairs if gate is not x]
        return combinations

    def matches(self, plan: Plan, sample: Tensors) -> bool:
        """Whether the layer gives the plan's output on this sample, in the default mode."""
        return output_matches(plan, sample, self.sandbox.run(sample))

    def check_modes(self, sample: Tensors, y: Tensor, modes: Iterable[Mode]) -> None:
        """Requires the layer to give exactly `y`, its output in the default mode, in these too."""
        for mode in modes:
            other = self.sandbox.run(sample, mode)
            if other.dtype != y.dtype or not torch.equal(other.nan_to_num(), y.nan_to_num()):
                raise Rejected(f"its output changes {mode.describe()}")

    def gradients(self, sample: Tensors, dy: Tensor, names: Iterable[str]) -> Tensors:
        """The layer's gradients for the named operands of the sample."""
        leaves = {name: sample[name].requires_grad_() for name in names}
        y = self.sandbox.run(sample, Mode(records_gradients=True))
        if y.shape != dy.shape:
            raise Rejected(f"its output has shape {list(y.shape)} where x has {list(dy.shape)}")
        if not y.requires_grad:
            raise Rejected("its output has no gradient")
        try:
            return backpropagate(y, dy.to(y.dtype), leaves)
        except RuntimeError as error:
            raise Rejected(f"its backward fails on a test input: {error}") from None
