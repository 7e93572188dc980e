from importlib import metadata

from subject import EPS, Arrays, Subject, dtype_name
from tinygrad import Tensor, dtypes, nn

TINYGRAD_DTYPES = {"f32": dtypes.float32, "f16": dtypes.float16, "bf16": dtypes.bfloat16}


def run(inputs: Arrays) -> Arrays:
    dtype = TINYGRAD_DTYPES[dtype_name(inputs["x"])]
    x, weight, dy = (
        Tensor(inputs[name].astype("f4")).cast(dtype).contiguous().realize()
        for name in ("x", "weight", "dy")
    )
    layer = nn.RMSNorm(len(inputs["weight"]), EPS)
    layer.weight = weight
    y = layer(x)
    dx, dweight = y.gradient(x, weight, gradient=dy)
    assert y.dtype == dx.dtype == dweight.dtype == dtype
    # Each result is stored first, or its rounding would be fused with the cast to f32.
    return {
        name: result.contiguous().realize().float().numpy().astype(inputs["x"].dtype)
        for name, result in {"y": y, "dx": dx, "dweight": dweight}.items()
    }


version = metadata.version("tinygrad")
subjects = [Subject("`nn.RMSNorm`", run)]
