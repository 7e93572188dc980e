"""Handles the parts of a model whose type the config chooses, such as LLaVA's language model.

What was measured in such a submodel holds only for the type that it had, so its rows get a
condition on that type. For all other types, one row defers to the rows of the type that is named.
To see whether that is sound, we put a small model of a known type in the submodel's place. This
file calls that model the *probe*. It has nothing to do with the probe of rmsnorm.torch.patch.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from building import build
from checkpoints import CheckpointNames
from configs import (
    ABSENT,
    Keys,
    changed,
    keys_of,
    kind_of,
    parse_config,
    sections,
    value_at,
    with_tagged_epsilons,
)
from experiments import Experiments
from measuring import Norm, without_layer_numbers
from rules import ONE_GROUP, SUBMODEL_DEFAULT, Condition, Row, Rule
from transformers import AutoConfig, PreTrainedModel

# Its final norm is called "norm", has the "plain" convention, and takes its eps from rms_norm_eps.
_PROBE_TYPE = "olmo2"


def _probe_default_eps() -> float:
    eps: float = parse_config(_PROBE_TYPE, {}).rms_norm_eps
    return eps


def _submodel_sections(config: Any) -> Iterator[tuple[str, Any]]:
    """Yields the path and the config of each section whose model_type picks its class."""
    for prefix, section in sections(config):
        for key, config_class in getattr(section, "sub_configs", {}).items():
            if config_class is AutoConfig and getattr(section, key) is not None:
                yield prefix + key, getattr(section, key)


def _with_probe(keys: Keys, path: str) -> Keys:
    """Makes the section at that path a probe model's. It keeps the keys that the probe lacks."""
    probe_keys = keys_of(parse_config(_PROBE_TYPE, {"num_hidden_layers": 1}))
    probe_keys = with_tagged_epsilons({path: probe_keys})[path]
    return changed(keys, {path: value_at(keys, path) | probe_keys})


def _is_inside(model: Any, weight_name: str, section: Any) -> bool:
    """Whether a weight belongs to a module that has a config of this section's class."""
    parents = [weight_name[:i] for i, letter in enumerate(weight_name) if letter == "."]
    configs = [getattr(model.get_submodule(parent), "config", None) for parent in parents]
    return any(type(config) is type(section) for config in configs)


def _same_type_condition(experiments: Experiments, path: str, section: Any) -> Condition:
    """The condition that the section has the type that it has now, by name or by default."""
    type_path = f"{path}.model_type"
    kinds = [kind_of(section.model_type)]
    with suppress(Exception):  # Some configs must name the type.
        keys = changed(experiments.base_keys, {type_path: ABSENT})
        default_section = dict(sections(parse_config(experiments.model_type, keys)))[f"{path}."]
        if type(default_section) is type(section):
            kinds.append(kind_of(ABSENT))
    return Condition(type_path, tuple(kinds))


def _takes_submodels_default(experiments: Experiments, path: str, name: str, rule: Rule) -> bool:
    """Whether the rule still holds with the probe as the submodel, but for the default of eps."""
    keys = _with_probe(experiments.base_keys, path)
    if name not in experiments.norms_under(keys):
        return False
    expected = replace(rule, eps=(rule.eps[0], _probe_default_eps()))
    return experiments.rule_under(keys, name) == expected


def restrict_to_submodel_types(
    experiments: Experiments, model: Any, weight_name: str, row: Row
) -> Iterator[Row]:
    """Yields the row, with a condition on the type of each submodel that the norm depends on.

    A norm outside a submodel may only borrow that submodel's eps. It also gets a row for any type.
    """
    name = without_layer_numbers(model, weight_name, weight_name)
    rule = row.rule
    for path, section in _submodel_sections(model.config):
        is_inside = _is_inside(model, weight_name, section)
        reads_section = any(str(each).startswith(f"{path}.") for each in rule.eps + rule.groups)
        lacks_section = any(each.path == path and "object" not in each.kinds for each in row.when)
        if lacks_section or not (is_inside or reads_section):
            continue
        same_type = _same_type_condition(experiments, path, section)
        if not is_inside and _takes_submodels_default(experiments, path, name, rule):
            yield row._replace(rule=replace(rule, eps=(rule.eps[0], SUBMODEL_DEFAULT)))
        row = row._replace(when=(*row.when, same_type))
    yield row


def _probe_prefixes(experiments: Experiments, path: str) -> set[str] | None:
    """Returns the prefixes under which a checkpoint may hold the submodel's tensors.

    It returns None unless a probe in that place behaves just as it does by itself.
    """
    keys = _with_probe(experiments.base_keys, path)
    norms = experiments.norms_under(keys)
    if not norms:
        return None
    model = build(experiments.model_type, keys)
    probe_config_class = type(parse_config(_PROBE_TYPE, {}))
    probes = [
        name
        for name, module in model.named_modules()
        if isinstance(module, PreTrainedModel)
        and type(module.config) is probe_config_class
        and module.base_model is module
    ]
    if len(probes) != 1:
        return None

    final_norm = f"{probes[0]}.norm.weight"
    eps = f"{path}.rms_norm_eps", _probe_default_eps()
    expected = Rule(Norm(convention="plain"), eps=eps, groups=ONE_GROUP)
    if final_norm not in norms or experiments.rule_under(keys, final_norm) != expected:
        return None
    stored = CheckpointNames(model).stored_names(final_norm)
    prefixes = {name.removesuffix("norm.weight") for name in stored.names}
    # Another type has its own word in place of the probe's "model.", and its rows include that.
    return prefixes | {each.removesuffix("model.") for each in prefixes if each.endswith(".model.")}


def submodel_rows(experiments: Experiments) -> Iterator[Row]:
    """Yields a row for each submodel that can have any type."""
    config = parse_config(experiments.model_type, experiments.base_keys)
    for path, section in _submodel_sections(config):
        prefixes = _probe_prefixes(experiments, path)
        if prefixes is not None:
            rule = Rule(Norm(), section=path, usual_type=section.model_type)
            yield Row(frozenset(prefixes), (), rule)
