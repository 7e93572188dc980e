"""The schemas of the operators, which exported programs hold.

An argument is an operand, a field of `Options`, or a flag that asks for a gradient. A gradient that
is not wanted is returned as None, although its type is Tensor, as in PyTorch's own operators.
DTensor cannot return a `Tensor?`.

Every argument costs time in every call, even at its default. So a call goes to the first operator
of its direction that can express it. Only the last one may grow, by an argument at its end that has
a default. No argument is ever moved or removed, and a further output needs a further operator.
"""

FORWARD_SCHEMAS = (
    """forward(
        Tensor x, Tensor? weight, int axis, float eps, float weight_offset,
        ScalarType? early_rounding, ScalarType dtype, MemoryFormat? memory_format=None,
        Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
    ) -> Tensor""",
    """general_forward(
        Tensor x, Tensor? weight, Tensor? bias, int axis, float eps, float weight_offset,
        ScalarType? early_rounding, ScalarType dtype, MemoryFormat? memory_format=None,
        int? channel_axis=None, str statistic="rms", float factor=1.0, str? activation=None,
        Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
    ) -> Tensor""",
)

BACKWARD_SCHEMAS = (
    """backward(
        Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,
        bool want_dx, bool want_dweight
    ) -> (Tensor, Tensor)""",
    """gated_backward(
        Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,
        bool want_dx, bool want_dweight, bool want_dgate=False,
        Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
    ) -> (Tensor, Tensor, Tensor)""",
    """general_backward(
        Tensor x, Tensor? weight, Tensor? bias, Tensor dy, int axis, float eps, float weight_offset,
        bool want_dx, bool want_dweight, bool want_dbias, bool want_dgate=False,
        int? channel_axis=None, str statistic="rms", float factor=1.0, str? activation=None,
        Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
    ) -> (Tensor, Tensor, Tensor, Tensor)""",
)
