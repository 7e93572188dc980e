"""One of measure.py's lines, and the ratios that follow from it."""

from dataclasses import dataclass

C_PEERS = ("oneDNN", "ggml")


@dataclass
class Result:
    kind: str
    shape: str
    direction: str
    entry: str
    beside: list[str] | None
    threads: int
    seconds: dict[str, list[float]]  # each side's quartiles
    peers: list[str]
    wrong: list[str]

    def median(self, side: str = "rmsnorm") -> float:
        return self.seconds[side][1]

    def spread(self, side: str = "rmsnorm") -> float:
        low, median, high = self.seconds[side]
        return (high - low) / 2 / median

    def share_of_copy(self, side: str = "rmsnorm") -> float:
        return min(self.median("memcpy"), self.median("streaming copy")) / self.median(side)

    def lead(self, peer: str) -> float:
        """The peer's time over that of our call from the same language."""
        ours = "rmsnorm from Python" if self.entry == "C" and peer not in C_PEERS else "rmsnorm"
        return self.median(peer) / self.median(ours)
