"""The contestants that run in C, loop included. native/side.h is their interface."""

import ctypes
import weakref
from pathlib import Path

import torch
from problem import EPS, Problem, Side

DTYPE_CODES = {"f32": 2 | 32 << 8, "f16": 2 | 16 << 8, "bf16": 4 | 16 << 8}
ARRAYS = ("x", "weight", "dy", "out", "dweight", "weight_f32")


class NativeProblem(ctypes.Structure):
    _fields_ = (
        ("rows", ctypes.c_int64),
        ("width", ctypes.c_int64),
        ("eps", ctypes.c_double),
        ("dtype", ctypes.c_int),
        ("threads", ctypes.c_int32),
        ("backward", ctypes.c_bool),
        *((name, ctypes.c_void_p) for name in ARRAYS),
    )


def native(build: Path, name: str, variant: str, problem: Problem) -> Side | None:
    library = ctypes.CDLL(str(build / "sides" / f"{name}.so"))
    library.side_prepare.restype = ctypes.c_void_p
    library.side_repeat.restype = ctypes.c_bool
    backward = problem.task == "backward"
    task = NativeProblem(
        problem.rows,
        problem.width,
        EPS,
        DTYPE_CODES[problem.dtype],
        torch.get_num_threads(),
        backward,
        *(getattr(problem, array).data_ptr() for array in ARRAYS),
    )
    handle = ctypes.c_void_p(library.side_prepare(ctypes.byref(task), variant.encode()))
    if not handle:
        return None

    def repeat(times: int) -> None:
        if not library.side_repeat(handle, ctypes.c_int64(times)):
            raise RuntimeError(f"{name} {variant} failed")

    outputs = (problem.out, problem.dweight) if backward else (problem.out,)
    weakref.finalize(repeat, library.side_release, handle)
    return Side(repeat, None if name == "copy" else lambda: outputs)


def native_sides(build: Path, problem: Problem) -> dict[str, Side | None]:
    if problem.task == "training":
        return {}
    if problem.task == "residual":
        variants = ("fused", "apart", "fused in place", "apart in place")
        return {variant: native(build, "residual", variant, problem) for variant in variants}
    sides = {
        "memcpy": native(build, "copy", "memcpy", problem),
        "streaming copy": native(build, "copy", "streaming", problem),
        "rmsnorm": native(build, "library", "cpu", problem),
        "oneDNN": native(build, "onednn", "", problem),
        "ggml": native(build, "ggml", "", problem),
        "OpenBLAS": native(build, "library", str(build / "lib/rmsnorm-openblas.so"), problem),
    }
    if problem.rows == 1 and problem.task == "forward":
        sides["bare kernel"] = native(build, "bare", "", problem)
    return sides
