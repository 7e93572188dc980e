"""Times programs that share their cores, as they are and with OMP_NUM_THREADS=1. Prints Markdown.

Each run is a process of its own, with the installed rmsnorm and no other setting. NumPy's BLAS
keeps its threads on both sides."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

import rmsnorm

CORES = len(os.sched_getaffinity(0))
ROUNDS, SECONDS = 5, 1.5


@dataclass
class Scene:
    name: str
    rows: int
    width: int = 4096
    matmul: bool = False
    busy_processes: int = 0
    callers: int = 1
    threads: int | None = None


SCENES = (
    Scene("idle", 8),
    Scene("idle", 2048),
    Scene("after NumPy's `x @ W`", 64, 1024, matmul=True),
    Scene("after NumPy's `x @ W`", 2048, 256, matmul=True),
    Scene("beside one busy process", 8, busy_processes=1),
    Scene("beside one busy process", 256, busy_processes=1),
    Scene("beside one busy process", 2048, busy_processes=1),
    Scene("every core busy", 8, busy_processes=CORES),
    Scene("every core busy", 256, busy_processes=CORES),
    Scene("8 threads call", 64, callers=8),
    Scene("`OMP_NUM_THREADS=64`", 8, threads=64),
    Scene("`OMP_NUM_THREADS=64`", 2048, threads=64),
)


def make_step(scene: Scene) -> Callable[[], object]:
    random = np.random.default_rng(0)
    x = random.standard_normal((scene.rows, scene.width), np.float32)
    weight, y = np.ones(scene.width, np.float32), np.empty_like(x)
    if not scene.matmul:
        return lambda: rmsnorm.rms_norm(x, weight, out=y)
    matrix = random.standard_normal((scene.width, scene.width), np.float32)
    return lambda: rmsnorm.rms_norm(np.matmul(x, matrix, out=y), weight, out=y)


def steps_per_second(step: Callable[[], object]) -> float:
    step()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        step()
        count += 1
    return count / elapsed


def play(scene: Scene) -> float:
    """The mean time of a step in µs, since it is the rare stalls that cost."""
    steps = [make_step(scene) for _ in range(scene.callers)]
    if scene.callers == 1:
        return 1e6 / steps_per_second(steps[0])
    with ThreadPoolExecutor(scene.callers) as pool:
        return 1e6 / sum(pool.map(steps_per_second, steps))


@contextmanager
def busy_process(core: int) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, {core})
            yield
        finally:
            process.kill()


def run_apart(index: int, threads: int | None) -> float:
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    env["OPENBLAS_NUM_THREADS"] = str(CORES)
    if threads:
        env["OMP_NUM_THREADS"] = str(threads)
    return float(subprocess.check_output([sys.executable, __file__, f"--play={index}"], env=env))


def report(index: int, scene: Scene) -> None:
    with ExitStack() as stack:
        for core in list(os.sched_getaffinity(0))[: scene.busy_processes]:
            stack.enter_context(busy_process(core))
        pairs = [(run_apart(index, 1), run_apart(index, scene.threads)) for _ in range(ROUNDS)]
    alone, shared = (statistics.median(side) for side in zip(*pairs, strict=True))
    cells = f"{scene.rows}×{scene.width}", f"{alone:.1f}", f"{shared:.1f}", f"{shared / alone:.2f}"
    print("|", " | ".join((scene.name, *cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--play", type=int, help="run only the scene of this index, once")
    index = parser.parse_args().play
    if index is not None:
        print(play(SCENES[index]))
        return
    print("| program | f32 | one thread, µs | as it is, µs | ratio |\n|---|---|---|---|---|")
    for index, scene in enumerate(SCENES):
        report(index, scene)


if __name__ == "__main__":
    main()
