"""`check`: whether two engines agree. See docs/reference/checking.md."""

from typing import Any

from .. import _native
from .check_functions import Side, check_built_in_cases, check_given_call
from .check_report import CheckReport, OutputReport, name_sides
from .conversion import like_or_default
from .difference import Difference
from .keywords import CHECK_KEYWORDS, Keywords, is_backward, refuse_unknown, without_none


def check(
    first: Side,
    second: Side,
    x: Any = None,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    dtype: object = None,
    like: Any = None,
    **options: Any,
) -> CheckReport:
    """Runs forward and backward on two backends, and compares them with each other and with exact
    values. A disagreement gives a report, not an exception. The report is also false, and
    `inconclusive`, if these inputs cannot tell a right result from a wrong one.

    Args:
        first: A backend's name or path, like `second`. Either may instead be a function, which is
            called as `conform` calls it. Then only forward runs, and `explain` judges both sides.
            Only forward runs beside a forward-only backend too.
        x: The input. The arrays are copied to each backend's device. Without an x, built-in cases
            run, and no other input or option may be given.
        dtype: The dtype of y. Without an x, it picks the built-in cases of that dtype.
        like: If a side is a function: an array whose library, device and dtype the built-in cases
            get. The default is NumPy's float32.
        options: The other inputs and options of `add_rms_norm` and `rms_norm_backward`, and the
            dtypes of other outputs, such as `sum_dtype`. The default for `dy` is seeded noise.
    """
    refuse_unknown("check", options, CHECK_KEYWORDS)
    call = without_none({"x": x, "weight": weight, **options})
    if x is None and (call or eps != _native.default_eps):
        raise TypeError("without x, check runs its built-in cases and takes only dtype")
    call["eps"] = eps

    if not callable(first) and not callable(second):
        return _check_backends(first, second, call, dtype)
    if is_backward(call):
        raise TypeError("check runs only forward on a function, so it takes no dy; use conform")
    if x is not None:
        return check_given_call(first, second, call, dtype)
    if dtype is not None:
        raise TypeError("for a function, `like` picks the dtype of the built-in cases, not `dtype`")
    return check_built_in_cases(first, second, like_or_default(like))


def _check_backends(first: object, second: object, call: Keywords, dtype: object) -> CheckReport:
    fields = _native.check(first, second, y_dtype=dtype, **call)
    outputs = {name: _make_output_report(**each) for name, each in fields.pop("outputs").items()}
    return CheckReport(outputs=outputs, names=name_sides(first, second), **fields)


def _make_output_report(
    between: Keywords, from_reference: tuple[Keywords, Keywords], **fields: Any
) -> OutputReport:
    of_first, of_second = from_reference
    return OutputReport(
        between=Difference(**between),
        from_reference=(Difference(**of_first), Difference(**of_second)),
        **fields,
    )
