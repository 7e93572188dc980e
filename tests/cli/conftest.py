"""Fixtures for the command's tests."""

import random
import tempfile

import pytest

pytest.register_assert_rewrite("cli_helpers")

from cli_helpers import ROWS, WIDTH, faulty
from command import run_json
from tensor_files import encode, write_npy


@pytest.fixture(autouse=True)
def scratch_folder(monkeypatch):
    """Each test runs in an empty folder. pytest's tmp_path would keep its large files around."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        yield
        monkeypatch.undo()


@pytest.fixture
def inputs(scratch_folder):
    """Writes x.npy, r.npy, z.npy, dy.npy and w.npy, and returns their random f32 values by name."""
    values = {}
    for name in "x", "r", "z", "dy":
        draw = random.Random(name)
        # Only small rows of x show which eps was used.
        scales = [1, 0.03, 0.003] if name == "x" else [1]
        row_scales = [scales[row % len(scales)] for row in range(ROWS)]
        values[name] = [draw.gauss(0, scale) for scale in row_scales for _ in range(WIDTH)]
        write_npy(f"{name}.npy", (ROWS, WIDTH), encode("F32", values[name]))
    draw = random.Random("w")
    values["w"] = [draw.gauss(0, 1) for _ in range(WIDTH)]
    write_npy("w.npy", (WIDTH,), encode("F32", values["w"]))
    return values


@pytest.fixture(scope="session")
def plain_case():
    """The number of a conformance case that every faulty plugin runs: forward, f32, width 17."""
    return run_json("conform", faulty("crash"), status=1)["accident"]["case_number"]
