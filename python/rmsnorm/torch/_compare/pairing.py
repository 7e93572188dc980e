"""Finds the call of b that corresponds to each call of a.

A wrong pair would get a right norm blamed, so the best evidence is used first: names, then inputs,
then weights. The order of execution decides only what those leave open, since a port may normalize
its keys before its queries.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from .formula import guess_parameters
from .recording import Call, with_residual_added

Partners = dict[Call, Call]  # from a's calls to b's
_Rule = Callable[[Sequence[Call], Sequence[Call]], Iterator[tuple[Call, Call]]]

# Inputs are recognized by their last elements. Those belong to the last token, in whatever order
# the leading dimensions are, and even if an engine computes no other token.
_MAX_ELEMENTS_COMPARED = 256
_SAME_INPUT_DISTANCE = 0.05  # more than bfloat16 drifts, and less than most layers add

# A port of Gemma may store 1 + w where the original stores w, or the reverse.
_WEIGHT_OFFSETS = 0, 1, -1


def pair_calls(ours: Sequence[Call], theirs: Sequence[Call], names: Mapping[str, str]) -> Partners:
    """`names` has b's name for some of a's norms. Those are paired by that alone."""
    by_key = {call.key: call for call in theirs}
    partners = {
        call: by_key[key]
        for call in ours
        if call.name in names and (key := (names[call.name], call.number)) in by_key
    }
    taken_names = set(names.values())
    ours = [call for call in ours if call.name not in names]
    theirs = [call for call in theirs if call.name not in taken_names and call.inputs]

    is_dump = not any(call.site for call in theirs)  # which has no weights, and may have no order
    rules: list[_Rule] = [_by_input] if is_dump else [_by_input, _by_weight, _by_order]
    for rule in rules:
        if not ours or not theirs:
            break
        taken: set[Call] = set()
        for call, partner in rule(ours, theirs):
            if call not in partners and partner not in taken:
                partners[call] = partner
                taken.add(partner)
        ours = [call for call in ours if call not in partners]
        theirs = [call for call in theirs if call not in taken]
    return partners


def merge_orders(
    ours: Sequence[Call], theirs: Sequence[Call], partners: Partners
) -> list[tuple[Call, str]]:
    """All of a's calls in order, and among them b's unpaired ones, each with its side's name."""
    positions = {partners[call]: index for index, call in enumerate(ours) if call in partners}
    placed = [(index, call, "a") for index, call in enumerate(ours)]
    position = -1
    for call in theirs:
        position = positions.get(call, position)
        if call not in positions:
            placed.append((position, call, "b"))
    return [(call, side) for _, call, side in sorted(placed, key=lambda each: each[0])]


def _by_input(ours: Sequence[Call], theirs: Sequence[Call]) -> Iterator[tuple[Call, Call]]:
    """Nearest first. Between calls that share an input, the weight decides, and then the output."""
    count = min(_MAX_ELEMENTS_COMPARED, *(call.y.shape[-1] for call in ours if call.y.ndim))
    theirs = [call for call in theirs if call.y.numel() >= count]
    if not theirs:
        return

    def distances_of(tensor_of: Callable[[Call], Tensor]) -> Tensor:
        our_ends, their_ends = (
            torch.stack([tensor_of(call).flatten()[-count:].double() for call in calls])
            for calls in (ours, theirs)
        )
        distances = torch.cdist(our_ends, their_ends, compute_mode="donot_use_mm_for_euclid_dist")
        distances /= our_ends.norm(dim=1, keepdim=True)
        return distances.nan_to_num(torch.inf)

    of_inputs = distances_of(lambda call: with_residual_added(call.inputs)["x"])
    of_outputs = distances_of(lambda call: call.y)

    def rank(indices: list[int]) -> tuple[float, bool, float]:
        i, j = indices
        has_other_weight = not _are_alike(_weight_of(ours[i]), _weight_of(theirs[j]))
        return float(of_inputs[i, j]), has_other_weight, float(of_outputs[i, j])

    are_candidates = (of_inputs < _SAME_INPUT_DISTANCE) & (of_inputs == of_inputs.amin(0))
    for i, j in sorted(are_candidates.nonzero().tolist(), key=rank):
        yield ours[i], theirs[j]


def _by_weight(ours: Sequence[Call], theirs: Sequence[Call]) -> Iterator[tuple[Call, Call]]:
    remaining = {call: _weight_of(call) for call in theirs}
    for call, weight in ((call, _weight_of(call)) for call in ours):
        for partner, other in remaining.items():
            if _are_alike(weight, other):
                del remaining[partner]
                yield call, partner
                break


def _by_order(ours: Sequence[Call], theirs: Sequence[Call]) -> Iterator[tuple[Call, Call]]:
    if len(ours) == len(theirs):
        yield from zip(ours, theirs, strict=True)


def _weight_of(call: Call) -> Tensor | None:
    return guess_parameters(call.site.layer).get("weight") if call.site else None


def _are_alike(weight: Tensor | None, other: Tensor | None) -> bool:
    if weight is None or other is None:
        return weight is other
    return are_same_but_for_offset(weight, other)


def are_same_but_for_offset(weight: Tensor, other: Tensor) -> bool:
    return any(are_same_parameter(weight, other, offset) for offset in _WEIGHT_OFFSETS)


def are_same_parameter(first: Tensor, second: Tensor, offset: int = 0) -> bool:
    """Whether first + offset is second, but for what storing them in their dtypes has changed."""
    if first.shape != second.shape:
        return False
    if first.dtype == second.dtype and not offset:
        return torch.equal(first, second)
    formats = torch.finfo(first.dtype), torch.finfo(second.dtype)
    step = max(each.eps for each in formats)
    least_size = 1 if offset else max(each.tiny for each in formats)
    return torch.allclose(first.double() + offset, second.double(), step, step * least_size)
