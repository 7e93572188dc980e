"""The conformance cases, for a Python function."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from . import _engines, _layouts
from ._engines import Function, Keywords
from ._explain import explain

# Narrower rows hide too many faults: at width 1, y is just the weight with x's sign.
_REVEALING_WIDTH = 32


@dataclass(frozen=True)
class Finding:
    """One cause, shown by the smallest case that has it."""

    cause: str
    cases: int
    case: str
    evidence: str


@dataclass(frozen=True, repr=False)
class ConformReport:
    """True if no case failed, and each function passed one that could have shown a fault."""

    passed: int
    unsupported: int  # cases in which the function raised NotImplementedError
    findings: tuple[Finding, ...]  # the commonest first
    inconclusive: int = 0  # cases whose inputs cannot tell a right result from a wrong one
    doubt: str = ""  # why nothing can be said of a function that failed no case

    @property
    def failed(self) -> int:
        return sum(finding.cases for finding in self.findings)

    def __bool__(self) -> bool:
        return not self.findings and not self.doubt

    def __repr__(self) -> str:
        """pytest shows only the start of this, so the cause comes first."""
        lines = [
            f"FAILED in {each.cases}: {each.cause}\n  smallest: {each.case}\n  {each.evidence}"
            for each in self.findings[:5]
        ]
        counts = f"{self.passed} passed, {self.failed} failed, {self.unsupported} unsupported"
        if self.inconclusive:
            counts += f", {self.inconclusive} inconclusive"
        if self.doubt:
            return f"cannot judge: {self.doubt}: {counts}"
        return "\n".join([*lines, f"{'conforms' if self else 'does not conform'}: {counts}"])


def conform(
    function: Function,
    backward: Function | None = None,
    *,
    like: Any = None,
    full_range: bool = True,
    in_place: bool = False,
    **convention: Any,
) -> ConformReport:
    """Runs a function on the conformance cases, and explains each result: `assert conform(f)`.

    It also gets inputs of ranks 1 to 4 and with strides, and must leave its inputs unchanged. To
    skip a case, it raises NotImplementedError.

    Args:
        function: Called as function(x, weight, eps), and returns y. It also gets the cases of
            each keyword of add_rms_norm that it names, such as `gate` or `groups`. With
            `residual`, it returns y or (y, sum).
        backward: Called as backward(x, weight, dy, eps), and returns dx or (dx, dweight[, dgate]).
        like: An array of the library, device and dtype to test. By default NumPy's float32.
        full_range: Include values whose squares leave the range of float32, NaN and infinity.
        in_place: Let the function write its results over its inputs.
        convention: What the function always does, such as weight_offset=1 or eps=1e-5.
    """
    if not callable(function):
        raise TypeError(
            f"conform takes a function; for a backend, run `rmsnorm conform {function}`"
        )
    engines = {"function": function} | ({"backward": backward} if backward else {})
    run = _Run(engines, _engines.template(like), in_place, convention)
    named = {name for each in engines.values() for name in _engines.parameters_of(each)}
    _engines.visit_cases(run.visit, run.like, named, full_range)
    return run.report()


@dataclass
class _Run:
    engines: dict[str, Function]  # by the name of conform's argument
    like: Any
    in_place: bool
    convention: Keywords
    passed: int = 0
    unsupported: int = 0
    inconclusive: int = 0
    findings: dict[str, Finding] = field(default_factory=dict)
    proven: set[str] = field(default_factory=set)  # the engines that passed on wide enough rows
    varied: set[tuple[frozenset[str], bool]] = field(default_factory=set)  # see `_vary`

    def visit(self, case: str, inputs: Keywords, options: Keywords) -> None:
        name = "backward" if "dy" in inputs else "function"
        if name not in self.engines:
            return
        named = _engines.parameters_of(self.engines[name])
        if (inputs.keys() | options.keys()) - {"x", "weight", "dy", "eps", *named}:
            return
        passed = self._judge(name, case, _layouts.Variant("", inputs, {}), options)
        if passed and inputs["x"].shape[-1] >= _REVEALING_WIDTH:
            self.proven.add(name)
            self._vary(name, case, inputs, options)

    def _vary(self, name: str, case: str, inputs: Keywords, options: Keywords) -> None:
        """Runs a case that passed in other ranks and layouts, which are then the only reason why it
        can fail. That is done once for each set of inputs, with and without a weight of ones: some
        functions take no other weight, and ones cannot show that a weight is misread."""
        rows, width = inputs["x"].shape
        kind = frozenset(inputs), bool((inputs["weight"] == 1).all())
        if rows < 3 or kind in self.varied:
            return
        self.varied.add(kind)
        for variant in _layouts.variants_of(inputs):
            shape = f"shape {variant.inputs['x'].shape}"
            self._judge(name, case.replace(f"rows {rows}, width {width}", shape), variant, options)

    def report(self) -> ConformReport:
        commonest = sorted(self.findings.values(), key=lambda finding: -finding.cases)
        unproven = [name for name in self.engines if name not in self.proven]
        doubt = ""
        if unproven and not commonest:
            doubt = f"`{unproven[0]}` ran no case with rows of {_REVEALING_WIDTH} or more elements"
        return ConformReport(
            self.passed, self.unsupported, tuple(commonest), self.inconclusive, doubt
        )

    def _convert(self, values: Any) -> Any:
        return _engines.convert(values, self.like)

    def _judge(self, name: str, case: str, variant: _layouts.Variant, options: Keywords) -> bool:
        """Runs one case and counts it. Returns whether it passed."""
        originals = {key: self._convert(values) for key, values in variant.inputs.items()}
        given = {
            key: variant.layouts.get(key, _layouts.packed)(values, self._convert)
            for key, values in variant.inputs.items()
        }
        options = options | self.convention
        try:
            results = _engines.results_of(self.engines[name], given | options)
            verdict = explain(**(originals | options), **results)
            cause = (
                _engines.narrowing(results, originals | options, options.get("dtype"))
                or _wrong_shape(results, originals["x"])
                or ("" if verdict.inconclusive else verdict.cause)
                or _changed_input(given, originals, results, self.in_place)
            )
            evidence = verdict.evidence.replace("\n", "\n  ")
        except NotImplementedError:
            self.unsupported += 1
            return False
        except Exception as error:  # noqa: BLE001 - it is the finding
            cause, evidence = f"it raises {type(error).__name__}", str(error)
        if cause:
            self._add_finding(cause, variant.description, case, evidence)
        elif verdict.inconclusive:
            self.inconclusive += 1
        else:
            self.passed += 1
        return not cause and verdict.passed

    def _add_finding(self, cause: str, circumstance: str, case: str, evidence: str) -> None:
        if circumstance:
            cause = f"only {circumstance}, {cause}"
        kind = re.sub(r"-?\b\d[-+.e\d]*(, | to )?|[][]|about ", "", cause)
        known = self.findings.get(kind, Finding(cause, 0, case, evidence))
        self.findings[kind] = replace(known, cases=known.cases + 1)


def _wrong_shape(results: Keywords, x: Any) -> str:
    """`explain` takes a result whose rows are flattened, but a caller of the function would not."""
    for name, result in results.items():
        if name != "dweight" and tuple(result.shape) != tuple(x.shape):
            return f"{name} has shape {tuple(result.shape)}, not {tuple(x.shape)}"
    return ""


def _changed_input(given: Keywords, originals: Keywords, results: Keywords, in_place: bool) -> str:
    def is_equal(first: Any, second: Any) -> bool:
        same_shape = tuple(first.shape) == tuple(second.shape)
        return same_shape and _engines.difference(first, second).unequal == 0

    for name, array in given.items():
        if is_equal(array, originals[name]):
            continue
        held = [result for result, values in results.items() if is_equal(array, values)]
        if not held:
            return f"it changes its input {name}"
        if not in_place:
            return f"it writes {held[0]} over its input {name}; if it should, give in_place=True"
    return ""
