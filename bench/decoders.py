"""Times the norms of diffusers' image and video decoders, with and without `patch`. Prints Markdown.

    python bench/decoders.py

Each decoder has its published size. It runs on the meta device, which gives the shape and strides of
every norm's input without any download. Those calls are then timed on random values, and added up.
"""

import copy
import time
from collections import Counter
from typing import Any, NamedTuple

import diffusers
import torch
from torch import Tensor, nn

from rmsnorm.torch import find_norms, patch

ROUNDS = 3
DTYPES = torch.bfloat16, torch.float32
DC_AE_BLOCKS = ("ResBlock",) * 3 + ("EfficientViTBlock",) * 3


class Decoder(NamedTuple):
    class_name: str
    latent_shape: tuple[int, ...]
    config: dict[str, Any]  # where the published one is not the class's default


DECODERS = {
    "Wan": Decoder("AutoencoderKLWan", (1, 16, 2, 16, 16), {}),
    "HunyuanVideo 1.5": Decoder("AutoencoderKLHunyuanVideo15", (1, 32, 2, 8, 8), {}),
    "Qwen-Image": Decoder("AutoencoderKLQwenImage", (1, 16, 1, 32, 32), {}),
    "DC-AE": Decoder(
        "AutoencoderDC",
        (1, 32, 8, 8),
        {"decoder_block_types": DC_AE_BLOCKS, "upsample_block_type": "interpolate"},
    ),
}


class Call(NamedTuple):
    layer: nn.Module
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def trace(decoder: Decoder) -> tuple[Counter[Call], Tensor]:
    """The calls to norms in one decoding, and its output. Calls on inputs alike count as one kind."""
    with torch.device("meta"):
        model = getattr(diffusers, decoder.class_name)(**decoder.config).eval()
    calls: Counter[Call] = Counter()
    first_layer_for: dict[tuple[int, ...], nn.Module] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shape, strides = tuple(inputs[0].shape), inputs[0].stride()
        calls[Call(first_layer_for.setdefault(shape, layer), shape, strides)] += 1

    hooks = [norm.layer.register_forward_pre_hook(record) for norm in find_norms(model.decoder)]
    output = model.decode(torch.empty(decoder.latent_shape, device="meta")).sample
    for hook in hooks:
        hook.remove()
    return calls, output


def milliseconds(calls: Counter[Call], dtype: torch.dtype) -> list[float]:
    """The time of all the calls, first unpatched and then patched."""
    layers = nn.ModuleList(copy.deepcopy(call.layer) for call in calls)
    layers.to(dtype).to_empty(device="cpu")
    for parameter in layers.parameters():
        parameter.uniform_()
    patched = copy.deepcopy(layers)
    patch(patched, strict=True)

    totals = [0.0, 0.0]
    for (call, count), *sides in zip(calls.items(), layers, patched, strict=True):
        x = torch.empty_strided(call.shape, call.strides, dtype=dtype).uniform_(-1, 1)
        torch.testing.assert_close(sides[1](x), sides[0](x), rtol=0.02, atol=0.02)
        for index, layer in enumerate(sides):
            totals[index] += 1e3 * count * min(seconds(layer, x) for _ in range(ROUNDS))
    return totals


def seconds(layer: nn.Module, x: Tensor) -> float:
    start = time.perf_counter()
    layer(x)
    return time.perf_counter() - start


@torch.no_grad()
def main() -> None:
    print("| decoder | output | calls | bfloat16 | float32 |\n|---|---|---|---|---|")
    for name, decoder in DECODERS.items():
        calls, output = trace(decoder)
        cells = [name, "×".join(map(str, output.shape[2:])), str(calls.total())]
        for dtype in DTYPES:
            unpatched, patched = milliseconds(calls, dtype)
            cells.append(f"{unpatched:.0f} → {patched:.1f} ms")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
