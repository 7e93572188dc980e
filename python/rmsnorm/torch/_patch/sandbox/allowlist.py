"""The PyTorch operators and the other functions that a measured forward may use."""

import builtins
import inspect
from enum import Enum
from typing import Any

import torch

from ..introspection import module_of
from ..runtime.guard import MISSING, VALUE_TYPES

# These are smooth, so their values on the samples tell us their values everywhere.
_ARITHMETIC = """add sub subtract addcmul mul multiply div divide true_divide truediv neg
    reciprocal pow square sqrt rsqrt exp sigmoid silu mean var std sum norm linalg_norm
    linalg_vector_norm rms_norm"""
# These are smooth on either side of one floor. See `Watcher.floors_used`.
CLAMPS = "normalize", "clamp", "clamp_min", "clip"
_CASTS = "to type type_as float double half bfloat16 contiguous clone tensor"
_RESHAPES = """view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as
    getitem permute transpose movedim"""
# A forward may branch on these. The samples vary each answer, or else the watcher hides it.
_QUERIES = """dtype is_floating_point promote_types result_type shape size numel ndim dim device
    is_cuda is_cpu"""
OPERATORS = frozenset(f"{_ARITHMETIC} {_CASTS} {_RESHAPES} {_QUERIES}".split()).union(CLAMPS)

# Each of these gives one answer in every eager call, or is measured with both of its answers.
_PYTORCH_QUERIES = "is_tensor", "is_scripting", "is_grad_enabled", "is_autocast_enabled"
_PYTORCH_CLASSES = torch.Tensor, torch.Size, torch.device, torch.finfo

_PURE_BUILTIN_NAMES = """abs all any bool callable dict divmod enumerate float getattr hasattr int
    isinstance len list map max min pow range repr reversed round slice sorted str sum super tuple
    type zip"""
_PURE_BUILTINS = [getattr(builtins, name) for name in _PURE_BUILTIN_NAMES.split()]
_PURE_MODULES = "math", "_operator"


def operator_name(function: Any) -> str:
    """One name for all spellings of an operator: "mul" for torch.mul, Tensor.mul_ and __rmul__."""
    name: str = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__"):  # of a property, such as Tensor.dtype
        return str(getattr(function.__self__, "__name__", name))
    for prefix in "__r", "__i":  # reflected and in place; __int__ is neither
        plain_name = name.removeprefix(prefix).removesuffix("__")
        if name.startswith(prefix) and plain_name in OPERATORS:
            return plain_name
    return name.strip("_")


def is_in_pytorch(module_name: str) -> bool:
    return module_name.partition(".")[0] == "torch"


def is_constant(value: object) -> bool:
    return value is MISSING or isinstance(value, (*VALUE_TYPES, Enum, torch.memory_format))


def is_stateless(value: Any) -> bool:
    """Whether it is a function or a class that we know to have no state that the samples miss."""
    if any(value is known for known in (*_PURE_BUILTINS, *_PYTORCH_CLASSES)):
        return True
    if inspect.isclass(value):
        return issubclass(value, (Exception, torch.autocast))
    if not inspect.isroutine(value):
        is_numpy_function = type(value).__name__ == "ufunc"
        return is_numpy_function or isinstance(value, torch.autocast)
    if not is_in_pytorch(module_of(value)):
        return module_of(value) in _PURE_MODULES
    # A wrapper has the name of what it wraps, but may do anything.
    if hasattr(value, "__wrapped__"):
        return False
    return value.__name__ in _PYTORCH_QUERIES or operator_name(value) in OPERATORS
