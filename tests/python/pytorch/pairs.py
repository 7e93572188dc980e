"""What the tests of rmsnorm.torch share. Most compare a layer of ours with one of theirs."""

import copy
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rmsnorm import _native
from rmsnorm.torch import RMSNorm, patch


def patched(model):
    """A patched copy of the model."""
    model = copy.deepcopy(model)
    assert patch(model, strict=True) > 0
    return model


def patched_pair(theirs):
    """Gives the model random parameters, and returns a patched copy of it and the model itself."""
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    return patched(theirs), theirs


def drop_in_pair(*arguments, **options):
    """Our RMSNorm and PyTorch's, with the same random weight."""
    ours, theirs = RMSNorm(*arguments, **options), nn.RMSNorm(*arguments, **options)
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def results_of(layer, x):
    """y, dx and the parameters' gradients, for a dy that is the same in every call."""
    x = x.detach().requires_grad_()
    y = layer(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], dy)


def assert_same(actual, expected):
    """Compares tensors, or nests of them, with no tolerance. A NaN fails."""
    assert_close(actual, expected, rtol=0, atol=0)


def unaligned(tensor):
    """A copy that has the tensor's strides, at an odd address."""
    memory = bytearray(tensor.untyped_storage().nbytes() + 1)
    flat = torch.frombuffer(memory, dtype=tensor.dtype, offset=1)
    return flat.as_strided(tensor.shape, tensor.stride()).copy_(tensor)


@contextmanager
def kernel_calls(direction="forward"):
    """Gives a list that gets the operands of each call that reaches the C library meanwhile."""
    calls, kernel = [], getattr(_native, direction)

    def recording_kernel(*arguments, **keywords):
        calls.append(keywords)
        return kernel(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_native, direction, recording_kernel)
        monkeypatch.setattr(_native, "run_prepared", lambda *_: None)  # it would go unrecorded
        yield calls


def runs_our_kernel(layer, *arguments):
    with kernel_calls() as calls:
        layer(*arguments)
    return bool(calls)
