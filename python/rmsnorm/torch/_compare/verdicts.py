"""Gives each call its verdict, from what is known about its input and about its norm."""

from collections import defaultdict
from collections.abc import Sequence
from math import isfinite, isnan

from .drift import Drift
from .judging import Judge
from .pair import Pair
from .recording import Call
from .report import Comparison, Finding, NormComparison, worst


def unpaired(call: Call, side: str) -> NormComparison:
    other_side = "a" if side == "b" else "b"
    cause = f"found no such {'norm' if call.number == 1 else 'call'} in {other_side}"
    return NormComparison(
        name=call.name, call=call.number, partner=None, verdict="unpaired", cause=cause
    )


def judge_pair(pair: Pair, drift: Drift, probed: dict[object, Finding]) -> NormComparison:
    """`probed` keeps what the revealing rows have shown, for the later calls of the same layers."""
    findings = []
    input_differs = drift.is_exceeded(pair, pair.input_roles)
    input_distances = [pair.distances[role].worst for role in pair.input_roles]
    if input_differs:
        is_finite = pair.layout is None or all(map(isfinite, input_distances))
        cause = pair.describe_misfit() if is_finite else "b's holds an infinity or a NaN"
        findings.append(Finding("input differs", cause))
    elif any(map(isnan, input_distances)):
        findings.append(Finding("cannot judge", "a's input holds an infinity or a NaN"))

    if pair.can_be_replayed:
        judge = Judge(pair)
        if pair.partner.site and pair.kind not in probed:
            probed[pair.kind] = judge.probe()
        findings.append(judge.judge_recorded_call(probed.get(pair.kind)))
    else:
        findings.append(_judge_output_alone(pair, drift))

    finding = worst(findings)
    return NormComparison(
        name=pair.call.name,
        call=pair.call.number,
        partner=pair.partner.name,
        input_distance=max(input_distances, default=None),
        output_distance=pair.distances["y"].worst,
        input_differs=input_differs,
        **vars(finding),
    )


def _judge_output_alone(pair: Pair, drift: Drift) -> Finding:
    """Without all of b's inputs, a fault of the norm looks the same as one before it."""
    missing = pair.describe_misfit() or pair.describe_missing_inputs()
    if isnan(pair.distances["y"].worst) or not pair.call.y.any():
        return Finding("cannot judge", "a's output is all zeros, or holds an infinity or a NaN")
    if not drift.is_exceeded(pair, ["y"]):
        return Finding("agrees", advice=f"only the outputs were compared, since {missing}")
    guess = Judge(pair).guess_from_output() if pair.layout else ""
    return Finding("output differs", missing + (f"; if it was a's, then {guess}" if guess else ""))


def report_of(verdicts: Sequence[NormComparison]) -> Comparison:
    """Makes the report from the verdict on each call, by keeping the worst for each norm."""
    by_norm = defaultdict(list)
    for verdict in verdicts:
        by_norm[verdict.name].append(verdict)
    return Comparison(
        norms=tuple(map(worst, by_norm.values())),
        first=next((each for each in verdicts if each.verdict != "agrees"), None),
    )
