"""Runs one call of RMSNorm inside PyTorch, with everything that PyTorch expects of an operator.

`call` describes a call, and `keywords` and `shapes` check what a user gave for one. `dispatch` is
the way in. A call then takes one of three routes:

- An eager call that nothing observes goes straight to the C library (`kernels`). If it records no
  gradient, later calls that are like it skip all checks in Python (`prepared`).
- Under a compiler, a mode or a transform, it goes through a custom operator (`schemas`,
  `operators`). `autograd`, `batching` and `sharding` have its rules, and `inductor` its lowering.
- Where the C library cannot compute it, `formula` does so with PyTorch's own operators.
"""
