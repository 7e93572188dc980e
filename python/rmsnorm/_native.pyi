# An array here is a NumPy array or a DLPack capsule, and None where it is optional.
from typing import Any

from ._arrays import Queue

version: str

def forward(
    x: object,
    weight: object,
    y: object,
    residual: object,
    sum: object,
    eps: float,
    axis: int | None,
    weight_offset: float,
    early_rounding: str | None,
    backend: bytes | None,
    queue: Queue | None,
) -> None: ...
def backward(
    x: object,
    weight: object,
    dy: object,
    dsum: object,
    dx: object,
    dweight: object,
    eps: float,
    axis: int | None,
    weight_offset: float,
    accumulate: bool,
    backend: bytes | None,
    queue: Queue | None,
) -> None: ...
def check(
    first: bytes,
    second: bytes,
    x: object,
    weight: object,
    residual: object,
    dy: object,
    eps: float,
    axis: int | None,
    weight_offset: float,
    early_rounding: str | None,
    y_dtype: str | None,
    sum_dtype: str | None,
    queue: Queue | None,
) -> dict[str, Any]: ...
def backends() -> list[dict[str, Any]]: ...
def empty_like(like: object, dtype: str | None, backend: bytes | None) -> object: ...
def as_bfloat16(array: object, /) -> object: ...
def advise_huge_pages(address: int, size: int, /) -> None: ...
def is_versioned(capsule: object, /) -> bool: ...
