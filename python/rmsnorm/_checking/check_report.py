"""What `check` returns. Every pair here is in the order of its two sides."""

from dataclasses import dataclass

from .difference import Difference


@dataclass(frozen=True)
class OutputReport:
    """How one output compares, over all the cases."""

    between: Difference  # the first side against the second
    from_reference: tuple[Difference, Difference]  # each side against the exact values
    out_of_bounds: tuple[int, int]  # the elements past each side's error bound, which are wrong
    # Each side's largest error, in the ulp of the exact value, or of its row's mean magnitude if
    # that is more. So a gradient that cancels does not inflate it. None if a side is a function.
    scaled_ulp: tuple[float, float] | None = None


@dataclass(frozen=True)
class CheckReport:
    """Is true if the check passed, and false if it failed or if these inputs cannot judge.

    It prints as a short table and a verdict. The fields have the details.
    """

    passed: bool  # both sides are within their bounds, and have equal bits if both promise that
    same_bits_promised: bool
    cases: int
    unsupported: int  # the built-in cases that either side cannot run
    outputs: dict[str, OutputReport]  # each output that was computed, by its name, such as "y"
    causes: tuple[str, str] = ("", "")  # if either side is a function: why each is wrong, or ""
    refused: int = 0  # those of the unsupported cases whose features both backends declare
    inconclusive: bool = False  # nothing failed, but a wrong result might not have failed either
    doubt: str = ""  # why it is inconclusive, and which inputs would tell
    names: tuple[str, str] = ("first", "second")  # of the sides
    forward_only: bool = False  # a side is a function or a forward-only backend

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        rows = [("output", "bits", *(f"error of {name}" for name in self.names))]
        for name, output in self.outputs.items():
            errors = _describe_error(output, 0), _describe_error(output, 1)
            rows.append((name, _describe_bits(output.between), *errors))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*table, self._verdict()])

    def _verdict(self) -> str:
        outputs = self.outputs.values()
        failures = [
            f"FAILED: {name} is wrong" + (f": {cause}" if cause else "")
            for side, (name, cause) in enumerate(zip(self.names, self.causes, strict=True))
            if cause or any(output.out_of_bounds[side] for output in outputs)
        ]
        if failures:
            return "\n".join(failures)
        bits_differ = any(output.between.unequal for output in outputs)
        if self.passed:
            direction = " in forward" if self.forward_only else ""
            bits = "different" if bits_differ else "equal"
            return f"passed: both are within bounds{direction}, with {bits} bits"
        if self.inconclusive:
            return f"cannot judge: {self.doubt.removeprefix('cannot judge: ')}"
        if self.same_bits_promised and bits_differ:
            return "FAILED: both promise the same bits, but their bits differ"
        return "FAILED: one refuses every case of a feature that it declares"


def name_sides(first: object, second: object) -> tuple[str, str]:
    """A backend goes by the name or path that was given, and a function by its own name."""
    one, other = (
        getattr(side, "__name__", type(side).__name__) if callable(side) else str(side or "default")
        for side in (first, second)
    )
    return (one, other) if one != other else (f"{one} (first)", f"{other} (second)")


def _describe_bits(between: Difference) -> str:
    """A share that would round to 0% is given as a count, so that it cannot pass for none."""
    if not between.unequal:
        return "equal"
    percent = between.unequal * 100 // between.count
    return f"{percent}% differ" if percent else f"{between.unequal} of {between.count} differ"


def _describe_error(output: OutputReport, side: int) -> str:
    ulp = output.scaled_ulp[side] if output.scaled_ulp else output.from_reference[side].max_ulp
    error = f"{ulp:.1f} ulp" if ulp < 1e4 else f"{ulp:.2g} ulp"
    wrong = output.out_of_bounds[side]
    return f"{error}, WRONG in {wrong} of {output.between.count}" if wrong else error
