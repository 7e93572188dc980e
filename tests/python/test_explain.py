"""explain, and conform and check on Python functions."""

import numpy as np
import pytest
import torch

import rmsnorm

F32 = np.float32
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def plain(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def in_order(x, weight, eps):
    return x / np.sqrt(np.cumsum(x * x, -1)[..., -1:] / x.shape[-1] + eps) * weight


def eps_outside(x, weight, eps):
    return x / (np.sqrt((x * x).mean(-1, keepdims=True)) + eps) * weight


def eager(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


def eager_backward(x, weight, dy, eps):
    inputs = x.requires_grad_(), weight.requires_grad_()
    return torch.autograd.grad(eager(x, weight, eps), inputs, dy)


@pytest.fixture
def inputs():
    random = np.random.default_rng(0)
    x = random.standard_normal((64, 4096), F32)
    x[:, 7] *= 100
    return x, 1 + random.standard_normal(4096, F32) / 10


def test_a_small_fault_fails_where_larger_rounding_errors_pass(inputs):
    x, weight = inputs
    right, wrong = (rmsnorm.check(each, "reference", x, weight) for each in (in_order, eps_outside))
    assert right.outputs["y"].between.max_ulp > wrong.outputs["y"].between.max_ulp
    assert right and right.causes == ("", "")
    assert not wrong and wrong.causes == ("eps is added outside the root", "")


def in_lanes(x, lanes):
    sums = np.cumsum((x * x).reshape(len(x), -1, lanes), 1)[:, -1]
    return x / np.sqrt(np.cumsum(sums, 1)[:, -1:] / x.shape[-1] + 1e-6)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 16])
def test_drift_that_all_rows_share_is_no_fault(lanes):
    normal = np.random.default_rng(0).standard_normal((32, 4096))
    massive = np.where(np.arange(4096) == 5, 3000, normal)
    quantized = [np.round(normal * 3) * scale for scale in (0.013, 0.07, 0.1, 0.3, 0.37)]
    for each in (massive, *quantized):
        x = each.astype(F32)
        assert rmsnorm.explain(x, in_lanes(x, lanes)).cause == ""


def test_options_are_keywords_that_give_that_result(inputs):
    x, weight = (torch.tensor(each).bfloat16() for each in inputs)
    options = {"eps": 0.01, "weight_offset": 1.0, "early_rounding": "bfloat16", "groups": 8}
    found = rmsnorm.explain(x, rmsnorm.rms_norm(x, weight, **options), weight)
    assert not found and found.options == options and "groups=8" in str(found)
    assert rmsnorm.explain(x, rmsnorm.rms_norm(x), weight).options == {"weight": None}


def test_an_eps_that_the_rows_leave_open_is_not_stated_as_a_fact(inputs):
    x, weight = inputs[0][:, :1024], inputs[1][:1024]
    for size, cause in ((1, "eps is about "), (1e-3, "eps is 1.1920929e-07, not")):
        found = rmsnorm.explain(x * size, plain(x * size, weight, 2**-23), weight)
        assert found.cause.startswith(cause)


def test_a_gradient_that_should_cancel_has_no_factor():
    x = np.random.default_rng(0).standard_normal((16, 1024), F32)
    r = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    y = x * r
    dx = r * (y - y * (y * y).sum(-1, keepdims=True) / 1023)
    assert rmsnorm.explain(x, dy=y, dx=dx).cause.endswith("elements are wrong")


def test_pytorch_gives_zeros_for_huge_rows(inputs):
    x, weight = map(torch.tensor, inputs)
    assert rmsnorm.explain(x, eager(x, weight, 1e-6), weight)
    x[3] *= 1e20
    found = rmsnorm.explain(x, eager(x, weight, 1e-6), weight)
    assert (found.cause, found.wrong) == ("the squares overflow f32", {"y": 4096})


def test_one_row_cannot_tell_and_says_what_would(inputs):
    x, weight = inputs[0][:1], inputs[1]
    y = plain(x, weight, 1e-6) * F32(np.sqrt(4095 / 4096))
    y.flags.writeable = False
    found = rmsnorm.explain(x, y, weight)
    assert "cannot tell" in found.cause and "n - 1" in found.cause and "rows" in found.advice


def test_conform_passes_right_functions():
    def gated(x, weight, eps, gate=None, gate_order="after", gate_activation="silu", groups=1):
        options = {"gate_order": gate_order, "gate_activation": gate_activation, "groups": groups}
        return rmsnorm.rms_norm(x, weight, eps, out=x, gate=gate, weight_offset=1, **options)

    few = rmsnorm.conform(in_order, full_range=False)
    many = rmsnorm.conform(gated, weight_offset=1, in_place=True)
    assert few and many and many.passed > few.passed + 50 > 150
    like = torch.empty(0, dtype=torch.bfloat16)
    assert rmsnorm.conform(eager, eager_backward, like=like, full_range=False).passed > 300


def test_conform_names_the_fault_first():
    report = rmsnorm.conform(eps_outside, full_range=False)
    assert not report and "eps is added outside the root" in repr(report)[:50]
    assert "overflow f32" in rmsnorm.conform(plain).findings[0].cause


def test_conform_needs_a_case_to_pass():
    def refuses(x, weight, eps):
        raise NotImplementedError

    report = rmsnorm.conform(refuses)
    assert not report and report.unsupported > 100 and report.failed == 0
    assert rmsnorm.conform(lambda x: x).findings[0].cause == "it raises TypeError"
    assert rmsnorm.conform(lambda x, w, eps: x[:, :-1]).failed == report.unsupported


def test_a_result_in_a_narrower_dtype_fails(inputs):
    def half(x, weight, eps):
        return plain(x, weight, eps).astype(np.float16)

    def half_dweight(x, weight, dy, eps):
        dx, dweight = eager_backward(x, weight, dy, eps)
        return dx, dweight.bfloat16()

    cause = "y is float16, not float32"
    assert rmsnorm.conform(half, full_range=False).findings[0].cause == cause
    report = rmsnorm.check(half, "cpu", *inputs)
    assert not report and report.causes == (cause, "")
    assert rmsnorm.check(half, "cpu", *inputs, dtype="f16")
    both = rmsnorm.conform(eager, half_dweight, like=torch.empty(0), full_range=False)
    assert both.findings[0].cause == "dweight is bfloat16, not float32"


def test_tensors_may_require_grad(inputs):
    x, weight = (torch.tensor(each, requires_grad=True) for each in inputs)
    assert rmsnorm.explain(x, eager(x, weight, 1e-6), weight)


def test_check_counts_the_cases_that_a_function_refuses():
    def even(x, weight, eps):
        if x.shape[-1] % 2:
            raise NotImplementedError
        return plain(x, weight, eps)

    some, none = rmsnorm.check(even, "cpu"), rmsnorm.check(lambda *_: even(np.ones(1), 1, 0), "cpu")
    assert some and some.cases > 0 and some.unsupported > 0
    assert not none and none.unsupported == some.cases + some.unsupported


def test_check_runs_built_in_cases_on_a_function():
    report = rmsnorm.check("cpu", plain)
    y = report.outputs["y"]
    assert report and report.cases > 100 and 0 < y.between.max_ulp < 16
    assert sum(y.between.histogram) == y.between.count and y.out_of_bounds == (0, 0)


def test_bad_arguments(inputs):
    x, weight = inputs
    with pytest.raises(ValueError, match="no result"):
        rmsnorm.explain(x)
    with pytest.raises(ValueError, match="without dy"):
        rmsnorm.explain(x, dx=x)
    with pytest.raises(TypeError, match="'wieght'"):
        rmsnorm.explain(x, x, wieght=weight)
    with pytest.raises(TypeError, match="like must be an array"):
        rmsnorm.conform(plain, like=np.float16)
