"""What runs at each call of a patched layer. It must be quick, and dynamo must be able to trace it.

`forward` checks the `guard` and runs the `plan`, or `stock`'s plan for torch.nn.RMSNorm itself. A
plan takes `snapshots` of the operands that the model may change before backward. It keeps
the calls that record no gradient as prepared calls, which come after the guard and never replace it.
"""
