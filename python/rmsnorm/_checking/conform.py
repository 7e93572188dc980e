"""`conform`: runs a Python function on the conformance cases. See docs/reference/explain.md.

Each case first runs on packed arrays. A few of those that pass then run again as *variants*, with
other ranks and strides. Each failure has a *fault*, and the failures whose faults are of one kind
make one *finding* of the report.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .cases import Case, modulated_names, visit_cases
from .conform_report import ConformReport, Finding
from .conversion import like_or_default
from .engines import Function, call_function, keywords_taken_by
from .explain import explain
from .faults import (
    Fault,
    fault_from_exception,
    find_changed_input,
    find_narrow_dtype,
    find_wrong_shape,
    find_wrong_values,
)
from .keywords import CHECK_KEYWORDS, Keywords, applicable_options, is_backward, refuse_unknown
from .variants import Variant, as_images, plain_variant, variants_of

# A function conforms only if it passes a case at least this wide. Narrower rows hide too many
# faults: at width 1, y is just the weight with x's sign.
_REVEALING_WIDTH = 32

# A case with fewer rows gives variants whose rows are too much alike.
_MIN_ROWS_TO_VARY = 3


def conform(
    function: Function,
    backward: Function | None = None,
    *,
    like: Any = None,
    full_range: bool = True,
    in_place: bool = False,
    modulated: bool = False,
    **convention: Any,
) -> ConformReport:
    """Runs a function on the conformance cases, and explains each result: `assert conform(f)`.

    The function also gets inputs of other ranks and with strides, and must leave its inputs
    unchanged. To skip a case, it raises NotImplementedError.

    Args:
        function: Is called as function(x, weight, eps), and returns y. If it has a parameter with
            the name of a keyword of `add_rms_norm`, such as `bias` or `channel_axis`, it also gets
            the cases that use that keyword. With a residual, it returns y or (y, sum).
        backward: Is called as backward(x, weight, dy, eps), and returns dx, or a tuple as
            `rms_norm_backward` does.
        like: An array of the library, device and dtype to test. The default is NumPy's float32.
        full_range: Includes NaN, infinity, and values whose squares leave the range of float32.
        in_place: Lets the function write its results over its inputs.
        modulated: Adds the cases whose weight or bias has leading dimensions, as in adaLN.
        convention: The options that the function always applies, such as weight_offset=1. With
            channel_axis=1, every x is an image of [B, C, H, W], except in the variants of rank.
    """
    if not callable(function):
        raise TypeError(
            f"conform takes a function; for a backend, run `rmsnorm conform {function}`"
        )
    refuse_unknown("conform", convention, CHECK_KEYWORDS)
    if convention.get("channel_axis") not in (None, *range(-4, 4)):
        raise ValueError("conform's images have rank 4, so channel_axis must be from -4 to 3")
    run = _Run(
        forward=_Engine("function", function),
        backward=_Engine("backward", backward) if backward else None,
        like=like_or_default(like),
        in_place=in_place,
        convention=convention,
    )
    keywords = {keyword for engine in run.engines() for keyword in engine.keywords}
    visit_cases(run.visit, run.like, keywords, full_range=full_range, modulated=modulated)
    return run.report()


class _Engine:
    """One of the user's two functions."""

    def __init__(self, argument_name: str, function: Function) -> None:
        self.argument_name = argument_name
        self.function = function
        self.keywords = keywords_taken_by(function)
        self.passed_revealing_case = False


class _FindingKey(NamedTuple):
    """The failures that have equal keys make one finding."""

    variant_kind: str
    codes: tuple[str, ...]
    subject: str


class _InputSet(NamedTuple):
    """Which inputs a case has. The variants run once for each such set, not for every case.

    Some functions take no weight other than ones, but ones cannot show that a weight is misread.
    So the variants run both with and without a weight of ones.
    """

    names: frozenset[str]
    modulated_names: frozenset[str]
    has_channel_axis: bool
    has_weight_of_ones: bool


@dataclass
class _Run:
    """One call of `conform`: what it was asked, and what it has found so far."""

    forward: _Engine
    backward: _Engine | None
    like: Any
    in_place: bool
    convention: Keywords

    passed: int = 0
    unsupported: int = 0
    inconclusive: int = 0
    findings: dict[_FindingKey, Finding] = field(default_factory=dict)
    varied: set[_InputSet] = field(default_factory=set)

    def engines(self) -> list[_Engine]:
        return [self.forward, self.backward] if self.backward else [self.forward]

    def visit(self, case: Case) -> None:
        engine = self.backward if is_backward(case.inputs) else self.forward
        if engine is None or not case.needs_only(engine.keywords):
            return
        if "channel_axis" in case.options and self.convention.get("axis") is not None:
            return
        case = self._under_convention(case)
        passed = self._run_case(
            engine, case, plain_variant(case.inputs, case.options.get("channel_axis"))
        )
        x = case.inputs["x"]
        width = x.shape[-1]
        if passed and width >= _REVEALING_WIDTH:
            engine.passed_revealing_case = True
            if x.size // width >= _MIN_ROWS_TO_VARY:
                self._run_variants(engine, case)

    def report(self) -> ConformReport:
        commonest_first = sorted(self.findings.values(), key=lambda finding: -finding.cases)
        return ConformReport(
            passed=self.passed,
            unsupported=self.unsupported,
            findings=tuple(commonest_first),
            inconclusive=self.inconclusive,
            doubt="" if self.findings else self._doubt(),
        )

    def _doubt(self) -> str:
        for engine in self.engines():
            if not engine.passed_revealing_case:
                name = engine.argument_name
                return f"`{name}` ran no case with rows of {_REVEALING_WIDTH} or more elements"
        return ""

    def _under_convention(self, case: Case) -> Case:
        options = case.options | applicable_options(self.convention, case.inputs)
        if self.convention.get("channel_axis") is not None:
            return Case(case.description, as_images(case.inputs), options)
        if modulated_names(case.inputs) and options.get("channel_axis") is None:
            options["axis"] = -1
        return Case(case.description, case.inputs, options)

    def _run_variants(self, engine: _Engine, case: Case) -> None:
        """The case has passed, so if a variant fails, its rank or its layout is to blame."""
        channel_axis = case.options.get("channel_axis")
        input_set = _InputSet(
            names=frozenset(case.inputs),
            modulated_names=modulated_names(case.inputs),
            has_channel_axis=channel_axis is not None,
            has_weight_of_ones=bool((case.inputs["weight"] == 1).all()),
        )
        if input_set in self.varied:
            return
        self.varied.add(input_set)
        for variant in variants_of(case.inputs, channel_axis):
            self._run_case(engine, case, variant)

    def _run_case(self, engine: _Engine, case: Case, variant: Variant) -> bool:
        """Runs one case and counts its outcome. Returns whether it passed."""
        options = case.options
        # The function may change the arrays that it is given, so it is judged against others.
        originals = variant.packed_arrays(self.like)
        given = variant.laid_out_arrays(self.like)
        try:
            results = call_function(engine.function, given | options)
            explanation = explain(**(originals | options), **results)
            fault = (
                find_narrow_dtype(results, originals | options)
                or find_wrong_shape(results, originals)
                or find_wrong_values(explanation)
                or find_changed_input(
                    before=originals, after=given, results=results, in_place=self.in_place
                )
            )
        except NotImplementedError:
            self.unsupported += 1
            return False
        except Exception as error:  # noqa: BLE001 - whatever the function raises is a finding
            self._add_failure(fault_from_exception(error), case, variant, evidence=str(error))
            return False

        if fault:
            indented_evidence = explanation.evidence.replace("\n", "\n  ")
            self._add_failure(fault, case, variant, evidence=indented_evidence)
            return False
        if explanation.inconclusive:
            self.inconclusive += 1
            return False
        self.passed += 1
        return True

    def _add_failure(self, fault: Fault, case: Case, variant: Variant, evidence: str) -> None:
        """The cases come smallest first, so the first failure of each kind is the one to show."""
        key = _FindingKey(variant.kind, fault.codes, fault.subject)
        if known := self.findings.get(key):
            self.findings[key] = replace(known, cases=known.cases + 1)
            return
        cause, description = fault.cause, case.description
        if variant.circumstance:
            cause = f"only {variant.circumstance}, {cause}"
            description += f", with its rows made into shape {variant.inputs['x'].shape}"
        self.findings[key] = Finding(
            cause=cause, cases=1, case=description, evidence=evidence, codes=fault.codes
        )
