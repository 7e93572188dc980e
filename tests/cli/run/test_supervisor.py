"""A backend that hangs. report/test_conform_report.py has those that crash."""

import json
import re

from cli_helpers import faulty
from command import run


def test_a_hang_is_reported_with_its_case_and_a_log_shows_the_progress():
    """A log gets a line every five seconds, so no shorter timeout would show one."""
    result = run("conform --json --timeout 5", faulty("hang"), status=1)
    report = json.loads(result.stdout)
    assert report["accident"]["what"] == "hung (no answer in 5 s)"
    assert "width 17" in report["accident"]["case"]
    assert report["fingerprint"] is None
    assert re.fullmatch(r"case \d+ of \d+, 0 failed\n", result.stderr)


def test_a_short_run_leaves_nothing_in_a_log(plain_case):
    assert run("conform cpu --case", plain_case).stderr == ""
