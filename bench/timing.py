"""Times contestants in turns, so that the machine's drift falls on all of them alike."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

TURN_SECONDS = 0.003
LEAST_ROUNDS = 3


@dataclass
class Side:
    """A contestant, with all that can be built ahead already built, for the threads now set."""

    repeat: Callable[[int], None]
    is_right: Callable[[], bool]
    threads: int = field(default_factory=torch.get_num_threads)


def looped(call: Callable[[], object]) -> Callable[[int], None]:
    def repeat(times: int) -> None:
        for _ in range(times):
            call()

    return repeat


def running_threads() -> int:
    count = 0
    for stat in Path("/proc/self/task").glob("*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            count += stat.read_text().rpartition(") ")[2][0] == "R"
    return count


def wait_for_idle_threads() -> None:
    """The last side's threads spin for a while, and would take cores from the next one's."""
    deadline = time.monotonic() + 10
    while running_threads() > 1:
        if time.monotonic() > deadline:
            raise SystemExit("a contestant's threads do not go idle; is OMP_WAIT_POLICY set?")
        time.sleep(0.001)


def seconds_per_call(side: Side, times: int) -> float:
    start = time.perf_counter()
    side.repeat(times)
    return (time.perf_counter() - start) / times


def take_turn(side: Side) -> float:
    torch.set_num_threads(side.threads)  # for every user of OpenMP
    wait_for_idle_threads()
    times = 1
    # These calls wake the threads, refill the cache, and size the turn.
    seconds = seconds_per_call(side, times)
    if seconds > 0.03:
        return seconds
    while (seconds := seconds_per_call(side, times)) * times < TURN_SECONDS / 2:
        times *= 4
    return seconds if times == 1 else seconds_per_call(side, times)


def quartiles(
    sides: dict[str, Side], rounds: int = 15, patience: float = 0.4
) -> dict[str, list[float]]:
    """In seconds for a call. A slow side stops early, once its times add up to `patience`."""
    turns: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            if len(turns[name]) < LEAST_ROUNDS or sum(turns[name]) < patience:
                turns[name].append(take_turn(side))
    return {name: statistics.quantiles(times, method="inclusive") for name, times in turns.items()}
