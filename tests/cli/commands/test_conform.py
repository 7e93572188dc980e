"""Verdicts and flags of `conform`. report/test_conform_report.py tests how it shows each fault."""

import re

import pytest
from cli_helpers import faulty
from command import UNSUPPORTED_CASES, refusal, run_json


def test_the_faulty_plugins_source_conforms_without_a_fault():
    report = run_json("conform", faulty("none"))
    assert report["conforms"]
    assert report["passed"] > 1000
    assert report["unsupported"] > 0
    assert report["passed"] + report["unsupported"] == report["total"]
    assert (report["findings"], report["accident"]) == ([], None)
    assert re.fullmatch("[0-9a-f]{16}", report["fingerprint"])


def test_sums_in_order_conform_on_the_largest_cases():
    assert run_json("conform", faulty("right_at_any_size"))["refused"] == 0


def test_a_feature_that_is_right_but_only_forward_does_not_conform():
    report = run_json("conform", faulty("right_gate"), status=1)
    assert report["failed"] == 0
    assert report["refused"] > 0
    (finding,) = report["findings"]
    assert "it declares gate, but refused every backward that has it; " in finding["detail"]


def test_the_fingerprint_follows_the_bits(plain_case):
    def fingerprint(fault, status):
        return run_json("conform --case", plain_case, faulty(fault), status=status)["fingerprint"]

    right = fingerprint("none", status=0)
    assert fingerprint("weight_twice", status=0) == right  # its fault is in backward
    assert fingerprint("dropped_tail", status=1) != right


def test_a_quick_run_is_a_sample_without_fingerprints():
    report = run_json("conform --quick cpu")
    assert 300 < report["passed"] + UNSUPPORTED_CASES == report["total"] < 1000
    assert (report["fingerprint"], report["fingerprints"]) == (None, {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nonesuch", "the backends are"),
        ("cpu --case 999999", "no case 999999"),
        ("cpu cpu", "one argument too many"),
        ("cpu --backend cpu", "not both"),
    ],
)
def test_refusals(arguments, message):
    assert message in refusal(f"conform {arguments}")
