"""What the tests of `patch` share."""

import copy
from contextlib import contextmanager
from unittest import mock

from torch import nn

from rmsnorm import _native
from rmsnorm.torch import patch


@contextmanager
def native_calls():
    """Counts the forward calls that reach the C library, in `call_count`."""
    with mock.patch.object(_native, "forward", wraps=_native.forward) as spy:
        yield spy


def runs_our_kernel(layer, *arguments):
    with native_calls() as spy:
        layer(*arguments)
    return spy.call_count > 0


def pair(theirs):
    """A patched copy of a model, and the model, with random parameters."""
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours = copy.deepcopy(theirs)
    assert patch(ours, strict=True) > 0
    return ours, theirs
