"""What is timed: the kinds of call, and the cases of each mode."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

DIRECTIONS = ("forward", "backward")
# The interfaces through which a call can enter the library.
ENTRIES = (
    "C",  # rms_forward and rms_backward
    "Python",  # rmsnorm.rms_norm and rmsnorm.rms_norm_backward
    "layer",  # a patched Llama layer
    "model",  # a patched model
    "gated",  # a patched layer that has a gate
    "groups",  # as "Python", with groups
    "torch",  # rmsnorm.torch.rms_norm, for the norms of image models
)
SHAPES = ("1x4096", "32x4096", "320x256", "512x576", "512x4096", "65536x128", "8192x4096")
# The heads of 32 tokens, as a QK-norm gets them.
HEAD_SHAPES = tuple(f"1024x{size}" for size in (64, 80, 96, 128, 256))
# Pixels by channels, of video VAEs' tensors: 1x96x4x96x96, 1x384x1x60x104 and 1x128x9x24x24.
IMAGE_SHAPES = ("36864x96", "6240x384", "5184x128")


@dataclass(frozen=True)
class Kind:
    """The dtypes and options of a call, and any peculiarity of its layout or its values."""

    x: str
    weight: str
    y: str
    residual: str | None = None  # this is the sum's dtype too
    early_rounding: bool = False
    weight_offset: float = 0
    transposed: tuple[str, ...] = ()  # the operands that lie column by column
    first_column: float | None = None  # a value that every row of x holds


KINDS = {
    **{dtype: Kind(x=dtype, weight=dtype, y=dtype) for dtype in ("f32", "bf16", "f16", "f64")},
    "llama": Kind(x="bf16", weight="bf16", y="bf16", early_rounding=True),
    "llama-residual": Kind(x="bf16", weight="bf16", y="bf16", residual="bf16", early_rounding=True),
    "gemma": Kind(x="bf16", weight="bf16", y="bf16", weight_offset=1),
    "autocast": Kind(x="bf16", weight="f32", y="f32"),
    "f32-residual": Kind(x="bf16", weight="bf16", y="bf16", residual="f32"),
    "qwen3-next": Kind(x="bf16", weight="bf16", y="bf16"),  # sides/gated.py makes these two
    "mamba2": Kind(x="bf16", weight="bf16", y="bf16"),
    "wan": Kind(x="f32", weight="f32", y="f32"),  # sides/images.py makes these four
    "wan-bf16": Kind(x="bf16", weight="bf16", y="bf16", early_rounding=True),
    "adaln": Kind(x="bf16", weight="bf16", y="bf16", weight_offset=1),
    "adaln-token": Kind(x="bf16", weight="bf16", y="bf16", weight_offset=1),
    "f64-weight": Kind(x="f32", weight="f64", y="f32"),
    "channels-first": Kind(x="f32", weight="f32", y="f32", transposed=("x", "dy", "out")),
    "channels-first-bf16": Kind(x="bf16", weight="bf16", y="bf16", transposed=("x", "dy", "out")),
    "transposed": Kind(x="f32", weight="f32", y="f32", transposed=("x",)),
    "nan": Kind(x="f32", weight="f32", y="f32", first_column=float("nan")),
    "infinity": Kind(x="f32", weight="f32", y="f32", first_column=float("inf")),
    "rescued": Kind(x="f32", weight="f32", y="f32", first_column=1e25),  # its square overflows
}
IMAGE_KINDS = ("wan", "wan-bf16", "adaln", "adaln-token")
MODEL_KINDS = ("llama", "llama-residual", "gemma", "autocast", "f32-residual")


class OrdinaryCall(NamedTuple):
    """A call that an unusual one is timed beside, to show what its peculiarity costs."""

    kind: str
    shape: str


@dataclass(frozen=True)
class Case:
    kind: str
    shape: str
    direction: str = "forward"
    entry: str = "C"
    beside: OrdinaryCall | None = None


def both_directions(
    kind: str, shape: str, entry: str = "C", beside: OrdinaryCall | None = None
) -> Iterator[Case]:
    yield Case(kind, shape, "forward", entry, beside)
    if kind != "llama":  # gradients ignore the early rounding, so that would be bf16's backward
        yield Case(kind, shape, "backward", entry, beside)


def from_python() -> Iterator[Case]:
    for kind in ("f32", "f16", "bf16"):
        yield from both_directions(kind, "1x4096", "Python")


def patched() -> Iterator[Case]:
    yield Case("llama", "1x4096", entry="layer")
    yield Case("llama", "1x576", entry="model")


def heads_and_images() -> Iterator[Case]:
    for kind, shape in (
        *product(("f32", "bf16"), HEAD_SHAPES),
        *product(("channels-first", "channels-first-bf16"), IMAGE_SHAPES),
    ):
        yield from both_directions(kind, shape)


def headline_cases() -> Iterator[Case]:
    """The cases whose leads are averaged. They stay the same, so that releases can be compared."""
    for kind, shapes in (
        ("f32", SHAPES),
        ("bf16", SHAPES),
        ("f16", ("32x4096", "512x4096")),
        ("llama", ("1x4096", "8192x4096")),
        *((kind, ("512x4096",)) for kind in MODEL_KINDS),
        ("f64", ("512x4096",)),
        ("f32", ("4096x8", "4096x17", "4096x65")),
        ("channels-first", ("4096x256",)),
    ):
        for shape in shapes:
            yield from both_directions(kind, shape)
    yield from from_python()


def beside_peers() -> Iterator[Case]:
    """The cases that are timed against other libraries."""
    yield from headline_cases()
    yield from heads_and_images()
    yield from patched()
    for kind, entry in (("qwen3-next", "gated"), ("mamba2", "gated"), ("bf16", "groups")):
        for shape in ("512x4096", "65536x128"):
            yield from both_directions(kind, shape, entry)
    for kind, shape in (
        *product(("wan", "wan-bf16"), ("1x96x4x96x96", "1x384x1x60x104")),
        *product(("adaln", "adaln-token"), ("2x1024x2048",)),
    ):
        yield from both_directions(kind, shape, "torch")


def against_older() -> Iterator[Case]:
    """The cases that are timed against an older commit. They include our known slow paths."""
    for kind in ("f32", "bf16", "f16"):
        for shape in SHAPES:
            yield from both_directions(kind, shape)
    yield from both_directions("bf16", "128x1024")
    for kind in MODEL_KINDS:
        for shape in ("1x4096", "32x4096", "128x1024", "512x4096"):
            yield from both_directions(kind, shape, beside=OrdinaryCall("bf16", shape))
        yield from both_directions(kind, "32x16384", beside=OrdinaryCall(kind, "64x8192"))
    yield from both_directions("llama", "8192x4096", beside=OrdinaryCall("bf16", "8192x4096"))
    for width, round_width in ((8, 64), (17, 64), (65, 128)):
        yield from both_directions(
            "f32", f"4096x{width}", beside=OrdinaryCall("f32", f"4096x{round_width}")
        )
    for kind in ("f64", "f64-weight", "nan", "infinity", "rescued"):
        yield from both_directions(kind, "32x4096", beside=OrdinaryCall("f32", "32x4096"))
    for kind, shape in (("channels-first", "4096x256"), ("transposed", "512x4096")):
        yield from both_directions(kind, shape, beside=OrdinaryCall("f32", shape))
    yield from heads_and_images()
    yield from both_directions("f32-residual", "8192x4096")
    yield from both_directions("f32", "1x8388608")
    yield from from_python()
    yield from patched()
