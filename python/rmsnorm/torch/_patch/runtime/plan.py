"""A plan says what a layer was found to compute, and turns a call to it into one of ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn

from ..._ops.call import MAX_RANK, Options, Tensors, default_eps
from ..._ops.conventions import options_for_convention
from ..._ops.dispatch import is_dense, normalize
from ..._ops.keywords import OptionItems
from ..._ops.prepared import PreparedCalls
from .guard import NO_FORWARD, Guard
from .snapshots import ChangeableOperands, Signature, signature_of, take_snapshots

PLAN_ATTRIBUTE = "_rmsnorm_plan"  # where a patched layer keeps its plan
NUMBERS = float, int
TENSORS = nn.Parameter, Tensor  # isinstance is quickest when the first class is the exact one

# What a plan becomes in a pickle: the fields of `Plan` by name, and its guard's "settings".
StoredPlan = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class BasePlan:
    """What every plan has. A plan never changes, so layers and their copies share one."""

    guard: Guard = NO_FORWARD
    changeable_operands: ChangeableOperands = field(default_factory=dict)
    parameter_names: tuple[str, ...] = ("x",)  # those of the layer's forward, after self

    def run(self, layer: Any, x: Any, gate: Any = None) -> Tensor | None:
        """Returns y, or None for a call that the plan does not cover. The guard must hold."""
        raise NotImplementedError

    def stored(self) -> dict[str, Any]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A plan is pickled as a plain dictionary, so that no file names one of our classes."""
        return dict, (self.stored(),)

    def __deepcopy__(self, memo: object) -> "BasePlan":
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(BasePlan):
    """The plan of a measured layer.

    Pickles hold these fields by name. A new one needs a default, and a renamed one a migration.
    """

    # What the layer computes.
    convention: str
    eps: float | None  # None is PyTorch's default, which depends on the dtype
    eps_name: str | None = None  # the attribute to read eps from at each call, if there is one
    weight_name: str | None = None
    bias_name: str | None = None  # a layer has a bias or a gate, but never both
    channel_axis: int | None = None  # the dimension that is normalized, unless that is the last
    layer_options: OptionItems = ()  # the groups, the statistic, the factor and the gate's options
    keeps_layout: bool = True  # y has x's layout, and otherwise it is contiguous
    # The sub-layers that y then passes through, such as a dropout and an activation. We call them
    # as the class does, so they may be any modules.
    sublayer_names: tuple[str, ...] = ()

    # The calls for which that is known. The class's own forward takes all others.
    row_shape: tuple[int, ...] | None = None  # as measured; None if the layer has none of its own
    takes_any_width: bool = False
    # The shape of the weight and the bias if it is not that of a row, such as [C, 1, 1].
    parameter_shape: tuple[int, ...] | None = None
    ranks: tuple[int, ...] = tuple(range(1, MAX_RANK + 1))
    needs_gate: bool = False  # a call without a gate is not covered
    # CUDA's autocast may change the dtype of the forward's result, as it does that of
    # torch.rms_norm. So the plan covers no call under that autocast.
    follows_autocast: bool = False
    signatures: tuple[Signature, ...] | None = None  # None is every mix of dtypes
    # For these, the layer has our formula but roundings of its own. They are among `signatures`
    # unless the plan is `exact`.
    inexact_signatures: tuple[Signature, ...] = ()
    exact: bool = True

    # The results of `options` for the signatures that were measured and are covered, so that a call
    # only looks them up.
    prepared_options: dict[Signature, Options] = field(default_factory=dict)
    # `replace` does not copy this field, since the new plan may make other calls.
    prepared_calls: PreparedCalls = field(default_factory=PreparedCalls, init=False)

    def run(self, layer: Any, x: Any, gate: Any = None) -> Tensor | None:
        weight = None if self.weight_name is None else getattr(layer, self.weight_name, None)
        bias = None if self.bias_name is None else getattr(layer, self.bias_name, None)
        eps = self.eps if self.eps_name is None else getattr(layer, self.eps_name, None)
        y = self.prepared_calls.run((x, weight, bias, gate, eps))
        if y is None:
            y = self._check_and_normalize(x, weight, bias, gate, eps)
        return self._through_sublayers(layer, y) if self.sublayer_names and y is not None else y

    def _check_and_normalize(
        self, x: Any, weight: Any, bias: Any, gate: Any, eps: Any
    ) -> Tensor | None:
        """It must read nothing more from the layer, since it prepares a call for these arguments."""
        if not isinstance(x, Tensor) or x.is_nested:
            return None
        shape, row_shape = x.shape, self.row_shape
        if len(shape) not in self.ranks:
            return None
        if self.takes_any_width or not row_shape:
            row_shape = (shape[-1 if self.channel_axis is None else self.channel_axis],)
        elif self.channel_axis is not None:
            if shape[self.channel_axis] != row_shape[0]:
                return None
        elif shape[-len(row_shape) :] != row_shape:
            return None
        if self.follows_autocast and x.is_cuda and torch.is_autocast_enabled("cuda"):
            return None

        signature: Signature
        parameter_shape = self.parameter_shape or row_shape
        if self.weight_name is None:
            operands, signature = {"x": x}, (x.dtype,)
        else:
            if not isinstance(weight, TENSORS) or weight.shape != parameter_shape:
                return None
            operands, signature = {"x": x, "weight": weight}, (x.dtype, weight.dtype)
        if self.bias_name is not None:
            if not isinstance(bias, TENSORS) or bias.shape != parameter_shape:
                return None
            operands["bias"] = bias
            signature += (bias.dtype,)
        if gate is not None:
            if not is_dense(gate) or gate.shape != shape:
                return None
            operands["gate"] = gate
            signature += (gate.dtype,)
        elif self.needs_gate:
            return None

        if self.eps_name is not None and not isinstance(eps, NUMBERS):
            return None  # it may have become a parameter, say
        options = self.prepared_options.get(signature)
        if options is None or eps != self.eps:
            options = self.options(operands, eps)
            if options is None:
                return None
        if is_grad_enabled():
            take_snapshots(operands, self.changeable_operands.get(signature))
        return normalize(operands, options, self.prepared_calls, (x, weight, bias, gate, eps))

    def _through_sublayers(self, layer: Any, y: Tensor) -> Tensor | None:
        """Returns None, before it has called any, if one of them is no longer a module."""
        sublayers: list[Any] = [getattr(layer, name, None) for name in self.sublayer_names]
        for sublayer in sublayers:
            if not isinstance(sublayer, nn.Module):
                return None
        for sublayer in sublayers:
            y = sublayer(y)
        return y

    def options(self, operands: Tensors, eps: float | None) -> Options | None:
        """The options of a call on these operands, or None if their dtypes are not covered."""
        if self.signatures is not None and signature_of(operands) not in self.signatures:
            return None
        x_dtype = operands["x"].dtype
        weight_dtype = operands["weight"].dtype if "weight" in operands else None
        bias_dtype = operands["bias"].dtype if "bias" in operands else None
        axis = -len(self.row_shape) if self.row_shape else -1
        if eps is None:
            eps = default_eps(x_dtype)
        memory_format = torch.preserve_format if self.keeps_layout else None
        return options_for_convention(
            self.convention,
            x_dtype,
            weight_dtype,
            bias_dtype,
            (*operands,),
            axis,
            eps,
            memory_format,
            (*self.layer_options, ("channel_axis", self.channel_axis)),
        )

    def stored(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in _STORED_FIELDS}
        return stored | {"settings": self.guard.settings}


# These come from measuring this process's code, which another process may not have.
_NOT_STORED = "guard", "changeable_operands", "prepared_options", "prepared_calls"
_STORED_FIELDS = [each.name for each in fields(Plan) if each.name not in _NOT_STORED]


def revive(stored: StoredPlan, guard: Guard) -> Plan:
    """Makes a stored plan usable again, for as long as `guard` and the stored settings hold."""
    settings = guard.settings + stored.get("settings", ())
    known_fields = {name: stored[name] for name in _STORED_FIELDS if name in stored}
    return Plan(**known_fields, guard=replace(guard, settings=settings))
