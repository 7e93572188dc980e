"""A word that does not exist is refused, with a guess at what was meant."""

import random

import pytest
from cli_helpers import command_names, options_of
from command import refusal, run


def guess(line, *words):
    return refusal(line, *words).splitlines()[0].partition("; did you mean ")[2].removesuffix("?")


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("foward x", "forward"),
        ("help dfif", "diff"),
        ("--json Backends", "backends"),
        ("benchmark", "bench"),
        ("compare", "check or diff"),
        ("version", "--version"),
        ("-v", "--version"),
        ("forward --wieght=w", "--weight"),
        ("forward --weight_offset 1", "--weight-offset"),
        ("forward --offset 1", "--weight-offset"),
        ("forward --epsilon 1", "--eps"),
        ("forward -eps 1", "--eps"),
        ("forward -output y.npy", "--output"),
        ("forward --device cpu", "--backend"),
        ("forward --dtype f16", "--input-dtype or --output-dtype"),
        ("diff --atol 1", "--absolute"),
        ("forward --input-dtype fp16", "f16"),
        ("forward --input-dtype half", "f16"),
        ("forward --input-dtype torch.bfloat16", "bfloat16"),
        ("diff --raw-dtype x.bin=flaot32", "float32"),
        ("bench --dtype f32,bf61", "bf16"),
        ("bench --modulate tokens", "token"),
        ("forward --rounding before_weight", "before-weight"),
        ("forward --statistic clamped", "l2-clamped"),
        ("forward --activation swish", "silu"),
        # These are other things, and no typos.
        ("x.npy", ""),
        ("forward --activation gelu", ""),
        ("forward --statistic l1", ""),
        ("forward --input-dtype int16", ""),
        ("forward --input-dtype=", ""),
        ("bench --threads 4", ""),
        ("bench ---", ""),
        ("bench --=", ""),
    ],
)
def test_the_guess(line, meant):
    assert guess(line) == meant


def test_any_command_or_option_is_found_with_two_letters_swapped():
    draw = random.Random(0)

    def mistype(name):
        at = draw.choice([i for i in range(len(name) - 1) if name[i] != name[i + 1]])
        return name[:at] + name[at + 1] + name[at] + name[at + 2 :]

    for name in command_names():
        assert name in guess(mistype(name))
    options = options_of(run("help explain").stdout)
    assert len(options) > 30
    for option in options:
        assert option in guess("explain", "--" + mistype(option[2:]))


def test_a_very_long_word():
    for line, word in ("", "x"), ("forward", "-"), ("forward --rounding", "x"):
        assert len(refusal(line, word * 100_000)) < 500
