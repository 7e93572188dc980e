"""Flags that make no sense together."""

import pytest
from cli_helpers import write_f32
from command import refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--eps -1", "not negative"),
        ("--rounding once --early-rounding f16", "contradicts"),
        ("--sum-dtype f32", "--sum-dtype needs --residual"),
        ("--weight-offset 1", "--weight-offset needs --weight or --model"),
        ("--weight-dtype f32", "--weight-dtype needs --weight or --model"),
        ("--gate-order before", "--gate-order needs --gate"),
        ("--bias-dtype f32", "--bias-dtype needs --bias"),
        ("--exact-sum", "--exact-sum needs --residual"),
        ("--gate x --bias x", "cannot have both a gate and bias"),
        ("--model m", "--model needs --layer"),
        ("--layer norm", "--layer needs --model"),
    ],
)
def test_refusals(flags, message):
    write_f32("x", [1, 2])
    assert message in refusal(f"forward x -o y.npy {flags}")
