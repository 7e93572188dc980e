"""rmsnorm.explain. A pass must mean that a material error would have been seen, and a cause must
reproduce the result."""

import numpy as np
import pytest
import torch
from engines import (
    backward_of,
    eager,
    eps_outside,
    inputs_with_an_outlier,
    llama,
    plain,
    random_inputs,
    two_casts,
)

import rmsnorm

BF16 = torch.bfloat16

# --- Right results pass ---


def test_tensors_may_require_grad():
    x, weight = (torch.tensor(each, requires_grad=True) for each in inputs_with_an_outlier())
    assert rmsnorm.explain(x, eager(x, weight, 1e-6), weight)


def in_lanes(x, lanes):
    """Sums the squares as a vector unit with this many lanes does."""
    sums = np.cumsum((x * x).reshape(len(x), -1, lanes), 1)[:, -1]
    return x / np.sqrt(np.cumsum(sums, 1)[:, -1:] / x.shape[-1] + 1e-6)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 16])
def test_drift_that_all_rows_share_is_no_fault(lanes):
    normal = np.random.default_rng(0).standard_normal((32, 4096))
    massive = np.where(np.arange(4096) == 5, 3000, normal)
    quantized = [np.round(normal * 3) * scale for scale in (0.013, 0.07, 0.1, 0.3, 0.37)]
    for each in (massive, *quantized):
        x = each.astype(np.float32)
        assert rmsnorm.explain(x, in_lanes(x, lanes)).cause == ""


def test_a_dweight_of_16_bit_terms_is_judged_over_many_rows():
    x, weight, dy = random_inputs(8192, 128)
    dweight = backward_of(llama)(x, weight, dy, 1e-6)[1]
    for factor in 1, 0, 1.03, 1.1:
        explanation = rmsnorm.explain(
            x, None, weight, dy=dy, dweight=dweight * factor, early_rounding=BF16
        )
        assert bool(explanation) == (factor == 1) and not explanation.inconclusive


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
    gate = torch.randn_like(x)
    inputs = [each.requires_grad_() for each in (x, weight, gate)]
    y = (llama(x, weight, 1e-6) * torch.nn.functional.silu(gate.float())).half()
    results = dict(zip(("dx", "dweight", "dgate"), torch.autograd.grad(y, inputs, dy), strict=True))
    explanation = rmsnorm.explain(x, y, weight, gate=gate, dy=dy, early_rounding="f16", **results)
    assert not any(explanation.wrong.values()) and (
        explanation or (dy_size < 1 and explanation.inconclusive)
    )


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("early_rounding", [False, True])
def test_a_dx_whose_terms_are_rounded_apart_passes(dtype, early_rounding):
    x, weight, dy = random_inputs(64, 512, dtype)
    options = {"dy": dy, "early_rounding": dtype if early_rounding else None}
    dx = backward_of(two_casts)(x, weight, dy, 1e-6)[0]
    explanation = rmsnorm.explain(x, None, weight, dx=dx, **options)
    assert explanation and explanation.wrong == {"dx": 0}
    assert early_rounding or "terms are rounded" in explanation.evidence
    dx[5, 7] += 1
    assert rmsnorm.explain(x, None, weight, dx=dx, **options).cause.endswith("[5, 7] is wrong")


@pytest.mark.parametrize("function", [llama, two_casts])
def test_a_dx_that_autograd_adds_to_the_residuals_gradient_passes(function):
    x, weight, dy = random_inputs(64, 512)
    dsum, leaf = torch.randn_like(x), x.clone().requires_grad_()
    (dx,) = torch.autograd.grad((function(leaf, weight, 1e-6), leaf * 1), leaf, (dy, dsum))
    rounding = BF16 if function is llama else None
    assert rmsnorm.explain(x, None, weight, dy=dy, dsum=dsum, dx=dx, early_rounding=rounding)


# --- Wrong results get their true cause, or none ---


def test_a_cause_comes_as_codes_too():
    x, weight = inputs_with_an_outlier()
    assert rmsnorm.explain(x, plain(x, weight, 1e-6), weight).codes == ()
    assert rmsnorm.explain(x, eps_outside(x, weight, 0.01), weight, 0.01).codes == (
        "eps-outside-root",
    )
    assert rmsnorm.explain(x * 0, x * 0).codes == ("cannot-judge",)


def test_its_options_are_the_keywords_that_reproduce_the_result():
    x, weight = (torch.tensor(each).bfloat16() for each in inputs_with_an_outlier())
    options = {"eps": 0.01, "weight_offset": 1.0, "early_rounding": "bfloat16", "groups": 8}
    explanation = rmsnorm.explain(x, rmsnorm.rms_norm(x, weight, **options), weight)
    assert not explanation and explanation.options == options and "groups=8" in str(explanation)
    assert rmsnorm.explain(x, rmsnorm.rms_norm(x), weight).options == {"weight": None}


def test_an_eps_that_the_rows_leave_open_is_not_stated_as_a_fact():
    x, weight = (each[..., :1024] for each in inputs_with_an_outlier())
    for size, cause in ((1, "eps is less than "), (1e-3, "eps is 1.1920929e-07, not")):
        explanation = rmsnorm.explain(x * size, plain(x * size, weight, 2**-23), weight)
        assert explanation.cause.startswith(cause)


def test_a_gradient_that_should_cancel_is_not_said_to_be_off_by_a_factor():
    x = np.random.default_rng(0).standard_normal((16, 1024), np.float32)
    rstd = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    y = x * rstd
    dx = rstd * (y - y * (y * y).sum(-1, keepdims=True) / 1023)
    assert rmsnorm.explain(x, dy=y, dx=dx).cause.endswith("elements are wrong")


def test_it_finds_that_pytorchs_squares_overflow_in_a_huge_row():
    x, weight = map(torch.tensor, inputs_with_an_outlier())
    assert rmsnorm.explain(x, eager(x, weight, 1e-6), weight)
    x[3] *= 1e20
    explanation = rmsnorm.explain(x, eager(x, weight, 1e-6), weight)
    assert (explanation.cause, explanation.wrong) == ("the squares overflow f32", {"y": 4096})


@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("size", [1, 0.02, 5])
def test_an_l2_norm_is_named(dtype, size):
    x = (torch.randn(64, 128) * size).to(dtype)
    y = x.double() / (x.double().square().sum(-1, keepdim=True) + 1e-6).sqrt()
    explanation = rmsnorm.explain(x, y.to(dtype))
    assert not explanation and explanation.codes == ("statistic",)
    assert rmsnorm.explain(x, y.to(dtype), **explanation.options)


def test_a_cause_must_account_for_every_element():
    x, weight, _ = random_inputs(64, 128, torch.float32)
    y = llama(x, weight, 1e-2)
    assert rmsnorm.explain(x, y, weight).cause == "eps is 0.01, not 1e-06"
    y[3, 5] = 7
    assert rmsnorm.explain(x, y, weight).cause.startswith("no known cause fits")


# --- Inputs that cannot show a fault say so ---


def test_one_row_cannot_tell_and_says_what_would():
    x, weight = inputs_with_an_outlier()
    x = x[:1]
    y = plain(x, weight, 1e-6) * np.float32(np.sqrt(4095 / 4096))
    y.flags.writeable = False
    explanation = rmsnorm.explain(x, y, weight)
    assert (
        "cannot tell" in explanation.cause
        and "n - 1" in explanation.cause
        and "rows" in explanation.advice
    )


@pytest.mark.parametrize(("stated", "actual"), [(1e-5, 1e-6), (1e-6, 1e-5)])
def test_a_dweight_that_cannot_show_eps_says_so(stated, actual):
    x, weight, dy = random_inputs(64, 256)
    dweight = backward_of(llama)(x, weight, dy, actual)[1]
    explanation = rmsnorm.explain(
        x, None, weight, stated, dy=dy, dweight=dweight, early_rounding=BF16
    )
    assert explanation and "cannot show eps" in explanation.advice


def test_rows_that_hide_only_a_smaller_eps_say_so():
    x, weight, _ = random_inputs(16, 256)
    explanation = rmsnorm.explain(x, rmsnorm.rms_norm(x, weight, 1e-6), weight, 1e-5)
    assert explanation and "cannot show eps in y: any from 0 to" in explanation.advice
    x = x * torch.logspace(-3, 0, 16, dtype=BF16)[:, None]
    assert rmsnorm.explain(x, rmsnorm.rms_norm(x, weight), weight).advice == ""


def test_a_weight_of_ones_cannot_show_whether_it_is_applied():
    x = torch.randn(8, 64)
    explanation = rmsnorm.explain(x, rmsnorm.rms_norm(x), torch.ones(64))
    assert explanation and "cannot show whether it is applied" in explanation.advice


def test_a_gradient_that_cancels_cannot_be_judged():
    x = torch.randn(16, 1024)
    y = rmsnorm.rms_norm(x, eps=1e-9)
    for dx in torch.zeros_like(x), rmsnorm.rms_norm_backward(x, None, y, 1e-9)[0]:
        explanation = rmsnorm.explain(x, eps=1e-9, dy=y, dx=dx)
        assert not explanation and explanation.inconclusive and "random dy" in explanation.advice
        assert "\ncannot judge: dx is off by" in str(explanation) and "FAILED" not in str(
            explanation
        )
    report = rmsnorm.check("cpu", "reference", x, eps=1e-9, dy=y)
    assert not report and report.inconclusive and "random dy" in report.doubt


def test_a_result_that_underflows_cannot_be_judged():
    x, weight, dy = random_inputs(16, 256, torch.float16)
    dy = dy * 1e-7
    dx = rmsnorm.rms_norm_backward(x, weight, dy)[0]
    assert rmsnorm.explain(x, None, weight, dy=dy, dx=dx).inconclusive


# --- Bad arguments ---


def test_a_row_past_the_widest_is_refused():
    x = np.broadcast_to(np.float32(1), (1, 50_000_000))
    with pytest.raises(ValueError, match="widest that can be judged has 1048576"):
        rmsnorm.explain(x, x)
    with pytest.raises(ValueError, match="widest that can be judged has 1048576"):
        rmsnorm.check("cpu", "reference", x)


def test_bad_arguments_are_refused():
    x, weight = inputs_with_an_outlier()
    with pytest.raises(ValueError, match="no result"):
        rmsnorm.explain(x)
    with pytest.raises(ValueError, match="without dy"):
        rmsnorm.explain(x, dx=x)
    with pytest.raises(TypeError, match="'wieght'"):
        rmsnorm.explain(x, x, wieght=weight)
