"""The changes to a config that are worth an experiment."""

import inspect
import re
import sys
from functools import cache
from typing import Any

from building import Norm
from configs import ABSENT, Keys, get, mark, sections
from transformers.activations import ACT2CLS

_ACTIVATIONS = ["silu", "swish", "sigmoid", "gelu"]


@cache
def _source(module: str) -> str:
    """Of a config's module, and of the model's beside it."""
    names = module, module.replace(".configuration_", ".modeling_")
    return "".join(inspect.getsource(sys.modules[each]) for each in names if each in sys.modules)


@cache
def _words(module: str, key: str) -> list[str]:
    """The strings that the code compares the key with, or might look it up among."""
    source = _source(module)
    lines = re.findall(rf"{key}\S* (?:[=!]=|in|not in) (.*)|{key}: .*Literal(.*)", source)
    words = re.findall(r'"([\w-]+)"', str(lines))
    if "norm" in key:
        words += re.findall(r'"((?:rms|layer)_?norm)"', source, re.IGNORECASE)
    return sorted(set(words))


def _values(config: Any, path: str, value: Any, norms: list[Norm]) -> list[Any]:
    key, module = path.rpartition(".")[2], type(config).__module__
    field = config.__dataclass_fields__.get(config.attribute_map.get(key, key))
    if value is None or value is ABSENT:
        kinds = str(field.type) if field else "float" if "eps" in key else "bool int str"
    else:
        kinds = type(value).__name__
    values: list[Any] = []
    if "list" in kinds:
        if isinstance(value, list) and value and isinstance(value[0], str):
            layers = _words(module, "(?:layer|block)s?_(?:block_)?type")
            values += [[word, *value[1:]] for word in layers]
        return values
    if "bool" in kinds:
        values += [True, False]
    if "int" in kinds and value in (ABSENT, None, 0):
        values += [16]
    elif "int" in kinds and any(each.may_have_groups for each in norms):
        values += [2 * value]
    if "float" in kinds and "eps" in key:
        values += [mark(path, 3e-4)]
    if "str" in kinds or "Literal" in kinds:
        has_gate = any(each.gating for each in norms)
        is_activation = re.search("act|gate", key) or (isinstance(value, str) and value in ACT2CLS)
        values += [*_words(module, key), *(_ACTIVATIONS if has_gate and is_activation else [])]
        values += ["other"] if "norm" in key else []
    if field and "None" in str(field.type):
        values += [None]
    return values


def variants(config: Any, keys: Keys, read: set[tuple[type, str]], norms: list[Norm]) -> Keys:
    """For each path that the model may depend on, other values to give it."""
    tried: Keys = {}
    for prefix, section in sections(config):
        if section is None:
            continue
        names = {key for kind, key in read if kind is type(section)}
        # Older names for a key, which the config still takes.
        names |= {old for old, new in section.attribute_map.items() if names & {old, new}}
        names |= {section.attribute_map.get(key, key) for key in names}
        source = _source(type(section).__module__)
        names |= {*re.findall(r'kwargs\.(?:pop|get)\(\s*"(\w*(?:eps|norm|group|gate)\w*)"', source)}
        if not re.search("RMS|Rms|rsqrt", source) and not any(each.convention for each in norms):
            names = {key for key in names if re.search("norm|bias", key)}  # to save time
        for key in sorted(names - {"model_type", "dtype", *section.sub_configs}):
            value = get(keys, prefix + key)
            is_key = value is not ABSENT or not hasattr(type(section), key)
            if is_key and not key.startswith("_"):
                tried[prefix + key] = _values(section, prefix + key, value, norms)
        if prefix and any(each.convention for each in norms):
            tried[prefix[:-1]] = [None]
    return tried
