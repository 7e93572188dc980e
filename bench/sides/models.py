"""A layer of transformers, and a whole model.

`package` is the version of rmsnorm that patches them, or None to leave them as they are.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from problem import EPS, Problem, is_close
from timing import Side, looped
from torch import Tensor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 32
FIRST_TOKEN = 1000  # any ordinary token would do


def patched(package: ModuleType | None, module: Any) -> Any:
    """Returns a copy. It shares the weights, so that where they lie favours no side."""
    module = deepcopy(module, {id(weight): weight for weight in module.parameters()})
    if package and not import_module(f"{package.__name__}.torch").patch(module):
        raise SystemExit(f"{package.__name__} patched no layer")
    return module


def llama_layer(package: ModuleType | None, problem: Problem) -> Side:
    from transformers.models.llama.modeling_llama import LlamaRMSNorm  # this takes seconds

    original = LlamaRMSNorm(problem.width, EPS)
    original.weight = torch.nn.Parameter(problem.weight)
    layer, x = patched(package, original), problem.x
    return problem.side(torch.no_grad()(looped(lambda: layer(x))), lambda: [layer(x)])


@cache
def pretrained() -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)


def decoder(model: Any) -> Callable[[], Tensor]:
    """Returns a function that decodes the first token after a prompt, the same one every time."""
    tokens = torch.arange(FIRST_TOKEN, FIRST_TOKEN + PROMPT_TOKENS + 1)[None]
    with torch.no_grad():
        history = model(tokens[:, :-1], logits_to_keep=1).cache

    @torch.no_grad()
    def step() -> Tensor:
        logits: Tensor = model(tokens[:, -1:], cache=history).logits
        history.crop(-1)
        return logits.float()

    return step


def decoding(package: ModuleType | None) -> Side:
    step = decoder(patched(package, pretrained()))
    return Side(looped(step), lambda: is_close(step(), decoder(pretrained())(), tolerance=0.1))
