"""Which backends there are, and the reports of a cross-check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    """The last four fields are the numeric rules that it promises, and what it admits."""

    name: str  # for `backend=`
    description: str
    features: tuple[str, ...]  # such as "bf16" and "residual"
    accurate: bool
    full_range: bool
    same_bits: bool
    flushes_subnormals: bool = False


@dataclass(frozen=True)
class Backend:
    name: str | None  # None for a plugin folder that cannot be read
    path: str
    description: str
    priority: int  # "auto" takes the highest, and none of 0 or less
    problem: str | None  # why it cannot be used
    devices: tuple[Device, ...]


@dataclass(frozen=True)
class Difference:
    """How far one array is from another. An ulp is a step of the narrower dtype."""

    count: int  # of elements compared
    unequal: int  # those whose bits differ
    max_ulp: float
    max_absolute: float
    bias_ulp: float  # the mean distance, positive where the first is farther from zero
    histogram: tuple[int, ...]  # distances of 0, up to 1, 2, 4, 8, 16 and 32 ulp, and more
    worst_index: int  # of the first element at max_ulp, in row-major order
    worst_values: tuple[float, float]
    worst_case: str


@dataclass(frozen=True)
class OutputReport:
    """Each pair is in the order of the two backends."""

    between: Difference
    from_reference: tuple[Difference, Difference]
    out_of_bounds: tuple[int, int]  # elements past that backend's error bound: it is wrong


@dataclass(frozen=True)
class CheckReport:
    """True if it passed. False if it failed, or if these inputs cannot judge."""

    passed: bool  # both are within their bounds, with equal bits if both promise that
    same_bits_promised: bool
    cases: int
    unsupported: int  # built-in cases that either backend lacks
    outputs: dict[str, OutputReport]  # of "y", "sum", "dx" and "dweight", those computed
    causes: tuple[str, str] = ("", "")  # beside a function: why that side is wrong, if it is
    refused: int = 0  # those of the unsupported cases whose features both declare
    inconclusive: bool = False  # nothing failed, but a wrong result might not have failed either
    doubt: str = ""  # why that is, and which inputs would tell

    def __bool__(self) -> bool:
        return self.passed
