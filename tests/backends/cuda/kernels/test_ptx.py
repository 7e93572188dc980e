"""Checks the PTX that nvcc kept from the real build, in $PTX_FOLDER, for every architecture.

The emulator runs the kernels' C++, and cannot see what nvcc makes of it. These tests cover what
the bits and the speed need from the compiler.
"""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

AMPERE, HOPPER = 80, 90
ROW_KERNELS, ALL_KERNELS = 41, 53  # the first counts forward_rows and backward_rows
SLICES, ANY_DTYPE = 4, 0  # as in kernels/lists.h

FLOAT = r"\.(f16|bf16|f32|f64)(x2)?\b"
FORBIDDEN = {
    "is approximate": r"\.(approx|full)\b",
    "empties the L1 cache at each wait": r"^mbarrier.*\.acquire\.cluster",
    "flushes to zero": r"\.ftz\b",
    "lets the next kernel start before our last store": r"^griddepcontrol\.launch_dependents",
    "may be moved above the wait for earlier kernels": r"^ld\.global.*\.nc\b",
    "is atomic": r"^(atom|red)\.",
    "may be fused or rounded otherwise": rf"^(add|sub|mul|mad|fma|div|rcp|sqrt)(?!\.rn\b).*{FLOAT}",
    "does not round to nearest": r"^cvt\.(rz|rm|rp|rna)\.",
}
# The two exceptions: the first steps of reciprocal_of_1_to_2 and rsqrt_in_range, in hardware.cuh.
ESTIMATES = {"rcp.approx.ftz.f32", "rsqrt.approx.ftz.f64"}

# An opcode with its modifiers, after any predicate.
INSTRUCTION = re.compile(
    r"(?:^|[{;])\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*\.[\w.:]+)(?=[\s;])", re.MULTILINE
)
# The template arguments in the mangled name of a row kernel. The weight's dtype is skipped.
ROW_KERNEL_NAME = re.compile(
    r"(?P<direction>forward|backward)_rowsI12StaticTiling"
    r"ILi(?P<chains>\d)ELi(?P<links>\d)ELi(?P<vector_size>\d)"
    r"EL9rms_dtype(?P<dtype>\d+)EL\w+?_\d+ELi(?P<capabilities>\d+)E"
)


@dataclass
class Tiling:
    chains: int
    links: int
    vector_size: int
    dtype: int
    capabilities: int


class Kernel:
    """`direction` and `tiling` are None unless it is forward_rows or backward_rows."""

    def __init__(self, text):
        self.text = text
        self.name = text[: text.index("(")]
        self.instructions = INSTRUCTION.findall(text)
        self.direction = self.tiling = None
        if match := ROW_KERNEL_NAME.search(self.name):
            fields = match.groupdict()
            self.direction = fields.pop("direction")
            self.tiling = Tiling(**{name: int(value) for name, value in fields.items()})

    def matching(self, pattern):
        return list(filter(re.compile(pattern).match, self.instructions))

    def position_of_first(self, pattern):
        return next(i for i, each in enumerate(self.instructions) if re.match(pattern, each))


@dataclass
class Architecture:
    number: int
    files: dict  # from a file's name to its text
    kernels: list

    @property
    def row_kernels(self):
        return [kernel for kernel in self.kernels if kernel.tiling]

    @property
    def aligned_row_kernels(self):
        return [kernel for kernel in self.row_kernels if kernel.tiling.vector_size > 1]


def read_files_by_architecture():
    found = defaultdict(dict)
    for path in Path(os.environ["PTX_FOLDER"]).glob("*.ptx"):
        text = path.read_text()
        found[int(re.search(r"^\.target sm_(\d+)", text, re.MULTILINE)[1])][path.name] = text
    assert found, "the folder has no PTX"
    return found


FILES = read_files_by_architecture()


@pytest.fixture(scope="module", params=sorted(FILES), ids="sm_{}".format)
def architecture(request):
    files = FILES[request.param]
    kernels = [Kernel(part) for text in files.values() for part in text.split(".entry ")[1:]]
    return Architecture(request.param, files, kernels)


def skip_before(architecture, first):
    if architecture.number < first:
        pytest.skip(f"this came with sm_{first}")


def broken_rules(instruction):
    return [rule for rule, pattern in FORBIDDEN.items() if re.search(pattern, instruction)]


def bytes_moved(access):
    count, bits = re.search(r"(?:\.v(\d))?\.[bfsu](\d+)$", access).groups("1")
    return int(count) * int(bits) // 8


def test_every_kernel_was_found_and_parsed(architecture):
    assert len(architecture.kernels) == ALL_KERNELS
    assert len(architecture.row_kernels) == ROW_KERNELS
    for kernel in architecture.kernels:
        assert len(kernel.instructions) > 100, kernel.name


@pytest.mark.parametrize(
    "instruction",
    [
        "rsqrt.approx.f32",
        "rcp.approx.ftz.f64",
        "griddepcontrol.launch_dependents",
        "ld.global.nc.v4.u32",
        "ld.global.L1::no_allocate.nc.b32",
        "mbarrier.try_wait.parity.acquire.cluster.shared.b64",
        "div.full.f32",
        "mul.rn.ftz.f32",
        "atom.global.add.f32",
        "red.global.add.f32",
        "add.f32",
        "mul.f64",
        "fma.rz.f32",
        "cvt.rz.bf16.f32",
    ],
)
def test_the_rules_forbid_a_known_bad_instruction(instruction):
    assert broken_rules(instruction)


def test_no_instruction_is_forbidden(architecture):
    for kernel in architecture.kernels:
        for instruction in set(kernel.instructions) - ESTIMATES:
            assert broken_rules(instruction) == [], (kernel.name, instruction)


def users_of_estimates(kernel):
    """Yields, for each estimate, the instructions that read its register."""
    readers = defaultdict(list)
    for instruction, sources in re.findall(r"([a-z][\w.]+)\s+%\w+,([^;]*);", kernel.text):
        for register in re.findall(r"%\w+", sources):
            readers[register].append(instruction)
    for estimate in ESTIMATES:
        for register in re.findall(rf"{re.escape(estimate)}\s+(%\w+),", kernel.text):
            yield readers[register]


def test_an_estimate_is_used_only_to_refine_it(architecture):
    """It goes into fused multiply-adds, and may be squared for them."""
    checked = 0
    for kernel in architecture.kernels:
        for users in users_of_estimates(kernel):
            assert any(user.startswith("fma.rn") for user in users), kernel.name
            assert all(user.startswith(("fma.rn", "mul.rn.f64")) for user in users), kernel.name
            checked += 1
    assert checked >= ROW_KERNELS


def test_every_function_is_inlined(architecture):
    for name, text in architecture.files.items():
        has_function = bool(re.search(r"^(\.\w+ +)*\.func", text, re.MULTILINE))
        assert not has_function, name


def test_no_shared_memory_is_static(architecture):
    """Opening a GPU asks for all of a block's shared memory as dynamic, and would then fail."""
    for name, text in architecture.files.items():
        has_static_memory = bool(re.search(r"(?<!\.extern)\s\.shared\s", text))
        assert not has_static_memory, name


def test_row_kernels_use_no_local_memory(architecture):
    for kernel in architecture.row_kernels:
        assert kernel.matching(r".*\.local") == [], kernel.name


def test_aligned_rows_move_in_whole_vectors(architecture):
    for kernel in architecture.aligned_row_kernels:
        tiling = kernel.tiling
        stores = kernel.matching(r"st\.global")
        assert len(stores) >= tiling.chains * tiling.links // tiling.vector_size, kernel.name
        assert min(map(bytes_moved, kernel.matching(r"(ld|st)\.global"))) >= 8, kernel.name
        if kernel.direction == "forward" and tiling.dtype != ANY_DTYPE:
            element_bytes = (tiling.dtype >> 8) // 8  # an rms_dtype has its bits in its second byte
            assert set(map(bytes_moved, stores)) == {tiling.vector_size * element_bytes}, (
                kernel.name
            )


def test_aligned_pixels_move_in_whole_vectors(architecture):
    """Four pixels are 8 bytes of a 16-bit dtype, and 16 of f32."""
    aligned = [each for each in architecture.kernels if "_pixelsI12StaticTilingILi4E" in each.name]
    assert len(aligned) == 2
    for kernel in aligned:
        for access in r"ld\.global", r"st\.global":
            assert {8, 16} <= set(map(bytes_moved, kernel.matching(access))), kernel.name


def test_backward_loads_its_weight_while_its_first_row_is_on_its_way(architecture):
    skip_before(architecture, AMPERE)
    for kernel in architecture.aligned_row_kernels:
        if kernel.direction == "backward":
            row_starts = kernel.position_of_first(r"cp\.async\.cg")
            weight_loads = kernel.position_of_first(r"ld\.global")
            row_is_awaited = kernel.position_of_first(r"cp\.async\.wait")
            assert row_starts < weight_loads < row_is_awaited, kernel.name


def test_no_kernel_touches_memory_before_the_earlier_ones_end(architecture):
    skip_before(architecture, HOPPER)
    for kernel in architecture.kernels:
        first_access = kernel.position_of_first(r"(ld|st|prefetch)\.global|cp\.async")
        assert kernel.position_of_first(r"griddepcontrol\.wait") < first_access, kernel.name


def test_kernels_for_slices_can_work_in_clusters(architecture):
    skip_before(architecture, HOPPER)
    for kernel in architecture.row_kernels:
        if kernel.tiling.capabilities & SLICES:
            assert kernel.matching(r"st\.async"), kernel.name
