"""The names under which a checkpoint may hold a weight, and the table's patterns for them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    PrefixChange,
    WeightConverter,
    WeightRenaming,
    rename_source_key,
)

Spellings = frozenset[str]

# Checkpoints nest a model under these, in an order that depends on their class and their age.
_CONTAINERS = "model.", "language_model.", "text_model."


def _split(transforms: list[Any]) -> tuple[list[Any], list[Any]]:
    renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
    return renamings, [each for each in transforms if isinstance(each, WeightConverter)]


class Checkpoint:
    """Asks the loader of transformers where it would put a tensor."""

    def __init__(self, model: Any) -> None:
        transforms = get_model_conversion_mapping(model)
        saving = get_model_conversion_mapping(model, add_legacy=False)[::-1]
        self.loading = _split(transforms)
        self.saving = _split(
            [each.reverse_transform() for each in saving if not isinstance(each, PrefixChange)]
        )
        self.base, self.state = model.base_model_prefix, model.state_dict()

    def _load(self, stored: str) -> tuple[str, str | None]:
        name, converter = rename_source_key(stored, *self.loading, self.base, self.state)
        if name not in self.state and stored in self.state:
            return rename_source_key(stored, [], [], self.base, self.state)
        return name, converter

    def names(self, name: str) -> tuple[set[str], bool]:
        """Those that load as this weight, and whether the loader changes its values."""
        saved = rename_source_key(name, *self.saving, reverse=True)[0]
        containers = {*_CONTAINERS, f"{self.base}."}
        leading = re.compile(f"^({'|'.join(map(re.escape, containers))})*")
        bodies = {leading.sub("", each) for each in (name, saved)}
        tried = product(*[["", *containers]] * 3, bodies)
        loaded = {each: self._load(each) for each in {name, saved, *map("".join, tried)}}
        found = {each for each, (target, _) in loaded.items() if target == name}
        return found, any(loaded[each][1] for each in found)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.]+\.?", name))


def _either(names: set[tuple[str, ...]]) -> list[str]:
    """The parts of one pattern for all these spellings, with (a|b) where they differ."""
    if names == {()}:
        return []
    if len(last := {name[-1:] for name in names}) == 1:
        return [*_either({name[:-1] for name in names}), *last.pop()]
    if len(first := {name[:1] for name in names}) == 1:
        return [*first.pop(), *_either({name[1:] for name in names})]
    ends = defaultdict(set)
    for name in names:
        cut = next((i for i, part in enumerate(name) if part not in _CONTAINERS), len(name))
        ends[name[:cut]].add(name[cut:])
    starts = defaultdict(set)
    for start, each in ends.items():
        starts[frozenset(each)].add(start)
    if len(starts) == 1 < len(ends) and (end := next(iter(starts))) != {()}:
        return [*_either(set(ends)), *_either(set(end))]
    if len(starts) > 1:
        options = ["".join(_either(start) + _either(set(end))) for end, start in starts.items()]
    else:
        options = ["".join(name) for name in names]
    return [f"({'|'.join(sorted(options))})"]


def _tree(patterns: list[list[str]]) -> str:
    rests = defaultdict(list)
    for parts in patterns:
        rests["".join(parts[:1])].append(parts[1:])
    branches = [part and part + _tree(rest) for part, rest in sorted(rests.items())]
    return branches[0] if len(branches) == 1 else f"{{{','.join(branches)}}}"


def pattern_for(weights: Iterable[Spellings]) -> str:
    """In braces the different weights, and in parentheses the spellings of one."""
    return _tree([_either({_parts(name) for name in spellings}) for spellings in weights])
