"""Runs a layer's forward under observation, and rejects whatever samples could fail to reveal.

Values at a few points prove nothing about a clamp, a branch or a counter. So a forward may use only
smooth arithmetic on its arguments, a weight, a bias and plain settings, and it may leave nothing
behind. The one clamp that it may have is reported, so that the probe can test both sides of it.
`sandbox` runs it, with one observer for each way in which it can reach the outside:

    proxy      is its `self`, and sees the attributes that it reads and sets
    sublayers  stands in for the modules that it holds, and sees how it calls them
    watcher    sees each PyTorch operator that it calls, and hands it the opaque sizes of `sizes`
    tracer     sees the global and enclosed variables that each of its lines uses

They consult the `allowlist`, and note all that the forward has read in `dependencies`, from which
the guard is made. The sandbox finds out what honest code does. It is no defence against hostile
code.
"""
