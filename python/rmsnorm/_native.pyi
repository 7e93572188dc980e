# The module that python/src builds.
#
# The keywords of a call come from the lists in <rmsnorm/options.h>: an operand's name for its
# array, an option's name for its value, and an output's name with `_dtype` for the dtype to
# allocate it in. None leaves out an optional operand. A backend is given as a name, as a plugin's
# path, or as None for the default.
from collections.abc import Callable
from typing import Any, TypedDict, type_check_only

version: str

# --- Forward and backward ---

def pack_options(**options: object) -> bytes:
    """Reads options ahead of a call. CPython passes at most 14 keywords directly, and builds a
    dict for more, so two calls with fewer keywords are quicker than one with all of them."""

def forward_on_arrays(
    backend: object, options: bytes = ..., /, **keywords: object
) -> tuple[Any, Any]:
    """Takes arrays of any library, and returns (y, sum). It allocates each output that is not given
    and whose input is. Any other is None, as the sum is if there is no residual."""

def backward_on_arrays(
    backend: object, options: bytes = ..., /, **keywords: object
) -> tuple[Any, Any, Any, Any]:
    """Returns (dx, dweight, dgate, dbias) in the same way."""

def forward(queue: object, options: bytes = ..., /, **keywords: object) -> None:
    """The quick way for PyTorch tensors, which calls no Python code. The caller allocates the
    outputs, and sees to autograd and negated views. `queue` is what `queue_of` returns. The backend
    is the default one. Inductor's cached code calls this and `pack_options` by name."""

def backward(queue: object, options: bytes = ..., /, **keywords: object) -> None: ...
def prepare_call(
    constants: tuple[object, ...],
    operand_positions: dict[str, int],
    accepts_tensors: Callable[..., bool],
    outputs: list[tuple[str, Callable[[], object]] | None],
    options: bytes,
    queue_of: Callable[[Any], object],
    /,
) -> object:
    """Records a call of `forward` or, if it has a dy, of `backward`, for `run_prepared` to repeat.

    Args:
        constants: The arguments that led to the call, with `...` in place of each tensor.
        operand_positions: Where each operand is among those arguments.
        accepts_tensors: Takes new operands in that order, and says whether the call suits them.
        outputs: The name of each output with a function that allocates it, or None for a gap.
        options: What `pack_options` returned.
        queue_of: Takes x, and returns the queue to run on.
    """

def run_prepared(calls: list[object], arguments: tuple[object, ...], /) -> Any:
    """Runs the first of the prepared calls that suits these arguments, or else returns None.

    The result is the call's only output, or a tuple of them with None for each gap.
    """

def advise_huge_pages(address: int, size: int, /) -> None: ...

# --- The C library's tables ---

operands: list[dict[str, Any]]  # the fields of each Operand
option_names: list[str]
option_needs: dict[str, str]  # the operand that an option is about, such as gate_order's gate
default_eps: float

@type_check_only
class ConventionKeywords(TypedDict):
    weight_offset: float
    early_rounding: str | None
    dtype: str  # of y
    gate_order: str

def convention(name: str, x_dtype: str, weight_dtype: str, /) -> ConventionKeywords:
    """The keywords of `rms_norm` that follow a model's convention, such as "llama"."""

def fraction_bits(dtype: str, /) -> int:
    """The number of bits in the fraction of a dtype, or 0 for a name that is none of ours."""

# --- Reports. Each dict holds the fields of the public class that is named beside it. ---

def backends() -> list[dict[str, Any]]: ...  # Backend
def check(
    first: object, second: object, /, **keywords: object
) -> dict[str, Any]: ...  # CheckReport
def explain(**keywords: object) -> dict[str, Any]: ...  # Explanation
def compare(*, x: object, y: object) -> dict[str, Any]: ...  # Difference
def merge_differences(earlier: dict[str, Any], later: dict[str, Any], /) -> dict[str, Any]: ...
def visit_cases(
    visit: Callable[..., None], dtype: str, keywords: set[str], full_range: bool, modulated: bool
) -> None:
    """Calls visit(description=..., inputs=..., options=...) for each conformance case that needs no
    features beyond those of this dtype and these keywords, and perhaps modulation. `options` has
    only those that are not at their defaults, and never the axis."""

def revealing_inputs(
    shape: list[int], dtype: str, names: set[str], options: bytes, /
) -> dict[str, Any]:
    """Returns these inputs as NumPy arrays of float64, whose values are exact in `dtype`."""
