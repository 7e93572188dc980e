from typing import Any

import jax
import keras
from subject import EPS

from .jax_gradients import jax_subjects


def norm(x: jax.Array, weight: jax.Array) -> Any:
    return keras.ops.rms_normalization(x, weight, epsilon=EPS)


version = f"{keras.__version__}, on JAX {jax.__version__}"
subjects = jax_subjects("`ops.rms_normalization`", norm)
