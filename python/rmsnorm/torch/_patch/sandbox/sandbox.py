"""Runs one layer's forward on a sample, in a chosen mode.

The proxy, the watcher and the tracer all observe it. This package's docstring says what each sees.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import product
from typing import NoReturn

import torch
from torch import Tensor, nn

from ..._ops.call import Tensors
from .dependencies import Dependencies
from .proxy import Proxy
from .rejection import ForwardRaised, Rejected
from .sublayers import Sublayers
from .tracer import Tracer
from .watcher import Watcher


@dataclass(frozen=True, kw_only=True)
class Mode:
    """The circumstances of a call that a forward can ask about."""

    claims_gpu: bool = False  # the tensors say that they are on a GPU, though they are not
    has_autocast: bool = False
    records_gradients: bool = False
    is_training: bool = False

    def describe(self) -> str:
        phrases = {
            "in training": self.is_training,
            "when gradients are recorded": self.records_gradients,
            "under autocast": self.has_autocast,
            "on a GPU": self.claims_gpu,
        }
        return " and ".join(phrase for phrase, applies in phrases.items() if applies)


def _all_modes() -> Iterator[Mode]:
    names = [field.name for field in fields(Mode)]
    for switches in product((False, True), repeat=len(names)):
        yield Mode(**dict(zip(names, switches, strict=True)))


DEFAULT_MODE, *OTHER_MODES = _all_modes()
EVERYTHING_ON = OTHER_MODES[-1]


class Sandbox:
    """Runs the forward of `layer_class` with the settings of `layer`, which it never changes.

    The forward finds the sample's weight and bias in the attributes that `attribute_of` names. A
    row is x's last `row_rank` dimensions or its `channel_axis`, and `has_fixed_row` says that a plan
    will cover no other sizes for it.
    """

    def __init__(
        self,
        layer: nn.Module,
        layer_class: type[nn.Module],
        *,
        attribute_of: dict[str, str],
        row_rank: int,
        channel_axis: int | None,
        has_fixed_row: bool,
    ) -> None:
        self._layer_class, self._attribute_of = layer_class, attribute_of
        self._row_rank, self._channel_axis = row_rank, channel_axis
        self._first_rejection: str | None = None  # of the current run
        self.dependencies = Dependencies(layer_class, self._reject)
        self._sublayers = Sublayers(self._reject)
        self._proxy = Proxy(layer, layer_class, self.dependencies, self._sublayers, self._reject)
        self._tracer = Tracer(layer_class, self.dependencies, self._reject)
        self._watcher = Watcher(
            self._reject,
            self._sublayers,
            row_rank=row_rank,
            has_channel_axis=channel_axis is not None,
            has_fixed_row=has_fixed_row,
        )

        # What the forward has used in all runs so far.
        self.operators_used = self._watcher.operators_used
        self.numbers_used = self._watcher.numbers_used
        self.floors_used = self._watcher.floors_used

    @property
    def sublayer_names(self) -> tuple[str, ...]:
        """Those that the forward passes its result through. A run returns that result."""
        return self._sublayers.names or ()

    def attribute_read_for(self, operand: str) -> str | None:
        """The attribute that holds the weight or the bias, if the forward has read it."""
        name = self._attribute_of.get(operand)
        return name if name in self._proxy.names_read else None

    def run(self, sample: Tensors, mode: Mode = DEFAULT_MODE) -> Tensor:
        """Returns y, or raises `Rejected`. If the mode records gradients, y has its graph."""
        with self._in_mode(mode):
            if mode.records_gradients:
                return self._call_forward(sample, mode)
            return self._call_forward_on_copies(sample, mode)

    @contextmanager
    def overriding(self, name: str, value: object) -> Iterator[None]:
        """Meanwhile, the forward finds this value in the attribute, whatever the layer holds."""
        self._proxy.overrides[name] = value
        try:
            yield
        finally:
            del self._proxy.overrides[name]

    def close(self) -> None:
        """Lets go of the layer, so that its memory can be freed at once."""
        self._proxy.close()

    @contextmanager
    def _in_mode(self, mode: Mode) -> Iterator[None]:
        _set_autocast(mode.has_autocast)
        try:
            with (
                torch.set_grad_enabled(mode.records_gradients),
                self.overriding("training", mode.is_training),
            ):
                yield
        finally:
            _set_autocast(False)

    def _call_forward_on_copies(self, sample: Tensors, mode: Mode) -> Tensor:
        """Calls the forward, and checks that it neither changes an operand nor keeps a tensor.

        This is only for runs without gradients, since autograd's graph itself keeps tensors.
        """
        copies = {name: operand.clone() for name, operand in sample.items()}
        y = self._call_forward(copies, mode).clone()
        for name, operand in sample.items():
            if not torch.equal(copies[name], operand):
                raise Rejected(f"it changes its operand `{name}` in place")
        del copies
        if self._watcher.is_any_tensor_alive():
            raise Rejected("it keeps a reference to a tensor after the call")
        return y

    def _call_forward(self, sample: Tensors, mode: Mode) -> Tensor:
        arguments = [sample[name] for name in ("x", "gate") if name in sample]
        weights = {
            attribute: self._proxy.as_weight(sample[operand])
            for operand, attribute in self._attribute_of.items()
            if operand in sample
        }
        shape, axis = sample["x"].shape, self._channel_axis
        row_shape = tuple(shape[-self._row_rank :]) if axis is None else (shape[axis],)
        operands = [*arguments, *weights.values()]
        self._watcher.begin_run(operands, row_shape=row_shape, claims_gpu=mode.claims_gpu)

        self._first_rejection = None
        self._proxy.overrides.update(weights)
        try:
            y = self._sublayers.input_behind(self._call_observed(arguments))
        except Exception as error:
            if self._first_rejection is None:
                reason = f"it raises {type(error).__name__} on a test input: {error}"
                raise ForwardRaised(reason) from error
        finally:
            self._sublayers.end_run()
            for name in weights:
                del self._proxy.overrides[name]

        if self._first_rejection is not None:
            raise Rejected(self._first_rejection)
        if self.sublayer_names and self.dependencies.uses_type:
            raise Rejected("it asks for a type, which may be that of a sub-layer")
        if not isinstance(y, Tensor):
            raise Rejected(f"it returns a {type(y).__name__} instead of one tensor")
        return y

    def _call_observed(self, arguments: list[Tensor]) -> object:
        forward = self._layer_class.forward
        self.dependencies.check_value("forward", forward)  # this has the tracer follow it
        try:
            with self._watcher, self._tracer.tracing():
                return forward(self._proxy.instance, *arguments)
        finally:
            self._watcher.end_run()

    def _reject(self, reason: str) -> NoReturn:
        """Stops the forward. The reason is kept, because the forward may catch the exception."""
        self._first_rejection = self._first_rejection or reason
        raise Rejected(reason)


def _set_autocast(is_enabled: bool) -> None:
    """torch.autocast would look for a GPU, and turn itself off without one."""
    for device_type in "cpu", "cuda":
        torch.set_autocast_enabled(device_type, is_enabled)
