"""The opencl backend and its variants through the command, on two of PoCL's devices."""

import os
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import run, run_json

POCL = {name: value for name, value in os.environ.items() if name.startswith("POCL_")}
# PoCL allows a buffer a quarter of the memory. The one of 4 GiB stays almost untouched.
POCL["HWLOC_SYNTHETIC"] = "numa:1(memory=64GB) core:2 pu:1"


def variant(name):
    return f"{os.environ['VARIANTS']}/{name}.so"


def conform(*arguments, status):
    return run_json("conform", "--timeout", 120, *arguments, status=status, env=POCL)


class Conformance(unittest.TestCase):
    def test_it_has_cpus_hashes_and_both_devices_keep_the_contract(self):
        ours, cpus = conform("opencl", status=0), conform("cpu", status=0)
        self.assertEqual(
            (ours["devices"], ours["refused"], ours["streams_untested"]), (2, 0, False)
        )
        self.assertEqual(len(ours["fingerprints"]), 9)
        for key in "fingerprints", "fingerprint":
            self.assertEqual(ours[key], cpus[key])

    def test_the_example_needs_only_the_variable(self):
        printed = [
            subprocess.check_output(
                os.environ["EXAMPLE"], env=os.environ | {"RMSNORM_BACKEND": name}
            )
            for name in ("cpu", "opencl")
        ]
        self.assertEqual(*printed)
        self.assertIn(b"1 1 -1 1", printed[1])

    def test_bench_takes_a_slow_copy_for_no_limit(self):
        options = "--shape", "8x512", "--dtype", "f32", "--forward", "--backend"
        (result,) = run_json("bench", *options, variant("slow_copy"), status=0, env=POCL)["results"]
        self.assertIsNone(result["share_of_copy"])

    def test_it_runs_only_when_named_and_says_what_is_missing(self):
        self.assertIn("selected: cpu", run("backends", status=0, env=POCL).stdout)
        for named, key in ("", "problem"), ("opencl", "within_bounds"):
            results = run_json("demo", status=0, env=POCL | {"RMSNORM_BACKEND": named})
            self.assertTrue(next(each for each in results if "opencl" in each["device"])[key])
        nowhere = {"OCL_ICD_VENDORS": "/nonexistent"}
        self.assertIn("finds no device", run("conform", "opencl", status=2, env=nowhere).stderr)


# A fault's name, and a pattern for its case and detail.
FAULTS = {
    "refuses_bf16": ("refuses what it declares", "declares bf16, but refused every forward"),
    "ignores_stream": ("does not keep to its stream", "beside the held default stream"),
    "copy_ignores_stream": ("does not keep to its stream", "copy, on a held stream"),
    "blocks": ("waits for a stream", "forward, on a held stream"),
    "hasty_synchronize": ("does not keep to its stream", "synchronize, on a held stream"),
    "shared_arguments": ("not safe on threads", "many threads"),
    "shared_queue": ("waits for a stream", "two devices"),
    "wrong_second_device": ("", "on opencl:1"),
    "reuses_buffers": ("does not keep to its stream", "free, on a held stream"),
    "leaks": ("leak", "forward, many times"),
    "leaks_on_free": ("leak", "forward, many times"),
    "zeros_from_f16": ("wrong use of memory", "copy from f16 to bf16"),
}
# These need a case that is not quick. They count back from the last.
SLOW_FAULTS = {
    "constant_cap": (1, "rows 4200, width 4096"),
    "wrong_floor": (0, "rows 2100, width 8200"),
    "cap_of_the_row": (3, "groups 16"),
    "short_offsets": (22, r"forward, past 2\^32 bytes"),
}


class Faults(unittest.TestCase):
    def test_each_is_caught_by_a_quick_run(self):
        for name, (fault, pattern) in FAULTS.items():
            with self.subTest(name):
                index = "" if name in ("shared_queue", "wrong_second_device") else ":0"
                report = conform("--quick", variant(name) + index, status=1)
                findings = report["findings"]
                texts = [
                    each["case"] + each["detail"] for each in findings if fault in each["fault"]
                ]
                if name == "shared_arguments" and report["accident"]:  # another call's buffers
                    texts.append(report["accident"]["case"])
                self.assertRegex("\n".join(texts), pattern, findings)

    def test_each_is_caught_by_its_own_case(self):
        message = run("conform", "cpu", "--case", 999999, status=2).stderr
        last = int(re.search(r"to (\d+)", message)[1])
        for name, (back, pattern) in SLOW_FAULTS.items():
            with self.subTest(name):
                report = conform("--case", last - back, variant(name) + ":0", status=1)
                self.assertRegex((report["accident"] or report["findings"][0])["case"], pattern)

    def test_check_does_not_pass_over_a_refused_dtype(self):
        report = run("check", "cpu", variant("refuses_bf16"), status=1, env=POCL).stdout
        self.assertRegex(report, r"== bf16: 0 cases, and 22 unsupported \(22 declared, but refused")
        self.assertIn("FAILED: one refuses every case", report)


def save(path, shape, values):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    data = struct.pack(f"<{len(values)}f", *values)
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data)
    return path


class WeakerDevices(unittest.TestCase):
    def test_without_f64_it_promises_less_and_keeps_that(self):
        report = conform("--quick", variant("no_f64") + ":0", status=0)
        self.assertIn("no f64", report["description"])
        self.assertGreater(report["passed"], 400)

    def test_correct_rounding_is_asked_only_of_a_device_that_offers_it(self):
        for name, is_asked in ("prints_options", True), ("no_correct_rounding", False):
            with self.subTest(name):
                options = run(
                    "conform", "--case", 1, variant(name) + ":0", status=0, env=POCL
                ).stderr
                self.assertIn("-DHAS_F64", options)
                self.assertEqual("-cl-fp32-correctly-rounded-divide-sqrt" in options, is_asked)

    def test_conform_and_check_agree_about_flushing(self):
        with tempfile.TemporaryDirectory() as folder:
            x = save(Path(folder, "x.npy"), (4, 64), [(i * 37 % 101 - 50) / 99 for i in range(256)])
            weight = save(Path(folder, "w.npy"), (64,), [(i + 1) * 5e-39 for i in range(64)])
            # Flushing this weight is allowed, but changes y so much that check cannot judge it.
            for name, status, checked in ("no_subnormals", 0, 2), ("flushes_silently", 1, 1):
                with self.subTest(name):
                    conform("--quick", variant(name) + ":0", status=status)
                    run(
                        "check",
                        "cpu",
                        variant(name),
                        x,
                        "--weight",
                        weight,
                        status=checked,
                        env=POCL,
                    )


if __name__ == "__main__":
    unittest.main()
