"""`rmsnorm conform` finds the mistakes that someone who ports this backend could make.

CMakeLists.txt plants each fault in a variant of the backend.
"""

import re

import pytest
from command import run
from pocl import LARGE_MEMORY, conform, first_device_of, variant

WRONG_STREAM = "does not keep to its stream"


def findings_of_kind(report, kind):
    """The case and the detail of each finding whose fault has these words."""
    found = [each for each in report["findings"] if kind in each["fault"]]
    return "\n".join(each["case"] + each["detail"] for each in found)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("refuses_bf16", "refuses what it declares", "declares bf16, but refused every forward"),
        ("zeros_from_f16", "wrong use of memory", "copy from f16 to bf16"),
        ("ignores_stream", WRONG_STREAM, "beside the held default stream"),
        ("copy_ignores_stream", WRONG_STREAM, "copy, on a held stream"),
        ("hasty_synchronize", WRONG_STREAM, "synchronize, on a held stream"),
        ("reuses_buffers", WRONG_STREAM, "free, on a held stream"),
        ("blocks", "waits for a stream", "forward, on a held stream"),
        ("leaks", "leak", "forward, many times"),
        ("leaks_on_free", "leak", "forward, many times"),
    ],
)
def test_a_quick_run_on_one_device_finds(name, kind, words):
    report = conform("--quick", first_device_of(name), status=1)
    assert words in findings_of_kind(report, kind), report["findings"]


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("shared_queue", "waits for a stream", "two devices"),
        ("wrong_second_device", "", "on opencl:1"),  # it may show as any kind of fault
    ],
)
def test_a_quick_run_on_both_devices_finds(name, kind, words):
    report = conform("--quick", variant(name), status=1)
    assert words in findings_of_kind(report, kind), report["findings"]


def test_a_quick_run_finds_arguments_that_threads_share():
    """A kernel that gets another call's buffers gives wrong values, or crashes."""
    report = conform("--quick", first_device_of("shared_arguments"), status=1)
    crashed_in = report["accident"]["case"] if report["accident"] else ""
    assert "many threads" in findings_of_kind(report, "not safe on threads") + crashed_in


@pytest.fixture(scope="module")
def last_case():
    refusal = run("conform cpu --case 999999", status=2).stderr
    return int(re.search(r"to (\d+)", refusal)[1])


@pytest.mark.parametrize(
    ("name", "cases_before_last", "words"),
    [
        ("wrong_floor", 0, "rows 2100, width 8200"),
        ("constant_cap", 1, "rows 4200, width 4096"),
        ("cap_of_the_row", 3, "groups 16"),
        ("short_offsets", 22, "forward, past 2^32 bytes"),
    ],
)
def test_a_large_case_finds(name, cases_before_last, words, last_case):
    """A quick run leaves these cases out. They are at the end of the suite."""
    report = conform("--case", last_case - cases_before_last, first_device_of(name), status=1)
    failure = report["accident"] or report["findings"][0]
    assert words in failure["case"]


def test_check_does_not_pass_over_a_refused_dtype():
    report = run("check cpu --details", variant("refuses_bf16"), status=1, env=LARGE_MEMORY).stdout
    assert re.search(r"== bf16: 0 cases, and (\d+) unsupported \(\1 declared, but refused", report)
    assert "FAILED: one refuses every case" in report
