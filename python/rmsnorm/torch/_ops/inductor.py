"""Has Inductor's generated code call the native module directly, for a forward on the CPU.

Inductor treats an operator that it does not know with care: it goes through the dispatcher, lets the
operator allocate, and checks what comes back. Between two matrix products, when none of that is in
the cache, it takes several times as long as normalizing a row. With this lowering the code is:

    from rmsnorm._native import forward as rmsnorm_forward, pack_options as rmsnorm_pack_options
    rmsnorm_options_3fa94c01d2e7b865 = rmsnorm_pack_options(axis=-1, eps=1e-06)
    ...
    rmsnorm_forward(None, rmsnorm_options_3fa94c01d2e7b865, x=buf2, weight=arg8_1, y=buf3)

Here buf3 is Inductor's own, and is usually a buffer that it has just finished with. Inductor keeps
such code on disk across our releases, so those two functions must go on accepting it.

Importing this module imports Inductor, which takes seconds.
"""

import hashlib
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.virtualized import V
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ... import _native
from .call import Options

_IMPORT = (
    f"from {_native.__name__} import "
    "forward as rmsnorm_forward, pack_options as rmsnorm_pack_options"
)


class _NativeForward(ir.ExternKernelOut):
    """A node of Inductor's graph that writes y into a buffer which Inductor allocates."""

    def __init__(self, y: torch.Tensor, operands: dict[str, Any], options: Options) -> None:
        """`y` is a fake tensor that describes the eager result."""
        inputs = {name: self.realize_input(operand) for name, operand in operands.items()}
        layout = _layout_of_y(y, inputs["x"], options)
        super().__init__(layout, [*inputs.values()], python_kernel_name="rmsnorm_forward")
        self.operand_names, self.options = tuple(operands), options

    def codegen(self, wrapper: Any) -> None:
        keywords = ", ".join(f"{k}={v!r}" for k, v in self.options.library_keywords.items())
        options = "rmsnorm_options_" + hashlib.sha256(keywords.encode()).hexdigest()[:16]
        wrapper.add_import_once(_IMPORT)
        wrapper.add_import_once(f"{options} = rmsnorm_pack_options({keywords})")

        nodes: Any = zip((*self.operand_names, "y"), (*self.inputs, self), strict=True)
        tensors = ", ".join(f"{name}={node.codegen_reference()}" for name, node in nodes)
        wrapper.writeline(f"rmsnorm_forward(None, {options}, {tensors})")


def _layout_of_y(y: torch.Tensor, x: Any, options: Options) -> Any:
    """The eager layout, unless y keeps that of x and Inductor may have given x another.

    In a graph with convolutions, Inductor makes images channels-last. With its eager layout, y would
    be transposed once by our kernel, and back again for the next convolution.
    """
    eager = ir.FallbackKernel.tensor_to_layout(y)
    follows_x = V.graph.layout_opt and options.memory_format is torch.preserve_format
    if not follows_x or free_unbacked_symbols(y):  # strides that depend on data cannot be sorted
        return eager
    _, layout_of_x = ir.as_storage_and_layout(x)
    order = ir.get_fill_order(layout_of_x.stride, V.graph.sizevars.shape_env)
    strides = ir.FlexibleLayout.fill_ordered(eager.size, order)
    return ir.FixedLayout(eager.device, eager.dtype, eager.size, strides)


def register_lowering(operator: Any) -> None:
    """Gives a forward `Operator` its lowering, which falls back on calling it where it must."""
    call_operator = lowering.fallback_handler(operator.overload, add_to_fallback_set=False)  # type: ignore[no-untyped-call]

    def lower(*arguments: Any, **keywords: Any) -> Any:
        y = V.graph.current_node.meta["val"]
        generates_python = not V.graph.cpp_wrapper and not V.graph.fx_wrapper
        if y.device.type != "cpu" or not generates_python:
            return call_operator(*arguments, **keywords)
        operands, options = operator.parse(operator.in_order(arguments, keywords))
        return ir.TensorBox.create(_NativeForward(y, operands, options))

    lowering.register_lowering(operator.overload, type_promotion_kind=None)(lower)
