"""Judging an engine's results: `explain`, `check` and `conform`.

An *engine* is any implementation of RMSNorm: one of our backends, or someone else's code.

The C library does all the numerical judging. This package adds what it takes to treat a Python
function as an engine: calling it, giving it arrays of its own library, and finding the faults that
only a function can have.
"""
