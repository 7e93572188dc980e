import os
from pathlib import Path

import pytest
import torch

import rmsnorm

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("RMSNORM_BACKEND", raising=False)
    monkeypatch.delenv("RMSNORM_PLUGIN_PATH", raising=False)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder of `example` and `pretend`, built from the installed package's own SDK."""
    from support import run

    folder = tmp_path_factory.mktemp("plugins")
    example = Path(rmsnorm.get_prefix(), "share/rmsnorm/example/example.c")
    cc = os.environ.get("CC", "cc"), "-O1", "-fPIC", "-I", rmsnorm.get_include()
    run(*cc, "-shared", example, "-lm", "-o", "rmsnorm-example.so", cwd=folder)
    root = Path(__file__).parents[2]
    mock = *root.glob("tests/support/mock*.c"), root / "backends/reference/reference.c"
    names = "-I", root, "-DPRETEND", "-Drms_plugin_entry=reference_entry"
    run(*cc, "-shared", *names, *mock, "-lm", "-o", "rmsnorm-pretend.so", cwd=folder)
    return folder
