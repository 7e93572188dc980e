"""Checks the PTX that nvcc kept from the real build. Arguments: its folder, and ptxas."""

import re
import subprocess
import sys
from pathlib import Path

FLOAT = r"\.(f16|bf16|f32|f64)(x2)?\b"
BREACHES = {
    "is approximate": r"\.(approx|full)\b",
    "flushes to zero": r"\.ftz\b",
    "is atomic": r"^(atom|red)\.",
    "may be fused or rounded otherwise": rf"^(add|sub|mul|mad|fma|div|rcp|sqrt)(?!\.rn\b).*{FLOAT}",
    "does not round to nearest": r"^cvt\.(rz|rm|rp|rna)\.",
}
KNOWN_BAD = [
    "rsqrt.approx.f32",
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
    """Each kernel's instructions, without operands."""
    for part in text.split(".entry ")[1:]:
        code = re.findall(
            r"(?:^|[{;])\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*\.[\w.:]+)\s", part, re.MULTILINE
        )
        yield part[: part.index("(")], code


def check_accesses(name, code, architecture):
    """Rows that are aligned move 16 bytes at a time, and stay out of local memory."""
    layout = re.search(r"(forward_rows|backward_rows|sum_slices)I6LayoutILi(\d)", name)
    if not layout:
        return 0
    assert not [each for each in code if ".local" in each], f"{name} uses local memory"
    if layout[2] == "1":
        return 0
    wide = r"\.global.*\.(v4\.[bfu]32|v2\.[bfu]64)"
    loads = sum(bool(re.match("ld" + wide, each)) for each in code)
    stores = sum(bool(re.match("st" + wide, each)) for each in code)
    assert loads >= 4 and stores >= 4, f"{name} has {loads} wide loads and {stores} wide stores"
    # What is narrower: a row's statistic, 16-bit weights beside f32, and sums on their way out.
    if layout[1] == "forward_rows":
        assert stores == sum(each.startswith("st.global") for each in code), name
    narrow = [each for each in code if re.match(r"ld\.global(\.nc)?\.[bfu](16|32)", each)]
    assert len(narrow) <= 4, f"{name} has {narrow}"
    if layout[1] == "backward_rows" and architecture >= 80:
        assert "cp.async.cg.shared.global" in code, f"{name} does not fetch ahead"
    return 1


def check_spills(path, ptxas):
    command = [ptxas, "-v", "-arch=sm_90", "--fmad=false", path, "-o", "/dev/null"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", report)
    assert found, report
    # Opening a GPU asks for all of a block's shared memory as dynamic, and would fail.
    assert "bytes smem" not in report, f"{path.name} has static shared memory"
    for name, spilled in found:
        assert spilled == "0", f"{name} spills {spilled} bytes"
    return len(found)


def main(folder, ptxas):
    assert all(map(breaches, KNOWN_BAD))
    architectures, wide, unspilled = set(), 0, 0
    for path in sorted(Path(folder).glob("*.ptx")):
        text = path.read_text()
        architecture = int(re.search(r"^\.target sm_(\d+)", text, re.MULTILINE)[1])
        architectures.add(architecture)
        assert not re.search(r"^(\.\w+ +)*\.func", text, re.MULTILINE), (
            f"{path.name} has a function call"
        )
        for name, code in kernels(text):
            assert len(code) > 100, name
            for instruction in set(code):
                assert not breaches(instruction), (
                    path.name,
                    name,
                    instruction,
                    breaches(instruction),
                )
            wide += check_accesses(name, code, architecture)
        if architecture == 90:
            unspilled += check_spills(path, ptxas)
    assert architectures and wide == 12 * len(architectures), (architectures, wide)
    assert unspilled == (18 if 90 in architectures else 0), unspilled
    print(f"PTX for {sorted(architectures)} keeps the rules; {unspilled} kernels have no spill")


main(*sys.argv[1:])
