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
ROUNDS = 5
SECONDS_PER_RUN = 1.5


@dataclass
class Scenario:
    """A loop of f32 norms, and what else uses the cores while it runs."""

    name: str
    rows: int
    width: int = 4096
    matmul: bool = False  # each step multiplies matrices first, on the threads of NumPy's BLAS
    busy_processes: int = 0
    callers: int = 1  # the Python threads that each run the loop
    threads: int | None = None  # OMP_NUM_THREADS, if it is set


SCENARIOS = (
    Scenario("idle", rows=8),
    Scenario("idle", rows=2048),
    Scenario("after NumPy's `x @ W`", rows=64, width=1024, matmul=True),
    Scenario("after NumPy's `x @ W`", rows=2048, width=256, matmul=True),
    Scenario("beside one busy process", rows=8, busy_processes=1),
    Scenario("beside one busy process", rows=256, busy_processes=1),
    Scenario("beside one busy process", rows=2048, busy_processes=1),
    Scenario("every core busy", rows=8, busy_processes=CORES),
    Scenario("every core busy", rows=256, busy_processes=CORES),
    Scenario("8 threads call", rows=64, callers=8),
    Scenario("`OMP_NUM_THREADS=64`", rows=8, threads=64),
    Scenario("`OMP_NUM_THREADS=64`", rows=2048, threads=64),
)


def make_step(scenario: Scenario) -> Callable[[], object]:
    random = np.random.default_rng(0)
    x = random.standard_normal((scenario.rows, scenario.width), np.float32)
    weight, y = np.ones(scenario.width, np.float32), np.empty_like(x)
    if not scenario.matmul:
        return lambda: rmsnorm.rms_norm(x, weight, out=y)
    matrix = random.standard_normal((scenario.width, scenario.width), np.float32)
    return lambda: rmsnorm.rms_norm(np.matmul(x, matrix, out=y), weight, out=y)


def steps_per_second(step: Callable[[], object]) -> float:
    step()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS_PER_RUN:
        step()
        count += 1
    return count / elapsed


def microseconds_per_step(scenario: Scenario) -> float:
    """Returns the mean and not the median, because it is the rare stalls that cost."""
    steps = [make_step(scenario) for _ in range(scenario.callers)]
    if scenario.callers == 1:
        return 1e6 / steps_per_second(steps[0])
    with ThreadPoolExecutor(scenario.callers) as pool:
        return 1e6 / sum(pool.map(steps_per_second, steps))


@contextmanager
def busy_process(core: int) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, {core})
            yield
        finally:
            process.kill()


def run_in_new_process(index: int, threads: int | None) -> float:
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    env["OPENBLAS_NUM_THREADS"] = str(CORES)
    if threads:
        env["OMP_NUM_THREADS"] = str(threads)
    return float(
        subprocess.check_output([sys.executable, __file__, f"--scenario={index}"], env=env)
    )


def print_row(index: int, scenario: Scenario) -> None:
    single_threaded, as_set = [], []
    with ExitStack() as stack:
        for core in list(os.sched_getaffinity(0))[: scenario.busy_processes]:
            stack.enter_context(busy_process(core))
        for _ in range(ROUNDS):
            single_threaded.append(run_in_new_process(index, threads=1))
            as_set.append(run_in_new_process(index, scenario.threads))
    baseline, time_taken = statistics.median(single_threaded), statistics.median(as_set)
    shape = f"{scenario.rows}×{scenario.width}"
    figures = f"{baseline:.1f}", f"{time_taken:.1f}", f"{time_taken / baseline:.2f}"
    print("|", " | ".join((scenario.name, shape, *figures)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", type=int, help="run only the scenario of this index, once")
    index = parser.parse_args().scenario
    if index is not None:
        print(microseconds_per_step(SCENARIOS[index]))
        return
    print("| program | f32 | one thread, µs | as it is, µs | ratio |\n|---|---|---|---|---|")
    for index, scenario in enumerate(SCENARIOS):
        print_row(index, scenario)


if __name__ == "__main__":
    main()
