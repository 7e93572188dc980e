"""A call of a and its partner in b, with their tensors laid out alike."""

from collections.abc import Hashable
from functools import cached_property

import torch
from torch import Tensor

from .formula import Formula, UnknownFormula, find_formula, guess_parameters
from .recording import Call, with_residual_added
from .rows import INFINITELY_FAR, Distance, distance, layout_of, matching_layout

_MAX_EXPLAINED_WIDTH = 2**20  # RMS_MAX_JUDGED_WIDTH


class Pair:
    """`our_layout` is that of a's tensors. `layout` is b's, or None if its shape does not fit."""

    def __init__(self, call: Call, partner: Call) -> None:
        assert call.site is not None, "a is a model"
        self.call, self.partner = call, partner
        x = call.inputs["x"]
        self.formula: Formula | None = None  # of a's layer, for a matrix of rows
        self.why_no_formula = ""
        try:
            formula = find_formula(call.site.layer)
            self.our_layout = layout_of(x, formula)
            if self.our_layout.width > _MAX_EXPLAINED_WIDTH:
                raise UnknownFormula(f"its rows have more than {_MAX_EXPLAINED_WIDTH} elements")
            self.formula = formula.for_rows(x.dtype)
        except UnknownFormula as reason:
            self.why_no_formula = str(reason)
            self.our_layout = layout_of(x, None)

        self._ours, self._theirs = map(with_residual_added, (call.inputs, partner.inputs))
        if partner.inputs:
            self.layout = matching_layout(self._theirs["x"], self._ours["x"], self.our_layout)
        else:
            self.layout = matching_layout(partner.y, call.y, self.our_layout)

    @cached_property
    def distances(self) -> dict[str, Distance]:
        """By role: those of y, and of each input that both sides have."""
        ours, theirs = self._ours | {"y": self.call.y}, self._theirs | {"y": self.partner.y}
        return {role: self._distance(ours[role], theirs[role]) for role in ours if role in theirs}

    @property
    def input_roles(self) -> list[str]:
        return [role for role in self.distances if role != "y"]

    def _distance(self, ours: Tensor, theirs: Tensor) -> Distance:
        if self.layout is None:
            return INFINITELY_FAR
        if ours.numel() != self.call.y.numel() or theirs.numel() != self.partner.y.numel():
            return distance(ours.reshape(1, -1), theirs.reshape(1, -1))  # it is not made of rows
        rows, others = self.our_layout.to_rows(ours), self.layout.to_rows(theirs)
        if self.formula is None:
            # The whole tensor is one row, in which one wrong token would be lost.
            width = self.our_layout.shape[-1]
            rows, others = rows.reshape(-1, width), others.reshape(-1, width)
        return distance(rows, others)

    @property
    def can_be_replayed(self) -> bool:
        """Whether we have all that b's norm was given, in a form that a's layer takes."""
        if self.layout is None or self._ours.keys() != self._theirs.keys():
            return False
        return all(
            tensor.numel() * self.layout.count == self._theirs[role].numel() * self.our_layout.count
            for role, tensor in self._ours.items()
        )

    @cached_property
    def dtypes(self) -> set[torch.dtype]:
        return {*_dtypes_of(self.call), *_dtypes_of(self.partner)}

    @cached_property
    def has_same_dtypes(self) -> bool:
        ours, theirs = _dtypes_of(self.call), _dtypes_of(self.partner)
        return all(mine == other for mine, other in zip(ours, theirs, strict=False))

    @property
    def kind(self) -> Hashable:
        """A key that is equal for calls that take the same path through the same two layers."""
        calls = self.call, self.partner
        dtypes = [(role, each.dtype) for call in calls for role, each in call.inputs.items()]
        return self.call.name, self.partner.name, self.our_layout.width, *dtypes

    def describe_misfit(self) -> str:
        """Says how the shapes differ, or returns "" if they fit."""
        theirs, ours = list(self.partner.y.shape), list(self.call.y.shape)
        return "" if self.layout else f"it has shape {theirs} in b, and {ours} in a"

    def describe_missing_inputs(self) -> str:
        if not self._theirs:
            return "b's input is not in the dump"
        if self._ours.keys() == self._theirs.keys():
            return "the two layers' further arguments have different sizes"
        return f"a's layer takes {' and '.join(self._ours)}, and b has {' and '.join(self._theirs)}"


def _dtypes_of(call: Call) -> list[torch.dtype]:
    """Those of y, x and, if there is one, the weight."""
    weight = guess_parameters(call.site.layer).get("weight") if call.site else None
    return [each.dtype for each in (call.y, call.inputs["x"], weight) if each is not None]
