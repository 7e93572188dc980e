"""Runs a model, and keeps what went into and came out of each call of its norms.

A call's *inputs* are its tensor arguments, by role. The first is "x". One that is named for a
residual is "residual", the first other one with x's shape is "gate", and any more are numbered.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._ops.call import DTYPES, Tensors

Arguments = dict[int | str, Any]  # by position or by keyword


@dataclass(frozen=True, kw_only=True)
class Site:
    """How a layer was called, so that it can be called in the same way with other values."""

    layer: nn.Module
    other_arguments: Arguments  # those that are not tensors
    # For each tensor, by its role: its position or keyword, and its device.
    places: dict[str, tuple[int | str, torch.device]]

    def call(self, inputs: Tensors) -> Tensor:
        """Takes and returns tensors on the host. The layer gets copies, which it may overwrite."""
        arguments = dict(self.other_arguments)
        for role, (place, device) in self.places.items():
            arguments[place] = inputs[role].to(device, copy=True)
        positions = sorted(place for place in arguments if isinstance(place, int))
        keywords = {place: value for place, value in arguments.items() if isinstance(place, str)}
        y: Tensor = _first_of(self.layer(*(arguments[place] for place in positions), **keywords))
        return _host_copy(y)


@dataclass(frozen=True, kw_only=True, eq=False)
class Call:
    """One call of a norm. Its tensors are on the host."""

    name: str
    number: int = 1  # it is the layer's first call, its second, and so on
    inputs: Tensors  # empty if a dump has only the output
    y: Tensor
    site: Site | None = None  # None in a dump
    autocast_dtype: torch.dtype | None = None

    @property
    def key(self) -> tuple[str, int]:
        return self.name, self.number


def with_residual_added(inputs: Tensors) -> Tensors:
    """The inputs that a layer would get if the residual were added outside it."""
    others = {role: tensor for role, tensor in inputs.items() if role != "residual"}
    if "residual" in inputs:
        others["x"] = inputs["x"] + inputs["residual"]
    return others


def record(layers: Mapping[str, nn.Module], run: Callable[[], object]) -> list[Call]:
    """Calls `run`, and returns the calls that it made to these layers, in order."""
    recorder = _Recorder()
    with ExitStack() as hooks:
        for name, layer in layers.items():
            # Ours go outside the user's own hooks, which are part of what a layer does.
            before, after = recorder.before, partial(recorder.after, name)
            hooks.enter_context(
                layer.register_forward_pre_hook(before, prepend=True, with_kwargs=True)
            )
            hooks.enter_context(layer.register_forward_hook(after))
        run()
    return recorder.calls


class _Recorder:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._counts: Counter[str] = Counter()
        self._begun: dict[int, tuple[Site, Tensors]] = {}  # by the layer's id

    def before(self, layer: nn.Module, positional: tuple[Any, ...], keywords: Any) -> None:
        arguments: Arguments = {**dict(enumerate(positional)), **keywords}
        roles = _find_roles(layer, arguments)
        site = Site(
            layer=layer,
            other_arguments={
                place: value for place, value in arguments.items() if place not in roles.values()
            },
            places={role: (place, arguments[place].device) for role, place in roles.items()},
        )
        inputs = {role: _host_copy(arguments[place]) for role, place in roles.items()}
        self._begun[id(layer)] = site, inputs

    def after(self, name: str, layer: nn.Module, _: object, output: object) -> None:
        site, inputs = self._begun.pop(id(layer))
        x, y = inputs.get("x"), _first_of(output)
        if x is None or not isinstance(y, Tensor) or y.numel() != x.numel() or not y.numel():
            return  # it is no norm, or it had no rows, as an expert that no token chose
        if x.dtype not in DTYPES.values() or y.dtype not in DTYPES.values():
            raise TypeError(
                f"{name} takes {x.dtype} and returns {y.dtype}, but each must be float16, "
                "bfloat16, float32 or float64"
            )
        self._counts[name] += 1
        device_type = y.device.type
        has_autocast = torch.is_autocast_enabled(device_type)
        call = Call(
            name=name,
            number=self._counts[name],
            inputs=inputs,
            y=_host_copy(y),
            site=site,
            autocast_dtype=torch.get_autocast_dtype(device_type) if has_autocast else None,
        )
        self.calls.append(call)


def _find_roles(layer: nn.Module, arguments: Arguments) -> dict[str, int | str]:
    """The position or keyword of each tensor, by its role."""
    parameter_names: dict[int | str, str] = {}
    with suppress(ValueError):  # a builtin has no signature
        parameter_names.update(enumerate(inspect.signature(layer.forward).parameters))
    names = {place: parameter_names.get(place, str(place)) for place in arguments}
    order = {name: index for index, name in enumerate(parameter_names.values())}

    roles: dict[str, int | str] = {}
    for place in sorted(arguments, key=lambda place: order.get(names[place], len(order))):
        if not isinstance(arguments[place], Tensor):
            continue
        role = "x"
        if roles:
            role = "residual" if "residual" in names[place] else "gate"
            if role in roles or arguments[place].shape != arguments[roles["x"]].shape:
                role = f"tensor {len(roles) + 1}"
        roles[role] = place
    return roles


def _first_of(output: Any) -> Any:
    """A layer that adds a residual returns the sum too."""
    return output[0] if isinstance(output, (tuple, list)) and output else output


def _host_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)
