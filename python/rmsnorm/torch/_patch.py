"""Each model family's norm, as the transformers 5.17 source has it.

A layer is swapped by moving it to a subclass that overrides `forward`. The module stays the same
object, so its parameters, hooks and sharing hold, and so do the tests of its class and of its
class's name by which transformers initializes weights.
"""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from ._layers import RMSNorm
from ._operators import forward

_HALVES = (torch.float16, torch.bfloat16)


def _llama(self: Any, hidden_states: Tensor) -> Tensor:
    x, weight = hidden_states, self.weight
    dtype = torch.promote_types(x.dtype, weight.dtype)
    rounding = x.dtype if x.dtype in _HALVES else None
    return forward(x, weight, -1, self.variance_epsilon, 0.0, rounding, dtype)


def _gemma(self: Any, x: Tensor) -> Tensor:
    return forward(x, self.weight, -1, self.eps, 1.0, None, x.dtype)


def _gemma3n(self: Any, hidden_states: Tensor) -> Tensor:
    weight = self.weight if self.with_scale else None
    return forward(hidden_states, weight, -1, self.eps, 0.0, None, hidden_states.dtype)


def _olmo2(self: Any, hidden_states: Tensor) -> Tensor:
    x = hidden_states
    return forward(x, self.weight, -1, self.variance_epsilon, 0.0, None, x.dtype)


def _t5(self: Any, hidden_states: Tensor) -> Tensor:
    x, weight = hidden_states, self.weight
    rounding = weight.dtype if weight.dtype in _HALVES else None
    dtype = rounding or torch.promote_types(x.dtype, weight.dtype)
    return forward(x, weight, -1, self.variance_epsilon, 0.0, rounding, dtype)


# A class's name: the folder of transformers.models that defines it, and what it computes.
_FAMILIES = {
    "LlamaRMSNorm": ("llama", _llama),
    "SmolLM3RMSNorm": ("smollm3", _llama),
    "MistralRMSNorm": ("mistral", _llama),
    "Mistral3RMSNorm": ("mistral3", _llama),
    "MixtralRMSNorm": ("mixtral", _llama),
    "MinistralRMSNorm": ("ministral", _llama),
    "Ministral3RMSNorm": ("ministral3", _llama),
    "Qwen2RMSNorm": ("qwen2", _llama),
    "Qwen2MoeRMSNorm": ("qwen2_moe", _llama),
    "Qwen2VLRMSNorm": ("qwen2_vl", _llama),
    "Qwen2_5_VLRMSNorm": ("qwen2_5_vl", _llama),
    "Qwen3RMSNorm": ("qwen3", _llama),
    "Qwen3MoeRMSNorm": ("qwen3_moe", _llama),
    "Qwen3VLTextRMSNorm": ("qwen3_vl", _llama),
    "Qwen3VLMoeTextRMSNorm": ("qwen3_vl_moe", _llama),
    "Phi3RMSNorm": ("phi3", _llama),
    "GemmaRMSNorm": ("gemma", _gemma),
    "Gemma2RMSNorm": ("gemma2", _gemma),
    "Gemma3RMSNorm": ("gemma3", _gemma),
    "Gemma3nRMSNorm": ("gemma3n", _gemma3n),
    "Olmo2RMSNorm": ("olmo2", _olmo2),
    "Olmo3RMSNorm": ("olmo3", _olmo2),
    "GptOssRMSNorm": ("gpt_oss", _olmo2),
    "T5LayerNorm": ("t5", _t5),
    "MT5LayerNorm": ("mt5", _t5),
    "UMT5LayerNorm": ("umt5", _t5),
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
            "forward": _FAMILIES[name][1],
            "_get_name": RMSNorm._get_name,
        }
        ours = globals()[name] = type(name, (original,), body)
    return ours


def __getattr__(name: str) -> type[nn.Module]:
    """Lets pickle find a subclass in a process that has patched nothing."""
    if name not in _FAMILIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _subclass(getattr(import_module(_home(name)), name))
