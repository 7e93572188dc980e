"""JAX's transforms: the error that a tracer gets, and the recipe in the docs that it points to.

JAX runs in a process of its own, since its threads would make the forks of other tests unsafe.
"""

import re

from support import CHECKOUT, run_python

REFUSALS = """
import jax, numpy as np, pytest, rmsnorm

x, weight = jax.numpy.ones((4, 8)), jax.numpy.ones(8)
assert isinstance(rmsnorm.rms_norm(x, weight), jax.Array)
for name, call in [
    ("x", lambda: jax.jit(rmsnorm.rms_norm)(x)),
    ("x", lambda: jax.vmap(rmsnorm.rms_norm)(x)),
    ("weight", lambda: jax.grad(lambda w: rmsnorm.rms_norm(x, w).sum())(weight)),
    ("residual", lambda: jax.jit(lambda r: rmsnorm.add_rms_norm(np.asarray(x), r))(x)),
    ("dy", lambda: jax.jit(lambda dy: rmsnorm.rms_norm_backward(x, weight, dy))(x)),
    ("y", lambda: jax.jit(lambda y: rmsnorm.explain(x, y))(x)),
]:
    with pytest.raises(TypeError, match=f'^{name} is being traced by JAX.*"JAX" of docs/'):
        call()
"""

USE_OF_THE_RECIPE = """
from support import assert_same_bits, noise

for dtype in np.float32, jax.numpy.bfloat16:
    x, dy = (noise(2, 3, 40, dtype=dtype, seed=seed) for seed in (0, 1))
    weight = noise(40, dtype=dtype)
    y = rmsnorm.rms_norm(x, weight, 0.25)
    dx, dweight = rmsnorm.rms_norm_backward(x, weight, dy, 0.25)

    norm = lambda x, weight: rms_norm(x, weight, 0.25)
    gradients = jax.grad(lambda *inputs: (norm(*inputs) * dy).sum(), (0, 1))
    assert_same_bits(np.asarray(jax.jit(norm)(x, weight)), y)
    assert_same_bits(np.asarray(jax.vmap(norm, (0, None))(x, weight)), y)
    assert_same_bits(np.asarray(jax.jit(rms_norm)(x, weight)), rmsnorm.rms_norm(x, weight))
    for function in gradients, jax.jit(gradients):
        for actual, expected in zip(function(x, weight), (dx, dweight.astype(dtype)), strict=True):
            assert_same_bits(np.asarray(actual), expected)
"""


def test_a_tracer_is_refused_and_the_recipe_gives_our_bits():
    page = (CHECKOUT / "docs/reference/python.md").read_text()
    recipe = re.search(r"^#+ JAX$.*?```python\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
    run_python(REFUSALS + recipe + USE_OF_THE_RECIPE, cwd=CHECKOUT / "tests/python")
