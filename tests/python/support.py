"""The formula in float64, and what several test files share."""

import subprocess
import sys
import textwrap

import numpy as np


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def exact_forward(x, weight=None, eps=1e-6, rank=1):
    x = np.asarray(x, np.float64)
    y = x / np.sqrt(np.mean(x * x, tuple(range(-rank, 0)), keepdims=True) + eps)
    return y if weight is None else y * np.asarray(weight, np.float64)


def exact_backward(x, weight, dy, eps=1e-6):
    x, weight, dy = (np.asarray(each, np.float64) for each in (x, weight, dy))
    r = 1 / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)
    g, n = dy * weight, x * r
    dx = (g - n * np.mean(g * n, -1, keepdims=True)) * r
    return dx, (dy * n).reshape(-1, x.shape[-1]).sum(0)


def assert_close(actual, expected, rtol=1e-6, atol=0.0):
    actual = np.asarray(actual, np.float64)
    assert actual.size and actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False)


def assert_same_bits(actual, expected):
    assert actual.size and (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def run(*command, timeout=600, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_python(code, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), **options)
