"""Finds which of our conventions a layer has, by comparing its forward with our kernels."""

import inspect
import pickle
import random
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from .._functions import rms_norm, rms_norm_backward
from ._calls import CONVENTIONS, DTYPES, RULES, default_eps
from ._plan import Plan, Settings
from ._sandbox import Differs, Fails, Sandbox

F32, BF16, F16, F64 = DTYPES.values()
Mix = tuple[torch.dtype, torch.dtype, torch.dtype]  # of x, the weight and the gate
Shape = tuple[int, ...]

# A row of each, the large ones first. Further out, PyTorch's squares leave f32's range.
MAGNITUDES = 1.0, 30.0, 1e5, 1e12, 0.0, 1e-12, 1e-6, 1e-3
F16_MAGNITUDES = 1.0, 30.0, 300.0, 8e3, 0.0, 1e-4, 1e-3, 0.03
ENOUGH_ELEMENTS = 4096  # to tell one rounding from another
WIDEST = 2**20
ANY_WIDTHS = 192, 320  # for a layer that has no width of its own
GATINGS = list(product(("after", "before"), ("silu", "sigmoid")))


class Mismatch(Differs):
    """With the settings on which that depends."""

    def __init__(self, reason: str, settings: Settings, is_rms_norm: bool) -> None:
        super().__init__(reason)
        self.settings = settings
        self.is_rms_norm = is_rms_norm  # in f32, at least


def weight_of(layer: nn.Module) -> tuple[str, Shape] | None:
    """The name and the shape of the layer's tensor that is likeliest to be its weight."""
    held = dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))
    shapes = {
        name: tuple(each.shape)
        for name, each in (held | vars(layer)).items()
        if isinstance(each, Tensor) and not nn.parameter.is_lazy(each) and each.ndim > 0
    }
    return ("weight", shapes["weight"]) if "weight" in shapes else next(iter(shapes.items()), None)


def _agree(theirs: Tensor, ours: Tensor, dtypes: Mix) -> bool:
    """Within f32's error. Where 16 bits are involved, a few elements may round the other way."""
    if (theirs.dtype, theirs.shape) != (ours.dtype, ours.shape):
        return False
    coarsest = max(map(torch.finfo, (F32, ours.dtype, *dtypes)), key=lambda info: info.eps)
    theirs, ours = theirs.float(), ours.float()
    error = torch.where(ours.isnan() & theirs.isnan(), 0, theirs - ours).abs_()
    size = ours.nan_to_num().abs_()
    is_near = error <= size * max(3 * coarsest.eps, 4e-6) + coarsest.tiny
    # Only in the large rows: where eps dominates, a root such as 0.001 makes many ties.
    is_other = (error > size * 1e-6)[::2]
    return bool(is_near.all()) and int(is_other.sum()) <= is_other.numel() // 50


class _Trial:
    """The layer, on rows of one shape."""

    def __init__(self, layer: nn.Module, shape: Shape | None) -> None:
        self.shape = shape or ANY_WIDTHS[:1]
        self.is_rms_norm = False
        weight = weight_of(layer)
        self.box = Sandbox(layer, weight and weight[0], len(shape or ()))
        self.box.overrides["training"] = False
        self.parameters = list(inspect.signature(type(layer).forward).parameters.values())[1:]
        names = tuple(each.name for each in self.parameters)
        self.plan = Plan("plain", 0.0, shape=shape, arguments=names)

        batch = 2 * max(1, ENOUGH_ELEMENTS // (len(MAGNITUDES) * prod(self.shape)))
        self.leading = batch, len(MAGNITUDES) // 2
        self.generator = torch.Generator().manual_seed(0)
        self.x, self.gate, self.dy = (self.draw(*self.leading, *self.shape) for _ in range(3))
        self.weight = self.draw(*self.shape) * 3 ** self.draw(*self.shape) if weight else None

    def draw(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=F32) + 0.25

    def operands(self, mix: Mix, *, zeros: bool = True) -> tuple[list[Tensor], Tensor | None]:
        sizes = [
            each or float(not zeros) for each in (F16_MAGNITUDES if F16 in mix else MAGNITUDES)
        ]
        column = torch.tensor(sizes * (self.leading[0] // 2), dtype=F32)
        x = self.x * column.view(*self.leading, *[1] * len(self.shape))
        gates = [(4 * self.gate).to(mix[2])] * (len(self.parameters) - 1)
        return [x.to(mix[0]), *gates], None if self.weight is None else self.weight.to(
            mix[1], copy=True
        )

    def options(self, plan: Plan, inputs: list[Tensor], weight: Tensor | None) -> dict[str, Any]:
        x, *gate = inputs
        weight = weight if plan.weight_name else None
        offset, rounding, dtype = RULES[
            plan.convention, x.dtype, (x if weight is None else weight).dtype
        ]
        gating = zip(
            ("gate", "gate_order", "gate_activation"), (*gate, *(plan.gating or ())), strict=False
        )
        return (dict(gating) if gate else {}) | {
            "x": x,
            "weight": weight,
            "eps": default_eps(x.dtype) if plan.eps is None else plan.eps,
            "axis": -len(self.shape),
            "groups": plan.groups,
            "weight_offset": 0.0 if weight is None else offset,
            "early_rounding": rounding,
            "dtype": dtype,
            "backend": "cpu",
        }

    def gives(self, y: Tensor, plan: Plan, inputs: list[Tensor], weight: Tensor | None) -> bool:
        dtypes: Any = [each.dtype for each in (inputs[0], weight) if each is not None]
        return _agree(y, rms_norm(**self.options(plan, inputs, weight)), dtypes)

    def holds_for(self, inputs: list[Tensor], weight: Tensor | None, **changes: Any) -> bool:
        return self.gives(
            self.box.run(inputs, weight), replace(self.plan, **changes), inputs, weight
        )

    def find_groups(self) -> int:
        """An element of y depends on those of x that share its statistic."""
        (x, *gate), weight = self.operands((F32, F32, F32), zeros=False)
        y = self.box.record([x.requires_grad_(), *gate], weight)
        if y.shape != x.shape or not y.requires_grad:
            raise Differs("its result is not x, scaled")
        shared = int(torch.autograd.grad(y.flatten()[0], x)[0].count_nonzero())
        if shared == 0 or prod(self.shape) % shared or (shared == 1 < prod(self.shape)):
            raise Differs("its statistic is not taken over a row")
        return prod(self.shape) // shared

    def find_formula(self) -> None:
        """eps, the offset, the groups and the gate, which show in f32."""
        inputs, weight = self.operands((F32, F32, F32))
        y, groups = self.box.run(inputs, weight), self.find_groups()
        weight_name = self.box.weight_name if self.box.reads_weight else None
        numbers = [each for each in self.box.settings.values() if type(each) is float]
        numbers += sorted(each for each in self.box.numbers if each > 0)
        numbers += [each * groups / prod(self.shape) for each in numbers]  # beside a sum
        defaults: list[float | None] = []
        if "rms_norm" in self.box.functions:  # f64 shows whether its eps follows x's dtype
            defaults = [None, default_eps(F32)]
            inputs, weight = self.operands((F64, F32, F32))
            y = self.box.run(inputs, weight)
        offsets = ("plain", "gemma") if weight_name else ("plain",)
        for eps, name, gating in product(
            [each for each in numbers if 0 <= each < float("inf")] + defaults + [0.0],
            offsets,
            GATINGS if len(inputs) > 1 else [None],
        ):
            found: Any = {
                "convention": name,
                "eps": eps,
                "gating": gating,
                "weight_name": weight_name,
            }
            plan = replace(self.plan, groups=groups, **found)
            if self.gives(y, plan, inputs, weight):
                self.plan, self.is_rms_norm = plan, True
                return
        raise Differs("its formula is another")

    def mixes(self) -> Iterator[Mix]:
        weights = DTYPES.values() if self.plan.weight_name else [None]
        yield from ((x, weight or x, x) for x, weight in product(DTYPES.values(), weights))
        if self.plan.gating:
            yield from ((x, x, gate) for x, gate in product(DTYPES.values(), repeat=2) if x != gate)

    def find_convention(self) -> None:
        """The roundings and y's dtype."""
        names = list(CONVENTIONS if self.plan.weight_name else ("plain", "llama"))
        for mix in self.mixes():
            inputs, weight = self.operands(mix)
            y = self.box.run(inputs, weight)
            plans = {
                RULES[name, mix[0], mix[1]]: replace(self.plan, convention=name) for name in names
            }
            right = [key for key, plan in plans.items() if self.gives(y, plan, inputs, weight)]
            names = [name for name in names if RULES[name, mix[0], mix[1]] in right]
            if not names:
                x, of_weight = (str(each).removeprefix("torch.") for each in mix[:2])
                beside = f" and a {of_weight} weight" if self.plan.weight_name else ""
                raise Differs(f"with {x} x{beside}, its rounding or its dtype is another")
            self.check_modes(y, inputs, weight, thoroughly=len(set(mix)) == 1)
        self.plan = replace(self.plan, convention=names[0])

    def check_modes(self, y: Tensor, inputs: list[Tensor], weight: Any, thoroughly: bool) -> None:
        modes = list(product((False, True), repeat=3))
        for training, records, autocast in modes[1:] if thoroughly else modes[-1:]:
            self.box.overrides["training"] = training
            for device in ("cpu", "cuda"):
                torch.set_autocast_enabled(device, autocast)
            other = (self.box.record if records else self.box.run)(inputs, weight)
            if other.dtype != y.dtype or not torch.equal(other.nan_to_num(), y.nan_to_num()):
                raise Differs("it changes with training, autograd or autocast")
        self.box.overrides["training"] = False
        for device in ("cpu", "cuda"):
            torch.set_autocast_enabled(device, False)

    def check_gradients(self) -> None:
        for x_dtype, weight_dtype in product((F32, BF16), repeat=2):
            inputs, weight = self.operands((x_dtype, weight_dtype, x_dtype), zeros=False)
            options = self.options(self.plan, inputs, weight)
            dy = self.dy.to(options.pop("dtype"))
            del options["early_rounding"]
            ours = [each for each in rms_norm_backward(dy=dy, **options) if each is not None]
            leaves = [
                each for each in (inputs[0], options["weight"], *inputs[1:]) if each is not None
            ]
            for each in leaves:
                each.requires_grad_()
            theirs = torch.autograd.grad(self.box.record(inputs, weight), leaves, dy)
            tolerance = 1e-4 if x_dtype == weight_dtype == F32 else 0.05
            for a, b in zip(theirs, ours, strict=True):
                a, b = (each.float().reshape(-1, prod(self.shape)) for each in (a, b))
                # Narrow rows cancel almost wholly, so rows of one magnitude share a bound.
                rows = len(MAGNITUDES) if len(b) > 1 else 1
                a, b = (each.view(-1, rows, prod(self.shape)) for each in (a, b))
                if not ((a - b).abs() <= tolerance * b.abs().amax((0, 2), keepdim=True)).all():
                    raise Differs("its gradients are others")

    def find_ranks(self) -> None:
        """A rank that the class refuses stays with the class."""
        ranks = []
        for leading in range(5):
            shape = (2,) * leading + self.shape
            inputs = [self.draw(*shape)] * len(self.parameters)
            try:
                if not self.holds_for(inputs, self.weight):
                    raise Differs(f"its result is another for {len(shape)} dimensions")
            except Fails:
                continue
            ranks.append(len(shape))
        self.plan = replace(self.plan, ranks=tuple(ranks))

    def find_other_calls(self) -> None:
        inputs, weight = self.operands((F32, F32, F32))
        try:
            turned = [each.transpose(0, 1) for each in inputs]
            keeps_layout = not self.box.run(turned, weight).is_contiguous()
        except Fails:
            keeps_layout = False
        needs_gate = len(inputs) > 1
        if needs_gate and self.parameters[1].default is None:
            try:
                alone = [self.operands(mix) for mix in self.mixes() if mix[0] == mix[2]]
                needs_gate = not all(self.holds_for(each[:1], weight) for each, weight in alone)
            except Fails:
                pass
        if self.plan.shape is None:
            other = [self.draw(2, 2, ANY_WIDTHS[1])] * len(inputs)
            if not self.holds_for(other, None):
                raise Fails("its result is another at another width")
        self.plan = replace(self.plan, keeps_layout=keeps_layout, needs_gate=needs_gate)

    def find_eps_name(self) -> str | None:
        """So that a later change to that attribute takes effect in our kernels."""
        for name, value in list(self.box.settings.items()):
            if type(value) in (int, float) and value == self.plan.eps:
                self.box.overrides[name] = 0.375
                follows = self.holds_for(*self.operands((F32, F32, F32)), eps=0.375)
                del self.box.overrides[name]
                if follows:
                    return name
        return None

    def complete(self) -> Plan:
        kinds = {each.kind for each in self.parameters}
        if len(self.parameters) not in (1, 2) or kinds != {inspect.Parameter.POSITIONAL_OR_KEYWORD}:
            raise Differs("it takes other arguments than x and a gate")
        self.find_formula()
        self.find_convention()
        self.check_gradients()
        self.find_ranks()
        self.find_other_calls()
        eps_name = self.find_eps_name()
        settings = tuple(each for each in self.box.settings.items() if each[0] != eps_name)
        follows = "rms_norm" in self.box.functions
        return replace(self.plan, eps_name=eps_name, settings=settings, follows_autocast=follows)


def _row_shapes(layer: nn.Module) -> list[Shape | None]:
    """Without a weight, a layer takes any width, or else one that it holds."""
    if weight := weight_of(layer):
        return [weight[1]]
    held = [each if isinstance(each, tuple | list) else [each] for each in vars(layer).values()]
    sizes = [tuple(each) for each in held if each and all(type(size) is int for size in each)]
    return [None, *dict.fromkeys(each for each in sizes if min(each) > 1 and prod(each) <= WIDEST)]


def _measure(layer: nn.Module) -> Plan:
    first: Mismatch | None = None
    settings: dict[str, object] = {}
    for shape in _row_shapes(layer):
        if shape and (min(shape) < 2 or prod(shape) > WIDEST):
            raise Mismatch(f"its weight has shape {list(shape)}", (), False)
        trial = _Trial(layer, shape)
        try:
            return trial.complete()
        except Differs as error:
            settings |= trial.box.settings
            if first is None or trial.is_rms_norm > first.is_rms_norm:
                first = Mismatch(str(error), (), trial.is_rms_norm)
    assert first is not None
    first.settings = tuple(settings.items())
    raise first


def measure(layer: nn.Module) -> Plan:
    """Raises Mismatch if no convention reproduces the layer's class, with the layer's settings."""
    states: Any = random.getstate(), numpy.random.get_state()
    # A new thread has none of the caller's modes: no autocast, default device or inference mode.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as thread:
        warnings.simplefilter("ignore")
        measured = thread.submit(_measure, layer)
    if pickle.dumps(states) != pickle.dumps((random.getstate(), numpy.random.get_state())):
        random.setstate(states[0])
        numpy.random.set_state(states[1])
        raise Mismatch("it draws random numbers", (), measured.exception() is None)
    return measured.result()
