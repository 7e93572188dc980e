"""Lets us run a user's model on a user's inputs, and leave both as they were."""

import copy
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Meanwhile, the model is in evaluation mode, is not compiled, and records no gradients.

    Afterwards its attributes and buffers are put back, since a forward may keep a cache or a count
    in them. So are PyTorch's random generators, which gives each run the same random numbers.
    """
    tensors = chain(model.parameters(), model.buffers())
    with ExitStack() as stack:
        gpus = {tensor.get_device() for tensor in tensors if tensor.is_cuda}
        stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        stack.enter_context(torch.no_grad())
        # Compiled code skips new hooks. Without dynamo, which is slow to import, there is none.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for buffer in model.buffers():
            if not buffer.is_meta:
                stack.callback(_restore_values, buffer, buffer.detach().to("cpu", copy=True))
        for module in model.modules():
            for container in _containers_of(module):
                stack.callback(_restore_items, container, copy.copy(container))
        # A compiled or scripted module does not keep its mode among its own attributes.
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            module.training = False
        yield


def _containers_of(module: nn.Module) -> Iterator[Any]:
    """The module's attributes, and each list and dictionary among them, such as that of its hooks.

    The parameters are left to FSDP, which exchanges them during a forward and keeps track of that.
    """
    yield vars(module)
    for name, value in vars(module).items():
        if name != "_parameters" and type(value) in (list, dict, type(module._forward_hooks)):
            yield value


def _restore_items(container: Any, saved: Any) -> None:
    container.clear()
    if isinstance(container, list):
        container.extend(saved)
    else:
        container.update(saved)


def _restore_values(buffer: Tensor, saved: Tensor) -> None:
    """Writes only if it must, since autograd refuses a graph whose saved tensor was written to."""
    if buffer.layout is torch.strided and not torch.equal(buffer.cpu(), saved):
        with torch.inference_mode():  # in which any tensor may be written to
            buffer.resize_(saved.shape).copy_(saved)


def refuse_lazy(model: nn.Module) -> None:
    """Its first run would change such a model for good."""
    if any(map(nn.parameter.is_lazy, chain(model.parameters(), model.buffers()))):
        raise ValueError("a model has lazy parameters that are not yet made: run it once first")


def main_dtype(model: nn.Module) -> torch.dtype | None:
    """The floating-point dtype that most of the model's weights have."""
    counts: Counter[torch.dtype] = Counter()
    for parameter in model.parameters():
        if parameter.is_floating_point() and parameter.element_size() > 1:
            counts[parameter.dtype] += parameter.numel()
    return max(counts, key=counts.__getitem__, default=None)


def inputs_for(model: nn.Module, inputs: Any, other_dtype: torch.dtype | None) -> Any:
    """A deep copy of the inputs, on the model's device.

    Tensors that have the other model's dtype get this one's.
    """
    devices = (parameter.device for parameter in model.parameters() if not parameter.is_meta)
    device, dtype = next(devices, None), main_dtype(model)

    def copied(value: Any) -> Any:
        if isinstance(value, Tensor):
            new_dtype = dtype if value.dtype == other_dtype else None
            return value.detach().to(device=device, dtype=new_dtype, copy=True)
        if type(value) in (tuple, list):
            return type(value)(map(copied, value))
        if type(value) is dict:
            return {key: copied(item) for key, item in value.items()}
        return copy.deepcopy(value)  # such as a cache of keys and values, which a forward extends

    return copied(inputs)
