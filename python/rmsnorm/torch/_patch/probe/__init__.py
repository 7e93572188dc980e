"""Measures what a layer computes, by running its forward on samples and comparing with our kernels.

`measure` is the way in. It sets up a `trial`, in which `arithmetic` finds what the layer computes
and `coverage` finds the calls for which that holds. `samples` makes the inputs, and `comparison`
judges the results. Only torch.nn.RMSNorm's own forward is taken on trust, in `stock`.
"""
