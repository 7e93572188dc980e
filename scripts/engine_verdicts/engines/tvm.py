import tvm
from subject import EPS, Arrays, Subject
from tvm import te, topi


def run(inputs: Arrays) -> Arrays:
    arrays = inputs["x"], inputs["weight"]
    x, weight = (te.placeholder(array.shape, array.dtype.name) for array in arrays)
    y = topi.nn.rms_norm(x, weight, [1], EPS)
    function = tvm.compile(te.create_prim_func([x, weight, y]), target="llvm")
    result = tvm.runtime.empty(inputs["x"].shape, y.dtype)
    function(*map(tvm.runtime.tensor, arrays), result)
    return {"y": result.numpy()}


version = tvm.__version__
subjects = [Subject("`topi.nn.rms_norm`", run)]
