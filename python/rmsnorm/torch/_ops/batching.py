"""torch.vmap as one call. The samples become more rows or, where each has a weight or a dweight of
its own, more groups."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from .call import Backward, Forward, tensors_of

Call = TypeVar("Call", Forward, Backward)


def _samples_first(tensor: Tensor, dim: int | None, samples: int) -> Tensor:
    return tensor.expand(samples, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


class Batch:
    """`dims` has the samples' dimension in each argument of `call`, or None."""

    def __init__(self, call: Forward | Backward, dims: tuple[Any, ...], samples: int) -> None:
        dim_of = dict(zip(call._fields, dims, strict=False))
        self.samples = samples
        self.inputs = {
            name: _samples_first(each, dim_of[name], samples)
            for name, each in tensors_of(call).items()
        }
        shape = self.inputs["x"].shape[1:]
        self.rows, self.width = shape[: call.axis].numel(), shape[call.axis :].numel()
        self.as_groups = dim_of["weight"] is not None or getattr(call, "want_dweight", False)

    def merge(self, call: Call) -> Call:
        merged: dict[str, Any] = {"axis": -1}
        for name, each in self.inputs.items():
            if name == "weight":
                merged[name] = (each if self.as_groups else getattr(call, name)).flatten()
            elif self.as_groups:
                merged[name] = each.reshape(self.samples, self.rows, self.width).transpose(0, 1)
                merged |= {"axis": -2, "groups": call.groups * self.samples}
            else:
                merged[name] = each.reshape(self.samples, self.rows, self.width)
        return call._replace(**merged)

    def split(self, output: Tensor | None, like: str) -> Tensor | None:
        """With the samples first, in the shape of the input that it is `like`."""
        if output is None:
            return None
        if self.as_groups and like != "weight":
            output = output.transpose(0, 1).contiguous()
        return torch.reshape(output, self.inputs[like].shape)
