"""Times the sides of a case in rotation, so that the machine's drift falls on all of them alike.

Each round takes one sample of each side, and a sample is the mean time of a short run of calls.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from results import Quartiles

MIN_SAMPLE_SECONDS = 0.0015  # a run of calls is made longer until it takes this long
SLOW_CALL_SECONDS = 0.03  # a call that takes longer gains nothing from warming up
MIN_ROUNDS = 3
IDLE_TIMEOUT_SECONDS = 10


@dataclass
class Side:
    """One implementation of a case, which is ready to run on the threads that were set for it."""

    repeat: Callable[[int], None]  # makes this many calls
    is_right: Callable[[], bool]  # makes one call, and checks its results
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
            _, _, after_name = stat.read_text().rpartition(") ")  # its state comes next
            if after_name.startswith("R"):
                count += 1
    return count


def wait_for_idle_threads() -> None:
    """The previous side's threads spin for a while, and would take cores from the next one's."""
    deadline = time.monotonic() + IDLE_TIMEOUT_SECONDS
    while running_threads() > 1:
        if time.monotonic() > deadline:
            raise SystemExit("a side's threads do not go idle; is OMP_WAIT_POLICY set?")
        time.sleep(0.001)


def seconds_per_call(side: Side, times: int) -> float:
    start = time.perf_counter()
    side.repeat(times)
    return (time.perf_counter() - start) / times


def take_sample(side: Side) -> float:
    torch.set_num_threads(side.threads)  # this applies to every user of OpenMP
    wait_for_idle_threads()
    seconds = seconds_per_call(side, 1)
    if seconds > SLOW_CALL_SECONDS:
        return seconds
    # These calls wake the threads, refill the cache, and find how long the run must be.
    times = 1
    while (seconds := seconds_per_call(side, times)) * times < MIN_SAMPLE_SECONDS:
        times *= 4
    return seconds if times == 1 else seconds_per_call(side, times)


def time_sides(
    sides: dict[str, Side], rounds: int = 15, budget_seconds: float = 0.4
) -> dict[str, Quartiles]:
    """A slow side drops out of the rounds once its samples add up to `budget_seconds`."""
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            if len(samples[name]) < MIN_ROUNDS or sum(samples[name]) < budget_seconds:
                samples[name].append(take_sample(side))
    return {
        name: Quartiles(*statistics.quantiles(seconds, method="inclusive"))
        for name, seconds in samples.items()
    }
