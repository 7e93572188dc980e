"""The operators' rule for torch.vmap: the whole batch is one call, with the bits of one per sample.

Usually the samples just become more rows. That does not work if each sample has its own weight, or
needs its own dweight. Then the samples are laid side by side in each row, as more groups:

    as rows:    [samples, rows, width]
    as groups:  [rows, samples, width], with the last two dimensions as one row
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import formula, operators
from .call import BROADCAST, SHAPED_LIKE, Options, Tensors


class _Batch:
    """Merges the samples of a vmapped call into one call, and splits its outputs again.

    `sample_dims` gives the dimension of each operand that runs over the samples. It is None for an
    operand that they all share.
    """

    def __init__(
        self, operands: Tensors, options: Options, sample_dims: dict[str, Any], samples: int
    ) -> None:
        self._operands, self._options, self._samples = operands, options, samples
        self._samples_first = {
            name: self._move_samples_first(operand, sample_dims[name])
            for name, operand in operands.items()
        }
        is_weight_per_sample = any(sample_dims[name] is not None for name in BROADCAST)
        is_reduced_per_sample = any(SHAPED_LIKE[name] in BROADCAST for name in options.gradients)
        self._as_groups = is_weight_per_sample or is_reduced_per_sample

    def _move_samples_first(self, operand: Tensor, sample_dim: int | None) -> Tensor:
        if sample_dim is None:
            return operand.expand(self._samples, *operand.shape)
        return operand.movedim(sample_dim, 0)

    def merged_operands(self) -> Tensors:
        shape, axis = self._samples_first["x"].shape[1:], self._options.axis
        rows, width = shape[:axis].numel(), shape[axis:].numel()
        merged = {}
        for name, operand in self._samples_first.items():
            if name in BROADCAST:
                merged[name] = (operand if self._as_groups else self._operands[name]).flatten()
            elif self._as_groups:
                merged[name] = operand.reshape(self._samples, rows, width).transpose(0, 1)
            else:
                merged[name] = operand.reshape(self._samples, rows, width)
        return merged

    def merged_options(self) -> Options:
        contiguous = replace(self._options, memory_format=None)
        if self._as_groups:
            return replace(contiguous, axis=-2, groups=contiguous.groups * self._samples)
        return replace(contiguous, axis=-1)

    def split(self, name: str, output: Tensor) -> Tensor:
        """An output of the merged call, with the samples as its first dimension."""
        like = SHAPED_LIKE[name]
        if self._as_groups and like not in BROADCAST:
            output = output.transpose(0, 1).contiguous()
        return output.reshape(self._samples_first[like].shape)


def _run_batched(
    operator: operators.Operator, info: Any, dims: tuple[int | None, ...], *arguments: Any
) -> tuple[Any, Any]:
    """Returns the operator's results, and the dimension of each that runs over the samples."""
    operands, options = operator.parse(arguments)
    sample_dims = dict(zip(operator.argument_names, dims, strict=False))
    batch = _Batch(operands, options, sample_dims, info.batch_size)
    run = operators.forward if operator.is_forward else operators.backward
    merged_outputs = run(batch.merged_operands(), batch.merged_options())
    outputs = {name: batch.split(name, output) for name, output in merged_outputs.items()}
    return operator.as_results(outputs), operator.as_results(dict.fromkeys(outputs, 0))


def register() -> None:
    for operator in operators.OPERATORS:
        rule = partial(_run_batched, operator)
        torch.library.register_vmap(operator.overload, rule, lib=operators.library)
        # PyTorch has an older vmap too, behind is_grads_batched, which takes no rule in Python.
        composed = operator.implemented_by(formula.forward, formula.backward)
        operators.library.impl(operator.overload, composed, "Batched")
