"""Builds a model of any type from its config, on the meta device, where weights take no memory."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
import transformers
from configs import Keys, changed, keys_of, parse_config, sections
from repairs import REPAIRS
from transformers.initialization import no_init_weights
from transformers.models.auto import modeling_auto
from transformers.models.auto.auto_factory import _BaseAutoModelClass

# A type has a class for each task. We want the one with the most parts, so these come first.
_PREFERRED_TASKS = (
    "MULTIMODAL_LM",
    "IMAGE_TEXT_TO_TEXT",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "SPEECH_SEQ_2_SEQ",
    "CAUSAL_LM",
    "MASKED_LM",
)

# For each task, a mapping from a model type to the name of its class, or to several such names.
_CLASS_NAMES_BY_TASK: list[dict[str, Any]] = [
    *(getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in _PREFERRED_TASKS),
    *(mapping for name, mapping in vars(modeling_auto).items() if re.match("MODEL_.*NAMES$", name)),
]

# Every type that has both a class and a config.
MODEL_TYPES = sorted(
    {model_type for mapping in _CLASS_NAMES_BY_TASK for model_type in mapping}
    & set(transformers.CONFIG_MAPPING.keys())
)


@cache
def model_class(model_type: str) -> Any:
    """Returns the class to build for a type.

    Some tasks map a type to another type's class. That is used only if it has none of its own.
    """
    entries = [mapping[model_type] for mapping in _CLASS_NAMES_BY_TASK if model_type in mapping]
    names = [entry if isinstance(entry, str) else entry[0] for entry in entries]
    classes = [getattr(transformers, name) for name in names]
    config_class = transformers.CONFIG_MAPPING[model_type]
    own = [each for each in classes if getattr(each, "config_class", None) is config_class]
    return (own or classes)[0]


@contextmanager
def without_timm() -> Iterator[None]:
    """Leaves out timm's towers, so that the table does not depend on whether timm is installed."""
    original = vars(_BaseAutoModelClass)["from_config"].__func__

    def from_config(auto_class: Any, config: Any, **options: Any) -> Any:
        if config.model_type in ("timm_wrapper", "gemma3n_vision"):
            return torch.nn.Identity()
        return original(auto_class, config, **options)

    with ExitStack() as stack:
        for auto_class in transformers.AutoModel, transformers.AutoModelForImageClassification:
            replacement = partial(from_config, auto_class)
            stack.enter_context(mock.patch.object(auto_class, "from_config", replacement))
        yield


def build(model_type: str, keys: Keys) -> Any:
    """Raises whatever transformers does for a config that it rejects."""
    config = parse_config(model_type, keys)
    with torch.device("meta"), no_init_weights(), without_timm():
        return model_class(model_type)._from_config(config, dtype=torch.bfloat16)


def default_keys(model_type: str) -> Keys:
    """Returns a type's default config, with each optional section that can be built by default."""
    keys = keys_of(parse_config(model_type, REPAIRS.get(model_type, {})))
    for prefix, section in sections(parse_config(model_type, keys)):
        if section is None:
            with suppress(Exception):
                with_section = changed(keys, {prefix.removesuffix("."): {}})
                with_section = keys_of(parse_config(model_type, with_section))
                build(model_type, with_section)
                keys = with_section
    return keys


@contextmanager
def recording_config_reads() -> Iterator[set[tuple[type, str]]]:
    """Collects each key that the models' code asks for, set or not, with its config's class."""
    reads = set()
    original: Any = transformers.PreTrainedConfig.__getattribute__

    def record(config: Any, key: str) -> Any:
        # The reader is the nearest caller that is not itself a hook for attributes.
        reader: Any = sys._getframe(1)
        while reader.f_code.co_name.startswith("__getattr"):
            reader = reader.f_back
        if reader.f_globals["__name__"].startswith("transformers.models."):
            reads.add((type(config), key))
        return original(config, key)

    with mock.patch.object(transformers.PreTrainedConfig, "__getattribute__", record):
        yield reads
