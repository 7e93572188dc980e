"""Measures how far rounding alone can move the tensors of two right models apart.

No fixed tolerance would do. The same rounding moves one model's first norm by 0.3% and its last by
10%, and another model's quite differently. So we run `a` once more, add noise of the size of a
rounding to the output of each of its modules, and see how far each norm's tensors move.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from math import isfinite

import torch
from torch import Tensor, nn

from .._ops.call import DTYPES
from .pair import Pair
from .recording import Call
from .rows import Distance

# In float32, the order of a matrix product's sums changes more than any one rounding does.
_LEAST_NOISE = 1e-6
_MARGIN = 4  # two right models may be this many times as far apart as the noise has moved one
_MAX_ALLOWANCE = 0.5  # tensors that are further apart differ, whatever has caused it
_ZERO = Distance(0, 0)


def rounding_noise(model_dtypes: Iterable[torch.dtype | None], pairs: Iterable[Pair]) -> float:
    """The relative size of a rounding in the coarsest dtype that either side computes in."""
    dtypes = set(model_dtypes)
    for pair in pairs:
        for call in pair.call, pair.partner:
            dtypes |= {call.y.dtype, call.autocast_dtype}
    return max([_LEAST_NOISE, *(torch.finfo(dtype).eps / 2 for dtype in dtypes if dtype)])


@contextmanager
def noisy(model: nn.Module, noise: float) -> Iterator[None]:
    generator = torch.Generator().manual_seed(0)

    def add_noise(module: nn.Module, inputs: object, output: object) -> Tensor | None:
        if not isinstance(output, Tensor) or output.dtype not in DTYPES.values():
            return None
        errors = torch.randn(output.shape, generator=generator, dtype=torch.float32, device="cpu")
        return torch.addcmul(output, output, errors.to(output.device), value=noise).to(output.dtype)

    with ExitStack() as hooks:
        for module in model.modules():
            if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(module.register_forward_hook(add_noise))
        yield


class Drift:
    """Says whether the tensors of a pair are further apart than rounding accounts for.

    `record_noisy` is called only if needed, so two models that agree closely run just once each.
    A `tolerance` takes the place of the measurement.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        noise: float,
        record_noisy: Callable[[], list[Call]],
        tolerance: float | None,
    ) -> None:
        self._least = _MARGIN * noise if tolerance is None else tolerance
        self._allowances: dict[Pair, dict[str, Distance]] = {}
        are_in_doubt = (self.is_exceeded(pair, pair.distances) for pair in pairs)
        if tolerance is None and any(are_in_doubt):
            self._measure(pairs, {call.key: call for call in record_noisy()})

    def is_exceeded(self, pair: Pair, roles: Iterable[str]) -> bool:
        allowances = self._allowances.get(pair, {})
        return any(
            actual > max(allowed, self._least)
            for role in roles
            for actual, allowed in zip(
                pair.distances[role], allowances.get(role, _ZERO), strict=True
            )
        )

    def _measure(self, pairs: Sequence[Pair], noisy_calls: Mapping[tuple[str, int], Call]) -> None:
        """One call may move little by chance, so each is allowed what any before it is."""
        so_far: dict[str, Distance] = {}
        for pair in pairs:
            # The noise may have changed the model's course, as by the choice of another expert.
            noisy_call = noisy_calls.get(pair.call.key)
            if noisy_call and noisy_call.y.shape == pair.call.y.shape:
                for role, moved in Pair(pair.call, noisy_call).distances.items():
                    so_far[role] = Distance(*map(_widened, so_far.get(role, _ZERO), moved))
            self._allowances[pair] = dict(so_far)


def _widened(allowance: float, moved: float) -> float:
    return max(allowance, min(_MARGIN * moved, _MAX_ALLOWANCE)) if isfinite(moved) else allowance
