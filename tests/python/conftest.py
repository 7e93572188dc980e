"""Fixtures for all tests of the Python package, which must be installed or on PYTHONPATH.

pytest puts this folder on sys.path, so the tests beneath it can import `support`.
"""

import pytest
import torch

pytest.register_assert_rewrite("support")  # this must come before it is imported


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("RMSNORM_BACKEND", raising=False)
    monkeypatch.delenv("RMSNORM_PLUGIN_PATH", raising=False)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder with two backends: `example`, and `pretend`, which calls host memory CUDA's."""
    from support import build_example_plugin, build_mock_plugin

    folder = tmp_path_factory.mktemp("plugins")
    build_example_plugin(folder / "rmsnorm-example.so")
    build_mock_plugin(folder / "rmsnorm-pretend.so", "mock_plugin.c", "-DPRETEND")
    return folder
