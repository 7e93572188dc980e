"""Checks the PTX that nvcc kept from the real build. Arguments: its folder, and ptxas."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

FLOAT = r"\.(f16|bf16|f32|f64)(x2)?\b"
BREACHES = {
    # statistic.cuh says why no result depends on rsqrt's last bits.
    "is approximate": r"^(?!rsqrt\.approx\.f64$).*\.(approx|full)\b",
    "empties the L1 cache at each wait": r"^mbarrier.*\.acquire\.cluster",
    "flushes to zero": r"\.ftz\b",
    "is atomic": r"^(atom|red)\.",
    "may be fused or rounded otherwise": rf"^(add|sub|mul|mad|fma|div|rcp|sqrt)(?!\.rn\b).*{FLOAT}",
    "does not round to nearest": r"^cvt\.(rz|rm|rp|rna)\.",
}
KNOWN_BAD = [
    "rsqrt.approx.f32",
    "rsqrt.approx.ftz.f64",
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
    """Each kernel's instructions, without operands."""
    for part in text.split(".entry ")[1:]:
        code = re.findall(
            r"(?:^|[{;])\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*\.[\w.:]+)(?=[\s;])", part, re.MULTILINE
        )
        yield part[: part.index("(")], code


def first(code, pattern):
    return next(i for i, each in enumerate(code) if re.match(pattern, each))


def check_rows_kernel(name, code, architecture):
    """Returns whether it is one. Aligned rows move in whole runs, and ahead of their use."""
    layout = re.search(r"(forward|backward)_rowsI6TilingILi(\d)ELi(\d+)EL9rms_dtype(\d+)", name)
    if not layout:
        return False
    direction, run, share, dtype = layout[1], *map(int, layout.groups()[1:])
    assert not [each for each in code if ".local" in each], f"{name} uses local memory"
    if architecture >= 90 and share == 32:
        assert any(each.startswith("st.async") for each in code), f"{name} has no clusters"
    if run == 1:
        return True
    stores = [each for each in code if each.startswith("st.global")]
    wide = [each for each in stores if re.search(r"\.(v4\.[bfu]32|v2\.[bfu]64)", each)]
    assert len(wide) >= share // run, f"{name} has {len(wide)} wide stores"
    assert wide == stores or direction == "backward" or dtype == 0, name
    narrow = [each for each in code if re.match(r"ld\.global(\.nc)?\.[bfu](16|32)", each)]
    assert len(narrow) <= 4, f"{name} has {narrow}"  # dweight, to accumulate
    if architecture >= 80:
        order = [
            first(code, each) for each in (r"cp\.async\.c[ag]", r"ld\.global", r"cp\.async\.wait")
        ]
        assert order == sorted(order), f"{name} does not load its rows and its weight together"
    return True


def check_kernel(name, code, architecture):
    assert len(code) > 100, name
    for instruction in set(code):
        assert not breaches(instruction), (name, instruction, breaches(instruction))
    if architecture >= 90:
        assert first(code, r"griddepcontrol\.wait") < first(code, r"(ld|st)\.global|cp\.async"), (
            name
        )


def check_spills(path, architecture, ptxas):
    """The build has assembled the others, and warns of their spills."""
    if not any(path.parent.glob(f"{path.stem}.*cubin")):
        options = (
            f"-arch=sm_{architecture}",
            "--fmad=false",
            "--warn-on-spills",
            "--warning-as-error",
        )
        subprocess.run([ptxas, *options, path, "-o", "/dev/null"], check=True)


def main(folder, ptxas):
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
        for name, code in kernels(text):
            all_kernels[architecture] += 1
            check_kernel(name, code, architecture)
            rows_kernels[architecture] += check_rows_kernel(name, code, architecture)
        check_spills(path, architecture, ptxas)
    assert set(rows_kernels.values()) == {24} and set(all_kernels.values()) == {31}, all_kernels
    print(f"The code for {sorted(all_kernels)} keeps the rules")


main(*sys.argv[1:])
