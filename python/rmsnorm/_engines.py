"""A Python function as an engine: how it is called, and the conformance cases in its arrays."""

import copy
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

from . import _arrays, _native
from ._reports import Difference

Function = Callable[..., Any]
Keywords = dict[str, Any]


def parameters_of(function: Function) -> Collection[str]:
    try:
        return inspect.signature(function).parameters.keys()
    except ValueError:  # a compiled function may not say
        return ()


def results_of(function: Function, call: Keywords) -> Keywords:
    """Gives the function those options that it names, and the arrays themselves."""
    given = dict(call)
    is_backward = "dy" in given
    leading = ("x", "weight", "dy", "eps") if is_backward else ("x", "weight", "eps")
    arguments = [given.pop(name, None) for name in leading]
    named = parameters_of(function)
    results = function(*arguments, **{name: given[name] for name in given if name in named})
    names = ["dx", "dweight"] if is_backward else ["y"]
    names += ["dgate"] if is_backward and "gate" in call else ["sum"] if "residual" in call else []
    results = results if isinstance(results, tuple | list) else (results,)
    if not results or results[0] is None:
        raise TypeError(f"the function must return {names[0]}")
    return {
        name: result.detach() if hasattr(result, "detach") else result
        for name, result in zip(names, results, strict=False)
        if result is not None
    }


def narrowing(results: Keywords, call: Keywords, dtype: object) -> str:
    """Names a result whose dtype is too narrow. `explain` would judge it in that dtype."""
    asked = {"y": dtype, "dx": dtype, "sum": call.get("sum_dtype")}
    for name, result in results.items():
        source = call.get({"dweight": "weight", "dgate": "gate"}.get(name, "x"))
        wanted = asked.get(name) or getattr(source, "dtype", None)
        got, wanted = (_arrays.dtype_name(each) for each in (getattr(result, "dtype", ""), wanted))
        if 0 < _precision(got) < _precision(wanted):
            return f"{name} is {got}, not {wanted}"
    return ""


def _precision(dtype: str) -> int:
    """Orders the dtypes, with bf16 under f16. 0 if the name does not say."""
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) - dtype.startswith("b") if bits else 0


def copy_of(value: Any) -> Any:
    method = getattr(value, "clone", None) or getattr(value, "copy", None)
    return method() if method else copy.copy(value)


def difference(first: Any, second: Any) -> Difference:
    """How far one array is from another of its shape, whatever their libraries and devices."""
    return Difference(**_native.compare(_arrays, x=on_host(first), y=on_host(second)))


def on_host(value: Any) -> Any:
    value = value.detach() if hasattr(value, "detach") else value
    return value.cpu() if hasattr(value, "cpu") else value


def template(like: Any) -> Any:
    """The array whose library, device and dtype the cases get."""
    import numpy as np

    if like is None:
        return np.empty(0, np.float32)
    if not hasattr(like, "shape") or isinstance(like, type):
        raise TypeError(f"like must be an array, such as numpy.empty(0, 'float16'), not {like!r}")
    return like


def convert(values: Any, like: Any) -> Any:
    """A copy of a NumPy array, in `like`'s library, device and dtype."""
    import numpy as np

    if hasattr(like, "new_tensor"):
        return like.new_tensor(values)
    if type(like) is type(values):
        with np.errstate(invalid="ignore"):  # one case holds signalling NaNs
            return values.astype(like.dtype)
    place = {"device": like.device} if hasattr(like, "device") else {}  # MLX's arrays have none
    return like.__array_namespace__().asarray(values.copy(), dtype=like.dtype, **place)


def visit_cases(
    visit: Callable[[str, Keywords, Keywords], None],
    like: Any,
    named: Collection[str],
    full_range: bool,
) -> None:
    """Calls visit(text, inputs, options) for each case in `like`'s dtype that has no keyword beyond
    those named. The inputs are NumPy arrays of float64."""
    import numpy as np

    allowed = {"x", "weight", "dy", "eps", *named}

    def prepare(text: str, inputs: Keywords, options: Keywords) -> None:
        if inputs.keys() | options.keys() <= allowed:
            inputs.setdefault("weight", np.ones(inputs["x"].shape[-1]))
            visit(text, inputs, {"eps": 1e-6} | options)

    _native.visit_cases(prepare, _arrays.dtype_name(like.dtype), allowed, full_range)
