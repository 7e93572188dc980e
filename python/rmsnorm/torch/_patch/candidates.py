"""Guesses, from names and structure alone, which layers may be RMSNorms.

A guess never patches a layer. It decides only which layers are measured, and which are reported
if they stay unpatched. `patch` never runs the forward of a layer that fails the guess.
"""

import inspect
import re

from torch import nn

from .introspection import find_weight, module_of

_RMS = re.compile(r"RMS|Rms|(?<![A-Za-z])rms")  # but not the end of a word such as "Transforms"
_OTHER_NORMS = re.compile("(Layer|Group|Batch|Instance)Norm")
# An RMSNorm has to call one of these to take its root.
_ROOT_FUNCTIONS = frozenset(
    ("rsqrt", "sqrt", "pow", "norm", "vector_norm", "rms_norm", "normalize")
)


def may_be_a_norm(layer: nn.Module) -> bool:
    """Whether the layer is worth measuring."""
    if is_named_a_norm(layer):
        return True
    if _has_forward_of_pytorch(type(layer)) or _has_children(layer):
        return False
    if weight := find_weight(layer):
        return len(weight.shape) == 1 or sum(size > 1 for size in weight.shape) == 1
    return _mentions_a_root(type(layer))


def is_named_a_norm(layer: nn.Module) -> bool:
    """Whether its class says that it is an RMSNorm, or a norm of no other known kind."""
    name = type(layer).__name__
    if _RMS.search(name) or isinstance(layer, nn.RMSNorm):
        return True
    if "norm" not in name.lower() or _OTHER_NORMS.search(name) or _has_children(layer):
        return False
    # A subclass of nn.LayerNorm, say, is another kind of norm whatever it is called.
    return not any(
        _has_forward_of_pytorch(base)
        for base in type(layer).__mro__
        if base is not nn.Module and "forward" in vars(base)
    )


def wraps_a_norm(layer: nn.Module) -> bool:
    """Whether it has a norm inside, as an adaptive norm does."""
    return any(is_named_a_norm(inner) for inner in layer.modules() if inner is not layer)


def _has_children(layer: nn.Module) -> bool:
    return next(layer.children(), None) is not None


def _has_forward_of_pytorch(layer_class: type) -> bool:
    return module_of(inspect.getattr_static(layer_class, "forward")).startswith("torch.nn.")


def _mentions_a_root(layer_class: type) -> bool:
    return any(
        inspect.isfunction(member) and not _ROOT_FUNCTIONS.isdisjoint(member.__code__.co_names)
        for base in layer_class.__mro__
        if base not in nn.Module.__mro__
        for member in vars(base).values()
    )
