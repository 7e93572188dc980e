"""The build finds a CUDA toolkit whose nvcc is off the PATH, as NVIDIA's installers leave it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[3]
USUAL_TOOLKIT = Path("/usr/local/cuda")


@pytest.fixture(autouse=True)
def hide_nvcc(monkeypatch):
    folders = os.environ["PATH"].split(":")
    monkeypatch.setenv("PATH", ":".join(f for f in folders if not Path(f, "nvcc").exists()))
    for variable in "CUDACXX", "CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH":
        monkeypatch.delenv(variable, raising=False)


def cmake(*arguments):
    return subprocess.check_output([os.environ["CMAKE"], *arguments], text=True)


def chosen_nvcc(build):
    """Configures a new build, which must include the backend."""
    cmake("-S", SOURCE, "-B", build, "-DRMSNORM_TOOLS=OFF")
    assert "rmsnorm-cuda" in cmake("--build", build, "--target", "help")
    cache = (build / "CMakeCache.txt").read_text()
    return Path(re.search("CMAKE_CUDA_COMPILER:.*=(.*)", cache)[1])


def test_through_cuda_home(tmp_path, monkeypatch):
    toolkit = tmp_path / "toolkit"
    toolkit.symlink_to(Path(os.environ["NVCC_FOLDER"]).parent)
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    assert chosen_nvcc(tmp_path / "build") == toolkit / "bin/nvcc"


@pytest.mark.skipif(not (USUAL_TOOLKIT / "bin/nvcc").exists(), reason="no toolkit is there")
def test_in_the_usual_place(tmp_path):
    assert chosen_nvcc(tmp_path / "build") == USUAL_TOOLKIT / "bin/nvcc"
