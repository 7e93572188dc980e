"""The contestants that Python users call, timed with the same Python loop around each."""

from collections.abc import Callable
from typing import Any

import onnx
import onnxruntime
import torch
from problem import EPS, Problem, Side

import rmsnorm
import rmsnorm.torch

ONNX_TYPES = {
    "f32": onnx.TensorProto.FLOAT,
    "f16": onnx.TensorProto.FLOAT16,
    "bf16": onnx.TensorProto.BFLOAT16,
}


def looped(call: Callable[[], Any], outputs: tuple[torch.Tensor, ...] = ()) -> Side:
    """Without `outputs`, the results are what the call returns."""

    def repeat(times: int) -> None:
        for _ in range(times):
            call()

    return Side(repeat, lambda: outputs or call())


def ours(problem: Problem) -> Side:
    """On NumPy arrays, but for bf16, which NumPy lacks."""
    tensors = (problem.x, problem.weight, problem.dy, problem.out, problem.dweight)
    x, weight, dy, out, dweight = (t if problem.dtype == "bf16" else t.numpy() for t in tensors)
    if problem.task == "forward":
        return looped(lambda: rmsnorm.rms_norm(x, weight, EPS, out=out), (problem.out,))
    return looped(
        lambda: rmsnorm.rms_norm_backward(x, weight, dy, EPS, dx=out, dweight=dweight),
        (problem.out, problem.dweight),
    )


def onnx_runtime(problem: Problem) -> Side | None:
    """One RMSNormalization node, with its input and output bound once."""
    if problem.task != "forward":
        return None
    kind, shape = ONNX_TYPES[problem.dtype], [problem.rows, problem.width]
    weight = problem.weight.view(torch.uint8).numpy().tobytes()
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("RMSNormalization", ["x", "weight"], ["y"], epsilon=EPS)],
        "norm",
        [onnx.helper.make_tensor_value_info("x", kind, shape)],
        [onnx.helper.make_tensor_value_info("y", kind, shape)],
        [onnx.helper.make_tensor("weight", kind, [problem.width], weight, raw=True)],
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
    binding.bind_input("x", "cpu", 0, kind, shape, problem.x.data_ptr())
    binding.bind_output("y", "cpu", 0, kind, shape, problem.out.data_ptr())
    return looped(lambda: session.run_with_iobinding(binding), (problem.out,))


def pytorch(problem: Problem, compiled: bool) -> Side:
    """Backward reuses one recorded forward, which is not timed."""

    def norm(x: torch.Tensor, weight: torch.Tensor) -> tuple[torch.Tensor]:
        return (torch.nn.functional.rms_norm(x, weight.shape, weight, EPS),)

    torch.compiler.reset()
    function = torch.compile(norm, dynamic=False, fullgraph=True) if compiled else norm
    x, weight, dy = problem.x, problem.weight, problem.dy
    if problem.task == "forward":
        return looped(lambda: function(x, weight))
    leaves = (x.detach().requires_grad_(), weight.detach().requires_grad_())
    y = function(*leaves)
    return looped(lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True))


def training(problem: Problem, module: torch.nn.Module) -> Side:
    module.to(problem.x.dtype).load_state_dict({"weight": problem.weight})
    leaves = (problem.x.detach().requires_grad_(), *module.parameters())
    return looped(lambda: torch.autograd.grad(module(leaves[0]), leaves, problem.dy))


def python_sides(problem: Problem) -> dict[str, Side | None]:
    if problem.task == "residual":
        return {}
    if problem.task == "training":
        return {
            "rmsnorm.torch": training(problem, rmsnorm.torch.RMSNorm(problem.width, EPS)),
            "torch.nn": training(problem, torch.nn.RMSNorm(problem.width, EPS)),
        }
    return {
        "rmsnorm (Python)": ours(problem),
        "PyTorch": pytorch(problem, compiled=False),
        "torch.compile": pytorch(problem, compiled=True),
        "ONNX Runtime": onnx_runtime(problem),
    }
