"""Works on a config in the form that config.json has: a nested dict, here called its keys.

A path such as "text_config.rms_norm_eps" names one key. A section is a config inside another. No
function here changes its arguments.
"""

import copy
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from transformers import CONFIG_MAPPING, PreTrainedConfig

Keys = dict[str, Any]

# Stands for the value of a key that is not there. None would be JSON's null.
ABSENT: Any = ...

# The numbers of layers to try in turn, when looking for a small model that still has every norm.
SMALL_LAYER_COUNTS = (2, 4, 6, 12)


def parse_config(model_type: str, keys: Keys) -> Any:
    # from_dict formats the config for a log, which takes longer than building the model.
    with mock.patch.object(PreTrainedConfig, "__repr__", object.__repr__):
        return CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(keys))


def keys_of(config: Any) -> Keys:
    keys: Keys = json.loads(json.dumps(config.to_dict()))
    return keys


def last_key(path: str) -> str:
    return path.rpartition(".")[2]


def value_at(keys: Keys, path: str) -> Any:
    value: Any = keys
    for key in path.split("."):
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def changed(keys: Keys, changes: dict[str, Any]) -> Keys:
    """Returns a copy with a new value, or ABSENT, at each path of `changes`.

    A change inside a section that is not there is dropped.
    """
    keys = dict(keys)
    for path, value in changes.items():
        key, _, rest = path.partition(".")
        if rest:
            if isinstance(keys.get(key), dict):
                keys[key] = changed(keys[key], {rest: value})
        elif value is ABSENT:
            keys.pop(key, None)
        else:
            keys[key] = value
    return keys


def leaves(keys: Keys, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the path and the value of each key that does not hold a dict."""
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def sections(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields a parsed config and each section in it, each after the prefix of its paths.

    A section that is not set is None.
    """
    yield prefix, config
    for key in getattr(config, "sub_configs", ()):
        yield from sections(getattr(config, key, None), f"{prefix}{key}.")


def tagged(path: str, value: float) -> float:
    """Changes a value by less than 0.1%, in a way that depends on its path.

    Many keys have the same default. Once they are tagged, a layer's eps shows which one gave it.
    """
    return value * (1 + zlib.crc32(path.encode()) / 2**42)  # A CRC is under 2**32.


def with_tagged_epsilons(keys: Keys) -> Keys:
    """Tags each float that could be an eps, by its size or by its name."""
    epsilons = {
        path: tagged(path, value or 1e-6)  # A zero could not carry a tag.
        for path, value in leaves(keys)
        if type(value) is float and (0 < value < 0.01 or "eps" in path)
    }
    return changed(keys, epsilons)


def with_few_layers(keys: Keys, limit: int) -> Keys:
    """Cuts each count of layers to the limit, and so too whatever has an entry for each layer."""
    counts = {
        key: value
        for key, value in keys.items()
        if re.search(r"(layers?|depth|blocks)$", key) and type(value) is int and value > limit
    }
    cut = keys | dict.fromkeys(counts, limit)
    for key, value in keys.items():
        if key == "per_layer_config" and isinstance(value, dict):
            cut[key] = {layer: own for layer, own in value.items() if int(layer) < limit}
        elif isinstance(value, dict):
            cut[key] = with_few_layers(value, limit)
        elif isinstance(value, list) and len(value) in counts.values():
            cut[key] = value[:limit]
    return cut


def kind_of(value: Any) -> str:
    """Names a value as the table's conditions do. io/models/table/keys.c must agree with this."""
    if value is ABSENT:
        return "absent"
    if isinstance(value, str):
        return f"'{value}'"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return "number" if value else "0"
    return "object" if isinstance(value, dict) else "array"
