"""Finds all of the table's rows for one model type.

A *rule* says what a norm computes, and which keys of the config give its eps and its groups. A
*condition* tests the *kind* of a key's value, such as "absent", "true" or "number". A row is a rule
with the conditions under which it holds, and the names of the weights that it applies to.

Each norm starts with the rule that holds under one config. Then each key that the model reads is
changed in turn, and the model is built again. A key under which the rule fails becomes a condition,
and each combination of a norm's conditions gets a rule of its own. A change that adds norms is
surveyed in the same way.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from building import build, recording_config_reads
from checkpoints import CheckpointNames
from configs import ABSENT, Keys, changed, kind_of, value_at
from experiments import Experiments
from measuring import Norm, norms_of, without_layer_numbers
from rules import Condition, Conditions, Row, Rule, undecided_rule
from submodels import restrict_to_submodel_types, submodel_rows
from variants import Variants, variants

# A kind of value for each of several keys.
Combination = tuple[str, ...]

# A set of kinds for each of several keys. It stands for all the combinations of those.
Choices = tuple[tuple[str, ...], ...]


def _merged(combinations: set[Combination]) -> list[Choices]:
    """Covers the combinations with fewer rows, by joining those that differ in one key alone."""
    merged: list[Choices] = [tuple((kind,) for kind in each) for each in combinations]
    for key in range(len(merged[0])):
        kinds_by_rest: dict[tuple[Choices, Choices], list[str]] = defaultdict(list)
        for choices in merged:
            kinds_by_rest[choices[:key], choices[key + 1 :]] += choices[key]
        merged = [
            (*before, tuple(sorted(kinds)), *after)
            for (before, after), kinds in kinds_by_rest.items()
        ]
    return sorted(merged)


def _conditional_rules(
    experiments: Experiments, start: Keys, name: str, deciding: Variants
) -> Iterator[tuple[Conditions, Rule]]:
    """Yields rules for one norm that cover each combination of the deciding keys' values."""
    paths = sorted(deciding)
    configs_by_kinds: dict[Combination, list[Keys]] = defaultdict(list)
    for values in product(*([value_at(start, path), *deciding[path], ABSENT] for path in paths)):
        keys = changed(start, dict(zip(paths, values, strict=True)))
        if name in experiments.norms_under(keys):
            configs_by_kinds[tuple(kind_of(value_at(keys, path)) for path in paths)].append(keys)

    def holds(rule: Rule, configs: list[Keys]) -> bool:
        return all(rule.predicts(keys, experiments.norms_under(keys)[name]) for keys in configs)

    combinations_by_rule: dict[Rule, set[Combination]] = defaultdict(set)
    for combination, configs in configs_by_kinds.items():
        rule = experiments.rule_under(configs[0], name)
        if not holds(rule, configs):  # The table tells values apart only by their kind.
            norms = [experiments.norms_under(keys)[name] for keys in configs]
            rule = undecided_rule(norms, f"how it depends on {' and '.join(paths)}")
        combinations_by_rule[rule].add(combination)

    # One rule may cover everything after all. An older name for a key, for example, only makes the
    # list of sources longer.
    all_configs = [keys for configs in configs_by_kinds.values() for keys in configs]
    for rule in combinations_by_rule:
        if holds(rule, all_configs):
            yield (), rule
            return
    for rule, combinations in combinations_by_rule.items():
        for choices in _merged(combinations):
            yield tuple(map(Condition, paths, choices)), rule


def _rows_of_norm(
    experiments: Experiments,
    start: Keys,
    checkpoint: CheckpointNames,
    weight_name: str,
    deciding: Variants,
) -> Iterator[Row]:
    """`weight_name` is that of one such norm in `checkpoint.model`, which `start` has built."""
    model = checkpoint.model
    stored = checkpoint.stored_names(weight_name)
    spellings = frozenset(
        without_layer_numbers(model, weight_name, name).removesuffix(".weight")
        for name in stored.names
        if name.endswith((".weight", ".scale"))
    )
    if stored.is_converted:
        yield Row(spellings, (), Rule(Norm(problem="from_pretrained rearranges its weight")))
        return
    name = without_layer_numbers(model, weight_name, weight_name)
    for when, rule in _conditional_rules(experiments, start, name, deciding):
        row = Row(spellings, when, rule)
        yield from restrict_to_submodel_types(experiments, model, weight_name, row)


def _explore(experiments: Experiments, start: Keys, covered: set[str]) -> Iterator[Row]:
    """Yields the rows of the norms that a config or its variants have, and that are not `covered`.

    It adds the names of those norms to `covered`.
    """
    with recording_config_reads() as reads:
        model = build(experiments.model_type, start)
    new_norms = {name: found for name, found in norms_of(model).items() if name not in covered}
    covered |= new_norms.keys()
    rules = {name: experiments.rule_under(start, name) for name in new_norms}

    # For each norm, the keys under which its first rule fails.
    deciding: dict[str, Variants] = defaultdict(dict)
    to_try = variants(model.config, start, reads, [found.norm for found in new_norms.values()])
    for path, values in to_try.items():
        for value in values:
            keys = changed(start, {path: value})
            norms = experiments.norms_under(keys)
            for name in norms.keys() & rules.keys():
                if not rules[name].predicts(keys, norms[name]):
                    deciding[name][path] = values
            if any(norms[name].needs_row for name in norms.keys() - covered):
                yield from _explore(experiments, keys, covered)

    checkpoint = CheckpointNames(model)
    for name, found in new_norms.items():
        if name in experiments.names_that_need_rows:
            yield from _rows_of_norm(experiments, start, checkpoint, found.example, deciding[name])


def survey(experiments: Experiments) -> list[Row]:
    return [*_explore(experiments, experiments.base_keys, set()), *submodel_rows(experiments)]
