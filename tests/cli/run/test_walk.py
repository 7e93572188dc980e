"""Pieces that are scattered over their files, and regions of a modulated backward.

Each call has several pieces. It must give the bits of the same rows in a call that is simpler.
"""

import math
import random
import resource
from pathlib import Path

import pytest
from cli_helpers import MOCK, limiting
from command import refusal, run
from tensor_files import encode, read_safetensors_bytes, write_npy

# The length is prime, so that no piece or row repeats another.
NOISE = encode("F32", [random.Random(i).gauss(0, 1) for i in range(1009)])


def write_noise(path, shape):
    """Returns the bytes, which also depend on the length of the name."""
    size, skipped = 4 * math.prod(shape), 44 * len(path)
    data = (NOISE * (size // len(NOISE) + 2))[skipped : skipped + size]
    write_npy(path, shape, data)
    return data


def output_bytes(line, *words):
    run(line, *words, "-o", "out.safetensors")
    return read_safetensors_bytes("out.safetensors")


def differing(actual, expected):
    """The names of the outputs that differ. pytest would take minutes to describe how."""
    assert all(any(data) for data in expected.values())
    return [name for name in actual | expected if actual[name] != expected[name]]


def transposed(data, batch, rows, columns):
    """Swaps the last two axes of f32 elements. It is quick if there are few rows or few columns."""
    source, result = memoryview(data).cast("I"), bytearray(len(data))
    target = memoryview(result).cast("I")
    for start in range(0, batch * rows * columns, rows * columns):
        old, new = (each[start : start + rows * columns] for each in (source, target))
        if rows < columns:
            for row in range(rows):
                new[row::rows] = old[row * columns : (row + 1) * columns]
        else:
            for column in range(columns):
                new[column * rows : (column + 1) * rows] = old[column::columns]
    return bytes(result)


@pytest.mark.parametrize(
    ("line", "backend"),
    [
        ("forward x@ --weight w@ --residual dy@", MOCK),
        ("backward x@ --weight w@ --bias b --activation silu --grad dy@ --residual dy@", "cpu"),
        ("backward fortran@ --weight w@ --grad dy@", "cpu"),
    ],
)
def test_a_channel_axis_gives_the_bits_of_channels_last(line, backend):
    batch, channels, pixels = 2, 24, 11_001
    for name in "dy", "x":
        moved = transposed(write_noise(name, (batch, channels, pixels)), batch, channels, pixels)
        write_npy(f"{name}.last", (batch, pixels, channels), moved)
    by_columns = transposed(moved, 1, batch, pixels * channels)  # of x
    write_npy("fortran", (batch, channels, pixels), by_columns, fortran_order=True)
    Path("fortran.last").symlink_to("x.last")
    write_npy("w.last", (batch, 1, channels), write_noise("w", (batch, channels, 1)))
    write_noise("b", (channels,))

    expected = output_bytes(line.replace("@", ".last"), "--axis=-1", "--backend", backend)
    for name in expected.keys() - {"dweight", "dbias"}:
        expected[name] = transposed(expected[name], batch, pixels, channels)
    actual = output_bytes(line.replace("@", ""), "--channel-axis=1", "--backend", backend)
    assert not differing(actual, expected)


@pytest.mark.parametrize("rows_of_weight", [1, 1100], ids=["per sample", "per token"])
@pytest.mark.parametrize("command", ["forward", "backward --grad dy@"])
def test_modulation_gives_the_bits_of_one_call_for_each_sample(command, rows_of_weight):
    batch, width = 2, 250
    for name, rows in {"x": 1100, "dy": 1100, "w": rows_of_weight, "bias": rows_of_weight}.items():
        data = write_noise(name, (batch, rows, width))
        half = len(data) // batch
        for sample in range(batch):
            write_npy(f"{name}.{sample}", (rows, width), data[sample * half : (sample + 1) * half])

    line = f"{command} x@ --axis -1 --weight w@ --weight-offset 1 --bias bias@ --residual dy@"
    first, second = (output_bytes(line.replace("@", f".{sample}")) for sample in range(batch))
    expected = {name: first[name] + second[name] for name in first}
    assert not differing(output_bytes(line.replace("@", "")), expected)


def test_a_weight_for_each_head_gives_the_bits_of_one_call_for_each():
    """Its sums run over the first axis, so each region is scattered over the files."""
    tokens, heads, width = 300, 2, 1024
    write_noise("x", (tokens, heads, width))
    write_noise("dy", (tokens, heads, width))
    write_noise("w", (heads, width))
    actual = output_bytes("backward x --axis -1 --weight w --grad dy")

    # With groups, each head is a call by itself too.
    write_noise("x", (tokens, heads * width))
    write_noise("dy", (tokens, heads * width))
    write_noise("w", (heads * width,))
    assert not differing(actual, output_bytes("backward x --groups 2 --weight w --grad dy"))


def test_a_temporary_file_that_cannot_be_written_keeps_the_old_output():
    write_npy("x", (3, 100_000))
    Path("y.npy").write_text("old")
    limit = limiting(resource.RLIMIT_FSIZE, 2000)
    message = refusal("forward x --channel-axis 0 -o y.npy", preexec_fn=limit)
    assert "cannot write a temporary file beside the output: File too large" in message
    assert Path("y.npy").read_text() == "old"
