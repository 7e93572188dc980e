"""Runs one call of RMSNorm inside PyTorch, with everything that PyTorch expects of an operator.

`call` describes a call, and `dispatch` is the way in. A call then takes one of three routes:

- An eager call that nothing observes goes straight to the C library (`kernels`).
- Under a compiler, a mode or a transform, it goes through a custom operator (`operators`), whose
  rules for derivatives, vmap and DTensor are in `autograd`, `batching` and `sharding`.
- Where the C library cannot compute it, `formula` does so with PyTorch's own operators.
"""
