"""Which backend a call gets."""

import numpy as np
import pytest
from support import assert_close, exact_forward, noise

import rmsnorm

# The `example` backend lacks float64, so its refusal shows that it was the one chosen.
F64 = noise(2, 8, dtype=np.float64)


def test_a_backend_may_be_given_by_its_path(plugins):
    x, path = noise(3, 50), plugins / "rmsnorm-example.so"
    assert_close(rmsnorm.rms_norm(x, backend=path), exact_forward(x))
    with pytest.raises(NotImplementedError, match="example does not support f64"):
        rmsnorm.rms_norm(F64, backend=str(path))


def test_every_call_follows_the_environment(plugins, monkeypatch):
    rmsnorm.rms_norm(F64)
    monkeypatch.setenv("RMSNORM_BACKEND", "Example")
    with pytest.raises(ValueError, match="RMSNORM_BACKEND=Example: unknown backend"):
        rmsnorm.rms_norm(F64)
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(plugins))
    with pytest.raises(NotImplementedError, match="example does not support"):
        rmsnorm.rms_norm(F64)
    assert_close(rmsnorm.rms_norm(F64, backend="auto"), exact_forward(F64))
    monkeypatch.delenv("RMSNORM_PLUGIN_PATH")
    with pytest.raises(ValueError, match="unknown backend"):
        rmsnorm.rms_norm(F64)
