"""What a layer was found to compute, and how a call to it then reaches our kernels."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, preserve_format

from ..._ops.call import RULES, Forward, default_eps
from ..._ops.dispatch import is_dense, normalize
from .guard import Guard
from .snapshots import Saved, to_save

NUMBERS = float, int
_MATCHES_NO_FORWARD = Guard()


@dataclass(frozen=True, kw_only=True)
class BasePlan:
    """What every plan has. Pickling leaves the guard out, because it refers to this process's code.
    So an unpickled plan matches no forward, and its layer is measured again when it is loaded."""

    guard: Guard = _MATCHES_NO_FORWARD
    arguments: tuple[str, ...] = ("x",)  # the names of forward's parameters
    saved: Saved = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "guard"}
        return state | {"settings": self.guard.settings}

    def __deepcopy__(self, memo: object) -> "BasePlan":
        return self

    def run(self, layer: Any, x: Any, gate: Any = None) -> Any:
        """y, or None for a call that the plan does not cover. The guard must hold."""
        raise NotImplementedError


@dataclass(frozen=True)
class Plan(BasePlan):
    """For a measured class. Pickled models hold these, so a new field needs a default."""

    convention: str
    eps: float | None  # None is PyTorch's default
    eps_name: str | None = None  # the attribute that forward takes it from
    weight_name: str | None = None
    shape: tuple[int, ...] | None = None  # of a row
    groups: int = 1
    gating: tuple[str, str] | None = None  # the order and the activation
    needs_gate: bool = False

    # The calls for which all that holds. The class's own forward takes the others.
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)
    any_width: bool = False
    follows_autocast: bool = False

    keeps_layout: bool = True

    def with_guard(self, guard: Guard) -> "Plan":
        """Makes an unpickled plan usable, for as long as `guard` and its stored settings hold."""
        stored = vars(self)
        known = {each.name: stored[each.name] for each in fields(self) if each.name in stored}
        settings = guard.settings + stored.get("settings", ())
        return replace(Plan(**known), guard=replace(guard, settings=settings))

    def run(self, layer: Any, x: Any, gate: Any = None) -> Any:
        if not is_dense(x):
            return None
        shape, dtype, weight = x.shape, x.dtype, None
        if len(shape) not in self.ranks:
            return None
        if self.needs_gate if gate is None else not is_dense(gate) or gate.shape != shape:
            return None
        if self.any_width or not self.shape:
            row: tuple[int, ...] = (shape[-1],)
        elif shape[-len(self.shape) :] == self.shape:
            row = self.shape
        else:
            return None
        if self.weight_name is not None:
            weight = getattr(layer, self.weight_name, None)
            if not isinstance(weight, Tensor) or weight.shape != row:
                return None

        rules = RULES.get((self.convention, dtype, dtype if weight is None else weight.dtype))
        if self.eps is None:
            eps: Any = default_eps(dtype)
        else:
            eps = getattr(layer, self.eps_name, None) if self.eps_name else self.eps
        if rules is None or not isinstance(eps, NUMBERS):
            return None
        if self.follows_autocast and x.is_cuda and torch.is_autocast_enabled("cuda"):
            return None
        if is_grad_enabled():
            x, weight, gate = to_save((x, weight, gate), self.saved)
        offset, rounding, y_dtype = rules
        layout = preserve_format if self.keeps_layout else None
        order, activation = self.gating if gate is not None and self.gating else ("after", "silu")
        call = Forward(
            x,
            weight,
            -len(row),
            eps,
            offset,
            rounding,
            y_dtype,
            layout,
            gate,
            self.groups,
            order,
            activation,
        )
        return normalize(call)
