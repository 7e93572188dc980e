"""Inspects and calls the norm classes of transformers, without the help of our own table."""

import inspect
import re

import torch


def is_rms_norm(module):
    """This goes by the class's name. The table does not, so the two are independent."""
    is_named_so = re.search("RMS|Rms|T5LayerNorm", type(module).__name__)
    return bool(is_named_so) and module._parameters.get("weight") is not None


def eps_of(norm):
    return norm.variance_epsilon if hasattr(norm, "variance_epsilon") else norm.eps


def has_gate(norm):
    """Whether its forward takes more than self and x."""
    return len(inspect.signature(type(norm).forward).parameters) > 2


def call_with_weight(norm, weight, *inputs):
    return torch.func.functional_call(norm, {"weight": weight}, inputs)


def activations(norm, dtype):
    """Returns an x for the norm. Every eighth row is small enough to tell one eps from another."""
    width = norm.weight.numel()
    x = torch.randn(max(8, 2**16 // width), width) * 0.3
    x[::8] *= 0.02
    return x.to(dtype)
