"""Checks the PTX that nvcc kept from the real build. The argument is its folder."""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

SLICES = 4  # as in job.h
FLOAT = r"\.(f16|bf16|f32|f64)(x2)?\b"
BREACHES = {
    "is approximate": r"\.(approx|full)\b",
    "empties the L1 cache at each wait": r"^mbarrier.*\.acquire\.cluster",
    "flushes to zero": r"\.ftz\b",
    "lets the next kernel start before our last store": r"^griddepcontrol\.launch_dependents",
    "may be moved above the wait for earlier kernels": r"^ld\.global.*\.nc\b",
    "is atomic": r"^(atom|red)\.",
    "may be fused or rounded otherwise": rf"^(add|sub|mul|mad|fma|div|rcp|sqrt)(?!\.rn\b).*{FLOAT}",
    "does not round to nearest": r"^cvt\.(rz|rm|rp|rna)\.",
}
# The first steps of reciprocal_of_1_to_2 and rsqrt_in_range, in hardware.cuh.
ESTIMATES = {"rcp.approx.ftz.f32", "rsqrt.approx.ftz.f64"}
KNOWN_BAD = [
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
]


def breaches(instruction):
    return [rule for rule, pattern in BREACHES.items() if re.search(pattern, instruction)]


def kernels(text):
    """Each kernel's name, its instructions without their operands, and its whole text."""
    for part in text.split(".entry ")[1:]:
        code = re.findall(
            r"(?:^|[{;])\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*\.[\w.:]+)(?=[\s;])", part, re.MULTILINE
        )
        yield part[: part.index("(")], code, part


def first(code, pattern):
    return next(i for i, each in enumerate(code) if re.match(pattern, each))


def bytes_moved(access):
    count, bits = re.search(r"(?:\.v(\d))?\.[bfsu](\d+)$", access).groups("1")
    return int(count) * int(bits) // 8


def check_estimates(name, body):
    """An estimate may only go into the fused multiply-adds that refine it, or be squared for them."""
    users = defaultdict(list)
    for instruction, operands in re.findall(r"([a-z][\w.]+)\s+%\w+,([^;]*);", body):
        for register in re.findall(r"%\w+", operands):
            users[register].append(instruction)
    for instruction in ESTIMATES:
        for register in re.findall(rf"{re.escape(instruction)}\s+(%\w+),", body):
            found = users[register]
            assert any(each.startswith("fma.rn") for each in found), (name, register)
            assert all(each.startswith(("fma.rn", "mul.rn.f64")) for each in found), (name, found)


def check_rows_kernel(name, code, architecture):
    """Returns whether it is one. Aligned rows move in whole runs, and ahead of their use."""
    tiling = r"ILi(\d)ELi(\d)ELi(\d)EL9rms_dtype(\d+)EL\w+?_\d+ELi(\d)E"
    found = re.search(rf"(forward|backward)_rowsI6Tiling{tiling}", name)
    if not found:
        return False
    direction, lanes, links, run, dtype, abilities = found[1], *map(int, found.groups()[1:])
    assert not [each for each in code if ".local" in each], f"{name} uses local memory"
    if architecture >= 90 and abilities & SLICES:
        assert any(each.startswith("st.async") for each in code), f"{name} has no clusters"
    if run == 1:
        return True
    accesses = [each for each in code if re.match(r"(ld|st)\.global", each)]
    stores = [each for each in accesses if each.startswith("st")]
    assert len(stores) >= lanes * links // run, f"{name} has {len(stores)} stores"
    assert not [each for each in accesses if bytes_moved(each) < 8], f"{name} has {set(accesses)}"
    if direction == "forward" and dtype != 0:
        widest = run * (dtype >> 8) // 8
        assert {bytes_moved(each) for each in stores} == {widest}, f"{name} has {set(stores)}"
    if direction == "backward" and architecture >= 80:
        order = [
            first(code, each) for each in (r"cp\.async\.cg", r"ld\.global", r"cp\.async\.wait")
        ]
        assert order == sorted(order), f"{name} does not load its rows and its weight together"
    return True


def check_kernel(name, code, architecture):
    assert len(code) > 100, name
    for instruction in set(code) - ESTIMATES:
        assert not breaches(instruction), (name, instruction, breaches(instruction))
    if architecture >= 90:
        first_access = first(code, r"(ld|st|prefetch)\.global|cp\.async")
        assert first(code, r"griddepcontrol\.wait") < first_access, name


def main(folder):
    assert all(map(breaches, KNOWN_BAD))
    all_kernels, rows_kernels = Counter(), Counter()
    for path in sorted(Path(folder).glob("*.ptx")):
        text = path.read_text()
        architecture = int(re.search(r"^\.target sm_(\d+)", text, re.MULTILINE)[1])
        assert not re.search(r"^(\.\w+ +)*\.func", text, re.MULTILINE), f"{path.name} has a call"
        # Opening a GPU asks for all of a block's shared memory as dynamic, and would fail.
        assert not re.search(r"(?<!\.extern)\s\.shared\s", text), (
            f"{path.name} has static shared memory"
        )
        for name, code, body in kernels(text):
            check_estimates(name, body)
            all_kernels[architecture] += 1
            check_kernel(name, code, architecture)
            rows_kernels[architecture] += check_rows_kernel(name, code, architecture)
    assert set(rows_kernels.values()) == {35} and set(all_kernels.values()) == {42}, all_kernels
    print(f"The code for {sorted(all_kernels)} keeps the rules")


main(*sys.argv[1:])
