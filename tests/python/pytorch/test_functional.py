"""`rms_norm`, against torch.nn.functional.rms_norm."""

import inspect

import numpy
import pytest
import torch
from pairs import (
    assert_same,
)
from support import run_python
from torch.nn import functional
from torch.testing import assert_close

from rmsnorm.torch import rms_norm


def test_the_signature_begins_with_pytorchs():
    def names_and_defaults(function):
        parameters = inspect.signature(function).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    assert names_and_defaults(rms_norm)[:4] == names_and_defaults(functional.rms_norm)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_default_eps_is_pytorchs(dtype):
    x = torch.full((1, 4), 1e-8 if dtype == torch.float64 else 3e-4, dtype=dtype)
    assert_close(rms_norm(x, [4]), torch.rms_norm(x, [4]))
    assert rms_norm(x, [4]).max() < 0.9  # x is so small that eps shows


@pytest.mark.parametrize(
    ("shape", "weight"), [([], None), ([3], None), ([1, 2, 4], None), ([2, 4], torch.ones(8))]
)
def test_a_shape_that_pytorch_refuses_raises_its_kind_of_error(shape, weight):
    with pytest.raises(RuntimeError, match="normalized_shape is"):
        rms_norm(torch.ones(2, 4), shape, weight)


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"group": 2}, TypeError, "there is no option 'group'; the options are groups, gate_order"),
        ({"groups": 2.0}, TypeError, "groups is 2.0, but must be an integer"),
        ({"groups": 3}, ValueError, "a width of 4 cannot be cut into 3 equal groups"),
        ({"gate": torch.ones(4)}, RuntimeError, r"gate has shape \[4\], but x has shape \[2, 4\]"),
    ],
)
def test_a_bad_option_is_named(options, error, words):
    with pytest.raises(error, match=words):
        rms_norm(torch.ones(2, 4), [4], **options)


def test_the_options_of_a_gate_do_nothing_without_one():
    x = torch.randn(2, 4)
    assert_same(rms_norm(x, [4], gate_order="before", gate_activation="sigmoid"), rms_norm(x, [4]))


def test_a_complex_input_goes_to_pytorch_unless_it_has_groups():
    x = torch.randn(2, 4, dtype=torch.complex64)
    assert_same(rms_norm(x, [4], groups=1), functional.rms_norm(x, [4]))
    with pytest.raises(TypeError, match="must be dense and floating-point"):
        rms_norm(x, [4], groups=2)


def test_an_eps_without_a_hash():
    x = torch.randn(2, 4)
    assert_same(rms_norm(x, [4], eps=numpy.array(0.5)), rms_norm(x, [4], eps=0.5))


def test_pytorchs_own_samples_give_pytorchs_results():
    """This has a process of its own, since importing PyTorch's tests changes its settings."""
    code = """
        import torch
        from torch.testing._internal.common_methods_invocations import op_db
        from rmsnorm.torch import rms_norm

        info = next(each for each in op_db if each.name == "nn.functional.rms_norm")
        count = 0
        for dtype in info.supported_dtypes("cpu"):
            for sample in info.sample_inputs("cpu", dtype, requires_grad=True):
                results = []
                for function in rms_norm, info.op:
                    y = function(sample.input, *sample.args, **sample.kwargs)
                    leaves = [sample.input, *sample.args[1:]]
                    results.append((y, torch.autograd.grad(y, leaves, torch.ones_like(y))))
                assert results[1][0].isfinite().all()
                torch.testing.assert_close(*results)
                count += 1
        assert count >= 30, count
    """
    run_python(code)
