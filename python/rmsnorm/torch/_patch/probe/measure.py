"""Finds which of our conventions a layer has, by comparing its forward with our kernels."""

import inspect
from dataclasses import replace
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..._ops.call import CONVENTIONS, DTYPES, RULES, default_eps
from ..runtime.guard import MISSING, Guard
from ..runtime.plan import Plan
from ..runtime.snapshots import Saved, find_saved
from ..sandbox.sandbox import Differs, Fails, Sandbox
from .gradients import gradients
from .isolation import in_default_modes
from .samples import BF16, F32, F64, Mix, Sample, Samples, Shape

WIDEST = 2**20
ANY_WIDTHS = 192, 320  # for a layer that has no width of its own
IN_F32 = F32, F32, F32
GATINGS = list(product(("after", "before"), ("silu", "sigmoid")))
MODES = list(product((False, True), repeat=4))  # training, autograd, autocast, and a fake GPU


class Mismatch(NamedTuple):
    reason: str
    guard: Guard = Guard()  # while it holds, measuring again would give the same reason
    is_rms_norm: bool = False  # in f32, at least
    lacks_attribute: bool = False  # so that the class's forward cannot run on this layer


def weight_of(layer: nn.Module) -> tuple[str, Shape] | None:
    """The name and the shape of the layer's tensor that is likeliest to be its weight."""
    held = dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))
    shapes = {
        name: tuple(each.shape)
        for name, each in (held | vars(layer)).items()
        if isinstance(each, Tensor) and not nn.parameter.is_lazy(each) and each.ndim > 0
    }
    return ("weight", shapes["weight"]) if "weight" in shapes else next(iter(shapes.items()), None)


class _Trial:
    """Each step adds to the plan, or raises Differs. A row of None is one of any width."""

    def __init__(self, layer: nn.Module, kind: type[nn.Module], row: Shape | None) -> None:
        weight = weight_of(layer)
        self.parameters = list(inspect.signature(kind.forward).parameters.values())[1:]
        self.samples = Samples(row or ANY_WIDTHS[:1], bool(weight), len(self.parameters) > 1)
        self.box = Sandbox(layer, kind, weight and weight[0], len(self.samples.row), bool(row))
        self.plan = Plan("plain", 0.0, shape=row, arguments=tuple(p.name for p in self.parameters))
        self.is_rms_norm = False

    def holds(self, sample: Sample, **changes: Any) -> bool:
        return self.samples.gives(replace(self.plan, **changes), sample, self.box.run(*sample))

    def gradients(self, sample: Sample, leaves: list[Tensor], dy: Tensor) -> tuple[Tensor, ...]:
        for each in leaves:
            each.requires_grad_()
        y = self.box.record(*sample)
        if y.shape != dy.shape or not y.requires_grad:
            raise Differs("its result is not x, scaled")
        try:
            return gradients(y, leaves, dy.to(y.dtype))
        except RuntimeError as error:
            raise Differs(f"its backward raises on a probe: {error}") from None

    def find_groups(self) -> int:
        """An element of y depends on those of x that share its statistic."""
        sample, width = self.samples.wide_ranging(IN_F32, zeros=False), prod(self.samples.row)
        first = torch.zeros_like(self.samples.dy)
        first.view(-1)[0] = 1
        shared = int(self.gradients(sample, sample.inputs[:1], first)[0].count_nonzero())
        if shared < 2 or width % shared:
            raise Differs("its statistic is not taken over a row")
        return width // shared

    def find_formula(self) -> None:
        """eps, the offset, the groups and the gate, which show without any rounding."""
        groups = self.find_groups()
        numbers = [
            float(each) for each in self.box.reads.settings.values() if isinstance(each, float)
        ]
        numbers += sorted(each for each in self.box.numbers if each > 0)
        numbers += [each * groups / prod(self.samples.row) for each in numbers]  # beside a sum
        candidates: list[float | None] = [each for each in numbers if 0 <= each < inf]
        has_default = "rms_norm" in self.box.functions  # f64 shows whether that follows x's dtype
        candidates += [None, default_eps(F32), 0.0] if has_default else [0.0]
        sample = self.samples.wide_ranging((F64, F32, F32) if has_default else IN_F32)
        y = self.box.run(*sample)

        weight_name = self.box.weight_name if self.box.reads_weight else None
        offsets = ("plain", "gemma") if weight_name else ("plain",)
        gatings = GATINGS if self.samples.has_gate else [None]
        for eps, name, gating in product(candidates, offsets, gatings):
            plan = replace(self.plan, groups=groups, weight_name=weight_name)
            plan = replace(plan, convention=name, eps=eps, gating=gating)
            if self.samples.gives(plan, sample, y):
                self.plan, self.is_rms_norm = plan, True
                return
        raise Differs("its formula is none that we compute")

    def mixes(self) -> list[Mix]:
        pairs = list(product(DTYPES.values(), repeat=2))
        mixes = [(x, other, x) for x, other in pairs if x is other or self.plan.weight_name]
        return mixes + [(x, x, gate) for x, gate in pairs if x is not gate and self.plan.gating]

    def find_convention(self) -> None:
        """The roundings and y's dtype."""
        names = list(CONVENTIONS if self.plan.weight_name else ("plain", "llama"))
        for mix in self.mixes():
            sample = self.samples.wide_ranging(mix)
            y = self.box.run(*sample)
            rules = {name: RULES[name, mix[0], mix[1]] for name in names}
            plans = {rule: replace(self.plan, convention=name) for name, rule in rules.items()}
            right = [rule for rule, plan in plans.items() if self.samples.gives(plan, sample, y)]
            names = [name for name in names if rules[name] in right]
            if not names:
                x, weight = (str(each).removeprefix("torch.") for each in mix[:2])
                beside = f" and a {weight} weight" if self.plan.weight_name else ""
                raise Differs(f"with {x} x{beside}, no convention has its rounding and dtype")
            self.check_modes(sample, y, MODES[1:] if set(mix) in ({F32}, {BF16}) else MODES[-1:])
        self.plan = replace(self.plan, convention=names[0])

    def check_modes(self, sample: Sample, y: Tensor, modes: list[tuple[bool, ...]]) -> None:
        for training, records, autocast, fakes_gpu in modes:
            with self.box.mode(training, autocast, fakes_gpu):
                other = (self.box.record if records else self.box.run)(*sample)
            if other.dtype != y.dtype or not torch.equal(other.nan_to_num(), y.nan_to_num()):
                raise Differs("it changes with the mode or the device")

    def holds_in_any_mode(self, sample: Sample) -> Tensor | None:
        """y, or None if that is not the plan's."""
        y = self.box.run(*sample)
        self.check_modes(sample, y, MODES[-1:])
        return y if self.samples.gives(self.plan, sample, y) else None

    def check_gradients(self) -> None:
        for x_dtype, weight_dtype in product((F32, BF16), repeat=2):
            sample = self.samples.wide_ranging((x_dtype, weight_dtype, x_dtype), zeros=False)
            leaves = list(sample.inputs)
            if self.plan.weight_name and sample.weight is not None:
                leaves.insert(1, sample.weight)
            dy = self.samples.dy.bfloat16().float()
            theirs = self.gradients(sample, leaves, dy)
            with torch.no_grad():
                if not self.samples.gives_gradients(self.plan, sample, dy, theirs):
                    raise Differs("its gradients differ from ours")

    def find_shapes(self) -> None:
        """A rank that the class refuses stays with the class."""
        ranks, layouts = [], set()
        may_branch = self.box.functions & {"ndim", "dim", "shape", "size"}
        mixes = [IN_F32, (BF16, BF16, BF16), (BF16, F32, BF16)] if may_branch else [IN_F32]
        for leading in range(5):
            rank = leading + len(self.samples.row)
            try:
                for mix, size in product(mixes, (1, 2)):
                    y = self.holds_in_any_mode(self.samples.of_shape(mix, (size,) * leading))
                    if y is None:
                        raise Differs(f"its formula changes for some shapes of rank {rank}")
                    layouts |= {not y.is_contiguous()} if size > 1 and leading > 1 else set()
            except Fails:
                continue
            ranks.append(rank)
        if len(layouts) != 1:
            raise Differs("its output layout varies, or it takes no batches")
        self.plan = replace(self.plan, ranks=tuple(ranks), keeps_layout=layouts.pop())

    def needs_gate(self) -> bool:
        """Whether a call without a gate stays with the class."""
        if not self.samples.has_gate or self.parameters[1].default is not None:
            return self.samples.has_gate
        alone = [self.samples.wide_ranging(mix).without_gate() for mix in self.mixes()]
        try:
            return any(self.holds_in_any_mode(each) is None for each in alone)
        except Differs:
            return True

    def takes_any_width(self) -> bool:
        """Then a weight may be a shard now, as under FSDP1, and whole when the layer is called."""
        asks = self.box.functions & {"shape", "size", "numel"}
        if len(self.samples.row) > 1 or (asks and self.plan.shape):
            return False
        width = ANY_WIDTHS[self.samples.row != ANY_WIDTHS[1:]]
        others = Samples((width,), self.box.weight_name is not None, self.samples.has_gate)
        sample = others.wide_ranging(IN_F32)
        try:
            return others.gives(self.plan, sample, self.box.run(*sample))
        except (Differs, ValueError):  # the groups may not divide it
            return False

    def find_eps_name(self) -> str | None:
        """So that a later change to that attribute takes effect in our kernels."""
        sample = self.samples.wide_ranging(IN_F32)
        for name, value in list(self.box.reads.settings.items()):
            if not isinstance(value, (int, float)) or value != self.plan.eps:
                continue
            try:
                for eps in 1e3, 0.0:
                    self.box.overrides[name] = eps
                    if not self.holds(sample, eps=eps):
                        break
                else:
                    return name
            except Differs:
                continue
            finally:
                del self.box.overrides[name]
        return None

    def find_saved(self, needs_gate: bool) -> Saved:
        samples = [self.samples.wide_ranging(mix) for mix in self.mixes()]
        if self.samples.has_gate and not needs_gate:
            samples += [each.without_gate() for each in samples]
        return find_saved(self.box.record, samples)

    def complete(self) -> Plan:
        kinds = {each.kind for each in self.parameters}
        if len(self.parameters) > 2 or kinds != {inspect.Parameter.POSITIONAL_OR_KEYWORD}:
            raise Differs("it takes other arguments than x and a gate")
        self.find_formula()
        self.find_convention()
        self.check_gradients()
        self.find_shapes()
        any_width, eps_name = self.takes_any_width(), self.find_eps_name()
        if not any_width and not self.plan.shape:
            raise Differs("its formula changes with the width")
        needs_gate = self.needs_gate()
        saved = self.find_saved(needs_gate)
        self.box.reads.settings.pop(eps_name or "", None)  # each call reads it anew
        return replace(
            self.plan,
            guard=self.box.reads.guard(),
            saved=saved,
            needs_gate=needs_gate,
            any_width=any_width,
            eps_name=eps_name,
            follows_autocast="rms_norm" in self.box.functions,
        )


def _rows_to_try(layer: nn.Module) -> list[Shape | None]:
    """Without a weight, or with an empty shard of one, a layer takes any width or one that it holds."""
    weight = weight_of(layer)
    if weight and weight[1] != (0,):
        return [weight[1]]
    held = [each if isinstance(each, tuple | list) else [each] for each in vars(layer).values()]
    sizes = [tuple(each) for each in held if each and all(type(size) is int for size in each)]
    return [None, *dict.fromkeys(each for each in sizes if min(each) > 1 and prod(each) <= WIDEST)]


def _measure(layer: nn.Module, kind: type[nn.Module]) -> Plan | Mismatch:
    mismatches = []
    for row in _rows_to_try(layer):
        if row and (min(row) < 2 or prod(row) > WIDEST):
            return Mismatch(f"its weight has shape {list(row)}", Guard(kind.forward))
        trial = _Trial(layer, kind, row)
        try:
            return trial.complete()
        except Differs as error:
            guard = trial.box.reads.guard()
            lacks_attribute = isinstance(error.__cause__, AttributeError) and any(
                value is MISSING and error.__cause__.args == (name,)
                for name, value in guard.settings
            )
            mismatches.append(Mismatch(str(error), guard, trial.is_rms_norm, lacks_attribute))
        finally:
            trial.box.close()
    nearest = max(mismatches, key=lambda each: each.is_rms_norm)
    settings = {name: value for each in mismatches for name, value in each.guard.settings}
    return nearest._replace(guard=replace(nearest.guard, settings=tuple(settings.items())))


def measure(layer: nn.Module, kind: type[nn.Module]) -> Plan | Mismatch:
    """What the class `kind` computes, with the layer's settings."""
    return in_default_modes(_measure, layer, kind)
