"""Runs the command on PyTorch tensors, and compares as docs/numerics.md says."""

import json
import math
import os
import re
import subprocess

import torch
from safetensors.torch import load, save_file
from torch.overrides import TorchFunctionMode

COMMAND = os.path.abspath(os.environ.get("RMSNORM_COMMAND", "build/bin/rmsnorm"))
U = 2.0**-24


def rmsnorm(*words, status=0, **variables):
    env = os.environ | {"RMSNORM_BACKEND": "cpu"} | variables
    result = subprocess.run(
        [COMMAND, *map(str, words)],
        env=env,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout if status == 0 else result.stderr


def layers(folder):
    listed = json.loads(rmsnorm("layers", folder, "--json"))["layers"]
    return {layer["name"]: layer for layer in listed}


def compute(scratch, subcommand, tensors, *options, **variables):
    """`tensors` holds x, and others under the names of their options."""
    inputs, outputs = scratch / "in.safetensors", scratch / "out.safetensors"
    save_file({name: tensor.detach().clone() for name, tensor in tensors.items()}, inputs)
    words = [f"{inputs}:x" if name == "x" else f"--{name}={inputs}:{name}" for name in tensors]
    rmsnorm(subcommand, *words, *options, "-o", outputs, **variables)
    return load(outputs.read_bytes())


def is_rms_norm(module):
    """By its class's name, which the table does not go by."""
    is_named = re.search("RMS|Rms|T5LayerNorm", type(module).__name__)
    return bool(is_named) and module._parameters.get("weight") is not None


def eps_of(norm):
    return norm.variance_epsilon if hasattr(norm, "variance_epsilon") else norm.eps


def ulp(values, dtype):
    info = torch.finfo(dtype)
    return info.eps * values.double().abs().clamp(min=info.tiny).log2().floor().exp2()


def assert_within(actual, expected, bound):
    assert actual.shape == expected.shape and actual.numel() > 0
    error = (actual.double() - expected.double()).abs()
    assert (error <= bound).all(), f"{(error / bound).max():.3g} times the bound"


def assert_matches(actual, expected, rounded_to=None):
    """Against another f32 implementation. `rounded_to` is a 16-bit dtype that both pass through."""
    assert actual.dtype == expected.dtype
    if expected.itemsize == 2 and rounded_to is None:
        rounded_to = expected.dtype
    if rounded_to is None:
        assert_within(actual, expected, 12 * ulp(expected, torch.float32))  # 6 for each side
    else:
        assert (actual == expected).double().mean() >= 0.999
        assert_within(actual, expected, 2 * ulp(expected, rounded_to))


class InFloat64(TorchFunctionMode):
    """Lets a class that casts to f32 run in f64 throughout."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.float:
            func = torch.Tensor.double
        args = [torch.float64 if arg is torch.float32 else arg for arg in args]
        return func(*args, **(kwargs or {}))


def exact(function, x, weight, dy):
    """y, dx and dweight of function(x, weight), by autograd in f64."""
    x, weight = (tensor.detach().double().requires_grad_() for tensor in (x, weight))
    with InFloat64():
        y = function(x, weight)
    return y.detach(), *torch.autograd.grad(y, (x, weight), dy.double())


def assert_gradients(gradients, dx, dweight, x, scale, dy, eps, dsum=0.0):
    x, scale, dy = (tensor.detach().double() for tensor in (x, scale, dy))
    rows, width = x.shape
    d = 10 + math.ceil(math.log2(math.ceil(width / 256)))
    block = max(8, math.ceil(rows / min(max(2**21 // width, 256), 8192)))
    r = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    xhat, g = (x * r).abs(), (dy * scale).abs()

    terms = r * (g + xhat * (g * xhat).mean(-1, keepdim=True)) + abs(dsum)
    bound = (2.5 * d + 9) * U * terms
    if gradients["dx"].itemsize == 2:
        bound += ulp(dx.abs() + bound, gradients["dx"].dtype) / 2
    assert_within(gradients["dx"], dx, bound)

    steps = d / 2 + 4 + block + math.ceil(math.log2(math.ceil(rows / block)))
    assert_within(gradients["dweight"], dweight, steps * U * (dy.abs() * xhat).sum(0))
