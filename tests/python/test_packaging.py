"""Each way to install, in a new virtual environment outside the checkout."""

import os
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from support import run

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[2]
USE = """
import importlib.metadata, importlib.util, sys, numpy, rmsnorm
assert rmsnorm.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
assert importlib.metadata.version("rmsnorm") == rmsnorm.__version__
assert all(backend.path.startswith(sys.prefix) for backend in rmsnorm.backends())
assert (rmsnorm.rms_norm(numpy.full((64, 1024), 4.0, "f4"), eps=0) == 1).all()
assert rmsnorm.check("cpu", "reference", numpy.ones((2, 8), "f2"))
print(rmsnorm.get_prefix())
"""


@pytest.fixture(autouse=True)
def cacheable_paths(monkeypatch):
    """Each build is in a new temporary folder. With relative paths, ccache sees past that."""
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build-python")
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())


def install_and_use(requirement, folder):
    """Returns the package's prefix."""
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(sys.executable, "-m", "pip", "--python", python, "install", requirement, timeout=1800)
    return run(python, "-I", "-c", USE, cwd=folder).stdout.strip()


def test_a_wheel_from_the_sdist(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT, timeout=1800)
    (sdist,), (wheel,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".o", ".so"))]
    with zipfile.ZipFile(wheel) as archive:
        names = {name.removeprefix("rmsnorm/") for name in archive.namelist()}
    assert {"py.typed", "_native.pyi", "include/rmsnorm/plugin.h", "lib/rmsnorm-cpu.so"} <= names
    assert not [name for name in names if ".so." in name]

    prefix = install_and_use(wheel, tmp_path)
    example, build = Path(prefix, "share/rmsnorm/example"), tmp_path / "example"
    run("cmake", "-S", example, "-B", build, env=os.environ | {"CMAKE_PREFIX_PATH": prefix})
    run("cmake", "--build", build)
    assert (build / "rmsnorm-example.so").exists()


def test_an_install_from_a_git_url(tmp_path):
    assert install_and_use(f"git+{CHECKOUT.as_uri()}", tmp_path).endswith("rmsnorm")
