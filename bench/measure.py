"""Times every contestant on OMP_NUM_THREADS threads, and prints one line of JSON for each case."""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import torch
import torch._functorch.config
from native_sides import native_sides
from problem import DTYPES, Problem, Side, Task
from python_sides import python_sides

SHAPES = ("1x4096", "32x4096", "320x256", "512x576", "512x4096", "65536x128", "8192x4096")
TASKS: tuple[Task, ...] = ("forward", "backward", "training", "residual")
ROUNDS = 15
TURN_SECONDS = 0.003
SIDE_SECONDS = 1.0  # a slow side stops after this much, once it has had LEAST_ROUNDS turns
LEAST_ROUNDS = 3


def seconds_per_call(side: Side, times: int) -> float:
    start = time.perf_counter()
    side.repeat(times)
    return (time.perf_counter() - start) / times


def wait_for_idle_threads() -> None:
    """The last side's threads spin for a while, and would take cores from the next one's."""
    for _ in range(1000):
        threads = Path("/proc/self/task").glob("*/stat")
        if sum(stat.read_text().rpartition(") ")[2][0] == "R" for stat in threads) == 1:
            return
        time.sleep(0.002)
    raise RuntimeError("a contestant's threads do not go idle")


def take_turn(side: Side) -> float:
    wait_for_idle_threads()
    times = 1
    # These calls wake the threads, refill the cache, and size the turn.
    while (seconds := seconds_per_call(side, times)) * times < TURN_SECONDS / 2:
        times *= 4
    return seconds if seconds > 0.1 else seconds_per_call(side, times)


def measure(problem: Problem, sides: dict[str, Side | None]) -> dict[str, object]:
    """Each side's quartiles in seconds, or None. A peer with a wrong result is timed, and named."""
    present = {name: side for name, side in sides.items() if side}
    wrong = [name for name, side in present.items() if not problem.accepts(side)]
    if any(name.startswith(("rmsnorm", "fused", "bare")) for name in wrong):
        raise SystemExit(f"wrong results from {', '.join(wrong)}")
    turns: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, side in present.items():
            if len(turns[name]) < LEAST_ROUNDS or sum(turns[name]) < SIDE_SECONDS:
                turns[name].append(take_turn(side))
    seconds = {
        name: statistics.quantiles(times, method="inclusive") if times else None
        for name, times in turns.items()
    }
    return {"seconds": seconds, "wrong": wrong}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--shape", nargs="+", default=SHAPES)
    parser.add_argument("--dtype", nargs="+", default=list(DTYPES), choices=list(DTYPES))
    parser.add_argument("--task", nargs="+", default=TASKS, choices=TASKS)
    args = parser.parse_args()
    torch._functorch.config.donated_buffer = False  # or a compiled backward can run only once

    for task in args.task:
        for shape in args.shape:
            for dtype in args.dtype:
                if task == "residual" and (shape, dtype) != ("8192x4096", "f32"):
                    continue
                case = {
                    "threads": torch.get_num_threads(),
                    "task": task,
                    "shape": shape,
                    "dtype": dtype,
                }
                print(*case.values(), file=sys.stderr)
                rows, width = map(int, shape.split("x"))
                problem = Problem(rows, width, dtype, task)
                sides = native_sides(args.build, problem) | python_sides(problem)
                print(json.dumps(case | measure(problem, sides)), flush=True)


if __name__ == "__main__":
    main()
