"""The classes that most other engines set out to match."""

from collections.abc import Callable

import torch
import transformers
from subject import EPS, Subject
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from .pytorch import with_autograd


def subject(layer_class: Callable[[int, float], torch.nn.Module]) -> Subject:
    def norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        layer = layer_class(len(weight), EPS)
        y: torch.Tensor = torch.func.functional_call(layer, {"weight": weight}, x)
        return y

    return Subject(f"`{layer_class.__name__}`", with_autograd(norm))


version = transformers.__version__
subjects = [subject(LlamaRMSNorm), subject(GemmaRMSNorm)]
