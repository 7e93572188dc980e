"""Layers that 0.1.0 pickled. They have no plan, and name a class of `_patch` for their convention."""

import sys
from importlib import import_module
from typing import Any

from torch import nn

from . import _patch
from ._patch import swap
from ._patch.runtime import plan
from ._patch.runtime.plan import Plan
from ._patch.swap import patch_loaded

# Each class's folder in transformers.models, by convention.
_FOLDERS = {
    "llama": """llama smollm3 mistral mistral3 mixtral ministral ministral3 qwen2 qwen2_moe qwen2_vl
        qwen2_5_vl qwen3 qwen3_moe qwen3_vl qwen3_vl_moe phi3""",
    "gemma": "gemma gemma2 gemma3",
    "plain": "gemma3n olmo2 olmo3 gpt_oss",
    "t5": "t5 mt5 umt5",
}


def _upgrading(name: str, folder: str, convention: str) -> type:
    def set_state(layer: Any, state: dict[str, Any]) -> None:
        module = import_module(f"transformers.models.{folder}.modeling_{folder}")
        layer.__class__ = getattr(module, name)
        layer.__setstate__(state)
        eps_name = "variance_epsilon" if "variance_epsilon" in state else "eps"
        weight_name = "weight" if state.get("with_scale", True) else None
        shape = tuple(layer.weight.shape) if weight_name else None
        argument = "x" if convention == "gemma" else "hidden_states"
        plan = Plan(
            convention, state[eps_name], eps_name, weight_name, shape, arguments=(argument,)
        )
        patch_loaded(layer, plan)

    return type(name, (nn.Module,), {"__setstate__": set_state})


def released_class(name: str) -> type | None:
    """One that turns into today's patched layer as it is unpickled."""
    family = name.removesuffix("RMSNorm").removesuffix("LayerNorm").removesuffix("Text")
    for convention, folders in _FOLDERS.items():
        for folder in folders.split():
            if family != name and folder.replace("_", "") == family.lower().replace("_", ""):
                return _upgrading(name, folder, convention)
    return None


def _class_of_patch(name: str) -> type:
    if found := released_class(name):
        return found
    raise AttributeError(f"module {_patch.__name__!r} has no attribute {name!r}")


def install() -> None:
    vars(_patch)["__getattr__"] = _class_of_patch
    sys.modules[f"{__package__}._swap"] = swap
    sys.modules[f"{__package__}._plan"] = plan
