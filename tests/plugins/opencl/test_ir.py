"""Checks that the kernels keep their arithmetic through Clang's optimizer, as GPU drivers run it.

PoCL cannot show this: a CPU rounds an f32 division correctly, where a GPU may be 2.5 ulp off.
"""

import os
import re
import subprocess
import unittest
from pathlib import Path

FOLDER = Path(__file__).parents[3] / "plugins/opencl"
SOURCE = "".join((FOLDER / name).read_text() for name in ("job.h", "elements.cl", "norm.cl"))
TARGETS = {
    "spir64": ["--target=spir64"],
    "amdgcn": ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"],
}
WITH_F64 = "-DHAS_F64"
CORRECT_ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"

# The library functions on floats whose result OpenCL defines exactly, by their mangled names.
EXACT_FUNCTION = re.compile(
    r"_Z(3fma(fff|ddd)|4fabs[fd]|4sqrt[fd]|5isnanf|10vload_halfm.*|15vstore_half_rtef.*)"
    r"|llvm\.(fma|fabs|sqrt)\.f(32|64)"
)
BREACHES = {
    "narrowed": r"\bfdiv\b[^,]*\b(float|half)\b|\bcall\b.*@(_Z4sqrtf|llvm\.sqrt\.f32)",
    "fused": r"@llvm\.fmuladd|= .*\b(contract|fast)\b",
    "approximate": r"!fpmath|= .*\b(fast|afn|arcp|reassoc|nnan|ninf|nsz)\b",
    "flushed": r'"denormal-fp-math[^"]*"="(?!ieee)',
}


def compile_to_ir(source, *options):
    command = [os.environ["CLANG"], "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-DGROUP_SIZE=128"]
    command += [*options, "-S", "-emit-llvm", "-o", "-", "-"]
    return subprocess.check_output(command, input=source, text=True)


def breaches(ir):
    """Maps each rule that the IR breaks to a line that breaks it."""
    found = {}
    for line in ir.splitlines():
        found |= {rule: line for rule, pattern in BREACHES.items() if re.search(pattern, line)}
        declared = re.match(r"declare [^@]*@([\w.]+)", line)
        takes_floats = re.search(r"\b(half|float|double)\b", line)
        if declared and takes_floats and not EXACT_FUNCTION.fullmatch(declared[1]):
            found["inexact function"] = line
    return found


def replaced(text, replacement):
    assert text in SOURCE, f"the kernels no longer contain {text!r}"
    return SOURCE.replace(text, replacement)


class Arithmetic(unittest.TestCase):
    def test_with_f64_nothing_is_narrowed_fused_or_approximate(self):
        for name, target in TARGETS.items():
            for options in [WITH_F64], [WITH_F64, CORRECT_ROUNDING]:
                with self.subTest(name, options=options):
                    ir = compile_to_ir(SOURCE, *target, *options)
                    self.assertIn("fdiv double", ir)
                    self.assertEqual(breaches(ir), {})

    def test_without_f64_the_option_makes_divisions_and_roots_exact(self):
        for name, target in TARGETS.items():
            with self.subTest(name):
                self.assertIn("approximate", breaches(compile_to_ir(SOURCE, *target)))
                found = breaches(compile_to_ir(SOURCE, *target, CORRECT_ROUNDING))
                self.assertEqual(list(found), ["narrowed"])  # f32 is all that this device has

    def test_a_product_and_a_sum_stay_apart_unless_the_pragma_is_lost(self):
        unfused = replaced("fma(e.dy, xhat, partial)", "e.dy * xhat + partial")
        without_pragma = unfused.replace("#pragma OPENCL FP_CONTRACT OFF", "")
        for name, target in TARGETS.items():
            with self.subTest(name):
                self.assertEqual(breaches(compile_to_ir(unfused, *target, WITH_F64)), {})
                self.assertIn("fused", breaches(compile_to_ir(without_pragma, *target, WITH_F64)))

    def test_each_other_kind_of_breach_is_seen(self):
        faults = [
            ("narrowed", replaced("reciprocal(e + 1)", "1 / (wide)(e + 1)"), []),
            ("inexact function", replaced("1 / sqrt(m)", "rsqrt(m)"), []),
            ("approximate", SOURCE, ["-cl-fast-relaxed-math"]),
            ("flushed", SOURCE, ["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"]),
        ]
        for name, target in TARGETS.items():
            for rule, source, options in faults:
                with self.subTest(name, rule=rule):
                    self.assertIn(
                        rule, breaches(compile_to_ir(source, *target, WITH_F64, *options))
                    )


if __name__ == "__main__":
    unittest.main()
