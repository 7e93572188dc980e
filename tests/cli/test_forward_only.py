"""A backend with no backward, in every command that takes a backend."""

import pytest
from cli_helpers import X_HAT, assert_near, faulty, outputs, write_f32
from command import refusal, run, run_json

PLUGIN = faulty("forward_only")
SELECTED = {"RMSNORM_BACKEND": PLUGIN}


def test_forward_runs():
    write_f32("x", [1, 2])
    assert_near(outputs("forward x", env=SELECTED)["y"], "F32", X_HAT)


@pytest.mark.parametrize(
    "words",
    [
        ["backward", "x", "--grad", "x", "-o", "dx.npy"],
        ["bench", "--backward", "--shape", "2x8"],
        ["check", "cpu", PLUGIN, "x", "--grad", "x"],
    ],
)
def test_a_request_for_backward_is_refused(words):
    write_f32("x", [1, 2])
    assert "does not support backward: it is a forward-only" in refusal(*words, env=SELECTED)


def test_it_conforms_as_such():
    text = run("conform --quick", PLUGIN).stdout
    assert "it is forward-only, and got no backward case\n" in text
    assert "\nconforms: " in text


def test_check_compares_forward(inputs):
    text = run("check cpu", PLUGIN).stdout
    assert "backward did not run" in text and " dx " not in text
    assert text.endswith("passed: both are within bounds in forward, with different bits\n")
    report = run_json("check --weight w.npy cpu", PLUGIN, "x.npy")
    assert report["passed"] and report["forward_only"]
    assert list(report["sections"][0]["outputs"]) == ["y"]


def test_bench_times_forward():
    report = run_json("bench --shape 2x8 --dtype f32", env=SELECTED)
    assert [(each["direction"], each["seconds"] > 0) for each in report["results"]] == [
        ("forward", True)
    ]


def test_it_is_listed_as_such():
    listed = run_json("backends", env={"RMSNORM_PLUGIN_PATH": PLUGIN})["backends"]
    devices = {each["name"]: each["devices"][0] for each in listed if each["devices"]}
    assert devices["forward_only"]["forward_only"] and not devices["cpu"]["forward_only"]


def test_the_demo_runs_forward():
    result = run_json("demo", env=SELECTED)[-1]
    assert result["forward_only"] and result["within_bounds"] and result["forward_seconds"] > 0
    assert "dx_error" not in result
