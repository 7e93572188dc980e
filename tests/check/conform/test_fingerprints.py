"""cpu and reference conform, with the fingerprints that they have on every machine.

Each test takes its backend from $PLUGIN, so CTest runs them one at a time.
"""

import os
import re
from pathlib import Path

from command import UNSUPPORTED_CASES, run_json

MANUAL = Path(__file__).parents[3] / "docs/reference/checking.md"

# The oracle agrees with itself whatever it computes, so only these would show a change in it.
REFERENCE_FINGERPRINTS = {
    "f32": "e35937b64681f42f",
    "f16": "403ea48f35e4211b",
    "bf16": "472008f0dab61333",
    "mixed-dtypes": "80422ef0e2c4080c",
    "early-rounding": "f2abe40b132d75e6",
    "weight-offset": "72c21b9a7c1bdaf6",
    "residual": "36b8e3006fab9b01",
    "groups": "002153a6a8b6532c",
    "bias": "218b80a14d2134f7",
    "l2": "b6388d026b3f1e82",
    "factor": "a1c51bbacebe61e7",
    "channels-first": "d46ae4e52e8cdec1",
    "modulation": "436709e439685be7",
    "exact-sum": "8bf11dcc50260d3c",
}


def conforming_report():
    report = run_json("conform", os.environ["PLUGIN"], status=0)
    assert report["conforms"]
    assert report["failed"] == 0
    return report


def test_cpu_runs_every_case_and_has_the_published_fingerprints():
    manual = MANUAL.read_text()
    of_features = dict(re.findall(r"^  ([a-z0-9-]+) +([0-9a-f]{16})$", manual, re.MULTILINE))
    (total,) = re.findall(r"^fingerprint ([0-9a-f]{16})$", manual, re.MULTILINE)
    (case_count,) = re.findall(r"^conforms: (\d+) passed", manual, re.MULTILINE)

    report = conforming_report()
    assert report["unsupported"] == UNSUPPORTED_CASES
    assert report["passed"] + UNSUPPORTED_CASES == int(case_count)
    assert report["fingerprints"] == of_features
    assert report["fingerprint"] == total


def test_reference_keeps_its_bits():
    fingerprints = conforming_report()["fingerprints"]
    # The gate and the activation are not pinned, since they use the C library's exponential.
    assert {name: fingerprints[name] for name in REFERENCE_FINGERPRINTS} == REFERENCE_FINGERPRINTS
