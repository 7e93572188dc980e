"""Gets explain's verdicts on an engine, and checks each against float64."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import float64
import numpy as np
from subject import DTYPES, EPS, Arrays, Subject, Unsupported

import rmsnorm

SHAPE = (64, 4096)

# Each engine runs on the CPU, and uses no network.
ENVIRONMENT = {
    "DEV": "CPU",  # tinygrad's
    "HF_HUB_OFFLINE": "1",
    "JAX_PLATFORMS": "cpu",
    "KERAS_BACKEND": "jax",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRITON_INTERPRET": "1",
}


@dataclass(frozen=True)
class Verdict:
    """What explain says about the results of one direction."""

    options: dict[str, Any]  # those that describe the engine, beside eps
    fault: str  # what is wrong even with those options, or ""
    distances: dict[str, float64.Distance]  # from the formula with the options, and no fault
    objection: str  # why float64 does not confirm the verdict, or ""
    is_cause_checked: bool  # if not, float64 only shows whether the results are wrong


@dataclass(frozen=True)
class Trial:
    subject: str
    dtype: str
    not_run: str = ""  # the reason, if there are no verdicts
    forward: Verdict | None = None
    backward: Verdict | None = None

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for verdict in (self.forward, self.backward) if verdict]


@dataclass(frozen=True)
class Report:
    version: str
    trials: list[Trial]


def distances(results: Arrays, exact: Arrays) -> dict[str, float64.Distance]:
    return {name: float64.distance(name, values, exact[name]) for name, values in results.items()}


def find_objection(
    inputs: Arrays, results: Arrays, options: dict[str, Any], faults: set[str], found: set[str]
) -> str:
    """Checks a verdict. `found` names those of its options and faults that explain was not told."""
    described = distances(results, float64.evaluate(inputs, options, faults))
    matches = all(distance.matches for distance in described.values())
    if not faults <= float64.KNOWN_FAULTS:
        return "the results match the formula without that fault" if matches else ""
    if not matches:
        return "the results do not match that formula"
    for part in sorted(found):
        other_options = {name: value for name, value in options.items() if name != part}
        simpler = distances(results, float64.evaluate(inputs, other_options, faults - {part}))
        if all(simpler[name].identical >= described[name].identical for name in results):
            return f"the results are as close without {part}"
    return ""


def judge(inputs: Arrays, results: Arrays, stated: dict[str, Any]) -> Verdict:
    """Does what a user would: asks explain, and asks again with the options that it gives."""
    operands = {name: values for name, values in inputs.items() if name != "dy" or "dx" in results}
    arguments: dict[str, Any] = {**operands, **results, "eps": EPS}
    explanation = rmsnorm.explain(**arguments | stated)
    changes = explanation.options or {}
    options = stated | changes
    if changes:
        explanation = rmsnorm.explain(**arguments | options)
    assert not explanation.inconclusive, explanation
    faults = set(explanation.codes)
    return Verdict(
        options,
        explanation.cause,
        distances(results, float64.evaluate(inputs, options)),
        find_objection(inputs, results, options, faults, found={*changes, *faults}),
        is_cause_checked=faults <= float64.KNOWN_FAULTS,
    )


def try_subject(subject: Subject, dtype: str) -> Trial:
    if dtype in subject.left_out:
        return Trial(subject.name, dtype, not_run=subject.left_out[dtype])
    like = np.empty(0, DTYPES[dtype])
    inputs = rmsnorm.revealing_inputs(SHAPE, EPS, like=like, dy=True, residual=subject.has_residual)
    try:
        results = subject.run({name: values.copy() for name, values in inputs.items()})
    except Unsupported:
        return Trial(subject.name, dtype, not_run="no kernel for this dtype")

    gradients: Arrays = {name: results.pop(name) for name in ("dx", "dweight") if name in results}
    forward = judge(inputs, results, {})
    backward = judge(inputs, gradients, forward.options) if gradients else None
    return Trial(subject.name, dtype, forward=forward, backward=backward)


def judge_engine(module_name: str) -> Report:
    """Call this in a new process, since engines bring runtimes that clash with each other."""
    os.environ.update(ENVIRONMENT)
    engine = import_module(f"engines.{module_name}")
    trials = [try_subject(subject, dtype) for subject in engine.subjects for dtype in DTYPES]
    return Report(engine.version, trials)
