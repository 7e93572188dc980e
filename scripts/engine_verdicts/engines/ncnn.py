from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import ncnn
import numpy as np
from subject import EPS, Arrays, Subject, Unsupported, dtype_name

# A magic number, the counts of layers and of blobs, and a line for each layer.
GRAPH = """7767517
2 2
Input input 0 1 x
RMSNorm norm 1 1 x y 0={width} 1={eps:e} 2=1
"""


def run(inputs: Arrays) -> Arrays:
    """A network takes and gives f32, and the dtype is the one that it is told to store."""
    network = ncnn.Net()
    network.opt.use_fp16_storage = dtype_name(inputs["x"]) == "f16"
    network.opt.use_bf16_storage = dtype_name(inputs["x"]) == "bf16"
    with TemporaryDirectory() as folder:
        graph, weights = Path(folder, "norm.param"), Path(folder, "norm.bin")
        graph.write_text(GRAPH.format(width=len(inputs["weight"]), eps=EPS))
        inputs["weight"].astype("f4").tofile(weights)
        assert network.load_param(str(graph)) == network.load_model(str(weights)) == 0
    x = inputs["x"].astype("f4")
    with network.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        status, y = extractor.extract("y")
    assert status == 0
    narrowed = np.array(y).astype(inputs["x"].dtype)
    if not np.array_equal(narrowed.astype("f4"), np.array(y)):
        raise Unsupported  # It has ignored the option, and kept f32.
    return {"y": narrowed}


version = metadata.version("ncnn")
subjects = [Subject("`RMSNorm`", run)]
