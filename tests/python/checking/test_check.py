"""rmsnorm.check on two backends."""

import numpy as np
import pytest
from support import build_example_plugin, noise

import rmsnorm


def test_without_x_it_runs_built_in_cases():
    report = rmsnorm.check("cpu", "reference", dtype="bf16")
    assert report and report.cases > 2 and not report.same_bits_promised
    assert report.outputs["y"].between.max_ulp <= 2


def test_on_given_arrays_it_reports_each_output():
    x, weight = noise(9, 500), noise(500)
    report = rmsnorm.check("cpu", "reference", x, weight, 1e-5, residual=x, weight_offset=1)
    assert report.passed and list(report.outputs) == ["y", "sum", "dx", "dweight"]
    y = report.outputs["y"]
    ours, theirs = (
        rmsnorm.rms_norm(x + x, weight, 1e-5, weight_offset=1, backend=name)
        for name in ("cpu", "reference")
    )
    assert y.between.count == sum(y.between.histogram) == x.size
    assert y.between.unequal == (ours != theirs).sum() > 0
    assert y.between.worst_values[0] == ours.flat[y.between.worst_index]
    assert y.from_reference[1].max_ulp < y.from_reference[0].max_ulp <= 6
    assert y.out_of_bounds == (0, 0)
    assert rmsnorm.check("cpu", "cpu", x, dy=x).outputs["dx"].between.unequal == 0


def test_it_says_which_side_is_wrong(tmp_path):
    ignores_eps = build_example_plugin(tmp_path / "rmsnorm-example.so", {"call->eps": "0"})
    report = rmsnorm.check("cpu", ignores_eps, noise(4, 64), eps=0.1)
    assert not report and report.outputs["y"].out_of_bounds == (0, 4 * 64)


@pytest.mark.parametrize("rounding", ["f16", "bf16"])
def test_f64_is_rounded_early_in_one_step(rounding):
    x = np.random.default_rng(0).standard_normal((64, 4096))
    assert rmsnorm.check("cpu", "reference", x, early_rounding=rounding).passed


@pytest.mark.parametrize("keyword", ["sum_dtype", "dweight_dtype", "dgate_dtype"])
def test_an_outputs_dtype_may_be_chosen(keyword):
    x, weight = noise(4, 64), noise(64)
    output = keyword.removesuffix("_dtype")

    def error_of_output(**dtype):
        report = rmsnorm.check("cpu", "reference", x, weight, residual=x / 3, gate=x, **dtype)
        assert report
        return report.outputs[output].from_reference[0].max_absolute

    assert error_of_output(**{keyword: "bf16"}) > 1e-3 > error_of_output()


@pytest.mark.parametrize("option", [{"eps": 1e-5}, {"weight": noise(4)}, {"groups": 2}])
def test_without_x_it_refuses_what_it_would_ignore(option):
    with pytest.raises(TypeError, match="without x"):
        rmsnorm.check("cpu", "reference", **option)


@pytest.mark.parametrize("name", ["accumulate", "x_dtype", "y_dtype", "dx_dtype", "sum", "typo"])
def test_it_refuses_a_keyword_that_it_does_not_take(name):
    with pytest.raises(TypeError, match=name):
        rmsnorm.check("cpu", "reference", np.ones((2, 4), "f4"), **{name: None})
