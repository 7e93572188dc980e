"""Each model family's norm, as the transformers 5.27 source has it.

A layer is swapped by moving it to a subclass that overrides `forward`. The module stays the same
object, so its parameters, hooks and sharing hold, and so do the tests of its class and of its
class's name by which transformers initializes weights.
"""

from collections.abc import Callable
from importlib import import_module
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from .. import _native
from ._layers import RMSNorm
from ._operators import forward

_DTYPES = {name: getattr(torch, name) for name in ("float16", "bfloat16", "float32", "float64")}

_NAMES = "plain", "llama", "gemma", "t5", "mamba2", "qwen3-next"

# The C library's conventions, by the dtypes of x and the weight, as tables that a compiler can read.
_CONVENTIONS = {
    (name, _DTYPES[x], _DTYPES[weight]): (offset, _DTYPES.get(rounding or ""), _DTYPES[y])
    for name, x, weight in product(_NAMES, _DTYPES, _DTYPES)
    for offset, rounding, y, _ in [_native.convention(name, x, weight)]
}
_GATE_ORDERS = {name: _native.convention(name, "f32", "f32")[3] for name in _NAMES}


def _normalize(
    convention: str, layer: Any, x: Tensor, gate: Tensor | None = None, *gating: object
) -> Tensor:
    """`gating` is the groups, the gate's order and its activation, for a layer that has those."""
    settings = layer.__dict__  # a Module takes a microsecond to find a parameter, or to miss one
    has_weight = settings.get("with_scale", True)
    weight = settings["_parameters"].get("weight") if has_weight else None
    if has_weight and weight is None:
        weight = layer.weight
    eps = layer.variance_epsilon if "variance_epsilon" in settings else layer.eps
    key = convention, x.dtype, x.dtype if weight is None else weight.dtype
    options = _CONVENTIONS.get(key)
    if options is None:
        raise TypeError(
            f"x is {key[1]} and the weight {key[2]}, but each must be one of {', '.join(_DTYPES)}"
        )
    return forward((x, weight, gate) if gating else (x, weight), gating + (-1, eps) + options)


def _groups(layer: Any, x: Tensor) -> int:
    size = layer.__dict__.get("group_size")
    groups: int = x.shape[-1] // size if size else layer.__dict__.get("n_groups", 1)
    return groups


def _gated_forward_of(original: Any, convention: str, needs_gate: bool) -> Callable[..., Tensor]:
    def gated(self: Any, hidden_states: Tensor, gate: Tensor | None = None) -> Tensor:
        activation = self.__dict__.get("activation", "silu")
        fits = not needs_gate if gate is None else gate.shape == hidden_states.shape
        if not fits or activation not in ("silu", "sigmoid"):
            y: Tensor = original.forward(self, hidden_states, gate)
            return y
        order = (
            _GATE_ORDERS[convention] if self.__dict__.get("norm_before_gate", True) else "before"
        )
        gating = ("after", "silu") if gate is None else (order, activation)
        return _normalize(
            convention, self, hidden_states, gate, _groups(self, hidden_states), *gating
        )

    return gated


def _forward_of(original: type[nn.Module]) -> Callable[..., Tensor]:
    """With the original's names for its arguments."""
    name = original.__qualname__
    folder, convention = _KNOWN[name]
    if name.endswith("Gated"):
        return _gated_forward_of(
            original, convention, convention != "mamba2" and folder != "falcon_h1"
        )
    if name in _HYBRIDS:
        return lambda self, x: _normalize(
            convention, self, x, None, _groups(self, x), "after", "silu"
        )
    if convention == "gemma":
        return lambda self, x: _normalize(convention, self, x)
    return lambda self, hidden_states: _normalize(convention, self, hidden_states)


# A class's name: the folder of transformers.models that defines it, and its convention.
_FAMILIES = {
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

# The same for classes with a gate or groups. Each layer has its own settings for those.
_HYBRIDS = {
    "BambaRMSNormGated": ("bamba", "mamba2"),
    "GraniteMoeHybridRMSNormGated": ("granitemoehybrid", "mamba2"),
    "Mamba2RMSNormGated": ("mamba2", "mamba2"),
    "NemotronHRMSNormGated": ("nemotron_h", "mamba2"),
    "Zamba2RMSNormGated": ("zamba2", "mamba2"),
    "OlmoHybridRMSNormGated": ("olmo_hybrid", "qwen3-next"),
    "Qwen3_5RMSNormGated": ("qwen3_5", "qwen3-next"),
    "Qwen3_5MoeRMSNormGated": ("qwen3_5_moe", "qwen3-next"),
    "Qwen3NextRMSNormGated": ("qwen3_next", "qwen3-next"),
    "Qwen4TextRMSNormGated": ("qwen4", "qwen3-next"),
    "Qwen4ExpTextRMSNormGated": ("qwen4_exp", "qwen3-next"),
    "Qwen4MoeTextRMSNormGated": ("qwen4_moe", "qwen3-next"),
    "BailingHybridRMSNormGated": ("bailing_hybrid", "plain"),
    "FalconH1RMSNormGated": ("falcon_h1", "plain"),
    "Glm5NextTextRMSNormGated": ("glm5_next", "plain"),
    "KimiLinearRMSNormGated": ("kimi_linear", "plain"),
    "LaraMiniRMSNormGated": ("lara_mini", "plain"),
    "Qwen4TextRMSNorm": ("qwen4", "gemma"),
    "Qwen4ExpTextRMSNorm": ("qwen4_exp", "gemma"),
    "Qwen4MoeTextRMSNorm": ("qwen4_moe", "gemma"),
}
_KNOWN = _FAMILIES | _HYBRIDS


def patch(model: nn.Module) -> int:
    """Moves every norm layer of a known class to our kernels, in place, and returns how many.

    It leaves alone subclasses, look-alikes, layers that are already ours, and those whose forward
    something else has replaced.
    """
    swapped = 0
    for module in model.modules():
        ours = _replacement(type(module))
        if ours is not None and "forward" not in vars(module):
            module.__class__ = ours
            swapped += 1
    return swapped


def _home(name: str) -> str:
    folder = _KNOWN[name][0]
    return f"transformers.models.{folder}.modeling_{folder}"


def _replacement(original: type[nn.Module]) -> type[nn.Module] | None:
    name = original.__qualname__
    if original is nn.RMSNorm:
        ours: type[nn.Module] = RMSNorm
    elif name in _KNOWN and original.__module__ == _home(name):
        ours = _subclass(original)
    else:
        return None
    untouched = getattr(original.forward, "__globals__", {}).get("__name__") == original.__module__
    return ours if untouched else None


def _subclass(original: type[nn.Module]) -> type[nn.Module]:
    name = original.__qualname__
    ours: type[nn.Module] | None = globals().get(name)
    if ours is None or ours.__base__ is not original:
        body = {
            "__module__": __name__,
            "forward": _forward_of(original),
            "_get_name": RMSNorm._get_name,
        }
        ours = globals()[name] = type(name, (original,), body)
    return ours


def __getattr__(name: str) -> type[nn.Module]:
    """Lets pickle find a subclass in a process that has patched nothing."""
    if name not in _KNOWN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _subclass(getattr(import_module(_home(name)), name))
