import pytest
from cli_helpers import MOCK
from command import refusal, run_json


def test_it_holds_each_backend_to_its_bounds_and_runs_one_that_is_named_by_its_path():
    results = run_json("demo", env={"RMSNORM_BACKEND": MOCK})
    by_device = {result["device"]: result for result in results}
    for device in "cpu", "reference", "mock:0":
        assert by_device[device]["within_bounds"]
    assert 0 < by_device["cpu"]["y_ulp"] <= 6
    assert results[-1]["device"] == "mock:0"


def test_the_selected_backend_runs_once():
    results = [result for result in run_json("demo") if result["device"] == "cpu"]
    assert [result["within_bounds"] for result in results] == [True]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("RMSNORM_BACKEND", "cpuu", 'did you mean "cpu"?'),
        ("RMSNORM_BACKEND", "cpu:1", "cpu has no device 1"),
        ("RMSNORM_BACKEND", "./absent.so", "cannot load"),
        ("RMSNORM_CPU_ISA", "avx3", "RMSNORM_CPU_ISA is"),
    ],
)
def test_it_refuses_to_run_if_the_selected_backend_cannot_be_opened(variable, value, message):
    assert message in refusal("demo", env={variable: value})
