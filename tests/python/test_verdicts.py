"""A pass means that a material error would have been seen, and a cause reproduces the result."""

import numpy as np
import pytest
import torch

import rmsnorm

BF16 = torch.bfloat16


def plain(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def llama(x, weight, eps):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


def two_casts(x, weight, eps):
    """Widens x once for the statistic and once for the product, as flax.linen.RMSNorm does."""
    r = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    return (x.float() * (r * weight.float())).to(x.dtype)


def backward_of(function):
    def backward(x, weight, dy, eps):
        inputs = x.detach().requires_grad_(), weight.detach().requires_grad_()
        return torch.autograd.grad(function(*inputs, eps), inputs, dy)

    return backward


def random_inputs(rows, width, dtype=BF16):
    x, dy = torch.randn(2, rows, width).to(dtype)
    return x, (1 + torch.randn(width) / 5).to(dtype), dy


def test_a_dweight_of_16_bit_terms_is_judged_over_many_rows():
    x, weight, dy = random_inputs(8192, 128)
    dweight = backward_of(llama)(x, weight, dy, 1e-6)[1]
    for factor in 1, 0, 1.03, 1.1:
        found = rmsnorm.explain(
            x, None, weight, dy=dy, dweight=dweight * factor, early_rounding=BF16
        )
        assert bool(found) == (factor == 1) and not found.inconclusive


def test_a_dweight_in_the_weights_dtype_may_be_stored_wider():
    x, weight, dy = random_inputs(64, 128)
    dweight = backward_of(two_casts)(x, weight, dy, 1e-6)[1].float()
    assert rmsnorm.explain(x, None, weight, dy=dy, dweight=dweight)
    assert not rmsnorm.explain(x, None, weight.float(), dy=dy, dweight=dweight)


def test_rows_that_repeat_round_alike_and_still_pass():
    x, weight, _ = random_inputs(4, 512, torch.float16)
    x, dy = x.repeat(1024, 1), torch.ones(4096, 512, dtype=torch.float16)
    dweight = backward_of(llama)(x, weight, dy, 1e-6)[1]
    assert rmsnorm.explain(x, None, weight, dy=dy, dweight=dweight, early_rounding="f16")


@pytest.mark.parametrize("dy_size", [1, 1e-4])
def test_autograds_steps_may_underflow_f16_behind_a_gate(dy_size):
    x, weight, dy = random_inputs(4096, 32, torch.float16)
    x[:, 3] *= 1000
    dy = dy * dy_size
    inputs = [each.requires_grad_() for each in (x, weight, torch.randn_like(x))]
    y = (llama(x, weight, 1e-6) * torch.nn.functional.silu(inputs[2].float())).half()
    results = dict(zip(("dx", "dweight", "dgate"), torch.autograd.grad(y, inputs, dy), strict=True))
    found = rmsnorm.explain(x, y, weight, gate=inputs[2], dy=dy, early_rounding="f16", **results)
    assert not any(found.wrong.values()) and (found or (dy_size < 1 and found.inconclusive))


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("size", [1, 0.02, 5])
def test_an_l2_norm_gets_no_cause(dtype, size):
    x = (torch.randn(64, 128) * size).to(dtype)
    y = x.double() / (x.double().square().sum(-1, keepdim=True) + 1e-6).sqrt()
    found = rmsnorm.explain(x, y.to(dtype))
    assert found.cause.startswith("no known cause fits") and "0.088" in found.cause
    assert not found and found.options is None


def test_a_cause_must_account_for_every_element():
    x, weight, _ = random_inputs(64, 128, torch.float32)
    y = llama(x, weight, 1e-2)
    assert rmsnorm.explain(x, y, weight).cause == "eps is 0.01, not 1e-06"
    y[3, 5] = 7
    assert rmsnorm.explain(x, y, weight).cause.startswith("no known cause fits")


@pytest.mark.parametrize(("stated", "actual"), [(1e-5, 1e-6), (1e-6, 1e-5)])
def test_a_dweight_that_cannot_show_eps_says_so(stated, actual):
    x, weight, dy = random_inputs(64, 256)
    dweight = backward_of(llama)(x, weight, dy, actual)[1]
    found = rmsnorm.explain(x, None, weight, stated, dy=dy, dweight=dweight, early_rounding=BF16)
    assert found and "cannot show eps" in found.advice


def test_rows_that_hide_only_a_smaller_eps_say_so():
    x, weight, _ = random_inputs(16, 256)
    found = rmsnorm.explain(x, rmsnorm.rms_norm(x, weight, 1e-6), weight, 1e-5)
    assert found and "cannot show eps in y: any from 0 to" in found.advice
    x = x * torch.logspace(-3, 0, 16, dtype=BF16)[:, None]
    assert rmsnorm.explain(x, rmsnorm.rms_norm(x, weight), weight).advice == ""


def test_a_weight_of_ones_cannot_show_whether_it_is_applied():
    x = torch.randn(8, 64)
    found = rmsnorm.explain(x, rmsnorm.rms_norm(x), torch.ones(64))
    assert found and "cannot show whether it is applied" in found.advice


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("early_rounding", [False, True])
def test_a_dx_whose_terms_are_rounded_apart_passes(dtype, early_rounding):
    x, weight, dy = random_inputs(64, 512, dtype)
    options = {"dy": dy, "early_rounding": dtype if early_rounding else None}
    dx = backward_of(two_casts)(x, weight, dy, 1e-6)[0]
    found = rmsnorm.explain(x, None, weight, dx=dx, **options)
    assert found and found.wrong == {"dx": 0}
    assert early_rounding or "terms are rounded" in found.evidence
    dx[5, 7] += 1
    assert rmsnorm.explain(x, None, weight, dx=dx, **options).cause.endswith("[5, 7] is wrong")


@pytest.mark.parametrize("function", [llama, two_casts])
def test_a_dx_that_autograd_adds_to_the_residuals_gradient_passes(function):
    x, weight, dy = random_inputs(64, 512)
    dsum, leaf = torch.randn_like(x), x.clone().requires_grad_()
    (dx,) = torch.autograd.grad((function(leaf, weight, 1e-6), leaf * 1), leaf, (dy, dsum))
    rounding = BF16 if function is llama else None
    assert rmsnorm.explain(x, None, weight, dy=dy, dsum=dsum, dx=dx, early_rounding=rounding)


def test_a_gradient_that_cancels_cannot_be_judged():
    x = torch.randn(16, 1024)
    y = rmsnorm.rms_norm(x, eps=1e-9)
    for dx in torch.zeros_like(x), rmsnorm.rms_norm_backward(x, None, y, 1e-9)[0]:
        found = rmsnorm.explain(x, eps=1e-9, dy=y, dx=dx)
        assert not found and found.inconclusive and "random dy" in found.advice
        assert "\ncannot judge: dx is off by" in str(found) and "FAILED" not in str(found)
    report = rmsnorm.check("cpu", "reference", x, eps=1e-9, dy=y)
    assert not report and report.inconclusive and "random dy" in report.doubt


def test_a_result_that_underflows_cannot_be_judged():
    x, weight, dy = random_inputs(16, 256, torch.float16)
    dy = dy * 1e-7
    dx = rmsnorm.rms_norm_backward(x, weight, dy)[0]
    assert rmsnorm.explain(x, None, weight, dy=dy, dx=dx).inconclusive


def test_check_cannot_judge_a_function_on_zeros():
    x, weight = np.zeros((4, 8), "f4"), np.ones(8, "f4")
    report = rmsnorm.check(plain, "cpu", x, weight)
    assert not report and report.inconclusive and report.causes == ("", "")
    assert "only zeros" in report.doubt


def test_a_row_past_the_widest_is_refused():
    x = np.broadcast_to(np.float32(1), (1, 50_000_000))
    with pytest.raises(ValueError, match="widest that can be judged has 1048576"):
        rmsnorm.explain(x, x)
    with pytest.raises(ValueError, match="widest that can be judged has 1048576"):
        rmsnorm.check("cpu", "reference", x)


def over_axis_1(x, weight, eps):
    return x / np.sqrt((x * x).mean(min(1, x.ndim - 1), keepdims=True) + eps) * weight


def as_if_packed(array):
    strides = np.empty(array.shape, array.dtype).strides
    return np.lib.stride_tricks.as_strided(array, strides=strides)


def ignores_strides(x, weight, eps):
    return plain(as_if_packed(x), weight, eps)


def ignores_the_weights_stride(x, weight, eps):
    return plain(x, as_if_packed(weight), eps)


def flattens(x, weight, eps):
    return plain(x.reshape(-1, x.shape[-1]), weight, eps)


def zeroes_its_inputs(x, weight, eps):
    y = plain(x, weight, eps)
    x[...] = weight[...] = 0
    return y


def in_place(x, weight, eps):
    x[...] = plain(x, weight, eps)
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (over_axis_1, "only with x of rank 3, "),
        (ignores_strides, "only with gaps between rows, "),
        (ignores_the_weights_stride, "only with an inner stride in weight, "),
        (flattens, "y has shape (12, 40), not (3, 4, 40)"),
        (zeroes_its_inputs, "it changes its input x"),
        (in_place, "in_place=True"),
    ],
)
def test_conform_covers_ranks_strides_and_inputs(function, words):
    report = rmsnorm.conform(function, full_range=False)
    assert not report and any(words in each.cause for each in report.findings)


def test_conform_cannot_judge_a_function_that_takes_only_tiny_rows():
    def signs(x, weight, eps):
        if x.shape[-1] > 1:
            raise NotImplementedError
        return plain(x, weight, eps)

    report = rmsnorm.conform(signs, full_range=False)
    assert report.passed > 0 and not report and "32 or more" in report.doubt


def test_a_function_that_takes_no_weight_gets_strides_too():
    def without_weight(function):
        def refusing(x, weight, eps):
            if (weight != 1).any():
                raise NotImplementedError
            return function(x, weight, eps)

        return rmsnorm.conform(refusing, full_range=False)

    assert without_weight(plain)
    assert "gaps between rows" in repr(without_weight(ignores_strides))


@pytest.mark.filterwarnings("error")
def test_conform_gives_no_warning_of_its_own():
    assert rmsnorm.conform(lambda x, weight, eps: rmsnorm.rms_norm(x, weight, eps))


def test_in_place_excuses_only_an_input_that_holds_a_result():
    assert rmsnorm.conform(in_place, full_range=False, in_place=True)
    assert not rmsnorm.conform(zeroes_its_inputs, full_range=False, in_place=True)


def test_conform_holds_backward_to_the_same():
    def forward(x, weight, eps):
        if x.numel() > 1000:
            raise NotImplementedError  # to save time
        return two_casts(x, weight, eps)

    def changes_dy(x, weight, dy, eps):
        gradients = backward_of(forward)(x, weight, dy, eps)
        dy.mul_(weight)
        return gradients

    def refuses(x, weight, dy, eps):
        raise NotImplementedError

    options = {"like": torch.empty(0, dtype=BF16), "full_range": False}
    assert rmsnorm.conform(two_casts, backward_of(two_casts), **options)
    changed = rmsnorm.conform(forward, changes_dy, **options)
    assert [each.cause for each in changed.findings] == ["it changes its input dy"]
    untested = rmsnorm.conform(forward, refuses, **options)
    assert not untested and repr(untested).startswith("cannot judge: `backward` ran no case")


class Deviceless:
    """An array that, like MLX's, has a namespace but neither `device` nor `copy`."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __array_namespace__(self):
        return Deviceless

    @staticmethod
    def asarray(values, dtype):
        return Deviceless(values.astype(dtype))

    def __getitem__(self, index):
        return Deviceless(self.values[index])

    @property
    def T(self):
        return Deviceless(self.values.T)

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


def test_conform_takes_arrays_without_a_device():
    def function(x, weight, eps):
        return Deviceless(plain(x.values, weight.values, eps))

    assert rmsnorm.conform(function, like=Deviceless(np.empty(0, "f4")), full_range=False)
