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

    The forward finds the sample's weight in the attribute `weight_name`. A row has `row_rank`
    dimensions, and `has_fixed_row` says that a plan will cover no other sizes for them.
    """

    def __init__(
        self,
        layer: nn.Module,
        layer_class: type[nn.Module],
        *,
        weight_name: str | None,
        row_rank: int,
        has_fixed_row: bool,
    ) -> None:
        self._layer_class, self._weight_name, self._row_rank = layer_class, weight_name, row_rank
        self._first_rejection: str | None = None  # of the current run
        self.dependencies = Dependencies(layer_class, self._reject)
        self._proxy = Proxy(layer, layer_class, self.dependencies, self._reject)
        self._tracer = Tracer(layer_class, self.dependencies, self._reject)
        self._watcher = Watcher(self._reject, row_rank=row_rank, has_fixed_row=has_fixed_row)

        # What the forward has used in all runs so far.
        self.operators_used = self._watcher.operators_used
        self.numbers_used = self._watcher.numbers_used

    @property
    def has_read_weight(self) -> bool:
        return self._weight_name in self._proxy.names_read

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
        weights = {}
        if self._weight_name is not None and "weight" in sample:
            weights[self._weight_name] = self._proxy.as_weight(sample["weight"])
        row_shape = tuple(sample["x"].shape[-self._row_rank :])
        operands = [*arguments, *weights.values()]
        self._watcher.begin_run(operands, row_shape=row_shape, claims_gpu=mode.claims_gpu)

        self._first_rejection = None
        self._proxy.overrides.update(weights)
        try:
            y = self._call_observed(arguments)
        except Exception as error:
            if self._first_rejection is None:
                reason = f"it raises {type(error).__name__} on a test input: {error}"
                raise ForwardRaised(reason) from error
        finally:
            for name in weights:
                del self._proxy.overrides[name]

        if self._first_rejection is not None:
            raise Rejected(self._first_rejection)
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
