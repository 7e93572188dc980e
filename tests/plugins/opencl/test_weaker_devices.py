"""On a device that lacks something, the backend promises less, and keeps what it promises.

CMakeLists.txt makes such devices from PoCL's, as variants of the backend.
"""

import pytest
from command import run
from pocl import conform, first_device_of, variant
from tensor_files import encode, write_npy


def test_without_f64_it_still_conforms():
    report = conform("--quick", first_device_of("no_f64"))
    assert "no f64" in report["description"]
    assert report["passed"] > 400


@pytest.mark.parametrize(
    ("name", "is_offered"), [("prints_options", True), ("no_correct_rounding", False)]
)
def test_correct_rounding_is_asked_only_of_a_device_that_offers_it(name, is_offered):
    build_options = run("conform --case 1", first_device_of(name)).stderr
    assert "-DHAS_F64" in build_options
    assert ("-cl-fp32-correctly-rounded-divide-sqrt" in build_options) == is_offered


@pytest.mark.parametrize(
    ("name", "conform_status", "check_status"),
    [
        # This one admits to flushing. That is allowed, but it changes y so much that check can give
        # no verdict.
        ("no_subnormals", 0, 2),
        ("flushes_silently", 1, 1),
    ],
)
def test_conform_and_check_agree_about_flushing(name, conform_status, check_status, tmp_path):
    x, weight = tmp_path / "x.npy", tmp_path / "weight.npy"
    write_npy(x, (4, 64), encode("F32", [(i * 37 % 101 - 50) / 99 for i in range(4 * 64)]))
    # The first two weights are subnormal.
    write_npy(weight, (64,), encode("F32", [(i + 1) * 5e-39 for i in range(64)]))
    conform("--quick", first_device_of(name), status=conform_status)
    run("check cpu", variant(name), x, "--weight", weight, status=check_status)
