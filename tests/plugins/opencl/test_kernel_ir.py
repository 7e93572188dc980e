"""The kernels keep their arithmetic through Clang's optimizer, as GPU drivers run it.

PoCL cannot show this: a CPU rounds an f32 division correctly, where a GPU may be 2.5 ulp off.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

# The very text that the plugin holds, which the build has written as a list of bytes.
BYTE_LIST = Path(os.environ["KERNEL_TEXT"]).read_text()
SOURCE = bytes.fromhex(BYTE_LIST.replace("0x", "").replace(",", "")).decode()

TARGETS = {
    "spir64": ["--target=spir64"],
    "amdgcn": ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"],
}
WITH_F64 = "-DHAS_F64"
CORRECT_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"
QUICKLY = "-O0"  # for a fault that the IR has even before it is optimized

# The library functions on floats whose result OpenCL defines exactly, by their mangled names.
EXACT_FUNCTION = re.compile(
    r"_Z(3fma(fff|ddd)|4fabs[fd]|4sqrt[fd]|5isnanf|10vload_halfm.*|15vstore_half_rtef.*)"
    r"|llvm\.(fma|fabs|sqrt)\.f(32|64)"
)
FORBIDDEN = {
    "narrowed": r"\bfdiv\b[^,]*\b(float|half)\b|\bcall\b.*@(_Z4sqrtf|llvm\.sqrt\.f32)",
    "fused": r"@llvm\.fmuladd|= .*\b(contract|fast)\b",
    "approximate": r"!fpmath|= .*\b(fast|afn|arcp|reassoc|nnan|ninf|nsz)\b",
    "flushed": r'"denormal-fp-math[^"]*"="(?!ieee)',
}


@pytest.fixture(params=TARGETS)
def target(request):
    return TARGETS[request.param]


def compile_to_ir(source, target, *options):
    command = [os.environ["CLANG"], "-x", "cl", "-cl-std=CL1.2", "-O3", "-w"]
    command += ["-DWORK_GROUP_SIZE=128", *target, *options, "-S", "-emit-llvm", "-o", "-", "-"]
    return subprocess.check_output(command, input=source, text=True)


def broken_rules(ir):
    """Maps each rule that the IR breaks to a line that breaks it."""
    found = {}
    for line in ir.splitlines():
        found |= {rule: line for rule, pattern in FORBIDDEN.items() if re.search(pattern, line)}
        declared = re.match(r"declare [^@]*@([\w.]+)", line)
        takes_floats = re.search(r"\b(half|float|double)\b", line)
        if declared and takes_floats and not EXACT_FUNCTION.fullmatch(declared[1]):
            found["inexact function"] = line
    return found


def replaced(text, replacement, source=SOURCE):
    has_text = text in source
    assert has_text, f"the kernels no longer contain {text!r}"
    return source.replace(text, replacement)


@pytest.mark.parametrize("options", [[], [CORRECT_ROUNDING]], ids=["plain", "correct rounding"])
def test_with_f64_nothing_is_narrowed_fused_or_approximate(target, options):
    ir = compile_to_ir(SOURCE, target, WITH_F64, *options)
    assert ir.count("fdiv double") > 0
    assert broken_rules(ir) == {}


def test_without_f64_the_option_makes_divisions_and_roots_exact(target):
    assert "approximate" in broken_rules(compile_to_ir(SOURCE, target))
    found = broken_rules(compile_to_ir(SOURCE, target, CORRECT_ROUNDING))
    assert list(found) == ["narrowed"]  # f32 is all that such a device has


def test_a_product_and_a_sum_stay_apart_unless_the_pragma_is_lost(target):
    """The bias and dweight's term are each written as one expression, which OpenCL may fuse."""
    bias = ("round_to(value * in->scale, params->bias_rounding) +", "value * in->scale +")
    dweight = (
        "fma(in->norm_dy, xhat_of(in->x, stats), ",
        "in->norm_dy * xhat_of(in->x, stats) + (",
    )
    assert broken_rules(compile_to_ir(replaced(*bias, replaced(*dweight)), target, WITH_F64)) == {}
    for change in bias, dweight:
        without_pragma = replaced("#pragma OPENCL FP_CONTRACT OFF", "", replaced(*change))
        assert "fused" in broken_rules(compile_to_ir(without_pragma, target, WITH_F64, QUICKLY))


def test_careless_changes_of_the_source_are_seen(target):
    source = replaced("reciprocal(decayed + 1)", "1 / (wide)(decayed + 1)")
    source = replaced("1 / sqrt(mean_square)", "rsqrt(mean_square)", source)
    found = broken_rules(compile_to_ir(source, target, WITH_F64))
    assert {"narrowed", "inexact function"} <= set(found)


def test_careless_options_are_seen(target):
    options = ["-cl-fast-relaxed-math", "-Xclang", "-fdenormal-fp-math-f32=preserve-sign"]
    found = broken_rules(compile_to_ir(SOURCE, target, WITH_F64, QUICKLY, *options))
    assert {"approximate", "flushed"} <= set(found)
