"""What a module of engines/ provides: its `version`, and a list of `subjects`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

EPS = 1e-5
DTYPES: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}

# Tensors by the names that rmsnorm.explain gives them, such as "x", "dy" and "dweight".
Arrays = dict[str, NDArray[Any]]


class Unsupported(Exception):
    """The engine has no kernel for this dtype."""


@dataclass(frozen=True)
class Subject:
    """One function of an engine.

    `run` gets x, the weight and dy, all in one dtype. It returns y, and the gradients if the engine
    has any. With a residual it also gets that, and returns the sum.
    """

    name: str
    run: Callable[[Arrays], Arrays]
    has_residual: bool = False
    # The dtypes that we do not try, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)


def dtype_name(array: NDArray[Any]) -> str:
    return next(name for name, dtype in DTYPES.items() if array.dtype == dtype)
