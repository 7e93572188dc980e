import os
from pathlib import Path

import pytest

import rmsnorm

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("RMSNORM_BACKEND", raising=False)
    monkeypatch.delenv("RMSNORM_PLUGIN_PATH", raising=False)


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder of `example` and `pretend`, built from the installed package's own SDK."""
    from support import run

    folder = tmp_path_factory.mktemp("plugins")
    example = Path(rmsnorm.get_prefix(), "share/rmsnorm/example/example.c")
    cc = os.environ.get("CC", "cc"), "-O1", "-fPIC", "-I", rmsnorm.get_include()
    run(*cc, "-shared", example, "-lm", "-o", "rmsnorm-example.so", cwd=folder)
    run(*cc, "-c", "-Drms_plugin_entry=example_entry", example, cwd=folder)
    pretend = Path(__file__).with_name("pretend.c")
    run(*cc, "-shared", pretend, "example.o", "-lm", "-o", "rmsnorm-pretend.so", cwd=folder)
    return folder
