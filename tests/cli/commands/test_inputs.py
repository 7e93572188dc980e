"""`rmsnorm inputs`. The tests of check/explain hold that its inputs settle all advice."""

import shlex
from pathlib import Path

import pytest
from cli_helpers import outputs
from command import refusal, run, run_json
from tensor_files import read_safetensors


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--dtype bf16 --eps 1e-5 --rounding before-weight", "x weight"),
        ("--no-weight --statistic l2 --exact-sum", "x residual"),
        ("--channel-axis 0 --bias --weight-offset 1", "x weight bias"),
        ("--dtype f16 --gate-order before --grad-residual", "x weight gate dy dsum"),
    ],
)
def test_the_printed_command_passes_a_right_result_with_no_advice(flags, names):
    printed = run(f"inputs --shape 32x64 {flags} -o", "my in.safetensors").stdout
    assert set(read_safetensors("my in.safetensors")) == set(names.split())

    x, placeholder, *rest = shlex.split(printed.splitlines()[1])[2:]
    assert placeholder == "RESULT"
    outputs("backward" if "dy" in names else "forward", x, *rest)
    report = run_json("explain", x, "out.safetensors", *rest)
    assert (report["passed"], report["advice"]) == (True, "")


def test_the_same_flags_give_the_same_file():
    for name in "a.npy", "b.npy":
        assert f"explain {name} RESULT\n" in run(f"inputs --shape 4x8 --no-weight -o {name}").stdout
    assert Path("a.npy").read_bytes() == Path("b.npy").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 4x8", "-o OUT is missing"),
        ("--shape 8 -o a.safetensors", "as in 32x4096"),
        ("--shape 4x8 --groups 3 -o a.safetensors", "groups"),
        ("--shape 4x8 --gate --bias -o a.safetensors", "gate"),
        ("--shape 4x8 -o a.npy", ".safetensors"),
    ],
)
def test_refusals_of_inputs(arguments, message):
    assert message in refusal(f"inputs {arguments}")
    assert not list(Path().iterdir())
