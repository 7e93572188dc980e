"""Each model family's norm, as the transformers 5.17 source has it.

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

# The C library's conventions, by the dtypes of x and the weight, as a table that a compiler can read.
_CONVENTIONS = {
    (name, _DTYPES[x], _DTYPES[weight]): (offset, _DTYPES.get(rounding or ""), _DTYPES[y])
    for name, x, weight in product(("plain", "llama", "gemma", "t5"), _DTYPES, _DTYPES)
    for offset, rounding, y in [_native.convention(name, x, weight)]
}


def _normalize(convention: str, layer: Any, x: Tensor) -> Tensor:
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
    return forward(x, weight, (-1, eps) + options)


def _forward_of(convention: str) -> Callable[..., Tensor]:
    """With the original's name for its argument."""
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
    folder = _FAMILIES[name][0]
    return f"transformers.models.{folder}.modeling_{folder}"


def _replacement(original: type[nn.Module]) -> type[nn.Module] | None:
    name = original.__qualname__
    if original is nn.RMSNorm:
        ours: type[nn.Module] = RMSNorm
    elif name in _FAMILIES and original.__module__ == _home(name):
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
            "forward": _forward_of(_FAMILIES[name][1]),
            "_get_name": RMSNorm._get_name,
        }
        ours = globals()[name] = type(name, (original,), body)
    return ours


def __getattr__(name: str) -> type[nn.Module]:
    """Lets pickle find a subclass in a process that has patched nothing."""
    if name not in _FAMILIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _subclass(getattr(import_module(_home(name)), name))
