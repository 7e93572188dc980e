"""rmsnorm.conform finds the functions that are right only on packed matrices."""

import numpy as np
import pytest
from engines import plain, small_only

import rmsnorm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about hard cases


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


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (over_axis_1, "only with x of rank 3, "),
        (ignores_strides, "only with gaps between rows, "),
        (ignores_the_weights_stride, "only with an inner stride in weight, "),
        (flattens, "y has shape (12, 40), not (3, 4, 40)"),
    ],
)
def test_a_finding_names_the_rank_or_layout_that_shows_it(function, words):
    report = rmsnorm.conform(small_only(function), full_range=False)
    assert not report and any(words in each.cause for each in report.findings)


def test_a_fault_in_several_ranks_is_one_finding():
    report = rmsnorm.conform(small_only(flattens), full_range=False)
    (finding,) = [each for each in report.findings if "rank" in each.cause]
    assert finding.codes == ("wrong-shape",) and finding.cases >= 4


def test_a_function_that_takes_no_weight_gets_strides_too():
    def without_weight(function):
        def refusing(x, weight, eps):
            if (weight != 1).any():
                raise NotImplementedError
            return function(x, weight, eps)

        return rmsnorm.conform(small_only(refusing), full_range=False)

    assert without_weight(plain)
    assert "gaps between rows" in repr(without_weight(ignores_strides))
