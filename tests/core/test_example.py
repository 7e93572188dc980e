"""examples/normalize.c, which the README shows."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_example_prints_its_two_rows():
    printed = subprocess.check_output([os.environ["EXAMPLE"]], text=True)
    assert printed == "0.365148 0.730297 1.09545 1.46059\n1 1 -1 1\n"


def test_the_readme_shows_the_example_that_is_tested():
    example = (ROOT / "examples/normalize.c").read_text("utf-8")
    assert example in (ROOT / "README.md").read_text("utf-8")
