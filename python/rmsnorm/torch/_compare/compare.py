"""`compare`, which checks its arguments, runs both sides, and has each pair of calls judged."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from math import inf
from os import PathLike
from typing import Any

from torch import nn

from .borrowing import borrowed, inputs_for, main_dtype, refuse_lazy
from .drift import Drift, noisy, rounding_noise
from .dumps import Dump, in_their_own_dtype, read_dump
from .formula import is_a_norm
from .pair import Pair
from .pairing import Partners, merge_orders, pair_calls
from .recording import Call, record
from .report import Comparison, Finding
from .verdicts import judge_pair, report_of, unpaired

Names = Mapping[str, str | None] | Callable[[str], str | None]
Layers = dict[str, nn.Module]

_NAMES_SHOWN = 3  # in an error message


def compare(
    a: nn.Module,
    b: nn.Module | Dump,
    /,
    *inputs: Any,
    names: Names | None = None,
    run: Callable[..., object] | None = None,
    tolerance: float | None = None,
    **keyword_inputs: Any,
) -> Comparison:
    """Finds the first norm at which two models part, and says whether that norm is at fault.

    A difference gives a report, not an exception. Both models are left as they were.

    Args:
        a: The model to compare with.
        b: Another model, which may have other names, another device and another dtype. Or what an
            engine dumped for the same inputs: a mapping, a folder or a file, with the tensors
            "NAME.input" and "NAME.output" for each norm.
        inputs: The arguments of the models, like `keyword_inputs`. Each model gets a copy, on its
            own device and in its own dtype.
        names: Gives b's name for one of a's norms, or None to leave that norm out. Norms that it
            does not cover are paired by their names, inputs, weights and order.
        run: Is called as run(model, *inputs, **keyword_inputs), in place of the model itself.
        tolerance: The relative distance up to which two inputs agree. By default it is what
            rounding could cause at each norm, which is measured. It has no part in finding faults.
    """
    if not isinstance(a, nn.Module):
        raise TypeError(f"a must be a torch.nn.Module, not {type(a).__name__}")
    if not isinstance(b, (nn.Module, Mapping, str, PathLike)):
        raise TypeError(f"b must be a torch.nn.Module, a mapping or a path, not {type(b).__name__}")
    if tolerance is not None and not 0 <= tolerance < inf:
        raise ValueError(f"tolerance is {tolerance}, but must be finite and not negative")
    models = [a, b] if isinstance(b, nn.Module) else [a]
    for model in models:
        refuse_lazy(model)
    runner = _Runner(models=models, inputs=inputs, keyword_inputs=keyword_inputs, run=run)

    norms = _norms_of(a)
    partner_names, left_out = _read_names(names, norms)
    ours = runner.record(a, norms)
    if all(call.name in left_out for call in ours):
        found = f"none of a's {len(norms)} ran on these inputs" if norms else "found none in a"
        raise ValueError(f"there is no RMSNorm to compare: {'all are left out' if ours else found}")
    if isinstance(b, nn.Module):
        partners, theirs = _pair_with_model(ours, b, partner_names, runner)
    else:
        partners, theirs = _pair_with_dump(ours, b, partner_names), []
    pairs = {call: Pair(call, each) for call, each in partners.items() if call.name not in left_out}

    noise = rounding_noise(map(main_dtype, models), pairs.values())
    in_order = [pairs[call] for call in ours if call in pairs]
    drift = Drift(in_order, noise, lambda: runner.record(a, norms, noise), tolerance)
    verdicts = []
    probed: dict[object, Finding] = {}
    with ExitStack() as stack:
        for model in models:
            stack.enter_context(borrowed(model))
        for call, side in merge_orders(ours, theirs, partners):
            if call in pairs:
                verdicts.append(judge_pair(pairs[call], drift, probed))
            elif side == "b" or call.name not in left_out:
                verdicts.append(unpaired(call, side))
    return report_of(verdicts)


@dataclass(frozen=True, kw_only=True)
class _Runner:
    """Runs either model on the user's inputs."""

    models: list[nn.Module]
    inputs: tuple[Any, ...]
    keyword_inputs: dict[str, Any]
    run: Callable[..., object] | None

    def record(self, model: nn.Module, layers: Layers, noise: float = 0) -> list[Call]:
        other = self.models[-1 if model is self.models[0] else 0]
        inputs, keywords = inputs_for(model, (self.inputs, self.keyword_inputs), main_dtype(other))
        function, leading = (self.run, (model,)) if self.run else (model, ())
        with borrowed(model), noisy(model, noise) if noise else nullcontext():
            return record(layers, lambda: function(*leading, *inputs, **keywords))


def _norms_of(model: nn.Module) -> Layers:
    return {name: layer for name, layer in model.named_modules() if is_a_norm(layer)}


def _read_names(names: Names | None, norms: Collection[str]) -> tuple[dict[str, str], set[str]]:
    """Returns b's names for those of a's norms that have one, and the norms to leave out."""
    given = {name: names(name) for name in norms} if callable(names) else names or {}
    for name in given:
        if name not in norms:
            raise ValueError(f"`names` has {name!r}, which is none of a's norms: {_some(norms)}")
    partner_names = {name: partner for name, partner in given.items() if partner is not None}
    return partner_names, set(given) - set(partner_names)


def _pair_with_model(
    ours: Sequence[Call], b: nn.Module, names: Mapping[str, str], runner: _Runner
) -> tuple[Partners, list[Call]]:
    """Returns the partners, and all the calls of b's norms."""
    modules, norms = dict(b.named_modules()), _norms_of(b)
    # A layer that stands where a has a norm is compared, even if it is a LayerNorm or does nothing.
    same_names = {call.name: call.name for call in ours} | dict(names)
    namesakes = {name: modules[name] for name in same_names.values() if name in modules}
    theirs = runner.record(b, norms | namesakes)

    # If only some names are the same, that may be by chance, as in two nn.Sequential.
    if {call.name for call in theirs} == {same_names[call.name] for call in ours}:
        names = same_names
    theirs = [call for call in theirs if call.name in norms or call.name in names.values()]
    partners = pair_calls(ours, theirs, names)
    _require_a_pair(partners, ours, theirs)
    return partners, theirs


def _pair_with_dump(ours: Sequence[Call], dump: Dump, names: Mapping[str, str]) -> Partners:
    same_names = {call.name: call.name for call in ours} | dict(names)
    theirs = read_dump(dump, wanted=set(same_names.values()))
    # If the dump goes by a's names, its other entries are not norms, though some share an input.
    if any(call.name in same_names and call.name not in names for call in theirs):
        names = same_names
    partners = pair_calls(ours, theirs, names)
    _require_a_pair(partners, ours, theirs)
    return dict(zip(partners, in_their_own_dtype(list(partners.values())), strict=True))


def _require_a_pair(partners: Partners, ours: Sequence[Call], theirs: Sequence[Call]) -> None:
    if not partners:
        our_names, their_names = (_some([call.name for call in each]) for each in (ours, theirs))
        raise ValueError(
            f"no norm of a has a partner in b. a has {our_names}, and b has {their_names}. "
            "Give `names` to say which belong together."
        )


def _some(names: Collection[str]) -> str:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(map(repr, distinct[:_NAMES_SHOWN])) or "none"
    return shown + (f" and {len(distinct) - _NAMES_SHOWN} more" if distinct[_NAMES_SHOWN:] else "")
