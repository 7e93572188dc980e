"""Finds the names under which a checkpoint may hold a weight.

from_pretrained renames tensors as it loads them, to accept checkpoints of older releases and of
other classes. We make up likely names, and ask its own code where each of those would go.
"""

import re
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    PrefixChange,
    WeightConverter,
    WeightRenaming,
    rename_source_key,
)

# Checkpoints nest a model under these, in an order that depends on their class and their age.
WRAPPERS = "model.", "language_model.", "text_model."
_MAX_WRAPPERS = 3


class StoredNames(NamedTuple):
    names: set[str]
    is_converted: bool  # whether loading also changes the values, under any of those names


class _Destination(NamedTuple):
    weight_name: str
    converter: str | None


class _Transforms(NamedTuple):
    """The two lists that rename_source_key takes."""

    renamings: list[Any]
    converters: list[Any]


def _by_class(transforms: list[Any]) -> _Transforms:
    return _Transforms(
        renamings=[each for each in transforms if isinstance(each, WeightRenaming)],
        converters=[each for each in transforms if isinstance(each, WeightConverter)],
    )


class CheckpointNames:
    """The names under which checkpoints may hold the weights of one model.

    It computes nothing until it is asked, since most models have no norm that the table must list.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    @cached_property
    def _state(self) -> Any:
        return self.model.state_dict()

    @cached_property
    def _on_loading(self) -> _Transforms:
        return _by_class(get_model_conversion_mapping(self.model))

    @cached_property
    def _on_saving(self) -> _Transforms:
        transforms = reversed(get_model_conversion_mapping(self.model, add_legacy=False))
        return _by_class(
            [each.reverse_transform() for each in transforms if not isinstance(each, PrefixChange)]
        )

    def _destination(self, stored_name: str) -> _Destination:
        prefix, state = self.model.base_model_prefix, self._state
        renamed = _Destination(*rename_source_key(stored_name, *self._on_loading, prefix, state))
        # Like from_pretrained, fall back on the stored name if only that one is the model's.
        if renamed.weight_name not in state and stored_name in state:
            return _Destination(*rename_source_key(stored_name, [], [], prefix, state))
        return renamed

    def _candidates(self, weight_name: str) -> set[str]:
        """The weight's own name and the one that it is saved under, each with any wrappers."""
        saved_name, _ = rename_source_key(weight_name, *self._on_saving, reverse=True)
        wrappers = {*WRAPPERS, f"{self.model.base_model_prefix}."}
        leading_wrappers = re.compile(f"^({'|'.join(map(re.escape, wrappers))})*")
        unwrapped = {leading_wrappers.sub("", name) for name in (weight_name, saved_name)}
        prefixes = map("".join, product(["", *wrappers], repeat=_MAX_WRAPPERS))
        wrapped = {prefix + name for prefix in prefixes for name in unwrapped}
        return {weight_name, saved_name, *wrapped}

    def stored_names(self, weight_name: str) -> StoredNames:
        destinations = {name: self._destination(name) for name in self._candidates(weight_name)}
        names = {name for name, each in destinations.items() if each.weight_name == weight_name}
        return StoredNames(names, is_converted=any(destinations[name].converter for name in names))
