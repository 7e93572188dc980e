"""The times of one case, as measure.py prints them, and the ratios that follow from them."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from cases import OrdinaryCall

C_PEERS = ("oneDNN", "ggml")


class Quartiles(NamedTuple):
    """Of one side's seconds for a call."""

    lower: float
    median: float
    upper: float


@dataclass
class Result:
    """The first five fields are those of the Case."""

    kind: str
    shape: str
    direction: str
    entry: str
    beside: OrdinaryCall | None
    threads: int
    seconds: dict[str, Quartiles]  # by the name of the side
    peers: list[str]  # the sides that we compete with
    wrong: list[str]  # the peers whose output failed the check

    @staticmethod
    def from_json(line: str) -> "Result":
        result = Result(**json.loads(line))
        result.beside = OrdinaryCall(*result.beside) if result.beside else None
        result.seconds = {side: Quartiles(*times) for side, times in result.seconds.items()}
        return result

    def median(self, side: str = "rmsnorm") -> float:
        return self.seconds[side].median

    def spread(self, side: str = "rmsnorm") -> float:
        """Half the distance between the quartiles, as a fraction of the median."""
        times = self.seconds[side]
        return (times.upper - times.lower) / 2 / times.median

    def share_of_copy(self, side: str = "rmsnorm") -> float:
        """The time of the faster copy of as many bytes, over that of this side."""
        return min(self.median("memcpy"), self.median("streaming copy")) / self.median(side)

    def lead(self, peer: str) -> float:
        """The peer's time over that of our call from the same language."""
        ours = "rmsnorm from Python" if self.entry == "C" and peer not in C_PEERS else "rmsnorm"
        return self.median(peer) / self.median(ours)
