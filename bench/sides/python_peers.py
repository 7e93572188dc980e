"""The peers that Python users call. Each is timed inside the same Python loop as our own side."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from problem import EPS, Problem
from timing import Side, looped

from .pytorch import pytorch_sides

ONNX_TYPES = {"f32": "FLOAT", "f16": "FLOAT16", "bf16": "BFLOAT16", "f64": "DOUBLE"}
ONNX_OPSET = 23  # the first with RMSNormalization


def python_peers(problem: Problem) -> dict[str, Side]:
    """Returns those that can run this problem."""
    sides = {
        "ONNX Runtime": onnx_runtime(problem),
        **pytorch_sides(problem),
        "NumPy": numpy_formula(problem),
    }
    return {name: side for name, side in sides.items() if side}


def onnx_type(dtype: str) -> Any:
    return getattr(onnx.TensorProto, ONNX_TYPES[dtype])


def onnx_model(problem: Problem) -> bytes:
    """One RMSNormalization node, after a Cast if y is wider than x."""
    shape = [problem.rows, problem.width]
    x_type, y_type = onnx_type(problem.kind.x), onnx_type(problem.kind.y)
    weight = (problem.weight + problem.kind.weight_offset).view(torch.uint8).numpy().tobytes()

    nodes, norm_input = [], "x"
    if x_type != y_type:
        nodes.append(onnx.helper.make_node("Cast", ["x"], ["wide"], to=y_type))
        norm_input = "wide"
    nodes.append(
        onnx.helper.make_node("RMSNormalization", [norm_input, "weight"], ["y"], epsilon=EPS)
    )
    graph = onnx.helper.make_graph(
        nodes,
        name="norm",
        inputs=[onnx.helper.make_tensor_value_info("x", x_type, shape)],
        outputs=[onnx.helper.make_tensor_value_info("y", y_type, shape)],
        initializer=[onnx.helper.make_tensor("weight", y_type, [problem.width], weight, raw=True)],
    )
    opsets = [onnx.helper.make_opsetid("", ONNX_OPSET)]
    return bytes(
        onnx.helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
    )


def onnx_runtime(problem: Problem) -> Side | None:
    """The input and the output are bound once, outside the timed loop."""
    kind = problem.kind
    if problem.backward or kind.residual or kind.transposed or kind.weight != kind.y:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(onnx_model(problem), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    shape = [problem.rows, problem.width]
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, onnx_type(kind.x), shape, problem.x.data_ptr())
    binding.bind_output("y", "cpu", 0, onnx_type(kind.y), shape, problem.out.data_ptr())
    return problem.side(looped(lambda: session.run_with_iobinding(binding)))


def numpy_formula(problem: Problem) -> Side | None:
    """NumPy competes only in f64, which is its own default."""
    if problem.backward or problem.kind.weight != "f64":
        return None
    x, weight, out = problem.x.numpy(), problem.weight.numpy(), problem.out.numpy()

    def call() -> None:
        mean_square = np.einsum("ij,ij->i", x, x)[:, None] / problem.width
        np.multiply(x, 1 / np.sqrt(mean_square + EPS), out=out)
        np.multiply(out, weight, out=out)

    return problem.side(looped(call))
