"""Inputs of many pieces give the results of one call.

Each large input repeats a small block of rows, so each of its rows must get the bits that it gets in
the block alone.
"""

import math
import random
from pathlib import Path

import pytest
from cli_helpers import MOCK, write_f32
from command import refusal, run, run_json
from tensor_files import decode, encode, read_safetensors_bytes, write_npy

# The large tensors have more than the 2^20 elements that the file library converts at once.
BLOCKS, BLOCK_ROWS, WIDTH = 650, 7, 250
LARGE_SHAPE = (BLOCKS, BLOCK_ROWS, WIDTH)


@pytest.fixture(autouse=True)
def blocks(scratch_folder):
    """Writes w, and NAME.small and NAME.large for x, r and dy. Returns each block's values."""
    draw = random.Random(1)
    values = {}
    for name in "x", "r", "dy":
        values[name] = [draw.gauss(0, 1) for _ in range(BLOCK_ROWS * WIDTH)]
        block = encode("F32", values[name])
        write_npy(f"{name}.small", (BLOCK_ROWS, WIDTH), block)
        write_npy(f"{name}.large", LARGE_SHAPE, block * BLOCKS)
    write_f32("w", [draw.gauss(0, 1) for _ in range(WIDTH)])
    return values


def output_bytes(size, line, *words):
    """Runs a line in which @ stands for the size, "small" or "large"."""
    run(line.replace("@", size), *words, "-o", "out.safetensors")
    return read_safetensors_bytes("out.safetensors")


def assert_same_bytes(actual, expected):
    is_same = actual == expected  # pytest would take minutes to describe how megabytes differ
    assert is_same


@pytest.mark.parametrize(
    ("line", "backend", "names"),
    [
        ("forward x.@ --weight w --residual r.@ --output-dtype bf16", "cpu", ["y", "residual"]),
        ("forward x.@ --weight w --input-dtype f16", MOCK, ["y"]),
        ("backward x.@ --grad dy.@ --residual r.@", "cpu", ["dx"]),
        ("backward x.@ --weight w --grad dy.@ --input-dtype f64", "cpu", ["dx"]),
        ("backward x.@ --weight w --grad dy.@ --dweight-dtype f64", "cpu", ["dx"]),
        ("backward x.@ --weight w --grad dy.@ --residual r.@ --grad-residual x.@", "cpu", ["dx"]),
    ],
)
def test_rows_keep_their_bits(line, backend, names):
    small = output_bytes("small", line, "--backend", backend)
    large = output_bytes("large", line, "--backend", backend)
    for name in names:
        assert any(small[name])
        assert_same_bytes(large[name], small[name] * BLOCKS)


def test_dweight_has_the_bits_of_one_call():
    """The reference adds up all rows in f64, and rounds once. A sum of pieces would round more."""
    line = "backward x.@ --weight w --grad dy.@ --residual r.@ --backend reference"
    in_f32 = output_bytes("large", line)["dweight"]
    in_f64 = output_bytes("large", f"{line} --weight-dtype f64 --sum-dtype f32")["dweight"]
    assert in_f32 == encode("F32", decode("F64", in_f64))

    of_one_block = decode("F64", output_bytes("small", f"{line} --output-dtype f64")["dweight"])
    per_block = [total / BLOCKS for total in decode("F64", in_f64)]
    assert per_block == pytest.approx(of_one_block, abs=1e-5, rel=0)


def test_fortran_order_and_big_endian(blocks):
    by_columns = [blocks["x"][row * WIDTH + i] for i in range(WIDTH) for row in range(BLOCK_ROWS)]
    data = b"".join(encode("F32", [value])[::-1] * BLOCKS for value in by_columns)
    write_npy("fortran.large", LARGE_SHAPE, data, ">f4", fortran_order=True)
    run("diff fortran.large x.large")
    flags = "--weight w --grad dy.@ --residual r.@"
    from_fortran = output_bytes("large", f"backward fortran.@ {flags}")
    assert_same_bytes(from_fortran, output_bytes("large", f"backward x.@ {flags}"))


def test_diff_finds_an_element_of_the_last_piece():
    Path("changed").write_bytes(Path("x.large").read_bytes()[:-4] + encode("F32", [math.nan]))
    difference = run_json("diff x.large changed", status=1)["tensors"][0]["difference"]
    assert difference["unequal"] == 1
    assert difference["count"] == math.prod(LARGE_SHAPE)
    assert difference["worst"]["index"] == [size - 1 for size in LARGE_SHAPE]


@pytest.mark.parametrize(
    "line",
    [
        "forward x.large --weight x.small --channel-axis 0",
        "forward x.large --residual r.small",
        "backward x.large --grad dy.small",
    ],
)
def test_errors_give_the_whole_shape(line):
    assert "[650, 7, 250]" in refusal(f"{line} -o y.npy")
