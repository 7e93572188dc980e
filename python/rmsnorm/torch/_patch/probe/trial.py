"""One attempt to measure a layer, on the assumption that its rows lie in a certain place."""

from collections.abc import Iterable
from itertools import product

import torch
from torch import Tensor, nn

from ..._ops.call import DTYPES, Tensors
from ..introspection import find_bias, find_weight
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from ..sandbox.sandbox import Mode, Sandbox
from .comparison import output_matches
from .gradients import backpropagate
from .parameters import operand_parameters
from .rows import Rows
from .samples import Dtypes, Samples

# A layer that has no width of its own is measured at the first of these, and checked at the second.
# Both divide into the usual numbers of groups.
TRIAL_WIDTHS = 192, 320


class Trial:
    """Holds the layer's sandbox and its samples.

    Every method raises `Rejected` if the layer does something that rules out patching it.
    """

    def __init__(self, layer: nn.Module, layer_class: type[nn.Module], rows: Rows) -> None:
        self.rows = rows
        self.parameters = operand_parameters(layer_class.forward)
        has_gate = len(self.parameters) > 1
        # Our kernels take no bias with a gate, so the sandbox rejects a forward that uses both.
        found = {"weight": find_weight(layer), "bias": None if has_gate else find_bias(layer)}
        attribute_of = {operand: tensor.name for operand, tensor in found.items() if tensor}
        operand_names = [*attribute_of, "gate"] if has_gate else [*attribute_of]
        self.samples = Samples(rows, rows.shape or TRIAL_WIDTHS[:1], operand_names)
        self.sandbox = Sandbox(
            layer,
            layer_class,
            attribute_of=attribute_of,
            row_rank=len(self.samples.row_shape),
            channel_axis=rows.channel_axis,
            has_fixed_row=rows.shape is not None,
        )

    def dtype_combinations(self, plan: Plan) -> list[Dtypes]:
        """Every pair of dtypes for x and the weight, and then every pair for x and the gate."""
        pairs = list(product(DTYPES.values(), repeat=2))
        combinations = [
            Dtypes(x=x, weight=weight, gate=x)
            for x, weight in pairs
            if weight is x or plan.weight_name or plan.bias_name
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
