"""The operators' rule for torch.vmap: the whole batch is one call, with the bits of one per sample.

The samples become a new first dimension of x. A weight or a bias that differs between them, or that
needs a gradient for each, gets that dimension too, and so modulates the rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import formula, operators
from .call import BROADCAST, GRADIENT_OF, MAX_RANK, SHAPED_LIKE, Kernel, Options, Tensors
from .shapes import broadcast_shape, row_dims


def _run_batched(
    operator: operators.Operator, info: Any, dims: tuple[int | None, ...], *arguments: Any
) -> tuple[Any, Any]:
    """Returns the operator's results, and the dimension of each that runs over the samples.

    `dims` has that dimension for each argument. It is None for one that all samples share.
    """
    operands, options = operator.parse(arguments)
    sample_dims = dict(zip(operator.argument_names, dims, strict=False))
    batched, shared = {}, {}
    for name, operand in operands.items():
        if (sample_dim := sample_dims[name]) is not None:
            batched[name] = operand.movedim(sample_dim, 0)
        elif name in BROADCAST and GRADIENT_OF[name] not in options.gradients:
            shared[name] = operand
        else:
            batched[name] = operand.expand(info.batch_size, *operand.shape)

    kernel = operators.forward if operator.is_forward else operators.backward
    run = _as_one_call if batched["x"].ndim <= MAX_RANK else _one_sample_at_a_time
    outputs = run(kernel, batched, shared, options)
    return operator.as_results(outputs), operator.as_results(dict.fromkeys(outputs, 0))


def _as_one_call(kernel: Kernel, batched: Tensors, shared: Tensors, options: Options) -> Tensors:
    """The `batched` operands and the outputs have the samples as their first dimension."""
    sample_shape = batched["x"].shape[1:]
    operands = shared | {
        name: _as_modulation(operand, sample_shape, options) if name in BROADCAST else operand
        for name, operand in batched.items()
    }
    first_row_dim = 1 + row_dims(len(sample_shape), options.axis, options.channel_axis).start
    if options.channel_axis is None:
        options = replace(options, axis=first_row_dim, memory_format=None)
    else:
        options = replace(options, channel_axis=first_row_dim, memory_format=torch.preserve_format)
    outputs = kernel(operands, options)
    return {name: each.reshape(batched[SHAPED_LIKE[name]].shape) for name, each in outputs.items()}


def _as_modulation(operand: Tensor, sample_shape: torch.Size, options: Options) -> Tensor:
    """Reshapes the samples' weights or biases so that they broadcast against the whole batch."""
    shape = broadcast_shape(operand.shape[1:], sample_shape, options)
    return operand.reshape(operand.shape[0], *[1] * (len(sample_shape) - len(shape)), *shape)


def _one_sample_at_a_time(
    kernel: Kernel, batched: Tensors, shared: Tensors, options: Options
) -> Tensors:
    """For an x that has as many dimensions as the C library takes, even without the samples."""
    results = [
        kernel(shared | {name: operand[sample] for name, operand in batched.items()}, options)
        for sample in range(batched["x"].shape[0])
    ]
    return {name: torch.stack([outputs[name] for outputs in results]) for name in results[0]}


def register() -> None:
    for operator in operators.OPERATORS:
        rule = partial(_run_batched, operator)
        torch.library.register_vmap(operator.overload, rule, lib=operators.library)
        # PyTorch has an older vmap too, behind is_grads_batched, which takes no rule in Python.
        composed = operator.implemented_by(formula.forward, formula.backward)
        operators.library.impl(operator.overload, composed, "Batched")
