"""The contestants that Python users call, timed with the same Python loop around each."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import torch._functorch.config
from problem import DTYPES, EPS, Problem
from timing import Side, looped
from torch import Tensor
from torch.nn.functional import rms_norm

ONNX_TYPES = {"f32": "FLOAT", "f16": "FLOAT16", "bf16": "BFLOAT16", "f64": "DOUBLE"}
Norm = Callable[[Tensor, Tensor, Any], tuple[Tensor, ...]]  # of x, the weight and the residual

torch._functorch.config.donated_buffer = False  # or a compiled backward can run only once


def ours_from_python(package: ModuleType, problem: Problem) -> Side:
    """Into given outputs. On NumPy arrays, but for bf16, which NumPy lacks."""
    p, kind = problem, problem.kind
    x, weight, residual, total, dy, dsum, out, dweight = (
        t if t is None or kind.x == "bf16" else t.numpy()
        for t in (p.x, p.weight, p.residual, p.sum, p.dy, p.dsum, p.out, p.dweight)
    )
    offset, rounding = kind.weight_offset, kind.x if kind.early_rounding else None

    def forward() -> None:
        package.rms_norm(x, weight, EPS, out=out, weight_offset=offset, early_rounding=rounding)

    def add_forward() -> None:
        package.add_rms_norm(
            x, residual, weight, EPS, out=out, sum_out=total, early_rounding=rounding
        )

    def backward() -> None:
        package.rms_norm_backward(
            x, weight, dy, EPS, dsum=dsum, dx=out, dweight=dweight, weight_offset=offset
        )

    return p.side(looped(backward if p.backward else add_forward if kind.residual else forward))


def onnx_runtime(problem: Problem) -> Side | None:
    """One RMSNormalization node, with its input and output bound once."""
    kind, shape = problem.kind, [problem.rows, problem.width]
    if problem.backward or kind.residual or kind.transposed or kind.weight != kind.y:
        return None
    x_type, y_type = (getattr(onnx.TensorProto, ONNX_TYPES[name]) for name in (kind.x, kind.y))
    weight = (problem.weight + kind.weight_offset).view(torch.uint8).numpy().tobytes()
    casts = [onnx.helper.make_node("Cast", ["x"], ["wide"], to=y_type)] * (x_type != y_type)
    inputs = ["wide" if casts else "x", "weight"]
    graph = onnx.helper.make_graph(
        [*casts, onnx.helper.make_node("RMSNormalization", inputs, ["y"], epsilon=EPS)],
        "norm",
        [onnx.helper.make_tensor_value_info("x", x_type, shape)],
        [onnx.helper.make_tensor_value_info("y", y_type, shape)],
        [onnx.helper.make_tensor("weight", y_type, [problem.width], weight, raw=True)],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 23)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x_type, shape, problem.x.data_ptr())
    binding.bind_output("y", "cpu", 0, y_type, shape, problem.out.data_ptr())
    return problem.side(looped(lambda: session.run_with_iobinding(binding)))


def numpy_formula(problem: Problem) -> Side | None:
    if problem.backward or problem.kind.weight != "f64":
        return None
    x, weight, out = problem.x.numpy(), problem.weight.numpy(), problem.out.numpy()

    def call() -> None:
        mean = np.einsum("ij,ij->i", x, x)[:, None] / problem.width
        np.multiply(np.multiply(x, 1 / np.sqrt(mean + EPS), out=out), weight, out=out)

    return problem.side(looped(call))


def torch_norm(problem: Problem) -> Norm:
    """The case in as few of PyTorch's operations as it takes."""
    kind, row, y_dtype = problem.kind, (problem.width,), DTYPES[problem.kind.y]
    early, offset = kind.early_rounding, kind.weight_offset
    plain = kind.x == kind.weight == (kind.residual or kind.x) and not offset

    def norm(x: Tensor, weight: Tensor, residual: Tensor | None) -> tuple[Tensor, ...]:
        if residual is not None:
            x = x + residual
        if early:
            y = rms_norm(x, row, None, EPS) * weight
        elif plain:
            y = rms_norm(x, row, weight, EPS)
        else:
            y = rms_norm(x.float(), row, weight.float() + offset, EPS).to(y_dtype)
        return (y,) if residual is None else (y, x)

    return norm


def torch_formula(x: Tensor, weight: Tensor, _: None) -> tuple[Tensor]:
    """This leaves a transposed x where it lies, which rms_norm need not."""
    return (x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight,)


def compiled(norm: Norm) -> Norm:
    torch.compiler.reset()
    # Named, so that Inductor's cache cannot give code that it made for another number of threads.
    options: Any = {"cpp.threads": torch.get_num_threads()}
    return torch.compile(norm, dynamic=False, fullgraph=True, options=options)


def pytorch(problem: Problem, norm: Norm) -> Side:
    """Backward reuses one recorded forward, which is not timed."""
    x, weight, residual = problem.x, problem.weight, problem.residual
    if problem.dy is None:
        norm(x, weight, residual)  # compiles, for the threads now set
        return problem.side(
            looped(lambda: norm(x, weight, residual)), lambda: norm(x, weight, residual)
        )
    x, weight = leaves = x.detach().requires_grad_(), weight.detach().requires_grad_()
    if problem.dsum is None:
        outputs, gradients = norm(x, weight, None), [problem.dy]
    else:  # the problem's x is the sum
        zeros = torch.zeros_like(x, dtype=DTYPES[problem.kind.x])
        outputs, gradients = norm(zeros, weight, x), [problem.dy, problem.dsum]

    def call() -> tuple[Tensor, ...]:
        return torch.autograd.grad(outputs, leaves, gradients, retain_graph=True)

    return problem.side(looped(call), call)


def python_peers(problem: Problem) -> dict[str, Side]:
    norm = torch_norm(problem)
    sides = {
        "ONNX Runtime": onnx_runtime(problem),
        "PyTorch": pytorch(problem, norm),
        "PyTorch formula": pytorch(problem, torch_formula) if problem.kind.transposed else None,
        "torch.compile": pytorch(problem, compiled(norm)),
        "NumPy": numpy_formula(problem),
    }
    return {name: side for name, side in sides.items() if side}
