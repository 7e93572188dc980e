"""What is timed: the kinds of call, and the cases of each mode."""

from collections.abc import Iterator
from dataclasses import dataclass

DIRECTIONS = ("forward", "backward")
# Where a call starts: rms_forward, rmsnorm.rms_norm, a patched layer, a patched model, a patched
# layer with a gate, or rmsnorm.rms_norm with groups.
ENTRIES = ("C", "Python", "layer", "model", "gated", "groups")
SHAPES = ("1x4096", "32x4096", "320x256", "512x576", "512x4096", "65536x128", "8192x4096")


@dataclass(frozen=True)
class Kind:
    x: str
    weight: str
    y: str
    residual: str | None = None  # the sum's dtype too
    early_rounding: bool = False
    weight_offset: float = 0
    transposed: tuple[str, ...] = ()  # the operands that lie column by column
    first_column: float | None = None  # a value that every row of x holds


KINDS = {
    **{dtype: Kind(dtype, dtype, dtype) for dtype in ("f32", "bf16", "f16", "f64")},
    "llama": Kind("bf16", "bf16", "bf16", early_rounding=True),
    "llama-residual": Kind("bf16", "bf16", "bf16", "bf16", early_rounding=True),
    "gemma": Kind("bf16", "bf16", "bf16", weight_offset=1),
    "autocast": Kind("bf16", "f32", "f32"),
    "f32-residual": Kind("bf16", "bf16", "bf16", "f32"),
    "qwen3-next": Kind("bf16", "bf16", "bf16"),  # gated_sides.py has these two classes
    "mamba2": Kind("bf16", "bf16", "bf16"),
    "f64-weight": Kind("f32", "f64", "f32"),
    "channels-first": Kind("f32", "f32", "f32", transposed=("x", "dy", "out")),
    "transposed": Kind("f32", "f32", "f32", transposed=("x",)),
    "nan": Kind("f32", "f32", "f32", first_column=float("nan")),
    "infinity": Kind("f32", "f32", "f32", first_column=float("inf")),
    "rescued": Kind("f32", "f32", "f32", first_column=1e25),
}
OPTIONS = ("llama", "llama-residual", "gemma", "autocast", "f32-residual")


@dataclass(frozen=True)
class Case:
    kind: str
    shape: str
    direction: str = "forward"
    entry: str = "C"
    beside: tuple[str, str] | None = None  # the kind and shape of an ordinary call to compare with


def both(
    kind: str, shape: str, entry: str = "C", beside: tuple[str, str] | None = None
) -> Iterator[Case]:
    # Gradients ignore the early rounding, so Llama's backward is bf16's.
    for direction in DIRECTIONS[:1] if kind == "llama" else DIRECTIONS:
        yield Case(kind, shape, direction, entry, beside)


def from_python() -> Iterator[Case]:
    for kind in ("f32", "f16", "bf16"):
        yield from both(kind, "1x4096", "Python")
    yield Case("llama", "1x4096", entry="layer")
    yield Case("llama", "1x576", entry="model")


def beside_peers() -> Iterator[Case]:
    for kind, shapes in (
        ("f32", SHAPES),
        ("bf16", SHAPES),
        ("f16", ("32x4096", "512x4096")),
        ("llama", ("1x4096", "8192x4096")),
        *((option, ("512x4096",)) for option in OPTIONS),
        ("f64", ("512x4096",)),
        ("f32", ("4096x8", "4096x17", "4096x65")),
        ("channels-first", ("4096x256",)),
    ):
        for shape in shapes:
            yield from both(kind, shape)
    yield from from_python()
    for kind, entry in (("qwen3-next", "gated"), ("mamba2", "gated"), ("bf16", "groups")):
        for shape in ("512x4096", "65536x128"):
            yield from both(kind, shape, entry)


def against_older() -> Iterator[Case]:
    for kind in ("f32", "bf16", "f16"):
        for shape in SHAPES:
            yield from both(kind, shape)
    yield from both("bf16", "128x1024")
    for kind in OPTIONS:
        for shape in ("1x4096", "32x4096", "128x1024", "512x4096"):
            yield from both(kind, shape, beside=("bf16", shape))
        yield from both(kind, "32x16384", beside=(kind, "64x8192"))
    yield from both("llama", "8192x4096", beside=("bf16", "8192x4096"))
    for width, multiple in ((8, 64), (17, 64), (65, 128)):
        yield from both("f32", f"4096x{width}", beside=("f32", f"4096x{multiple}"))
    for kind in ("f64", "f64-weight", "nan", "infinity", "rescued"):
        yield from both(kind, "32x4096", beside=("f32", "32x4096"))
    for kind, shape in (("channels-first", "4096x256"), ("transposed", "512x4096")):
        yield from both(kind, shape, beside=("f32", shape))
    yield from from_python()
