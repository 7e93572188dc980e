import mlx.core as mx
import numpy as np
from subject import EPS, Arrays, Subject, dtype_name

MLX_DTYPES = {"f32": mx.float32, "f16": mx.float16, "bf16": mx.bfloat16}


def run(inputs: Arrays) -> Arrays:
    dtype = MLX_DTYPES[dtype_name(inputs["x"])]
    x, weight, dy = (mx.array(inputs[name].astype("f4"), dtype) for name in ("x", "weight", "dy"))
    (y,), (dx, dweight) = mx.vjp(lambda x, w: mx.fast.rms_norm(x, w, EPS), [x, weight], [dy])
    assert y.dtype == dx.dtype == dweight.dtype == dtype
    return {
        name: np.array(result.astype(mx.float32)).astype(inputs["x"].dtype)
        for name, result in {"y": y, "dx": dx, "dweight": dweight}.items()
    }


version = mx.__version__
subjects = [Subject("`mx.fast.rms_norm`", run)]
