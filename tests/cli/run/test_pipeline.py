"""The output appears whole or not at all, and the memory that it takes is bounded."""

import json
import math
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from cli_helpers import MOCK, limiting, skip_under_sanitizers, write_f32
from command import COMMAND, ENVIRONMENT, refusal
from tensor_files import encode, write_npy, write_safetensors_bytes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forward -o y.npy", "X is missing"),
        ("forward x", "-o OUT is missing"),
        ("forward x x -o y.npy", "one argument too many"),
        ("forward x -o y.npy --backend gpu", "reference"),
        ("forward x -o y.txt", "must end in .safetensors or .npy"),
        ("forward x -o absent/y.npy", "cannot write in its folder"),
        ("forward x -o y.npy --output-dtype bf16", ".npy cannot hold bf16"),
        ("forward x -o y.npy --residual x", "holds one tensor, and there are 2"),
        ("backward x -o y.npy --grad x --weight x", "holds one tensor, and there are 2"),
    ],
)
def test_refusals(line, message):
    write_f32("x", [1, 2])
    assert message in refusal(line)


def test_a_write_that_fails_halfway_keeps_the_old_file():
    write_f32("x", [1] * 1000)
    Path("y.npy").write_text("old")
    message = refusal("forward x -o y.npy", preexec_fn=limiting(resource.RLIMIT_FSIZE, 2000))
    assert "File too large" in message
    assert Path("y.npy").read_text() == "old"


SHAPE = (4, 2048, 1024)  # 32 MiB in f32
SHAPE_FOR_JUDGES = (4, 4096, 1024)  # `diff` and `check` need more memory of their own

# A child's peak memory starts from its parent's, so a fresh and small process is the parent.
MEASURE_PEAK = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(status, usage.ru_maxrss * 1024)
"""


def tensors_held(shape, line, *words):
    """The command's peak memory, in units of one large tensor."""
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", MEASURE_PEAK, COMMAND, *line.split(), *words],
        env=ENVIRONMENT | {"OMP_NUM_THREADS": "2"},
    )
    status, peak_bytes = map(int, output.splitlines()[-1].split())
    assert status == 0
    return peak_bytes / (4 * math.prod(shape))


# All else that the command needs, its libraries included, must be less than one more tensor.
OVERHEAD = 0.9


def write_zeros(shape):
    """Tensors of zeros in each format. They take no disk space."""
    count = math.prod(shape)
    write_npy("x", shape)
    write_npy("swapped", shape, descr=">f4")
    write_npy("fortran", shape, fortran_order=True)
    write_npy("one_row", (count,))
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, 4 * count]}
    write_safetensors_bytes("named", json.dumps({"x": entry}).encode())
    os.truncate("named", os.path.getsize("named") + 4 * count)
    write_f32("w", [1] * shape[-1])
    write_npy("per_sample", (shape[0], 1, shape[-1]))


@skip_under_sanitizers
@pytest.mark.parametrize(
    ("held", "backend", "line"),
    [
        (
            0,
            "cpu",
            "forward named --weight w --residual swapped --output-dtype bf16 --sum-dtype f64",
        ),
        (0, MOCK, "forward x --input-dtype f16"),
        (0, "cpu", "forward x --channel-axis 0 --weight named --bias x --output-dtype f16"),
        (1, "cpu", "forward fortran"),
        (1, "cpu", "forward one_row"),
        (0, "cpu", "backward x --grad named --residual x --grad-residual x"),
        (2, "cpu", "backward fortran --weight w --grad named --residual x --grad-residual x"),
        (0, "cpu", "backward x --axis -1 --weight x --grad x --output-dtype f16"),
        (0.5, "cpu", "backward x --axis -1 --weight per_sample --grad x --output-dtype f16"),
        (4, "cpu", "backward x --weight w --grad x --input-dtype f64"),
        (2, MOCK, "backward x --weight w --grad swapped --output-dtype f16"),
    ],
)
def test_the_memory_of_forward_and_backward(held, backend, line):
    write_zeros(SHAPE)
    assert tensors_held(SHAPE, f"{line} -o out.safetensors --backend", backend) < held + OVERHEAD


@skip_under_sanitizers
def test_the_memory_of_diff():
    write_zeros(SHAPE_FOR_JUDGES)
    assert tensors_held(SHAPE_FOR_JUDGES, "diff swapped named") < OVERHEAD
    assert tensors_held(SHAPE_FOR_JUDGES, "diff fortran x") < 1 + OVERHEAD


@skip_under_sanitizers
def test_the_memory_of_check():
    """`check` cannot judge an x of zeros, so this one has values."""
    *outer, width = SHAPE_FOR_JUDGES
    row = encode("F32", [math.sin(i) for i in range(width)])
    write_npy("x", SHAPE_FOR_JUDGES, row * math.prod(outer))
    write_f32("w", [1] * width)
    assert tensors_held(SHAPE_FOR_JUDGES, "check --weight w cpu", MOCK, "x") < 2 + OVERHEAD
