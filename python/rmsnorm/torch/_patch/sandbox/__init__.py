"""Runs a layer's forward under observation, and rejects whatever samples could fail to reveal.

Values at a few points prove nothing about a clamp, a branch or a counter. So a forward may use only
smooth arithmetic on its arguments, one weight and plain settings, and it may leave nothing behind.
`sandbox` runs it, with one observer for each way in which it can reach the outside:

    proxy     is its `self`, and sees the attributes that it reads and sets
    watcher   sees each PyTorch operator that it calls, and hands it the opaque sizes of `sizes`
    tracer    sees the global and enclosed variables that each of its lines uses

They consult the `allowlist`, and note all that the forward has read in `dependencies`, from which
the guard is made. The sandbox finds out what honest code does. It is no defence against hostile
code.
"""
