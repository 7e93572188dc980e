"""What `check` returns. Every pair here is in the order of its two sides."""

from dataclasses import dataclass

from .difference import Difference


@dataclass(frozen=True)
class OutputReport:
    """How one output compares, over all the cases."""

    between: Difference  # the first side against the second
    from_reference: tuple[Difference, Difference]  # each side against the exact values
    out_of_bounds: tuple[int, int]  # the elements past each side's error bound, which are wrong


@dataclass(frozen=True)
class CheckReport:
    """Is true if the check passed, and false if it failed or if these inputs cannot judge."""

    passed: bool  # both sides are within their bounds, and have equal bits if both promise that
    same_bits_promised: bool
    cases: int
    unsupported: int  # the built-in cases that either side cannot run
    outputs: dict[str, OutputReport]  # each output that was computed, by its name, such as "y"
    causes: tuple[str, str] = ("", "")  # if either side is a function: why each is wrong, or ""
    refused: int = 0  # those of the unsupported cases whose features both backends declare
    inconclusive: bool = False  # nothing failed, but a wrong result might not have failed either
    doubt: str = ""  # why it is inconclusive, and which inputs would tell

    def __bool__(self) -> bool:
        return self.passed
