from functools import partial

import numpy as np
import onnxruntime
from onnx import helper
from subject import EPS, Arrays, Subject, Unsupported

MICROSOFT = "com.microsoft"


def run_node(
    operator: str, domain: str, operands: list[str], results: list[str], inputs: Arrays
) -> Arrays:
    """Runs a graph of one node. A result named "" is one that we do not ask for."""
    element_type = helper.np_dtype_to_tensor_dtype(inputs["x"].dtype)
    outputs = {name: np.empty_like(inputs["x"]) for name in results if name}
    arrays = inputs | outputs
    infos = {
        name: helper.make_tensor_value_info(name, element_type, array.shape)
        for name, array in arrays.items()
    }
    graph = helper.make_graph(
        [helper.make_node(operator, operands, results, domain=domain, epsilon=EPS)],
        name="norm",
        inputs=[infos[name] for name in operands],
        outputs=[infos[name] for name in outputs],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString())
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise Unsupported from error

    # Arrays are bound by their addresses, since `run` does not take bf16.
    binding = session.io_binding()
    for name in [*operands, *outputs]:
        bind = binding.bind_output if name in outputs else binding.bind_input
        bind(name, "cpu", 0, element_type, arrays[name].shape, arrays[name].ctypes.data)
    session.run_with_iobinding(binding)
    return outputs


SKIP = "SkipSimplifiedLayerNormalization"

version = onnxruntime.__version__
subjects = [
    Subject(
        "`RMSNormalization`", partial(run_node, "RMSNormalization", "", ["x", "weight"], ["y"])
    ),
    Subject(
        f"`{SKIP}`",
        partial(run_node, SKIP, MICROSOFT, ["x", "residual", "weight"], ["y", "", "", "sum"]),
        has_residual=True,
    ),
]
