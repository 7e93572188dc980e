"""Times single layers with and without `patch`, in each layout and size. Prints Markdown.

    python bench/patched_layers.py [--layer NAME] [--all]

There is one layer for each way in which transformers, diffusers and timm write a norm. A figure is
the class's own time over the patched layer's. Each cell has the lowest figure over two dtypes and
three layouts. `--all` prints every case instead.
"""

import argparse
import copy
import time
from collections.abc import Callable
from importlib import import_module
from itertools import product
from statistics import median
from typing import Any, NamedTuple

import torch
from problem import is_close
from torch import Tensor, nn

from rmsnorm.torch import patch

ROUNDS = 9
MIN_SAMPLE_SECONDS = 0.0005

# As batch, height, width and channels: one token, a few heads, and an image.
SHAPES = (1, 1, 1, 4096), (1, 8, 8, 128), (1, 64, 96, 96)
DTYPES = torch.float32, torch.bfloat16
LAYOUTS = "rows", "channels-first", "sliced"
TASKS = "inference", "training"


class Layer(NamedTuple):
    module: str
    class_name: str
    arguments: Callable[[int], tuple[Any, ...]] = lambda channels: (channels,)
    normalizes_dimension_1: bool = False
    has_gate: bool = False


def of_transformers(model: str, class_name: str, **fields: Any) -> Layer:
    return Layer(f"transformers.models.{model}.modeling_{model}", class_name, **fields)


NORMALIZATION, AUTOENCODERS = "diffusers.models.normalization", "diffusers.models.autoencoders"
LAYERS = {
    "torch.nn.RMSNorm": Layer("torch.nn", "RMSNorm"),
    "Llama": of_transformers("llama", "LlamaRMSNorm"),
    "Gemma 3": of_transformers("gemma3", "Gemma3RMSNorm"),
    "T5": of_transformers("t5", "T5LayerNorm"),
    "Mamba 2": of_transformers(
        "mamba2",
        "Mamba2RMSNormGated",
        arguments=lambda channels: (channels, channels // 2),
        has_gate=True,
    ),
    "Qwen3-Next": of_transformers("qwen3_next", "Qwen3NextRMSNormGated", has_gate=True),
    "DC-AE": Layer(NORMALIZATION, "RMSNorm", lambda channels: (channels, 1e-5, True, True)),
    "LTX": Layer(NORMALIZATION, "RMSNorm", lambda channels: (channels, 1e-8, False)),
    "LpNorm": Layer(NORMALIZATION, "LpNorm", lambda channels: ()),
    "Wan": Layer(f"{AUTOENCODERS}.autoencoder_kl_wan", "WanRMS_norm", normalizes_dimension_1=True),
    "LTX-2": Layer(
        f"{AUTOENCODERS}.autoencoder_kl_ltx2",
        "PerChannelRMSNorm",
        lambda channels: (),
        normalizes_dimension_1=True,
    ),
    "timm's RmsNorm": Layer("timm.layers", "RmsNorm"),
    "timm's RmsNormAct2d": Layer("timm.layers", "RmsNormAct2d", normalizes_dimension_1=True),
}


def make_x(layer: Layer, shape: tuple[int, ...], layout: str, dtype: torch.dtype) -> Tensor:
    x = torch.randn(shape, dtype=dtype)
    if layout == "channels-first":
        x = x.movedim(-1, 1).contiguous().movedim(1, -1)
    if (
        layout == "sliced"
    ):  # as the queries are, in the output of a projection that has the keys too
        x = torch.cat([x, x], -1)[..., : shape[-1]].transpose(1, 2)
    return x.movedim(-1, 1) if layer.normalizes_dimension_1 else x


def make_step(module: nn.Module, inputs: list[Tensor], task: str) -> Callable[[], Tensor]:
    """The step returns y, or dx."""
    if task == "inference":
        return lambda: module(*inputs)
    leaves = [each.detach().requires_grad_() for each in inputs]
    differentiated, dy = [*leaves, *module.parameters()], inputs[0].cos()
    return lambda: torch.autograd.grad(module(*leaves), differentiated, dy)[0]


def seconds_per_call(step: Callable[[], Tensor], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        step()
    return (time.perf_counter() - start) / times


def time_in_turns(steps: list[Callable[[], Tensor]]) -> list[float]:
    counts = [1 + int(MIN_SAMPLE_SECONDS / seconds_per_call(step, 2)) for step in steps]
    rounds = [list(map(seconds_per_call, steps, counts)) for _ in range(ROUNDS)]
    return [median(samples) for samples in zip(*rounds, strict=True)]


def measure(name: str, shape: tuple[int, ...]) -> dict[tuple[str, str, torch.dtype], list[float]]:
    """The unpatched and the patched time, for each task, layout and dtype."""
    layer = LAYERS[name]
    original = getattr(import_module(layer.module), layer.class_name)(*layer.arguments(shape[-1]))
    patched = copy.deepcopy(original)
    patch(patched, strict=True, exact=False)

    times = {}
    for task, layout, dtype in product(TASKS, LAYOUTS, DTYPES):
        inputs = [make_x(layer, shape, layout, dtype) for _ in range(1 + layer.has_gate)]
        steps = [make_step(each.to(dtype), inputs, task) for each in (original, patched)]
        with torch.set_grad_enabled(task == "training"):
            expected, actual = (step().float() for step in steps)
            if not expected.any() or not is_close(actual, expected, 0.05):
                raise SystemExit(f"{name}, {task}, {layout}, {dtype}: the patched layer is wrong")
            times[task, layout, dtype] = time_in_turns(steps)
    return times


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*columns: str) -> None:
    print_row(*columns)
    print("|---" * len(columns) + "|")


def describe(shape: tuple[int, ...]) -> str:
    return f"{torch.Size(shape[:-1]).numel()}×{shape[-1]}"


def print_lowest_gains(names: list[str]) -> None:
    print_header("layer", *(f"{task}, {describe(shape)}" for task in TASKS for shape in SHAPES))
    for name in names:
        by_shape = [measure(name, shape) for shape in SHAPES]
        gains = (
            min(before / after for case, (before, after) in times.items() if task in case)
            for task in TASKS
            for times in by_shape
        )
        print_row(name, *(f"{gain:.1f}" for gain in gains))


def print_every_case(names: list[str]) -> None:
    print_header("layer", "x", "task", "layout", "dtype", "unpatched, µs", "patched, µs", "gain")
    for name, shape in product(names, SHAPES):
        for case, (before, after) in measure(name, shape).items():
            figures = f"{before * 1e6:.1f}", f"{after * 1e6:.1f}", f"{before / after:.2f}"
            print_row(name, describe(shape), *case, *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--layer", choices=LAYERS, action="append", help="the default is all")
    parser.add_argument("--all", action="store_true", help="print every case")
    options = parser.parse_args()
    (print_every_case if options.all else print_lowest_gains)(options.layer or list(LAYERS))


if __name__ == "__main__":
    main()
