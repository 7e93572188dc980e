"""examples/normalize.c. The squares of its second row overflow f32."""

import os
import subprocess


def test_the_example_prints_its_two_rows():
    printed = subprocess.check_output([os.environ["EXAMPLE"]], text=True)
    assert printed == "0.365148 0.730297 1.09545 1.46059\n1 1 -1 1\n"
