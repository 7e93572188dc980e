"""Times the cuda backend beside other libraries, and prints a Markdown table as it goes.

docs/reference/performance.md describes the method. With the device `cpu`, this rehearses everything
but the graphs, and its times mean nothing.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import cudnn
import torch
from inputs import MATRIX, Call, Inputs, Kind, kinds_of, make_sets
from libraries import Liger, PyTorch, PyTorchModel, Quack
from ours import Ours

DIRECTIONS = "forward", "backward"
# The table gives our lead over the fastest peer of each group.
PEER_GROUPS = {
    "PyTorch and cuDNN": ("eager", "compiled", "cuDNN"),
    "Liger and quack": ("Liger", "quack"),
}
PEERS = [name for group in PEER_GROUPS.values() for name in group]
ROUNDS = 15


def peers_of(kind: Kind, direction: str, device: str) -> dict[str, Call]:
    """All peers but cuDNN. Of the others, only PyTorch has the norms of image and video models."""
    torch.compiler.reset()
    eager = getattr(PyTorch if kind.rank == MATRIX else PyTorchModel, direction)
    # A rehearsal traces the function, but has no use for kernels for the CPU.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(eager, dynamic=False, fullgraph=True, backend=backend)
    peers = {"eager": eager, "compiled": compiled}
    if kind.rank == MATRIX:
        peers |= {"Liger": getattr(Liger, direction), "quack": getattr(Quack, direction)}
    return peers


def fill_caches(shape: str, device: str) -> None:
    for kind, direction in product(kinds_of(shape), DIRECTIONS):
        for call in peers_of(kind, direction, device).values():
            with suppress(Exception):  # the timed run reports it
                call(make_sets(shape, kind, device, max_sets=1)[0])


def compile_ahead(shapes: list[str], device: str, cache: str) -> None:
    """Compiles the peers' kernels on every core, which leaves them in their caches on the disk.

    Inductor also chooses among its kernels by timing them. It did that on a busy GPU, so this
    deletes those choices.
    """
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TORCHINDUCTOR_COMPILE_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        wait([pool.submit(fill_caches, shape, device) for shape in shapes])
    for choice in Path(cache).rglob("*.best_config"):
        choice.unlink()


def check_agreement(results: tuple[torch.Tensor, ...], expected: tuple[torch.Tensor, ...]) -> None:
    """A peer that computes something else must not be timed. A NaN fails too."""
    for result, wanted in zip(results, expected, strict=True):
        error = torch.linalg.vector_norm(result - wanted, dtype=torch.float32)
        relative = float(error / torch.linalg.vector_norm(wanted, dtype=torch.float32))
        tolerance = 1e-2 if result.dtype == torch.bfloat16 else 1e-4
        if not relative < tolerance:
            raise RuntimeError(f"differs from ours by {relative:.1e}")


class Timer:
    """Calling this runs through all the sets, and returns the microseconds for one of them.

    On a GPU it replays a graph. It keeps that graph's outputs, so that they rotate as the inputs
    do.
    """

    def __init__(self, call: Call, sets: list[Inputs]) -> None:
        self.run = lambda: [call(inputs) for inputs in sets]
        self.count = len(sets)
        self.graph = torch.cuda.CUDAGraph() if sets[0].x.is_cuda else None
        if self.graph is not None:
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
                self.outputs = self.run()

    def __call__(self) -> float:
        if self.graph is None:
            started = time.perf_counter()
            self.run()
            return (time.perf_counter() - started) * 1e6 / self.count
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        self.graph.replay()  # keeps the GPU busy while the timed one is queued
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e3 / self.count


def measure(
    ours: Call, peers: dict[str, Call], sets: list[Inputs], failures: set[str]
) -> dict[str, float]:
    """Returns the median time of ours, and of each peer that runs and agrees with ours.

    Why any other peer failed is added to `failures`.
    """
    expected = ours(sets[0])
    timers = {"ours": Timer(ours, sets)}
    for name, call in peers.items():
        try:
            check_agreement(call(sets[0]), expected)
            timers[name] = Timer(call, sets)
        except Exception as error:  # noqa: BLE001 (a peer may fail in any way)
            one_line = " ".join(str(error).split())
            failures.add(f"{name}: {type(error).__name__}: {one_line[:150]}")
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in timers}


def lead_over(peers: tuple[str, ...], times: dict[str, float]) -> float | None:
    """How many times as fast we are as the fastest of these peers, if any of them ran."""
    return min((times[name] / times["ours"] for name in peers if name in times), default=None)


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_summary(leads: dict[str, list[float]], failures: set[str]) -> None:
    print()
    for label, values in sorted(leads.items()):
        mean = statistics.geometric_mean(values)
        print(f"- {label}: geometric mean {mean:.2f}, least {min(values):.2f}")
    for failure in sorted(failures):
        print(f"- {failure}")


def compare(shapes: list[str], device: str) -> None:
    ours, nvidia = Ours(device), cudnn.CuDNN()
    leads: dict[str, list[float]] = defaultdict(list)
    failures: set[str] = set()
    columns = ["shape", "kind", "direction", "ours", *PEERS]
    columns += [f"lead over {group}" for group in PEER_GROUPS]
    print_row(columns)
    print("|---" * len(columns) + "|")
    calls = [(shape, kind) for shape in shapes for kind in kinds_of(shape)]
    for (shape, kind), direction in product(calls, DIRECTIONS):
        peers = peers_of(kind, direction, device)
        if kind.rank == MATRIX:
            peers["cuDNN"] = getattr(nvidia, direction)
        label = direction if kind.rank == MATRIX else f"{direction} of image and video models"
        times = measure(getattr(ours, direction), peers, make_sets(shape, kind, device), failures)
        cells = [f"{times[name]:.1f}" if name in times else "" for name in ("ours", *PEERS)]
        for group, names in PEER_GROUPS.items():
            lead = lead_over(names, times)
            cells.append("" if lead is None else f"{lead:.2f}")
            if lead is not None:
                leads[f"{label}, over {group}"].append(lead)
        print_row([shape, kind.name, direction, *cells])
    print_summary(leads, failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("shapes", nargs="+", metavar="SHAPE", help="ROWSxWIDTH, BxTxC or BxCxTxHxW")
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, cuDNN {cudnn.version()}. Medians in µs.\n", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        compile_ahead(options.shapes, options.device, cache)
        if options.device == "cuda":
            torch.cuda.set_stream(torch.cuda.Stream())
        compare(options.shapes, options.device)


if __name__ == "__main__":
    main()
