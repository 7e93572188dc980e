"""rmsnorm.check where a side is a Python function."""

import numpy as np
import pytest
from engines import eps_outside, in_order, inputs_with_an_outlier, plain

import rmsnorm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about hard cases


def test_a_small_fault_fails_where_larger_rounding_errors_pass():
    x, weight = inputs_with_an_outlier()
    right, wrong = (rmsnorm.check(each, "reference", x, weight) for each in (in_order, eps_outside))
    assert right.outputs["y"].between.max_ulp > wrong.outputs["y"].between.max_ulp
    assert right and right.causes == ("", "")
    assert not wrong and wrong.causes == ("eps is added outside the root", "")


def test_without_x_it_merges_the_differences_of_the_built_in_cases():
    report = rmsnorm.check("cpu", plain)
    y = report.outputs["y"]
    assert report and report.cases > 100 and 0 < y.between.max_ulp < 16
    assert sum(y.between.histogram) == y.between.count and y.out_of_bounds == (0, 0)
    assert "width" in y.between.worst_case


def test_it_counts_the_cases_that_a_function_refuses():
    def even_widths(x, weight, eps):
        if x.shape[-1] % 2:
            raise NotImplementedError
        return plain(x, weight, eps)

    def refuses(x, weight, eps):
        raise NotImplementedError

    some, none = rmsnorm.check(even_widths, "cpu"), rmsnorm.check(refuses, "cpu")
    assert some and some.cases > 0 and some.unsupported > 0
    assert not none and none.unsupported == some.cases + some.unsupported


def test_it_cannot_judge_on_zeros():
    x, weight = np.zeros((4, 8), "f4"), np.ones(8, "f4")
    report = rmsnorm.check(plain, "cpu", x, weight)
    assert not report and report.inconclusive and report.causes == ("", "")
    assert "only zeros" in report.doubt


def test_a_result_in_a_narrower_dtype_fails_unless_that_was_asked_for():
    def half(x, weight, eps):
        return plain(x, weight, eps).astype(np.float16)

    x, weight = inputs_with_an_outlier()
    report = rmsnorm.check(half, "cpu", x, weight)
    assert not report and report.causes == ("y is float16, not float32", "")
    assert rmsnorm.check(half, "cpu", x, weight, dtype="f16")


def test_it_refuses_what_applies_only_to_backends():
    x, _ = inputs_with_an_outlier()
    with pytest.raises(TypeError, match="takes no dy"):
        rmsnorm.check(plain, "cpu", x, dy=x)
    with pytest.raises(TypeError, match="`like` picks the dtype"):
        rmsnorm.check(plain, "cpu", dtype="f16")


def test_an_option_may_be_one_of_numpys_dtype_classes():
    x, weight = inputs_with_an_outlier()

    def rounds_early(x, weight, eps):
        return rmsnorm.rms_norm(x, weight, eps, early_rounding="f16")

    assert rmsnorm.check(rounds_early, "cpu", x, weight, early_rounding=np.float16)
