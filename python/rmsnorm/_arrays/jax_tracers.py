"""What JAX passes in place of an array while it transforms a function. Its arrays need nothing."""

from typing import Any

from .library import Library


class JaxTracers(Library):
    def export(self, array: Any, name: str, writes: bool) -> object:
        raise TypeError(
            f"{name} is being traced by JAX, as under jit, grad or vmap, so it has no memory to "
            "read. Call rmsnorm through jax.pure_callback and jax.custom_vjp: the section "
            '"JAX" of docs/reference/python.md has the code to copy.'
        )
