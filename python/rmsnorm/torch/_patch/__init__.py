"""Moves a model's own norm layers to our kernels, without a list of known classes.

`model.patch` takes each layer through these steps:

1. `layers` lists the layers of a model or a pipeline, and `candidates` decides whether one is worth
   measuring.
2. `survey` gets its *verdict*, which is a *plan* or a *mismatch*. To measure a layer, `probe` runs
   its forward on *samples* inside the `sandbox`, and compares the results with our kernels.
3. `report` says what was found, for the warning and for `find_norms`.
4. `swap` moves a layer that has a plan to a subclass, whose forward is in `runtime`.

A plan says what the layer computes, and for which calls. Its *guard* lists everything else that the
forward read while it was measured, such as the layer's *settings* (its plain attributes). A call
runs our kernels only if the guard holds and the plan covers it. Any other call runs the original
forward.
"""
