"""The forms that a command line may take, and the slips that are refused."""

import pytest
from cli_helpers import f32, write_f32
from command import refusal, run
from tensor_files import read_safetensors


@pytest.mark.parametrize(
    "line",
    [
        "x --eps=1.5 --output=o.safetensors",
        "x --ep 1.5 -oo.safetensors",
        "x --eps 9 --axis -1 --eps 1.5 -o o.safetensors",
        "--eps 1.5 -o o.safetensors -- --eps",
    ],
)
def test_spellings(line):
    for name in "x", "--eps":
        write_f32(name, [1, 2])
    run(f"forward {line}")
    assert read_safetensors("o.safetensors") == {"y": f32([0.5, 1])}


def test_a_file_may_be_named_like_a_flag():
    write_f32("x", [1, 2])
    write_f32("--eps", [2, 2])
    run("forward x --weight=--eps --eps 1.5 -o o.safetensors")
    assert read_safetensors("o.safetensors") == {"y": f32([1, 2])}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forward", "X is missing; the usage is `rmsnorm forward X -o OUT"),
        ("forward x", "-o OUT is missing"),
        ("backward x -o y.npy", "--grad DY is missing"),
        ("forward x y.npy", "'y.npy' is one argument too many"),
        ("check a b x y", "'y' is one argument too many"),
        ("forward x -o", "--output needs a value, as in `--output OUT`"),
        ("forward x --weight --eps 1 -o y.npy", "--weight needs a value"),
        ("forward x --rounding", "as in `--rounding once|before-weight`"),
        ("forward x --exact-sum=true", "--exact-sum takes no value"),
        ("forward x -o=y.npy", "write `-o y.npy`"),
        ("forward x -output=y.npy", "there is no option '-output'"),
        ("forward x --out y.npy", "'--out' could mean --output or --output-dtype"),
        ("forward x --grad x", "--grad works only with backward, check, explain or inputs"),
        ("diff x x -o y.npy", "-o works only with forward, backward or inputs"),
    ],
)
def test_a_slip_is_named_and_nothing_is_written(line, message):
    write_f32("x", [1, 2])
    first, second = refusal(line).splitlines()
    command = line.split()[0]
    assert first.startswith(f"rmsnorm {command}: ") and message in first
    assert f"`rmsnorm help {command}`" in second


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("check a.npy b.npy", "use `rmsnorm diff`"),
        ("diff cpu reference", "use `rmsnorm check`"),
        ("layers some/hub-name", "nothing is downloaded"),
        ("forward x --model some/hub-name --layer norm -o y.npy", "nothing is downloaded"),
    ],
)
def test_an_argument_of_the_wrong_kind(line, advice):
    write_f32("x", [1, 2])
    assert advice in refusal(line)
