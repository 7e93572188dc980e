"""What Flax and Keras share."""

from collections.abc import Callable

import jax
import numpy as np
from subject import Arrays, Subject


def jax_subjects(name: str, norm: Callable[[jax.Array, jax.Array], jax.Array]) -> list[Subject]:
    """Makes two subjects of a function of x and the weight, since XLA may drop its roundings."""

    def both_directions(x: jax.Array, weight: jax.Array, dy: jax.Array) -> list[jax.Array]:
        y, backward = jax.vjp(norm, x, weight)
        return [y, *backward(dy.astype(y.dtype))]

    def subject(title: str, function: Callable[..., list[jax.Array]]) -> Subject:
        def run(inputs: Arrays) -> Arrays:
            results = function(*(jax.numpy.asarray(inputs[key]) for key in ("x", "weight", "dy")))
            return dict(zip(("y", "dx", "dweight"), map(np.array, results), strict=True))

        return Subject(title, run)

    return [
        subject(name, both_directions),
        subject(f"{name} under `jit`", jax.jit(both_directions)),
    ]
