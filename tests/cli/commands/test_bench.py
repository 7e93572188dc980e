"""What `bench` reports. Nothing here depends on how fast the machine is."""

import pytest
from cli_helpers import faulty
from command import refusal, run_json


def bytes_counted(result):
    return pytest.approx(result["gb_per_s"] * 1e9 * result["seconds"])


def test_it_times_each_shape_in_each_direction():
    results = run_json("bench --shape 3x40,2x2x8 --dtype bf16")["results"]
    assert [(each["direction"], each["shape"], bytes_counted(each)) for each in results] == [
        ("forward", [3, 40], 2 * 240),
        ("forward", [2, 2, 8], 2 * 64),
        ("backward", [3, 40], 3 * 240),
        ("backward", [2, 2, 8], 3 * 64),
    ]
    for result in results:
        share = result["gb_per_s"] / result["copy_gb_per_s"]
        assert result["share_of_copy"] == pytest.approx(share)
        lower, upper = result["quartiles"]
        assert 0 < lower <= result["seconds"] <= upper


def test_a_residual_and_a_gate_add_their_operands():
    """--gate-order alone brings the gate. x has 32 bytes."""
    report = run_json("bench --shape 1x8 --dtype f32 --residual --gate-order before")
    forward, backward = report["results"]
    assert bytes_counted(forward) == 32 * len(["x", "residual", "gate", "y", "sum"])
    assert bytes_counted(backward) == 32 * len(["x", "dy", "dsum", "gate", "dx", "dgate"])


@pytest.mark.parametrize(("modulate", "operands"), [("sample", 2), ("token", 4)])
def test_a_weight_and_a_bias_count_if_they_have_the_shape_of_x(modulate, operands):
    """The groups fit only the channel axis. x has 96 bytes."""
    flags = f"--channel-axis 1 --groups 2 --bias --modulate {modulate}"
    (result,) = run_json(f"bench --shape 2x4x3 --dtype f32 --forward {flags}")["results"]
    assert bytes_counted(result) == 96 * operands


@pytest.mark.parametrize(
    ("flag", "feature"),
    [
        ("--residual", "residual"),
        ("--gate", "gate"),
        ("--gate-activation sigmoid", "gate"),
        ("--weight-offset 1", "weight-offset"),
        ("--rounding before-weight", "early-rounding"),
        ("--weight-dtype f32", "mixed-dtypes"),
        ("--bias", "bias"),
        ("--statistic l2-clamped", "l2"),
        ("--factor 2", "factor"),
        ("--activation silu", "activation"),
        ("--exact-sum", "residual"),
    ],
)
def test_each_flag_reaches_the_call(flag, feature):
    """The plugin has none of these features, so it refuses the call that needs one."""
    message = refusal(f"bench --shape 1x8 --dtype bf16 --forward {flag} --backend", faulty("none"))
    assert "nothing was timed" in message
    assert feature in message


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--shape", "4096"),
        ("--shape", "4x0"),
        ("--rounding", "twice"),
        ("--modulate", "row"),
        ("--channel-axis", "5"),
    ],
)
def test_a_bad_value_names_its_flag(flag, value):
    assert flag in refusal("bench", flag, value)
