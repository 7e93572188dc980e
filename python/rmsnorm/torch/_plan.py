"""What a layer was found to compute, and how a call to it then reaches our kernels."""

from dataclasses import dataclass
from typing import Any

import torch

from ._calls import RULES, Forward, default_eps
from ._dispatch import is_dense, normalize

Settings = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Plan:
    """Pickled models hold these, so a new field needs a default."""

    convention: str
    eps: float | None  # None is PyTorch's default
    eps_name: str | None = None  # the attribute that forward takes it from
    weight_name: str | None = None
    shape: tuple[int, ...] | None = None  # of a row
    groups: int = 1
    gating: tuple[str, str] | None = None  # the order and the activation
    needs_gate: bool = False

    # The calls for which all that holds. The class's own forward takes the others.
    arguments: tuple[str, ...] = ("x",)
    ranks: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)
    settings: Settings = ()  # the other attributes that forward read, with ... for a missing one
    methods: tuple[str, ...] = ()  # that it called, and that the layer must not replace
    any_width: bool = False
    follows_autocast: bool = False

    keeps_layout: bool = True

    def run(self, layer: Any, x: Any, gate: Any = None) -> Any:
        """y, or None for a call that the plan does not cover."""
        if not is_dense(x) or (self.settings and not holds(self.settings, layer)):
            return None
        for name in self.methods:
            if name in layer.__dict__:
                return None
        shape, dtype, weight = x.shape, x.dtype, None
        if len(shape) not in self.ranks:
            return None
        if self.needs_gate if gate is None else not is_dense(gate) or gate.shape != shape:
            return None
        row = (shape[-1],) if self.any_width or not self.shape else self.shape
        if not self.any_width and shape[-len(row) :] != row:
            return None
        if self.weight_name is not None:
            weight = layer._parameters.get(self.weight_name)  # getattr takes a microsecond
            if weight is None:
                weight = getattr(layer, self.weight_name, None)
            if weight is None or weight.shape != row:
                return None

        rules = RULES.get((self.convention, dtype, dtype if weight is None else weight.dtype))
        eps = getattr(layer, self.eps_name) if self.eps_name else self.eps
        if self.eps is None:
            eps = default_eps(dtype)
        if rules is None or not isinstance(eps, (float, int)):
            return None
        if self.follows_autocast and x.is_cuda and torch.is_autocast_enabled("cuda"):
            return None
        layout = torch.preserve_format if self.keeps_layout else None
        gating = ("after", "silu") if gate is None or self.gating is None else self.gating
        return normalize(
            Forward(x, weight, -len(row), eps, *rules, layout, gate, self.groups, *gating)
        )


def holds(settings: Settings, layer: object) -> bool:
    for name, value in settings:
        if getattr(layer, name, ...) != value:
            return False
    return True
