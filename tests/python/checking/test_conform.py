"""rmsnorm.conform: its verdicts, and how it groups failures into findings."""

import numpy as np
import pytest
import torch
from engines import backward_of, eager, eps_outside, in_order, plain, small_only, two_casts

import rmsnorm

BF16 = torch.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about hard cases


def test_right_functions_conform():
    def gated(x, weight, eps, gate=None, gate_order="after", gate_activation="silu", groups=1):
        options = {"gate_order": gate_order, "gate_activation": gate_activation, "groups": groups}
        return rmsnorm.rms_norm(x, weight, eps, out=x, gate=gate, weight_offset=1, **options)

    few = rmsnorm.conform(in_order, full_range=False)
    many = rmsnorm.conform(gated, weight_offset=1, in_place=True)
    assert few and many and many.passed > few.passed + 50 > 150
    like = torch.empty(0, dtype=torch.bfloat16)
    assert rmsnorm.conform(eager, backward_of(eager), like=like, full_range=False).passed > 300


@pytest.mark.filterwarnings("error")
def test_it_gives_no_warning_of_its_own():
    assert rmsnorm.conform(lambda x, weight, eps: rmsnorm.rms_norm(x, weight, eps))


def test_the_report_starts_with_the_fault():
    report = rmsnorm.conform(eps_outside, full_range=False)
    start = f"FAILED in {report.findings[0].cases} cases: eps is added outside the root\n"
    assert not report and repr(report).startswith(start)
    assert "overflow f32" in rmsnorm.conform(plain).findings[0].cause


def test_causes_that_differ_only_in_their_numbers_make_one_finding():
    def eps_grows_with_width(x, weight, eps):
        if x.size > 1000:
            raise NotImplementedError  # to save time
        return plain(x, weight, 0.01 * x.shape[-1])

    report = rmsnorm.conform(eps_grows_with_width, full_range=False)
    commonest = report.findings[0]
    assert commonest.codes == ("eps",) and commonest.cases > 20
    assert [each.codes for each in report.findings].count(("eps",)) == 1


def test_a_function_that_passes_no_case_does_not_conform():
    def refuses(x, weight, eps):
        raise NotImplementedError

    report = rmsnorm.conform(refuses)
    assert not report and report.unsupported > 100 and report.failed == 0
    assert rmsnorm.conform(lambda x: x).findings[0].cause == "it raises TypeError"
    assert rmsnorm.conform(lambda x, w, eps: x[:, :-1]).failed == report.unsupported


def test_it_cannot_judge_a_function_that_takes_only_tiny_rows():
    def signs(x, weight, eps):
        if x.shape[-1] > 1:
            raise NotImplementedError
        return plain(x, weight, eps)

    report = rmsnorm.conform(signs, full_range=False)
    assert report.passed > 0 and not report and "32 or more" in report.doubt


def test_a_result_in_a_narrower_dtype_fails():
    def half(x, weight, eps):
        return plain(x, weight, eps).astype(np.float16)

    def half_dweight(x, weight, dy, eps):
        dx, dweight = backward_of(eager)(x, weight, dy, eps)
        return dx, dweight.bfloat16()

    finding = rmsnorm.conform(small_only(half), full_range=False).findings[0]
    assert (finding.cause, finding.codes) == ("y is float16, not float32", ("narrow-dtype",))
    both = rmsnorm.conform(
        small_only(eager), small_only(half_dweight), like=torch.empty(0), full_range=False
    )
    assert both.findings[0].cause == "dweight is bfloat16, not float32"


def zeroes_its_inputs(x, weight, eps):
    y = plain(x, weight, eps)
    x[...] = weight[...] = 0
    return y


def in_place(x, weight, eps):
    x[...] = plain(x, weight, eps)
    return x


@pytest.mark.parametrize(
    ("function", "words", "code"),
    [
        (zeroes_its_inputs, "it changes its input x", "changes-input"),
        (in_place, "in_place=True", "overwrites-input"),
    ],
)
def test_a_function_must_leave_its_inputs_unchanged(function, words, code):
    report = rmsnorm.conform(small_only(function), full_range=False)
    assert not report
    assert any(words in each.cause and each.codes == (code,) for each in report.findings)


def test_in_place_excuses_only_an_input_that_holds_a_result():
    assert rmsnorm.conform(small_only(in_place), full_range=False, in_place=True)
    assert not rmsnorm.conform(small_only(zeroes_its_inputs), full_range=False, in_place=True)


def test_backward_is_held_to_the_same_rules():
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


def test_it_takes_arrays_that_have_no_device():
    @small_only
    def function(x, weight, eps):
        return Deviceless(plain(x.values, weight.values, eps))

    assert rmsnorm.conform(function, like=Deviceless(np.empty(0, "f4")), full_range=False)


def test_like_must_be_an_array():
    with pytest.raises(TypeError, match="like must be an array"):
        rmsnorm.conform(plain, like=np.float16)


def test_a_misspelt_option_is_not_blamed_on_the_function():
    with pytest.raises(TypeError, match="unexpected keyword argument 'weight_ofset'"):
        rmsnorm.conform(rmsnorm.rms_norm, weight_ofset=1)
