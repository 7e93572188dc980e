"""Proposes the changes to a config that are worth an experiment.

Each experiment builds a model, so this tries only the keys that the model's code reads, and for
each key only the values that could add a norm or change one.
"""

import inspect
import re
import sys
from functools import cache
from typing import Any

from configs import ABSENT, Keys, last_key, sections, tagged, value_at
from measuring import Norm
from transformers.activations import ACT2CLS

# For each path, the values to try there.
Variants = dict[str, list[Any]]

_GATE_ACTIVATIONS = ["silu", "swish", "sigmoid", "gelu"]
_ANY_SIZE = 16  # for an integer that is unset or zero, and so turns something off
_UNUSUAL_EPS = 3e-4
_UNKNOWN_WORD = "other"  # reaches the final `else` of code that compares a string


@cache
def _source_code(config_module: str) -> str:
    """Returns the source of a config's module, and of the model's module beside it."""
    names = config_module, config_module.replace(".configuration_", ".modeling_")
    return "".join(inspect.getsource(sys.modules[name]) for name in names if name in sys.modules)


@cache
def _strings_for(config_module: str, key_regex: str) -> list[str]:
    """Returns the strings that the source compares a key with, or declares as its choices."""
    source = _source_code(config_module)
    comparison = rf"{key_regex}\S* (?:[=!]=|in|not in) (.*)"
    declaration = rf"{key_regex}: .*Literal(.*)"
    line_ends = re.findall(f"{comparison}|{declaration}", source)
    strings = re.findall(r'"([\w-]+)"', str(line_ends))
    if "norm" in key_regex:  # The code may look the norm's class up in a dict.
        strings += re.findall(r'"((?:rms|layer)_?norm)"', source, re.IGNORECASE)
    return sorted(set(strings))


def _possible_types(key: str, value: Any, field: Any) -> str:
    """Returns a text that names the types that a key may have, such as "int | None"."""
    if value is not None and value is not ABSENT:
        return type(value).__name__
    if field:
        return str(field.type)
    return "float" if "eps" in key else "bool int str"


def _list_values(config_module: str, value: Any) -> list[Any]:
    """A list of strings may give each layer's type, so try each known type for the first layer."""
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return []
    layer_types = _strings_for(config_module, "(?:layer|block)s?_(?:block_)?type")
    return [[layer_type, *value[1:]] for layer_type in layer_types]


def _string_values(config_module: str, key: str, value: Any, norms: list[Norm]) -> list[str]:
    values = list(_strings_for(config_module, key))
    is_activation = re.search("act|gate", key) or (isinstance(value, str) and value in ACT2CLS)
    if is_activation and any(norm.gate for norm in norms):
        values += _GATE_ACTIVATIONS
    if "norm" in key:
        values.append(_UNKNOWN_WORD)
    return values


def _values_to_try(section: Any, path: str, value: Any, norms: list[Norm]) -> list[Any]:
    key, config_module = last_key(path), type(section).__module__
    field = section.__dataclass_fields__.get(section.attribute_map.get(key, key))
    types = _possible_types(key, value, field)
    if "list" in types:
        return _list_values(config_module, value)

    values: list[Any] = []
    if "bool" in types:
        values += [True, False]
    if "int" in types and value in (ABSENT, None, 0):
        values.append(_ANY_SIZE)
    elif "int" in types and any(norm.may_have_groups for norm in norms):
        values.append(2 * value)
    if "float" in types and "eps" in key:
        values.append(tagged(path, _UNUSUAL_EPS))
    if "str" in types or "Literal" in types:
        values += _string_values(config_module, key, value, norms)
    if field and "None" in str(field.type):
        values.append(None)
    return values


def _keys_to_vary(section: Any, reads: set[tuple[type, str]], has_rms_norms: bool) -> list[str]:
    keys = {key for config_class, key in reads if config_class is type(section)}

    # A config may still take older names for a key, through its attribute_map or its kwargs.
    keys |= {old for old, new in section.attribute_map.items() if keys & {old, new}}
    keys |= {section.attribute_map.get(key, key) for key in keys}
    source = _source_code(type(section).__module__)
    keys |= set(re.findall(r'kwargs\.(?:pop|get)\(\s*"(\w*(?:eps|norm|group|gate)\w*)"', source))

    # Most types have only LayerNorms. For those, a few keys are enough, which saves much time.
    if not has_rms_norms and not re.search("RMS|Rms|rsqrt", source):
        keys = {key for key in keys if re.search("norm|bias", key)}
    keys -= {"model_type", "dtype", *section.sub_configs}
    return sorted(key for key in keys if not key.startswith("_"))


def variants(config: Any, keys: Keys, reads: set[tuple[type, str]], norms: list[Norm]) -> Variants:
    """Returns the values to try for each key of a config.

    `config` is the parsed form of `keys`. `reads` are the keys that were read while its model was
    built, and `norms` are the norms of that model which are being surveyed.
    """
    has_rms_norms = any(norm.convention for norm in norms)
    to_try: Variants = {}
    for prefix, section in sections(config):
        if section is None:
            continue
        for key in _keys_to_vary(section, reads, has_rms_norms):
            value = value_at(keys, prefix + key)
            is_method_or_property = value is ABSENT and hasattr(type(section), key)
            if not is_method_or_property:
                to_try[prefix + key] = _values_to_try(section, prefix + key, value, norms)
        if prefix and has_rms_norms:
            to_try[prefix.removesuffix(".")] = [None]  # Also try without the whole section.
    return to_try
