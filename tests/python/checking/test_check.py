"""rmsnorm.check on two backends."""

import re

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
    lines = str(report).splitlines()
    assert lines[1].startswith("y  ") and lines[1].endswith("ulp, WRONG in 256 of 256")
    assert lines[-1] == f"FAILED: {ignores_eps} is wrong"


def test_a_report_prints_as_a_short_table_and_a_verdict():
    report = rmsnorm.check("cpu", "reference", noise(64, 512), noise(512))
    heading, *rows, verdict = str(report).splitlines()
    assert re.split("   +", heading) == ["output", "bits", "error of cpu", "error of reference"]
    assert [row.split()[0] for row in rows] == ["y", "dx", "dweight"]
    assert verdict == "passed: both are within bounds, with different bits"
    dx = report.outputs["dx"]
    assert f" {dx.scaled_ulp[0]:.1f} ulp " in rows[1]
    assert 0.5 < dx.scaled_ulp[0] < 10 < dx.from_reference[0].max_ulp
    assert "\ncannot judge: " in str(rmsnorm.check("cpu", "cpu", 0 * noise(2, 8)))


def test_a_report_names_a_function_and_its_fault():
    def doubled(x, weight, eps):
        return 2 * rmsnorm.rms_norm(x, weight, eps)

    assert "\nFAILED: doubled is wrong: " in str(rmsnorm.check(doubled, "cpu", noise(4, 64)))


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
