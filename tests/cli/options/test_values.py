"""A bad value is refused in words that name the flag, what it takes, and what was typed."""

import pytest
from command import refusal


@pytest.mark.parametrize(
    ("flag", "value", "what_it_takes"),
    [
        ("--eps", "0,001", "a finite number such as 1e-5"),
        ("--eps", "nan", "a finite number such as 1e-5"),
        ("--eps", "1e-999", "a finite number such as 1e-5"),
        ("--axis", "1.5", "an integer from -8 to 7"),
        ("--groups", "0", "an integer from 1 to 2147483647"),
        ("--factor", "0", "a number other than 0"),
        ("--statistic", "l1", "rms, l2 or l2-clamped"),
        ("--rounding", "twice", "once or before-weight"),
        ("--gate-order", "late", "after or before"),
        ("--output-dtype", "int8", "f32, bf16, f16 or f64"),
        ("--early-rounding", "int8", "f32, bf16, f16 or f64"),
        ("--raw-shape", "12,", "up to 8 sizes, such as 64,4096"),
        ("--picture", "x.npy", "a name that ends in .svg"),
    ],
)
def test_a_bad_value(flag, value, what_it_takes):
    assert f"{flag} takes {what_it_takes}, not '{value}'" in refusal("explain x y", flag, value)
