"""Runs a C library through its side of the benchmark, which is compiled here.

The library and its headers must be in the conda environment that $CONDA_PREFIX names.
"""

import os
import subprocess
import sys
from ctypes import CDLL, byref, c_bool, c_int64, c_void_p
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from subject import EPS, Arrays, Unsupported, dtype_name

ROOT = Path(__file__).parents[3]
PREFIX = Path(os.environ["CONDA_PREFIX"])
sys.path.append(str(ROOT / "bench"))

from sides.native import DTYPE_CODES, Array, NativeProblem

from .pytorch import TORCH_DTYPES


def conda_version(package: str) -> str:
    (record,) = PREFIX.glob(f"conda-meta/{package}-[0-9]*.json")
    return record.name.split("-")[-2]


def load_side(name: str, *libraries: str) -> CDLL:
    with TemporaryDirectory() as folder:
        side = f"{folder}/{name}.so"
        command = ["cc", "-shared", "-fPIC", f"{ROOT}/bench/native/{name}.c", "-o", side]
        command += [f"-I{ROOT}/include", f"-I{PREFIX}/include"]
        command += [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"]
        subprocess.run(command + [f"-l{library}" for library in libraries], check=True)
        return CDLL(side)


def call_side(side: CDLL, arrays: Arrays) -> None:
    rows, width = arrays["x"].shape
    task = NativeProblem(rows=rows, width=width, eps=EPS, threads=1, backward="dy" in arrays)
    for name, array in arrays.items():
        dtype = DTYPE_CODES[TORCH_DTYPES[dtype_name(array)]]
        setattr(task, name, Array(array.ctypes.data, dtype, (width, 1)))
    side.side_prepare.restype, side.side_repeat.restype = c_void_p, c_bool
    handle = c_void_p(side.side_prepare(byref(task), b""))
    if not handle:
        raise Unsupported
    succeeded = side.side_repeat(handle, c_int64(1))
    side.side_release(handle)
    if not succeeded:
        raise RuntimeError("the library reported an error")


def run_side(side: CDLL, inputs: Arrays) -> Arrays:
    """Both libraries take the weight, and give dweight, in f32."""
    x, scale = inputs["x"], inputs["weight"].astype("f4")
    y, dx, dweight = np.empty_like(x), np.empty_like(x), np.empty_like(scale)
    call_side(side, {"x": x, "scale": scale, "out": y})
    call_side(side, {"x": x, "scale": scale, "dy": inputs["dy"], "out": dx, "dweight": dweight})
    return {"y": y, "dx": dx, "dweight": dweight}
