"""Each way to install, in a new virtual environment outside the checkout.

RMSNORM_DIST names a folder that scripts/wheel has just filled. Without it, these tests run that.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import nanobind
import numpy as np
import pytest
from support import CHECKOUT, assert_close, exact_forward, noise, run
from walkthrough import follow

pytestmark = pytest.mark.packaging

TOOLS = CHECKOUT / "build-wheel/tools"  # the toolchain that scripts/wheel installs

# Uses a new install, and prints its prefix.
USE_ALONE = """
import importlib.metadata, importlib.util, sys, numpy, rmsnorm
assert rmsnorm.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
assert importlib.metadata.version("rmsnorm") == rmsnorm.__version__
assert all(backend.path.startswith(sys.prefix) for backend in rmsnorm.backends())
assert (rmsnorm.rms_norm(numpy.full((64, 1024), 4.0, "f4"), eps=0) == 1).all()
assert rmsnorm.check("cpu", "reference", numpy.ones((2, 8), "f2"))
print(rmsnorm.get_prefix())
"""

# Uses a new install with this environment's PyTorch. Our first call loads OpenMP before PyTorch
# does; test_processes.py has the other order.
USE_WITH_TORCH = f"""
import sys, numpy, rmsnorm
rmsnorm.rms_norm(numpy.ones((256, 1024), "f4"), numpy.ones(1024, "f4"))
sys.path.append({sysconfig.get_path("platlib")!r})
import torch, rmsnorm.torch
x, model = torch.randn(256, 4096), torch.nn.Sequential(torch.nn.RMSNorm(4096))
expected = model(x)
torch.testing.assert_close(rmsnorm.torch.RMSNorm(4096)(x), expected)
assert rmsnorm.torch.patch(model) == 1
torch.testing.assert_close(model(x), expected)
runtimes = {{line.split()[-1] for line in open("/proc/self/maps") if "/libgomp" in line}}
assert len(runtimes) == 1, runtimes
"""


class Distribution(NamedTuple):
    sdist: Path
    wheel: Path


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = os.environ.get("RMSNORM_DIST")
    if not folder:
        folder = tmp_path_factory.mktemp("dist")
        run(CHECKOUT / "scripts/wheel", sysconfig.get_python_version(), folder, timeout=1800)
    (sdist,), (wheel,) = Path(folder).glob("*.tar.gz"), Path(folder).glob("*.whl")
    return Distribution(sdist, wheel)


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch, tmp_path):
    """Each build is in a new temporary folder. With relative paths, ccache sees past that."""
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build-python")
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
    monkeypatch.setenv("nanobind_ROOT", nanobind.cmake_dir())  # pip's copy has a random path
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")
    monkeypatch.setenv("CFLAGS", "-DUNSPECIALIZED")
    monkeypatch.chdir(tmp_path)


def pip_install(requirement, **variables):
    pip = sys.executable, "-m", "pip", "--python", "venv/bin/python"
    run(*pip, "install", "--no-compile", requirement, env=os.environ | variables, timeout=1800)


def install(requirement, **variables):
    """Installs into a new environment, `venv`, and uses it. Returns the package's prefix."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip_install(requirement, **variables)
    return Path(run("venv/bin/python", "-I", "-c", USE_ALONE).stdout.strip())


def run_command(*arguments, **variables):
    """Runs the installed command with no PATH, and so with no compiler."""
    return run("venv/bin/rmsnorm", *arguments, env=variables).stdout


def use_the_command_and_torch():
    assert "within bounds" in run_command("demo")
    assert Path("venv/share/man/man1/rmsnorm.1").read_text() == run_command("help", "--man")
    assert Path("venv/share/bash-completion/completions/rmsnorm").exists()
    x, weight = noise(3, 4), noise(4)
    np.save("x.npy", x)
    np.save("w.npy", weight)
    run_command("forward", "x.npy", "--weight", "w.npy", "-o", "y.npy")
    assert_close(np.load("y.npy"), exact_forward(x, weight))
    model = "--model", CHECKOUT / "tests/compat/0.1.0/folder", "--layer", "model.norm"
    run_command("forward", "x.npy", *model, "-o", "model.npy")
    assert np.load("model.npy").shape == x.shape
    assert "forward" in run_command("bench", "--shape=1x64", "--dtype=f32", "--forward")
    run("venv/bin/python", "-I", "-c", USE_WITH_TORCH)


def follow_the_readme(prefix):
    """Its example of `patch` gets PyTorch from this environment, which is searched last."""
    (prefix.parent / "torch.pth").write_text(sysconfig.get_path("platlib"))
    follow(CHECKOUT / "README.md", "readme", programs="venv/bin")
    (prefix.parent / "torch.pth").unlink()


def install_and_find_the_example_plugin(prefix):
    shutil.copytree(prefix / "share/rmsnorm/example", "example")
    pip_install("./example", CMAKE_PREFIX_PATH=str(prefix))
    assert "fingerprint" in run_command("conform", "example")
    run("venv/bin/python", "-I", "-c", "import rmsnorm; assert rmsnorm.check('cpu', 'example')")


def test_the_sdist_holds_no_binary_and_the_wheel_is_self_contained(dist):
    with tarfile.open(dist.sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".o", ".so"))]
    with zipfile.ZipFile(dist.wheel) as archive:
        names = {name.removeprefix("rmsnorm/") for name in archive.namelist()}
        archive.extractall()
    assert {"py.typed", "_native.pyi", "include/rmsnorm/plugin.h", "share/licenses/GCC"} <= names
    assert {name for name in names if ".so." in name and "jansson" not in name} == {
        "lib/libgomp.so.1"
    }
    linkage = run("readelf", "-d", *Path().glob("**/*.so"), "rmsnorm/bin/rmsnorm").stdout
    assert "$ORIGIN" in linkage and str(TOOLS) not in linkage
    verdict = " ".join(run(TOOLS / "bin/auditwheel", "show", dist.wheel).stdout.split())
    assert 'consistent with the following platform tag: "manylinux_2_17_' in verdict


@pytest.mark.download
def test_the_wheel_installs_and_runs_on_its_oldest_glibc(dist):
    prefix = install(dist.wheel)
    use_the_command_and_torch()
    follow_the_readme(prefix)
    install_and_find_the_example_plugin(prefix)

    # Run the command and Python on glibc 2.17 itself, with none of this system's libraries.
    (loader,) = TOOLS.glob("*/sysroot/lib64/ld-linux*")
    command, python = prefix / "bin/rmsnorm", shutil.copy(TOOLS / "bin/python", "./python")
    run(TOOLS / "bin/patchelf", "--set-interpreter", loader, command, python)
    assert "within bounds" in run(command, "demo", env={"LD_LIBRARY_PATH": loader.parent}).stdout
    code = f"""
import rmsnorm
assert rmsnorm.check("cpu", "reference")
files = {{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}}
assert "{prefix}/lib/libgomp.so.1" in files
assert all(file.startswith(("{prefix}", "{TOOLS}")) for file in files), files
"""
    paths = {"PYTHONHOME": TOOLS, "PYTHONPATH": prefix.parent}
    run(python, "-c", code, env=paths | {"LD_LIBRARY_PATH": f"{loader.parent}:{TOOLS}/lib"})


@pytest.mark.download
def test_it_installs_from_a_git_url():
    prefix = install(f"git+{CHECKOUT.as_uri()}")
    use_the_command_and_torch()
    follow_the_readme(prefix)
    install_and_find_the_example_plugin(prefix)


def test_the_sdist_installs_without_jansson_and_says_why_it_has_no_command(dist):
    install(dist.sdist, PKG_CONFIG="false")
    done = subprocess.run("venv/bin/rmsnorm", capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "libjansson-dev" in done.stderr
