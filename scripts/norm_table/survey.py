"""Finds by experiment what decides each norm of a model type.

A rule says which keys give a norm's eps and groups. Each key that the model reads is then changed,
and the model built again. A key under which the rule fails becomes a condition, and every
combination of a norm's conditions gets a rule of its own.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

from building import Norm, build, default_keys, keys_read, norms_of, pattern_of
from configs import (
    ABSENT,
    Keys,
    changed,
    get,
    keys_of,
    kind_of,
    leaves,
    marked,
    parse,
    sections,
    with_few_layers,
)
from naming import Checkpoint, Spellings
from transformers import AutoConfig, PreTrainedModel
from variants import variants

Source = tuple[str | float, ...]  # the paths of keys, of which the first counts, and a default
Conditions = tuple[tuple[str, tuple[str, ...]], ...]  # each path, with the kinds that it may have
STAND_IN = "olmo2"  # takes the place of a part whose type the config chooses


@dataclass(frozen=True)
class Rule:
    norm: Norm  # but for these two:
    eps: Source = ()
    groups: Source = ()
    section: str = ""  # in place of all that: the section whose model_type has the rules
    usual_type: str = ""

    def gives(self, keys: Keys, norm: Norm) -> bool:
        if not self.norm.convention:
            return self.norm == norm
        eps, groups = (_evaluate(source, keys) for source in (self.eps, self.groups))
        return replace(self.norm, eps=eps, groups=groups) == norm


Row = tuple[Spellings, Conditions, Rule]


def _evaluate(source: Source, keys: Keys) -> Any:
    values = (get(keys, each) if isinstance(each, str) else each for each in source)
    return next((value for value in values if value is not ABSENT), None)


def _unsure(norms: list[Norm], what: str) -> Rule:
    """Options cannot be advised for a layer that may have a gate, groups or a mean."""
    reason = f"the table cannot tell {what}"
    is_plain = not any(each.problem or each.gating or each.groups > 1 for each in norms)
    return Rule(Norm(unknown=reason) if is_plain else Norm(problem=reason))


def _merged(cases: set[tuple[str, ...]]) -> list[tuple[tuple[str, ...], ...]]:
    """Joins the combinations that differ in one key alone."""
    boxes: list[tuple[tuple[str, ...], ...]] = [tuple((kind,) for kind in each) for each in cases]
    for axis in range(len(boxes[0])):
        kinds: dict[Any, list[str]] = defaultdict(list)
        for box in boxes:
            kinds[box[:axis], box[axis + 1 :]] += box[axis]
        boxes = [(*before, tuple(sorted(each)), *after) for (before, after), each in kinds.items()]
    return sorted(boxes)


class Survey:
    def __init__(self, model_type: str) -> None:
        """Raises what transformers does, if the type cannot be built."""
        self.type = model_type
        self._seen: dict[str, dict[str, Norm]] = {}
        self._need_rows: set[str] = set()
        keys = default_keys(model_type)
        # An older, flat config has its sections' keys at the top.
        flat = {path.rpartition(".")[2]: each for path, each in leaves(keys) if "eps" in path}
        whole = {name: norm for name, (_, norm) in norms_of(build(model_type, keys)).items()}
        smaller = (with_few_layers(keys, most) for most in (2, 4, 6, 12))
        keys = next((each for each in smaller if whole and self.observe(each) == whole), keys)
        self.base = marked(flat | keys)
        if self.observe(self.base).keys() != whole.keys():
            raise ValueError("it cannot be built with another eps")

    def observe(self, keys: Keys) -> dict[str, Norm]:
        """A config that transformers rejects has no norms."""
        text = json.dumps(keys, sort_keys=True)
        if text not in self._seen:
            try:
                model = build(self.type, keys)
            except Exception:  # noqa: BLE001
                self._seen[text] = {}
            else:
                self._seen[text] = {name: norm for name, (_, norm) in norms_of(model).items()}
            self._need_rows |= {name for name, n in self._seen[text].items() if n.needs_row}
        return self._seen[text]

    def source(self, keys: Keys, name: str, quantity: str) -> Source | None:
        """Follows a value to the key that gives it, and then does the same without that key."""

        def value_with(keys: Keys) -> Any:
            norm = self.observe(keys).get(name)
            return getattr(norm, quantity) if norm and norm.convention else None

        value = value_with(keys)
        if value is None:
            return ()
        for path, each in leaves(keys):
            if type(each) is not type(value) or each != value:
                continue
            if value_with(changed(keys, {path: 2 * each})) == 2 * value:
                return path, *(self.source(changed(keys, {path: ABSENT}), name, quantity) or ())
        return (value,) if value_with(marked(keys)) == value else None

    def rule(self, keys: Keys, name: str) -> Rule:
        norm = self.observe(keys)[name]
        if not norm.convention:
            return Rule(norm)
        eps = self.source(keys, name, "eps")
        groups = self.source(keys, name, "groups") if norm.may_have_groups else (1,)
        if eps is None or groups is None:
            return _unsure([norm], "how the config gives its eps")
        return Rule(replace(norm, eps=0.0, groups=1), eps, groups)

    def rules(self, home: Keys, name: str, tried: Keys) -> Iterator[tuple[Conditions, Rule]]:
        """A rule for each combination of the values that were tried."""
        paths = sorted(tried)
        cases = defaultdict(list)
        for values in product(*([get(home, path), *tried[path], ABSENT] for path in paths)):
            keys = changed(home, dict(zip(paths, values, strict=True)))
            if name in self.observe(keys):
                cases[tuple(kind_of(get(keys, path)) for path in paths)].append(keys)
        by_rule: dict[Rule, set[tuple[str, ...]]] = {}
        for kinds, configs in cases.items():
            norms = [self.observe(keys)[name] for keys in configs]
            rule = self.rule(configs[0], name)
            if not all(map(rule.gives, configs, norms)):
                rule = _unsure(norms, f"how it depends on {' and '.join(paths)}")
            by_rule.setdefault(rule, set()).add(kinds)
        # An older name for a key only lengthens a rule's list of paths.
        every = [keys for configs in cases.values() for keys in configs]
        for rule in by_rule:
            if all(rule.gives(keys, self.observe(keys)[name]) for keys in every):
                yield (), rule
                return
        for rule, combinations in by_rule.items():
            for box in _merged(combinations):
                yield tuple(zip(paths, box, strict=True)), rule

    def explore(self, home: Keys, known: set[str]) -> Iterator[Row]:
        """The rows of the norms that this config adds, and of those that its variants add."""
        with keys_read() as read:
            model = build(self.type, home)
        found = {name: each for name, each in norms_of(model).items() if name not in known}
        known |= found.keys()
        rules = {name: self.rule(home, name) for name in found}
        tried = variants(model.config, home, read, [norm for _, norm in found.values()])
        conditions: dict[str, Keys] = defaultdict(dict)
        for path, values in tried.items():
            for keys in (changed(home, {path: value}) for value in values):
                norms = self.observe(keys)
                for name in norms.keys() & rules.keys():
                    if not rules[name].gives(keys, norms[name]):
                        conditions[name][path] = values
                if any(norms[name].needs_row for name in norms.keys() - known):
                    yield from self.explore(keys, known)

        checkpoint = cache(lambda: Checkpoint(model))
        for name, (example, _) in found.items():
            if name not in self._need_rows:
                continue
            stored, is_converted = checkpoint().names(example)
            spellings = frozenset(
                pattern_of(model, example, each).removesuffix(".weight")
                for each in stored
                if each.endswith((".weight", ".scale"))
            )
            if is_converted:
                yield spellings, (), Rule(Norm(problem="from_pretrained rearranges its weight"))
                continue
            for when, rule in self.rules(home, name, conditions[name]):
                yield from self.by_type_of_part(model, example, (spellings, when, rule))

    def chosen_parts(self, config: Any) -> Iterator[tuple[str, Any]]:
        """The sections whose model_type picks their class."""
        for prefix, section in sections(config):
            for key, kind in getattr(section, "sub_configs", {}).items():
                if kind is AutoConfig and getattr(section, key) is not None:
                    yield prefix + key, getattr(section, key)

    def with_stand_in(self, path: str) -> Keys:
        own = marked({path: keys_of(parse(STAND_IN, {"num_hidden_layers": 1}))})[path]
        return changed(self.base, {path: get(self.base, path) | own})

    def by_type_of_part(self, model: Any, example: str, row: Row) -> Iterator[Row]:
        """What was measured in a chosen part, or with its defaults, holds for that type alone."""
        spellings, when, rule = row
        parents = [example[:i] for i, letter in enumerate(example) if letter == "."]
        owners = [getattr(model.get_submodule(each), "config", None) for each in parents]
        for path, section in self.chosen_parts(model.config):
            is_inside = any(type(owner) is type(section) for owner in owners)
            reads = any(str(each).startswith(f"{path}.") for each in rule.eps + rule.groups)
            if not (is_inside or reads) or "object" not in dict(when).get(path, ["object"]):
                continue
            key, kinds = f"{path}.model_type", [kind_of(section.model_type)]
            with suppress(Exception):
                bare = parse(self.type, changed(self.base, {key: ABSENT}))
                kinds += ["absent"] * (type(dict(sections(bare))[f"{path}."]) is type(section))
            name, other = pattern_of(model, example, example), self.with_stand_in(path)
            if reads and not is_inside and name in self.observe(other):
                default = parse(STAND_IN, {}).rms_norm_eps
                if self.rule(other, name) == replace(rule, eps=(rule.eps[0], default)):
                    yield spellings, when, replace(rule, eps=(rule.eps[0], "?"))
            when += ((key, tuple(kinds)),)
        yield spellings, when, rule

    def parts(self) -> Iterator[Row]:
        """A row for each part in which a model of another type is as it would be alone."""
        for path, usual in self.chosen_parts(parse(self.type, self.base)):
            keys = self.with_stand_in(path)
            if not self.observe(keys):
                continue
            model = build(self.type, keys)
            config = parse(STAND_IN, {})
            inner = [
                name
                for name, each in model.named_modules()
                if isinstance(each, PreTrainedModel)
                and type(each.config) is type(config)
                and each.base_model is each
            ]
            if len(inner) != 1:
                continue
            name = f"{inner[0]}.norm.weight"
            alone = Rule(Norm("plain"), (f"{path}.rms_norm_eps", config.rms_norm_eps), (1,))
            if name in self.observe(keys) and self.rule(keys, name) == alone:
                stored = Checkpoint(model).names(name)[0]
                starts = {each.removesuffix("norm.weight") for each in stored}
                starts |= {
                    each.removesuffix("model.") for each in starts if each.endswith(".model.")
                }
                yield frozenset(starts), (), Rule(Norm(), section=path, usual_type=usual.model_type)

    def rows(self) -> list[Row]:
        rows = list(self.explore(self.base, set()))
        return rows + list(self.parts())
