"""Builds a model without memory, and measures its norms."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
import transformers
from configs import REPAIRS, Keys, changed, keys_of, parse, sections
from torch import nn
from transformers.core_model_loading import build_glob_alternation
from transformers.initialization import no_init_weights
from transformers.models.auto import modeling_auto
from transformers.models.auto.auto_factory import _BaseAutoModelClass

from rmsnorm.torch._patch.candidates import may_be_a_norm
from rmsnorm.torch._patch.probe.measure import Mismatch, measure
from rmsnorm.torch._patch.runtime.plan import Plan

# The class with the most parts comes first.
_TASKS = (
    "MULTIMODAL_LM",
    "IMAGE_TEXT_TO_TEXT",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "SPEECH_SEQ_2_SEQ",
    "CAUSAL_LM",
)
_HEADS: list[dict[str, Any]] = [
    *(getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in _TASKS),
    modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    *(each for name, each in vars(modeling_auto).items() if re.match("MODEL_.*NAMES$", name)),
]
TYPES = sorted({name for head in _HEADS for name in head} & {*transformers.CONFIG_MAPPING.keys()})


@dataclass(frozen=True)
class Norm:
    convention: str = ""
    eps: float = 0.0
    groups: int = 1
    gating: tuple[str, str] | None = None
    needs_gate: bool = False
    f32_in: str = ""  # the dtypes of a model that keeps this weight in f32
    unknown: str = ""  # why there is no convention, for a layer that options can describe
    problem: str = ""  # the same, for one that they cannot
    needs_row: bool = field(default=True, compare=False)  # or the reader refuses it unaided
    may_have_groups: bool = field(default=False, compare=False)


@cache
def head_of(model_type: str) -> Any:
    """A class that is another type's counts only if the type has none of its own."""
    names = [head[model_type] for head in _HEADS if model_type in head]
    heads = [getattr(transformers, each if isinstance(each, str) else each[0]) for each in names]
    config = transformers.CONFIG_MAPPING[model_type]
    return next((each for each in heads if getattr(each, "config_class", None) is config), heads[0])


@contextmanager
def without_timm() -> Iterator[None]:
    """Leaves out timm's towers, so that the table does not depend on whether that is installed."""
    from_config = vars(_BaseAutoModelClass)["from_config"].__func__

    def instead(auto: Any, config: Any, **options: Any) -> Any:
        if config.model_type in ("timm_wrapper", "gemma3n_vision"):
            return nn.Identity()
        return from_config(auto, config, **options)

    with ExitStack() as stack:
        for auto in transformers.AutoModel, transformers.AutoModelForImageClassification:
            stack.enter_context(mock.patch.object(auto, "from_config", partial(instead, auto)))
        yield


def build(model_type: str, keys: Keys) -> Any:
    config = parse(model_type, keys)
    with torch.device("meta"), no_init_weights(), without_timm():
        return head_of(model_type)._from_config(config, dtype=torch.bfloat16)


def default_keys(model_type: str) -> Keys:
    """With every optional part that can be built from its own defaults."""
    keys = keys_of(parse(model_type, REPAIRS.get(model_type, {})))
    for prefix, section in sections(parse(model_type, keys)):
        if section is None:
            with suppress(Exception):
                wider = keys_of(parse(model_type, changed(keys, {prefix[:-1]: {}})))
                build(model_type, wider)
                keys = wider
    return keys


@contextmanager
def keys_read() -> Iterator[set[tuple[type, str]]]:
    """Collects what the code of the models asks of each class of config, set or not."""
    read = set()
    original: Any = transformers.PreTrainedConfig.__getattribute__

    def record(config: Any, key: str) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_code.co_name.startswith("__getattr"):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("transformers.models."):
            read.add((type(config), key))
        return original(config, key)

    with mock.patch.object(transformers.PreTrainedConfig, "__getattribute__", record):
        yield read


_verdicts: dict[object, list[Plan | Mismatch]] = defaultdict(list)


def _reads_sizes(verdict: Plan | Mismatch) -> bool:
    has_groups = isinstance(verdict, Plan) and dict(verdict.layer_options)["groups"] > 1
    return has_groups or any(type(value) is int for _, value in verdict.guard.settings)


def _judge(layer: Any) -> Plan | Mismatch:
    """Unlike `patch`, this takes a verdict to hold at any eps, and without groups at any width."""
    found = _verdicts[type(layer), layer.weight.ndim, layer.weight.numel() > 1]
    for verdict in found:
        if not verdict.guard.holds(layer):
            continue
        if isinstance(verdict, Mismatch) or not _reads_sizes(verdict):
            return verdict
        if verdict.row_shape == layer.weight.shape:
            return verdict
    found.append(measure(layer, type(layer)))
    return found[-1]


def _describe(name: str, layer: Any) -> Norm | None:
    """None for a layer that is no norm, and is not named like one either."""
    kind, own_name = type(layer).__name__, name.rpartition(".")[2]
    has_bias = layer._parameters.get("bias") is not None
    verdict = _judge(layer) if not has_bias and may_be_a_norm(layer) else None
    if isinstance(verdict, Plan) and verdict.weight_name == "weight":
        eps = getattr(layer, verdict.eps_name) if verdict.eps_name else verdict.eps
        if eps is None:
            return Norm(unknown="its eps is that of x's dtype")
        options = dict(verdict.layer_options)
        has_gate = "gate_order" in options
        gating = (options["gate_order"], options["gate_activation"]) if has_gate else None
        norm = Norm(verdict.convention, eps, options["groups"], gating, verdict.needs_gate)
        return replace(norm, may_have_groups=_reads_sizes(verdict))
    if isinstance(verdict, Mismatch) and verdict.is_rms_norm:
        reason = f"{kind} differs from ours: {verdict.reason}"
        has_gate = len(inspect.signature(layer.forward).parameters) > 1
        return Norm(problem=reason) if has_gate or _reads_sizes(verdict) else Norm(unknown=reason)
    is_named_a_norm = "norm" in own_name.lower() or own_name.startswith("ln")
    if is_named_a_norm or own_name.isdigit():  # another config may put a norm in that place
        problem = f"its class, {kind}, has another formula"
        return Norm(problem=problem, needs_row=is_named_a_norm and not has_bias)
    return None


def _f32_in(model: Any, name: str, weight: torch.Tensor) -> str:
    if weight.dtype == torch.float32:
        return "f16 bf16 f64"
    plans = {"f16": torch.float16, "bf16": torch.bfloat16}
    globs = {text: list(model._get_dtype_plan(dtype)) for text, dtype in plans.items()}
    return " ".join(
        text
        for text, each in globs.items()
        if each and build_glob_alternation(each)[0].search(name)
    )


def pattern_of(model: Any, name: str, stored: str) -> str:
    """`stored` with # for the layers' numbers. The 0 of mlp.0.weight, beside a Linear, stays."""
    parent = model.get_submodule(name.rpartition(".")[0].rpartition(".")[0])
    is_list = isinstance(parent, nn.ModuleList) and len({*map(type, parent)}) == 1
    pattern = re.sub(r"(?<![^.])\d+(?=\.)" + ("" if is_list else r"(?!\.\w+$)"), "#", stored)
    if "#" not in pattern and stored != name and (number := re.search(r"\.(\d+)\.", name)):
        return pattern.replace(f"_{number[1]}.", "_#.")  # layers.3.norm, stored as norm_3
    return pattern


def norms_of(model: Any) -> dict[str, tuple[str, Norm]]:
    """By the pattern of their weights' names, each with one such name."""
    norms: dict[str, tuple[str, Norm]] = {}
    for module, layer in model.named_modules(remove_duplicate=False):
        weight = layer._parameters.get("weight")
        norm = None if weight is None else _describe(module, layer)
        if norm is None:
            continue
        name = f"{module}.weight"
        if norm.convention:
            norm = replace(norm, f32_in=_f32_in(model, name, weight))
        pattern = pattern_of(model, name, name)
        other = norms.setdefault(pattern, (name, norm))[1]
        if other != norm and (other.needs_row or norm.needs_row):
            norms[pattern] = name, Norm(problem="the layers of this name differ from each other")
    return norms
