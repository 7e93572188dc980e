"""Times eager calls from Python on one row, where the host's time is all that counts.

docs/reference/performance.md describes the method. With the device `cpu`, this is only a rehearsal.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

import rmsnorm
import rmsnorm.torch

WIDTH, EPS = 4096, 1e-6
ROUNDS, CALLS_PER_ROUND = 15, 300

Call = Callable[[], object]


def microseconds_per_call(call: Call, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(CALLS_PER_ROUND):
        call()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - started) * 1e6 / CALLS_PER_ROUND


def print_row(label: str, ours: Call, theirs: Call, device: torch.device) -> None:
    """Checks that the two agree to within bf16's rounding, and then times them in turns."""
    torch.testing.assert_close(ours(), theirs(), rtol=2**-6, atol=2**-6)
    rounds = [
        [microseconds_per_call(call, device) for call in (ours, theirs)] for _ in range(ROUNDS)
    ]
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {label} | {our_time:.1f} | {their_time:.1f} | {their_time / our_time:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    device = torch.device(parser.parse_args().device)
    x, dy = torch.randn(2, 1, WIDTH, dtype=torch.bfloat16, device=device)
    weight, shape = torch.randn_like(x[0]), (WIDTH,)
    our_layer = rmsnorm.torch.RMSNorm(WIDTH, EPS, device=device, dtype=x.dtype)
    their_layer = torch.nn.RMSNorm(WIDTH, EPS, device=device, dtype=x.dtype)
    leaf = x.clone().requires_grad_()

    def their_function() -> torch.Tensor:
        return torch.nn.functional.rms_norm(x, shape, weight, EPS)

    def training_step(layer: torch.nn.Module) -> Call:
        return lambda: torch.autograd.grad(layer(leaf), [leaf, *layer.parameters()], dy)

    inference: dict[str, tuple[Call, Call]] = {
        "`rmsnorm.rms_norm`": (lambda: rmsnorm.rms_norm(x, weight, EPS), their_function),
        "`rmsnorm.torch.rms_norm`": (
            lambda: rmsnorm.torch.rms_norm(x, shape, weight, EPS),
            their_function,
        ),
        "layer": (lambda: our_layer(x), lambda: their_layer(x)),
    }
    print(f"PyTorch {torch.__version__}, bf16 1x{WIDTH}. Medians in µs.\n")
    print("| call | ours | PyTorch | lead |\n|---|---|---|---|")
    with torch.no_grad():
        for label, (ours, theirs) in inference.items():
            print_row(label, ours, theirs, device)
    steps = training_step(our_layer), training_step(their_layer)
    print_row("layer, forward and backward", *steps, device)


if __name__ == "__main__":
    main()
