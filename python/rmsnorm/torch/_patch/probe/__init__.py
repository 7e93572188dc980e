"""Measures what a layer computes, by running its forward on samples and comparing with our kernels.

`measure` is the way in. It sets up a `trial` for each guess at where the layer's `rows` are. A
trial finds three things in turn:

    formula    what the layer computes in float32; if that is nothing of ours, `diagnosis` says what
    roundings  its convention, and the mixes of dtypes for which that holds
    coverage   the other calls for which all that holds

`samples` makes the inputs, and `comparison` judges the results. Only torch.nn.RMSNorm's own forward
is taken on trust, in `stock`.
"""
