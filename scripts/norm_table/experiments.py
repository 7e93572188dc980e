"""Builds one model type under many configs, and finds the keys that give a norm's eps and groups.

A norm's `name` is always that of its weight, with # for the layers' numbers.
"""

import json
from dataclasses import replace
from typing import Any

from building import build, default_keys
from configs import (
    ABSENT,
    SMALL_LAYER_COUNTS,
    Keys,
    changed,
    last_key,
    leaves,
    with_few_layers,
    with_tagged_epsilons,
)
from measuring import Norm, norms_of
from rules import ONE_GROUP, Rule, Sources, undecided_rule


def _norms_by_name(model: Any) -> dict[str, Norm]:
    return {name: found.norm for name, found in norms_of(model).items()}


class Experiments:
    """Remembers each config that it has built, so that asking again costs nothing.

    `base_keys` is the config that experiments start from. It has all the norms of the default one,
    as few layers as that allows, and a different eps under each key.
    """

    def __init__(self, model_type: str) -> None:
        """Raises what transformers does, if the type cannot be built."""
        self.model_type = model_type
        # The names of the norms that need a row under any config so far.
        self.names_that_need_rows: set[str] = set()
        self._norms_by_config: dict[str, dict[str, Norm]] = {}

        keys = default_keys(model_type)
        default_norms = _norms_by_name(build(model_type, keys))
        # An older, flat config has its sections' keys at the top, and some types still read those.
        flat_keys = {last_key(path): value for path, value in leaves(keys) if "eps" in path}
        self.base_keys = with_tagged_epsilons(flat_keys | self._smallest(keys, default_norms))
        if self.norms_under(self.base_keys).keys() != default_norms.keys():
            raise ValueError("it cannot be built with another eps")

    def _smallest(self, keys: Keys, norms: dict[str, Norm]) -> Keys:
        """Returns the config with as few layers as still give these norms, which builds sooner."""
        if norms:
            for limit in SMALL_LAYER_COUNTS:
                smaller = with_few_layers(keys, limit)
                if self.norms_under(smaller) == norms:
                    return smaller
        return keys

    def norms_under(self, keys: Keys) -> dict[str, Norm]:
        """A config that transformers rejects has no norms."""
        text = json.dumps(keys, sort_keys=True)
        if text not in self._norms_by_config:
            try:
                model = build(self.model_type, keys)
            except Exception:  # noqa: BLE001
                norms = {}
            else:
                norms = _norms_by_name(model)
            self._norms_by_config[text] = norms
            self.names_that_need_rows |= {name for name, norm in norms.items() if norm.needs_row}
        return self._norms_by_config[text]

    def _sources(self, keys: Keys, name: str, quantity: str) -> Sources | None:
        """Finds where a norm's "eps" or "groups" comes from, or returns None if it cannot.

        A key gives the quantity if it has the same value, and doubling it doubles the quantity. The
        search then goes on without that key, until what is left is a constant.
        """

        def value_under(keys: Keys) -> Any:
            norm = self.norms_under(keys).get(name)
            return getattr(norm, quantity) if norm and norm.convention else None

        value = value_under(keys)
        if value is None:
            return ()
        for path, candidate in leaves(keys):
            if type(candidate) is not type(value) or candidate != value:
                continue
            if value_under(changed(keys, {path: 2 * candidate})) == 2 * value:
                fallbacks = self._sources(changed(keys, {path: ABSENT}), name, quantity)
                return path, *(fallbacks or ())
        is_constant = value_under(with_tagged_epsilons(keys)) == value
        return (value,) if is_constant else None

    def rule_under(self, keys: Keys, name: str) -> Rule:
        """Returns a rule that holds for this config, and for any other eps and groups in it."""
        norm = self.norms_under(keys)[name]
        if not norm.convention:
            return Rule(norm)
        eps = self._sources(keys, name, "eps")
        groups = self._sources(keys, name, "groups") if norm.may_have_groups else ONE_GROUP
        if eps is None or groups is None:
            return undecided_rule([norm], "how the config gives its eps")
        return Rule(replace(norm, eps=0.0, groups=1), eps=eps, groups=groups)
