"""Defines the custom operators, through which compilers, modes and transforms see our calls.

PyTorch passes an operator's arguments by position, in the order of its schema. `Operator` is the
only code that knows that order. It reads it from the schema, and everything else goes by name.
"""

import functools
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import torch

from . import formula, kernels
from .caching import cached_outside_dynamo
from .call import DEFAULTS, Kernel, Options, Tensors
from .prepared import PreparedCalls
from .schemas import BACKWARD_SCHEMAS, FORWARD_SCHEMAS

library: Any = torch.library.Library("rmsnorm", "DEF")  # type: ignore[no-untyped-call]

_WANT = "want_"  # the argument want_dx asks for the gradient dx
_FIRST_UNTESTED_INDUCTOR = "2.17.0a0"


class Operator:
    """One custom operator, with the translation between its arguments and a call by name."""

    def __init__(self, schema: str) -> None:
        name = library.define(" ".join(schema.split()), tags=torch.Tag.pt2_compliant_tag)
        self.overload = getattr(torch.ops.rmsnorm, name).default
        arguments = self.overload._schema.arguments
        self.argument_names = tuple(argument.name for argument in arguments)
        self._defaults = tuple(argument.default_value for argument in arguments)

        # An argument is either an operand or a scalar, which is an option or a flag. Our native
        # module recognizes a keyword by its address, so the names that reach it are interned.
        self._operand_positions = {
            sys.intern(argument.name): position
            for position, argument in enumerate(arguments)
            if "Tensor" in str(argument.type)
        }
        self._scalar_names = [
            name for name in self.argument_names if name not in self._operand_positions
        ]
        self._pick_scalars = itemgetter(*map(self.argument_names.index, self._scalar_names))

        # A backward operator returns one output for each of its flags, in their order.
        self._gradient_of_flag = {
            name: sys.intern(name.removeprefix(_WANT))
            for name in self._scalar_names
            if name.startswith(_WANT)
        }

        # These are sets because a compiled call checks a set at once, and a tuple item by item.
        self._option_names = frozenset(self._scalar_names).difference(self._gradient_of_flag)
        self._lacked_options = frozenset(DEFAULTS) - self._option_names

        self.is_forward = not self._gradient_of_flag
        self.output_names = ("y",) if self.is_forward else tuple(self._gradient_of_flag.values())

    def __call__(self, operands: Tensors, options: Options) -> Tensors:
        """Calls the operator through PyTorch's dispatcher."""
        arguments = self._scalars_from(options) | operands  # the keys keep the schema's order
        results = self.overload(*arguments.values())
        if self.is_forward:
            return {"y": results}
        named = dict(zip(self.output_names, results, strict=True))
        return {name: named[name] for name in options.gradients}

    def can_express(self, operands: Tensors, options: Options) -> bool:
        """Whether the schema has an argument for each operand, and for each option that is set."""
        for name in operands:
            if name not in self.argument_names:
                return False
        for name in self._lacked_options:
            if getattr(options, name) != DEFAULTS[name]:
                return False
        return True

    def in_order(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """All arguments by position, for a call in a graph, which may have some as keywords."""
        defaults = zip(self.argument_names, self._defaults, strict=True)
        by_keyword = [keywords.get(name, default) for name, default in defaults]
        return *positional, *by_keyword[len(positional) :]

    def parse(self, arguments: tuple[Any, ...]) -> tuple[Tensors, Options]:
        """The call that `arguments` stand for. PyTorch leaves out trailing defaults."""
        arguments += self._defaults[len(arguments) :]
        operands = {
            name: arguments[position]
            for name, position in self._operand_positions.items()
            if arguments[position] is not None
        }
        return operands, self._options_from(self._pick_scalars(arguments))

    def as_results(self, outputs: dict[str, Any]) -> Any:
        """Arranges values as the operator returns its outputs, with None for an absent one."""
        return outputs["y"] if self.is_forward else tuple(map(outputs.get, self.output_names))

    def implemented_by(self, forward: Kernel, backward: Kernel) -> Callable[..., Any]:
        """A function with the operator's own signature, which runs the kernel for its direction."""
        kernel = forward if self.is_forward else backward
        return lambda *arguments: self.as_results(kernel(*self.parse(arguments)))

    def with_prepared_calls(self, forward: Kernel, backward: Kernel) -> Callable[..., Any]:
        """Like `implemented_by`, but a call that went straight to the C library is prepared."""
        kernel, prepared = forward if self.is_forward else backward, PreparedCalls()

        def implementation(*arguments: Any) -> Any:
            results = prepared.run(arguments)
            if results is not None:
                return results
            operands, options = self.parse(arguments)
            outputs = kernel(operands, options)
            with_gaps = {name: outputs.get(name) for name in self.output_names}
            prepared.add(arguments, operands, options, with_gaps)
            return self.as_results(outputs)

        return implementation

    @cached_outside_dynamo
    def _scalars_from(self, options: Options) -> dict[str, Any]:
        """Every argument by name, in the schema's order, with None in place of each operand."""
        arguments: dict[str, Any] = dict.fromkeys(self.argument_names)
        for name in self._option_names:
            arguments[name] = getattr(options, name)
        for flag, gradient in self._gradient_of_flag.items():
            arguments[flag] = gradient in options.gradients
        return arguments

    @cached_outside_dynamo
    def _options_from(self, scalars: tuple[Any, ...]) -> Options:
        named = dict(zip(self._scalar_names, scalars, strict=True))
        wanted = [gradient for flag, gradient in self._gradient_of_flag.items() if named.pop(flag)]
        return Options(**named, gradients=tuple(wanted))


_FORWARD_OPERATORS = tuple(map(Operator, FORWARD_SCHEMAS))
_BACKWARD_OPERATORS = tuple(map(Operator, BACKWARD_SCHEMAS))
OPERATORS = _FORWARD_OPERATORS + _BACKWARD_OPERATORS


def _through_the_first_of(operators: tuple[Operator, ...]) -> Kernel:
    def kernel(operands: Tensors, options: Options) -> Tensors:
        for operator in operators:
            if operator.can_express(operands, options):
                return operator(operands, options)
        raise AssertionError(f"no operator takes {list(operands)} with {options}")

    return kernel


forward = _through_the_first_of(_FORWARD_OPERATORS)
backward = _through_the_first_of(_BACKWARD_OPERATORS)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """For `ExportedProgram.run_decompositions`, whose result then loads without this package."""
    return {
        operator.overload: operator.implemented_by(formula.forward, formula.backward)
        for operator in OPERATORS
    }


def _fake_forward(operands: Tensors, options: Options) -> Tensors:
    """Inductor runs this before it lowers a graph, so this is where we learn that it is in use."""
    if "torch._inductor.lowering" in sys.modules:
        _register_lowerings()
    return kernels.fake_forward(operands, options)


@functools.cache
def _register_lowerings() -> None:
    """These use Inductor's internals. A later Inductor gets none, and so calls the operators."""
    if torch.__version__ < _FIRST_UNTESTED_INDUCTOR:
        from . import inductor

        for operator in _FORWARD_OPERATORS:
            inductor.register_lowering(operator)


def register() -> None:
    """Gives the operators their kernels for real tensors and for fake ones."""
    for operator in OPERATORS:
        real = operator.with_prepared_calls(kernels.forward, kernels.backward)
        library.impl(operator.overload, real, "CompositeExplicitAutograd")
        fake = operator.implemented_by(_fake_forward, kernels.fake_backward)
        torch.library.register_fake(operator.overload, fake, lib=library)
