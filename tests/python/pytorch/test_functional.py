"""The functions, against torch.nn.functional.rms_norm and against a plain formula."""

import inspect

import numpy
import pytest
import torch
from pairs import (
    assert_same,
    kernel_calls,
)
from support import run_python
from torch.nn import functional
from torch.testing import assert_close
from variants import EPS, VARIANTS, WAN, Variant, results

from rmsnorm.torch import add_rms_norm, rms_norm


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
        (
            {"group": 2},
            TypeError,
            "there is no option 'group'; the options are groups, .*gate_order",
        ),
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


@pytest.mark.parametrize(
    "dtype, tolerance", [(torch.float64, 1e-12), (torch.float32, 3e-6), (torch.bfloat16, 5e-3)]
)
@pytest.mark.parametrize("name", VARIANTS)
def test_values_and_gradients_match_float64_autograd(name, dtype, tolerance):
    variant = VARIANTS[name]
    operands = variant.operands(dtype)
    with kernel_calls("backward") as calls:
        actual = results(variant.ours, operands)
    exact = results(variant.formula, {name: each.double() for name, each in operands.items()})
    assert all(each.dtype is dtype and each.any() for each in actual)
    assert_close(actual, exact, rtol=tolerance, atol=tolerance, check_dtype=False)

    # Autograd gets the very tensors that the C library wrote, so there was no further pass.
    (call,) = calls
    if name == "per token":
        assert "dbias" not in call
        call["dbias"] = call["dy"]  # which needs no pass at all
    written = [call["d" + name].data_ptr() for name in operands]
    assert written == [gradient.data_ptr() for gradient in actual[1:]]


def test_a_modulated_call_has_the_bits_of_one_call_for_each_sample():
    variant = VARIANTS["per sample"]
    operands = variant.operands() | {"x": torch.randn(2, 5, 6, dtype=torch.bfloat16)}

    def one_by_one(x, weight, bias):
        samples = zip(x, weight[:, 0], bias[:, 0], strict=True)
        return torch.stack([variant.ours(x, weight=s, bias=t) for x, s, t in samples])

    assert_same(results(variant.ours, operands), results(one_by_one, operands))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 3, 0, 2)])
def test_with_a_channel_axis_outputs_have_the_layout_of_x(order):
    variant = VARIANTS["wan"]
    operands = variant.operands()
    x = torch.empty_permuted(operands["x"].shape, order).copy_(operands["x"])
    y, dx, *_ = actual = results(variant.ours, operands | {"x": x})
    assert y.stride() == dx.stride() == x.stride()
    assert_same(actual, results(variant.ours, operands))


def test_autocast_gives_y_the_dtype_of_pytorchs_and_each_gradient_that_of_its_operand():
    variant = VARIANTS["per sample"]
    operands = variant.operands(torch.bfloat16) | {"x": torch.randn(2, 5, 6)}
    with torch.autocast("cpu", torch.bfloat16):
        actual = results(variant.ours, operands)
        assert actual[0].dtype == functional.rms_norm(operands["x"], [6]).dtype
    assert_same(actual, results(variant.ours, operands))


@pytest.mark.parametrize("x_shape", [(0, 6, 3, 4), (2, 6, 0, 4), (*[1] * 6, 6, 3, 4)])
def test_images_that_are_empty_or_have_more_dimensions_than_the_library_takes(x_shape):
    variant = Variant({"x": x_shape, "weight": 6, "bias": (6, 1, 1)}, WAN | {"channel_axis": -3})
    operands = variant.operands()
    assert_close(results(variant.ours, operands), results(variant.formula, operands))


@pytest.mark.parametrize("exact_sum", [False, True])
def test_a_sum_is_normalized_as_it_is_stored_unless_it_is_exact(exact_sum):
    def ours(x, residual, **others):
        return add_rms_norm(x, residual, [6], eps=EPS, **others, **WAN, exact_sum=exact_sum)

    variant = VARIANTS["wan"]
    others = variant.operands(torch.bfloat16)
    x, residual = others.pop("x"), variant.operands(torch.bfloat16)["x"]
    normalized = x.float() + residual if exact_sum else x + residual
    expected = variant.ours(normalized, **others).bfloat16(), x + residual
    torch.compiler.reset()
    for function in ours, torch.compile(ours, fullgraph=True, backend="eager"):
        assert_same(function(x, residual, **others), expected)

    # Backward takes the stored sum for x.
    _, dx, dresidual, *reduced = results(
        lambda **operands: ours(**operands)[0], {"x": x, "residual": residual, **others}
    )
    assert_same((dx, *reduced), results(variant.ours, {"x": x + residual, **others})[1:])
    assert_same(dresidual, dx)
