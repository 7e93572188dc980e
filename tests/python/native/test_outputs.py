"""The layout of the outputs that a call allocates."""

import itertools

import numpy as np
import pytest
import torch
from dlpack_arrays import Bare
from ml_dtypes import bfloat16
from support import assert_same_bits, noise

from rmsnorm import add_rms_norm, rms_norm, rms_norm_backward

# How to make an array of each library from one of NumPy's, and how to get back. Neither copies.
LIBRARIES = {
    "numpy": (np.asarray, np.asarray),
    "torch": (torch.from_numpy, torch.Tensor.numpy),
    "dlpack": (Bare, np.from_dlpack),
}
SHAPE = 2, 6, 3, 5


def laid_out(values, order):
    """Returns a copy whose axes lie in memory in this order, the outermost first."""
    return values.transpose(order).copy().transpose(np.argsort(order))


def all_outputs(x, other, weight, **options):
    """Returns y, the sum, dx, dweight and dgate."""
    return (
        *add_rms_norm(x, other, weight, **options),
        *rms_norm_backward(x, weight, other, gate=other, **options),
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_with_a_channel_axis_outputs_have_the_layout_of_x(library):
    wrap, unwrap = LIBRARIES[library]
    packed, other, weight = noise(*SHAPE), noise(*SHAPE, seed=1), noise(2, 6, 1, 1)
    expected = all_outputs(packed, other, weight, channel_axis=1)
    for order in itertools.permutations(range(4)):
        x = laid_out(packed, order)
        outputs = all_outputs(wrap(x), wrap(other), wrap(weight), channel_axis=1)
        for output, values in zip(map(unwrap, outputs), expected, strict=True):
            assert_same_bits(output, values)
            assert output.strides == (x if output.shape == SHAPE else weight).strides


@pytest.mark.parametrize("library", LIBRARIES)
def test_without_one_outputs_are_contiguous(library):
    wrap, unwrap = LIBRARIES[library]
    x = wrap(laid_out(noise(*SHAPE), (0, 2, 3, 1)))
    for output in all_outputs(x, x, wrap(noise(5))):
        assert unwrap(output).flags.c_contiguous


@pytest.mark.parametrize(
    ("shape", "memory_format"),
    [
        ((1, 6, 3, 5), torch.contiguous_format),
        ((1, 6, 3, 5), torch.channels_last),
        ((2, 6, 1, 1), torch.channels_last),
        ((1, 6, 1, 3, 5), torch.contiguous_format),
        ((1, 6, 1, 3, 5), torch.channels_last_3d),
    ],
)
def test_axes_of_size_1_keep_their_strides(shape, memory_format):
    """PyTorch's next operator chooses its own layout by those strides too."""
    x = torch.empty(shape, memory_format=memory_format).normal_()
    y = rms_norm(x, channel_axis=1, dtype=torch.bfloat16)
    assert (y.dtype, y.stride()) == (torch.bfloat16, x.stride())


def test_gaps_reversals_and_broadcasts_in_x_do_not_reach_the_output():
    channels_last = laid_out(noise(*SHAPE, dtype=bfloat16), (0, 2, 3, 1))
    for x, order in [
        (channels_last[:, ::-2, :, 1:], (0, 2, 3, 1)),
        (np.broadcast_to(channels_last[0], SHAPE), (0, 2, 3, 1)),
        (np.broadcast_to(noise(6, 1, 5), SHAPE), (0, 1, 2, 3)),
    ]:
        y = rms_norm(x, channel_axis=1)
        assert y.flags.owndata and y.transpose(order).flags.c_contiguous
        assert_same_bits(y, rms_norm(x.copy(), channel_axis=1))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_empty_image_has_gradients_of_zeros(library):
    wrap, unwrap = LIBRARIES[library]
    x, weight = wrap(np.empty((2, 6, 0, 5), np.float32)), wrap(noise(2, 6, 1, 1))
    dx, *reduced = rms_norm_backward(x, weight, x, bias=weight, channel_axis=1)
    assert dx.shape == x.shape and len(reduced) == 2
    for gradient in reduced:
        assert_same_bits(unwrap(gradient), np.zeros((2, 6, 1, 1), np.float32))
