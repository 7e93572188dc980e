"""Times the cuda backend beside its peers, and prints a Markdown table, each row as it ends.

docs/performance.md describes the method. On `cpu`, it rehearses all but the
graphs, and is no benchmark.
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
import ours
import torch
from inputs import KINDS, Call, Inputs, make_sets
from libraries import Liger, PyTorch, Quack

DIRECTIONS = "forward", "backward"
GROUPS = {
    "PyTorch and cuDNN": ("eager", "compiled", "cuDNN"),
    "Liger and quack": ("Liger", "quack"),
}
PEERS = [name for group in GROUPS.values() for name in group]
ROUNDS = 15


def compiled_peers(direction: str) -> dict[str, Call]:
    torch.compiler.reset()
    return {
        "compiled": torch.compile(getattr(PyTorch, direction), dynamic=False, fullgraph=True),
        "Liger": getattr(Liger, direction),
        "quack": getattr(Quack, direction),
    }


def fill_caches(shape: str, device: str) -> None:
    for kind, direction in product(KINDS, DIRECTIONS):
        for call in compiled_peers(direction).values():
            with suppress(Exception):  # the timed run reports it
                call(make_sets(shape, kind, device, most=1)[0])


def compile_ahead(shapes: list[str], device: str, cache: str) -> None:
    """On every core. What Inductor chose by timing on so busy a GPU is then forgotten."""
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TORCHINDUCTOR_COMPILE_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        wait([pool.submit(fill_caches, shape, device) for shape in shapes])
    for choice in Path(cache).rglob("*.best_config"):
        choice.unlink()


def check_agreement(results: tuple[torch.Tensor, ...], expected: tuple[torch.Tensor, ...]) -> None:
    for result, wanted in zip(results, expected, strict=True):
        error = torch.linalg.vector_norm(result - wanted, dtype=torch.float32)
        relative = float(error / torch.linalg.vector_norm(wanted, dtype=torch.float32))
        if not relative < (1e-2 if result.dtype == torch.bfloat16 else 1e-4):
            raise RuntimeError(f"differs from ours by {relative:.1e}")


class Timer:
    """Microseconds for one call. It keeps the outputs, so that those rotate too."""

    def __init__(self, call: Call, sets: list[Inputs]) -> None:
        self.run = lambda: [call(each) for each in sets]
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
    own: Call, peers: dict[str, Call], sets: list[Inputs], notes: set[str]
) -> dict[str, float]:
    """The median time of each side that runs and agrees."""
    expected = own(sets[0])
    timers = {"ours": Timer(own, sets)}
    for name, call in peers.items():
        try:
            check_agreement(call(sets[0]), expected)
            timers[name] = Timer(call, sets)
        except Exception as error:  # noqa: BLE001 (a peer may fail in any way)
            notes.add(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:150]}")
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


def compare(shapes: list[str], device: str) -> None:
    library, nvidia = ours.Library(device), cudnn.Library()
    leads: dict[str, list[float]] = defaultdict(list)
    notes: set[str] = set()
    columns = ["shape", "kind", "direction", "ours", *PEERS, *(f"lead over {g}" for g in GROUPS)]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for shape, kind, direction in product(shapes, KINDS, DIRECTIONS):
        peers = {"eager": getattr(PyTorch, direction), "cuDNN": getattr(nvidia, direction)}
        peers |= compiled_peers(direction)
        times = measure(getattr(library, direction), peers, make_sets(shape, kind, device), notes)
        cells = [f"{times[name]:.1f}" if name in times else "" for name in ("ours", *PEERS)]
        for group, names in GROUPS.items():
            found = [times[name] / times["ours"] for name in names if name in times]
            cells.append(f"{min(found):.2f}" if found else "")
            if found:
                leads[f"{direction}, over {group}"].append(min(found))
        print(f"| {shape} | {kind} | {direction} | {' | '.join(cells)} |", flush=True)
    print()
    for label, values in sorted(leads.items()):
        mean = statistics.geometric_mean(values)
        print(f"- {label}: geometric mean {mean:.2f}, least {min(values):.2f}")
    for note in sorted(notes):
        print(f"- {note}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("shapes", nargs="+", metavar="ROWSxWIDTH")
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, cuDNN {cudnn.version()}. Medians in µs.\n", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        compile_ahead(options.shapes, options.device, cache)
        if options.device == "cuda":
            torch.cuda.set_stream(torch.cuda.Stream())
        compare(options.shapes, options.device)


if __name__ == "__main__":
    main()
