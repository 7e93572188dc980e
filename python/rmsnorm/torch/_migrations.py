"""Opens the layers that earlier releases pickled. No other module knows about their formats.

Today's pickles name only `rmsnorm.torch` itself. The earlier ones name private modules:

    release  a pickle names                      which is
    0.1.0    _patch.LlamaRMSNorm and so on       a patched layer of that class of transformers
    0.2.0    _swap.unpickle                      the function that makes an empty patched layer
    0.2.0    _plan.Plan                          what a patched layer was found to compute
    0.2.0    _layers.RMSNorm whose plan is None  a patched torch.nn.RMSNorm
    both     _layers.RMSNorm and the like        a public class or function

`install` makes those paths lead somewhere again. Each patched layer is brought into today's stored
form, and then loads like any other. Exported programs need nothing, since our schemas only grow.
"""

import sys
from collections import UserDict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from torch import nn

from ._patch.runtime.plan import PLAN_ATTRIBUTE
from ._patch.swap import _new_patched_layer, patch_loaded_layer

# The classes that 0.1.0 patched, each with its folder in transformers.models and its convention.
_CLASSES_OF_0_1_0 = {
    "LlamaRMSNorm": ("llama", "llama"),
    "SmolLM3RMSNorm": ("smollm3", "llama"),
    "MistralRMSNorm": ("mistral", "llama"),
    "Mistral3RMSNorm": ("mistral3", "llama"),
    "MixtralRMSNorm": ("mixtral", "llama"),
    "MinistralRMSNorm": ("ministral", "llama"),
    "Ministral3RMSNorm": ("ministral3", "llama"),
    "Qwen2RMSNorm": ("qwen2", "llama"),
    "Qwen2MoeRMSNorm": ("qwen2_moe", "llama"),
    "Qwen2VLRMSNorm": ("qwen2_vl", "llama"),
    "Qwen2_5_VLRMSNorm": ("qwen2_5_vl", "llama"),
    "Qwen3RMSNorm": ("qwen3", "llama"),
    "Qwen3MoeRMSNorm": ("qwen3_moe", "llama"),
    "Qwen3VLTextRMSNorm": ("qwen3_vl", "llama"),
    "Qwen3VLMoeTextRMSNorm": ("qwen3_vl_moe", "llama"),
    "Phi3RMSNorm": ("phi3", "llama"),
    "GemmaRMSNorm": ("gemma", "gemma"),
    "Gemma2RMSNorm": ("gemma2", "gemma"),
    "Gemma3RMSNorm": ("gemma3", "gemma"),
    "Gemma3nRMSNorm": ("gemma3n", "plain"),
    "Olmo2RMSNorm": ("olmo2", "plain"),
    "Olmo3RMSNorm": ("olmo3", "plain"),
    "GptOssRMSNorm": ("gpt_oss", "plain"),
    "T5LayerNorm": ("t5", "t5"),
    "MT5LayerNorm": ("mt5", "t5"),
    "UMT5LayerNorm": ("umt5", "t5"),
}


def _class_of_0_1_0(name: str) -> type:
    """A class whose instance turns into today's patched layer when pickle gives it its state.

    0.1.0 stored no plan, since it knew each class by name. So we write down here what it computed.
    """
    folder, convention = _CLASSES_OF_0_1_0[name]

    def set_state(layer: Any, state: dict[str, Any]) -> None:
        module = import_module(f"transformers.models.{folder}.modeling_{folder}")
        layer.__class__ = getattr(module, name)
        layer.__setstate__(state)
        eps_name = "variance_epsilon" if "variance_epsilon" in state else "eps"
        has_weight = state.get("with_scale", True)
        stored_plan = {
            "convention": convention,
            "eps": state[eps_name],
            "eps_name": eps_name,
            "weight_name": "weight" if has_weight else None,
            "row_shape": tuple(layer.weight.shape) if has_weight else None,
            "parameter_names": ("x",) if convention == "gemma" else ("hidden_states",),
        }
        patch_loaded_layer(layer, stored_plan)

    return type(name, (nn.Module,), {"__setstate__": set_state})


class _PlanOf0_2_0(UserDict[str, Any]):
    """Pickle makes one of these in place of 0.2.0's Plan. It reads as today's stored plan."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        layer_options = {"groups": old["groups"]}
        if old["gating"] is not None:
            layer_options["gate_order"], layer_options["gate_activation"] = old["gating"]
        # The field `methods` is dropped. Measuring the layer finds those again.
        self.data = {
            "convention": old["convention"],
            "eps": old["eps"],
            "eps_name": old["eps_name"],
            "weight_name": old["weight_name"],
            "layer_options": tuple(layer_options.items()),
            "keeps_layout": old["keeps_layout"],
            "parameter_names": old["arguments"],
            "row_shape": old["shape"],
            "takes_any_width": old["any_width"],
            "ranks": old["ranks"],
            "needs_gate": old["needs_gate"],
            "follows_autocast": old["follows_autocast"],
            "settings": old["settings"],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)


def upgrade_rms_norm(layer: nn.Module) -> None:
    """Turns a loaded `RMSNorm` into a patched torch.nn.RMSNorm if that is what 0.2.0 stored."""
    if PLAN_ATTRIBUTE in vars(layer):
        layer.__class__ = nn.RMSNorm
        patch_loaded_layer(layer, {})


def _look_up(module_name: str, makers: dict[str, Callable[[], Any]], name: str) -> Any:
    if name not in makers:
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    return makers[name]()


def install() -> None:
    """Makes the old paths importable. Pickle imports our package first, so this has run by then."""
    package = sys.modules[__name__.rpartition(".")[0]]
    classes_of_0_1_0 = {name: partial(_class_of_0_1_0, name) for name in _CLASSES_OF_0_1_0}
    # For each old module, the names that it no longer has, each with a function that returns
    # today's replacement. `_layers` still has all of its names.
    old_modules: dict[str, dict[str, Callable[[], Any]]] = {
        "_patch": {
            **classes_of_0_1_0,
            "patch": lambda: package.patch,
            "unpatch": lambda: package.unpatch,
        },
        "_swap": {"unpickle": lambda: _new_patched_layer},
        "_plan": {"Plan": lambda: _PlanOf0_2_0},
        "_operators": {"decompositions": lambda: package.decompositions},
    }
    for name, makers in old_modules.items():
        path = f"{package.__name__}.{name}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module)["__getattr__"] = partial(_look_up, path, makers)
