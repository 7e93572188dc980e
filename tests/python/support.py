"""What the tests of the package share: inputs, the formula in float64, and running programs."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import rmsnorm

CHECKOUT = Path(__file__).parents[2]


def noise(*shape, dtype=np.float32, seed=0):
    """Standard normal values, which depend only on the shape and the seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def exact_forward(x, weight=None, eps=1e-6, rank=1):
    """Normalizes over the last `rank` dimensions."""
    x = np.asarray(x, np.float64)
    y = x / np.sqrt(np.mean(x * x, tuple(range(-rank, 0)), keepdims=True) + eps)
    return y if weight is None else y * np.asarray(weight, np.float64)


def exact_backward(x, weight, dy, eps=1e-6):
    """Returns (dx, dweight), for a norm over the last dimension."""
    x, weight, dy = (np.asarray(each, np.float64) for each in (x, weight, dy))
    rstd = 1 / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)
    x_hat, dx_hat = x * rstd, dy * weight
    dx = (dx_hat - x_hat * np.mean(dx_hat * x_hat, -1, keepdims=True)) * rstd
    dweight = (dy * x_hat).reshape(-1, x.shape[-1]).sum(0)
    return dx, dweight


def exact_image_norm(
    x,
    dy,
    weight=None,
    bias=None,
    *,
    eps=1e-6,
    axis=-1,
    channel_axis=None,
    weight_offset=0,
    statistic="rms",
    factor=1,
    activation=None,
):
    """Returns y, dx, dweight and, with a bias, dbias, for a norm over one axis."""
    axis = (axis if channel_axis is None else channel_axis) % x.ndim
    x, dy = x.astype(np.float64), dy.astype(np.float64)

    def lined_up(operand):
        shape = (-1,) + (1,) * (x.ndim - 1 - axis) if operand.ndim == 1 else operand.shape
        return operand.astype(np.float64).reshape((1,) * (x.ndim - len(shape)) + shape)

    def summed_like(operand, terms):
        axes = tuple(i for i, size in enumerate(lined_up(operand).shape) if size == 1)
        return terms.sum(axes).reshape(operand.shape)

    divisor = x.shape[axis] if statistic == "rms" else 1
    squares = (x * x).sum(axis, keepdims=True) / divisor
    clamps = statistic == "l2-clamped"
    rstd = 1 / (np.maximum(np.sqrt(squares), eps) if clamps else np.sqrt(squares + eps))
    scale = factor * (1 if weight is None else lined_up(weight) + weight_offset)
    y = z = x * rstd * scale + (0 if bias is None else lined_up(bias))
    dz = dy
    if activation:
        sigmoid = 1 / (1 + np.exp(-z))
        y, dz = z * sigmoid, dy * sigmoid * (1 + z * (1 - sigmoid))

    through_rstd = x * rstd**3 * (dz * scale * x).sum(axis, keepdims=True) / divisor
    dx = dz * scale * rstd - np.where(clamps & (squares < eps**2), 0, through_rstd)
    dweight = None if weight is None else summed_like(weight, dz * factor * x * rstd)
    return (y, dx, dweight) if bias is None else (y, dx, dweight, summed_like(bias, dz))


def assert_close(actual, expected, rtol=1e-6, atol=0.0):
    """Fails on a NaN, and on an empty array."""
    actual = np.asarray(actual, np.float64)
    assert actual.size and actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False)


def assert_same_bits(actual, expected):
    assert actual.size and (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def run(*command, timeout=600, **options):
    """Runs a program that must succeed, and returns its CompletedProcess."""
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def run_python(code, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), **options)


def _compile_plugin(path, *arguments, **options):
    """Uses the headers of the installed package, as a user's plugin would."""
    compiler = os.environ.get("CC", "cc")
    flags = "-O1", "-shared", "-fPIC", "-I", rmsnorm.get_include()
    run(compiler, *flags, *arguments, "-lm", "-o", path, **options)
    return path


def build_example_plugin(path, edits=None):
    """Builds the package's example backend, after replacing each key of `edits` in its source."""
    source = Path(rmsnorm.get_prefix(), "share/rmsnorm/example/example.c").read_text()
    for old, new in (edits or {}).items():
        assert old in source
        source = source.replace(old, new)
    return _compile_plugin(path, "-xc", "-", input=source)


def build_mock_plugin(path, source, *flags):
    """Builds a plugin of tests/support. Those compute with the `reference` backend's code."""
    sources = f"tests/support/{source}", "tests/support/mock.c", "backends/reference/reference.c"
    renamed_entry = "-Drms_plugin_entry=reference_entry"
    return _compile_plugin(path, "-I.", renamed_entry, *flags, *sources, cwd=CHECKOUT)
