"""The sides that run in C, loop included. Each is a shared library of bench/native."""

import math
import os
import weakref
from collections.abc import Callable
from ctypes import CDLL, Structure, byref, c_bool, c_double, c_int, c_int32, c_int64, c_void_p
from pathlib import Path
from types import ModuleType

import torch
from cases import Case
from problem import EPS, Problem
from timing import Side

# The values of rms_dtype.
DTYPE_CODES = {
    torch.float16: 2 | 16 << 8,
    torch.float32: 2 | 32 << 8,
    torch.float64: 2 | 64 << 8,
    torch.bfloat16: 4 | 16 << 8,
}
ARRAYS = ("x", "weight", "residual", "sum", "dy", "dsum", "dweight", "out", "scale")


class Array(Structure):
    """`array` of native/side.h."""

    _fields_ = (("data", c_void_p), ("dtype", c_int), ("strides", c_int64 * 2))


class NativeProblem(Structure):
    """`problem` of native/side.h."""

    _fields_ = (
        ("rows", c_int64),
        ("width", c_int64),
        ("eps", c_double),
        ("weight_offset", c_double),
        ("early_rounding", c_int),
        ("threads", c_int32),
        ("backward", c_bool),
        *((name, Array) for name in ARRAYS),
    )


def describe(problem: Problem) -> NativeProblem:
    task = NativeProblem(
        rows=problem.rows,
        width=problem.width,
        eps=EPS,
        weight_offset=problem.kind.weight_offset,
        early_rounding=DTYPE_CODES[problem.x.dtype] if problem.kind.early_rounding else 0,
        threads=torch.get_num_threads(),
        backward=problem.backward,
    )
    for name in ARRAYS:
        if (tensor := getattr(problem, name)) is not None:
            array = Array(tensor.data_ptr(), DTYPE_CODES[tensor.dtype], tensor.stride())
            setattr(task, name, array)
    return task


def prepare(name: str, problem: Problem, variant: str = "") -> Callable[[int], None] | None:
    """Returns the `repeat` of the library with this name, or None if it lacks the case."""
    library = CDLL(f"{os.environ['RMSNORM_BENCH_SIDES']}/{name}.so")
    library.side_prepare.restype = c_void_p
    library.side_repeat.restype = c_bool
    handle = c_void_p(library.side_prepare(byref(describe(problem)), variant.encode()))
    if not handle:
        return None

    def repeat(times: int) -> None:
        if not library.side_repeat(handle, c_int64(times)):
            raise RuntimeError(f"{name} failed")

    weakref.finalize(repeat, library.side_release, handle)
    return repeat


def ours_from_c(package: ModuleType, problem: Problem) -> Side:
    """Runs the core library inside that Python package, so that both languages time one build."""
    core = Path(package.get_prefix(), "lib", f"lib{package.__name__}.so")
    repeat = prepare("library", problem, str(core))
    assert repeat
    return problem.side(repeat)


def copies(problem: Problem) -> dict[str, Side]:
    """Plain copies that move as many bytes as the call does, and so fit in the same cache."""
    bytes_per_row = 2 * 16 * 4  # a row of 16 floats is read, and then written
    arrays = Problem(Case("f32", f"{math.ceil(problem.bytes_moved / bytes_per_row)}x16"))

    def copy(variant: str) -> Side:
        repeat = prepare("copy", arrays, variant)
        assert repeat

        def is_right() -> bool:
            arrays.out.fill_(torch.nan)
            repeat(1)
            return torch.equal(arrays.out, arrays.x)

        return Side(repeat, is_right)

    return {"memcpy": copy("memcpy"), "streaming copy": copy("streaming")}


def native_peers(problem: Problem) -> dict[str, Side]:
    """oneDNN and ggml. Neither has a residual or early rounding, and both want packed rows."""
    kind = problem.kind
    if kind.residual or kind.early_rounding or kind.transposed or kind.weight == "f64":
        return {}
    repeats = {name: prepare(name.lower(), problem) for name in ("oneDNN", "ggml")}
    return {name: problem.side(repeat) for name, repeat in repeats.items() if repeat}
