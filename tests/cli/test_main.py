"""Finding the subcommand, and what the process does when its standard streams fail."""

import itertools
import os
import re

import pytest
from cli_helpers import f32, outputs, write_f32
from command import refusal, run
from tensor_files import read_safetensors


def test_version():
    assert re.fullmatch(r"rmsnorm \d+\.\d+\.\d+\n", run("--version").stdout)


def test_flags_come_in_any_order():
    write_f32("x", [1, 2])
    for parts in itertools.permutations(["forward", "x", "--eps 1.5", "-o y.safetensors"]):
        if parts.index("x") < parts.index("forward"):
            continue
        run(" ".join(parts), env={"POSIXLY_CORRECT": "1"})
        assert read_safetensors("y.safetensors") == {"y": f32([0.5, 1])}
        os.remove("y.safetensors")


@pytest.mark.parametrize("line", ["backends", "backends --json", "--help", "forward --help"])
def test_a_report_that_cannot_be_written_is_a_failure(line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed_pipe:
        assert refusal(line, stdout=closed_pipe) == ""
    with open("/dev/full", "w") as full_disk:
        assert "cannot write to standard output" in refusal(line, stdout=full_disk)
    assert "cannot write to standard output" in refusal(line, preexec_fn=lambda: os.close(1))


def test_closed_standard_streams_do_not_matter_to_forward():
    write_f32("x", [2])
    assert outputs("forward x --eps 0", preexec_fn=lambda: os.closerange(0, 3)) == {"y": f32([1])}
