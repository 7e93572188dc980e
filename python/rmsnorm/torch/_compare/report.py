"""What `compare` returns, and how it is printed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Literal, Protocol, TypeVar, get_args

# From the best to the worst. docs/reference/compare.md says what each means.
Verdict = Literal[
    "agrees",
    "rounds differently",
    "cannot judge",
    "unpaired",
    "output differs",
    "input differs",
    "at fault",
]


class _HasVerdict(Protocol):
    @property
    def verdict(self) -> Verdict: ...


Judged = TypeVar("Judged", bound=_HasVerdict)


def worst(judged: Iterable[Judged]) -> Judged:
    """The first of those that have the worst verdict."""
    return max(judged, key=lambda each: get_args(Verdict).index(each.verdict))


@dataclass(frozen=True)
class Finding:
    """What one test of one call has shown."""

    verdict: Verdict
    cause: str = ""
    codes: tuple[str, ...] = ()
    advice: str = ""
    is_hidden: bool = False  # only the revealing rows show it


@dataclass(frozen=True, kw_only=True)
class NormComparison:
    """The verdict on one norm. If it ran several times, this is about its first worst call."""

    name: str  # in a; or in b, if a has no such norm
    partner: str | None  # the name in b, or None if the norm is unpaired
    verdict: Verdict
    cause: str = ""  # in words for people
    codes: tuple[str, ...] = ()  # those of `explain`, and "weight" or "bias" if that differs
    input_distance: float | None = None  # relative, in the worst row; None if b's is not known
    output_distance: float | None = None
    input_differs: bool = False  # by more than rounding, which may be so beside a fault
    is_hidden: bool = False  # the fault shows on revealing rows, but not on the model's own
    advice: str = ""  # what this verdict cannot rule out
    call: int = 1  # which of the norm's calls this is about


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """The report of `compare`. It is true if every norm agrees."""

    norms: tuple[NormComparison, ...]  # in order of execution
    first: NormComparison | None  # the first call that does not agree

    @property
    def passed(self) -> bool:
        return bool(self.norms) and self.first is None

    @property
    def faults(self) -> tuple[NormComparison, ...]:
        """The norms that are at fault themselves."""
        return tuple(norm for norm in self.norms if norm.verdict == "at fault")

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        """The whole report, so that a notebook or a failed assertion shows it."""
        return "\n".join((*_table(self.norms), "", *self._summary()))

    def _summary(self) -> Iterator[str]:
        if self.first is None:
            count = len(self.norms)
            yield "passed: " + ("the one norm agrees" if count == 1 else f"all {count} norms agree")
        else:
            yield f"FAILED: {_headline(self.first, self.norms)}"
            for verdict in reversed(get_args(Verdict)):
                if norms := [norm for norm in self.norms if norm.verdict == verdict]:
                    yield f"  {verdict}: {_count(norms, with_name=verdict != 'agrees')}"
        if advised := [norm for norm in self.norms if norm.advice]:
            yield f"  note on {_count(advised, with_name=True)}: {advised[0].advice}"


def _count(norms: Sequence[NormComparison], *, with_name: bool) -> str:
    if len(norms) == 1:
        return _label(norms[0]) if with_name else "1 norm"
    return f"{len(norms)} norms" + (f", first {_label(norms[0])}" if with_name else "")


def _headline(first: NormComparison, norms: Sequence[NormComparison]) -> str:
    start = f"the first norm that differs is {_label(first)}"
    if first.verdict == "at fault":
        also = " Its input already differed too." if first.input_differs else ""
        return f"{start}, which is at fault: {_cause(first)}.{also}"
    if first.verdict == "input differs":
        index = [norm.name for norm in norms].index(first.name)
        place = f"between {_name(norms[index - 1].name)} and it" if index else "before it"
        distance = first.input_distance or 0
        how = f" by {_percent(distance)}" if isfinite(distance) else f" ({first.cause})"
        return f"{start}. Its input already differed{how}, so look {place}."
    start = f"the first norm that does not agree is {_label(first)}"
    return f"{start} ({first.verdict}): {first.cause}."


def _table(norms: Sequence[NormComparison]) -> Iterator[str]:
    header = "norm", "in b", "input", "output", "verdict"
    lines = [
        (
            _label(norm),
            "-" if norm.partner is None else _name(norm.partner),
            _percent(norm.input_distance),
            _percent(norm.output_distance),
            f"{norm.verdict}: {_cause(norm)}" if norm.cause else norm.verdict,
        )
        for norm in norms
    ]
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    has_other_names = any(norm.partner not in (None, norm.name) for norm in norms)
    for name, partner, before, after, verdict in (header, *lines):
        names = name.ljust(widths[0]), *([partner.ljust(widths[1])] if has_other_names else [])
        yield "  ".join((*names, before.rjust(widths[2]), after.rjust(widths[3]), verdict))


def _name(name: str) -> str:
    return name or "the model"


def _label(norm: NormComparison) -> str:
    return _name(norm.name) + (f" (call {norm.call})" if norm.call > 1 else "")


def _cause(norm: NormComparison) -> str:
    return norm.cause + (" (these inputs hide it)" if norm.is_hidden else "")


def _percent(distance: float | None) -> str:
    """Distances under 0.01% are easier to read as powers of ten."""
    if distance is None:
        return "-"
    if distance == 0 or not isfinite(distance):
        return f"{distance:g}"
    if distance < 1e-4 or distance > 100:
        return f"{distance:.0e}"
    return f"{100 * distance:.2g}%" if distance < 0.995 else f"{distance:.0%}"
