from typing import Any

import flax
import flax.linen
import jax
from subject import EPS

from .jax_gradients import jax_subjects


def norm(x: jax.Array, weight: jax.Array) -> Any:
    return flax.linen.RMSNorm(epsilon=EPS).apply({"params": {"scale": weight}}, x)


version = f"{flax.__version__}, on JAX {jax.__version__}"
subjects = jax_subjects("`linen.RMSNorm`", norm)
