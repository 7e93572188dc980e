"""The options that are refused, even where a call would never reach the C library."""

import pytest
import torch

from rmsnorm.torch import add_rms_norm, rms_norm

X = torch.ones(2, 4, device="meta")


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"statistic": "l1"}, ValueError, "must be rms or l2 or l2-clamped"),
        ({"activation": "gelu"}, ValueError, "activation is 'gelu', but must be silu"),
        ({"early_rounding": torch.int8}, ValueError, "early_rounding is torch.int8"),
        ({"factor": 0}, ValueError, "factor is 0, but must be nonzero"),
        ({"factor": float("nan")}, ValueError, "factor is nan, but must be finite"),
        ({"factor": torch.ones(())}, TypeError, "factor must be a number, not Tensor"),
        ({"channel_axis": 1.0}, TypeError, "channel_axis is 1.0, but must be an integer"),
        ({"exact_sum": True}, TypeError, "there is no option 'exact_sum'"),
        ({"bias": X.long()}, TypeError, "must be dense and floating-point"),
    ],
)
def test_a_bad_value_is_named(options, error, words):
    with pytest.raises(error, match=words):
        rms_norm(X, [4], **options)


def test_a_channel_axis_is_one_dimension():
    with pytest.raises(ValueError, match="just the number of channels"):
        rms_norm(X, [2, 4], channel_axis=0)


@pytest.mark.parametrize(
    "name, value", [("bias", X), ("factor", 2), ("activation", "silu"), ("exact_sum", True)]
)
def test_what_cannot_go_with_a_gate(name, value):
    with pytest.raises(NotImplementedError, match=f"both a gate and {name}"):
        add_rms_norm(X, X, [4], gate=X, **{name: value})
