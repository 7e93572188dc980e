"""OpenVINO has no public operator for RMSNorm. It fuses the graph that exporters write."""

import sys

import numpy as np
from subject import EPS, Arrays, Subject, dtype_name

# Importing OpenVINO reports its use to Intel, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino
import openvino.opset13 as ops


def run(inputs: Arrays) -> Arrays:
    """The graph widens x to f32 and narrows y again, as a model's class does."""
    shape, precision = inputs["x"].shape, dtype_name(inputs["x"])
    element_type = getattr(openvino.Type, precision)
    parameter = ops.parameter(shape, element_type)
    x = ops.convert(parameter, np.float32)
    mean_square = ops.reduce_mean(ops.power(x, np.float32(2)), [-1], keep_dims=True)
    rstd = ops.power(ops.sqrt(ops.add(mean_square, np.float32(EPS))), np.float32(-1))
    y = ops.multiply(ops.constant(inputs["weight"].astype("f4")[None]), ops.multiply(x, rstd))
    graph = openvino.Model([ops.convert(y, element_type)], [parameter])
    model = openvino.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    nodes = model.get_runtime_model().get_ordered_ops()
    assert "RMS" in [node.get_rt_info()["layerType"].astype(str) for node in nodes]

    # OpenVINO shows bf16 to NumPy as f16, so both arrays are passed by their bits.
    tensor = openvino.Tensor(element_type, shape)
    tensor.data.view(inputs["x"].dtype)[:] = inputs["x"]
    return {"y": model(tensor)[0].view(inputs["x"].dtype)}


version = openvino.__version__.partition("-")[0]
subjects = [Subject("the fused `RMS` node", run)]
