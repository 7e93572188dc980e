import json
import math
import struct
import tempfile
import unittest
from pathlib import Path

from command import faulty, run, run_json

CODES = {"F16": "e", "F32": "f", "F64": "d"}


class WithFiles(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def save(self, stem, tensors, dtype="F32"):
        """Writes {name: (shape, values)} as safetensors."""
        header, data = {}, b""
        for name, (shape, values) in tensors.items():
            packed = struct.pack(f"<{len(values)}{CODES[dtype]}", *values)
            span = [len(data), len(data) + len(packed)]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": span}
            data += packed
        text = json.dumps(header).encode()
        path = self.folder / f"{stem}.safetensors"
        path.write_bytes(struct.pack("<Q", len(text)) + text + data)
        return path

    def wave(self, stem, *shape):
        values = [math.sin(i + len(stem)) + 0.1 for i in range(math.prod(shape))]
        return self.save(stem, {stem: (shape, values)})


class Check(WithFiles):
    def test_built_in_cases(self):
        text = run("check", "cpu", "cpu", status=0).stdout
        self.assertRegex(text, r"(?s)== f32.*== bf16.*== f16.*dweight: equal bits in all \d+")
        self.assertTrue(text.endswith("passed: both are within bounds, with equal bits\n"))

    def test_the_wrong_side_is_named(self):
        text = run("check", "cpu", faulty("truncated_bf16"), status=1).stdout
        self.assertRegex(text, r"truncated_bf16 .* bias -0\.[45]\d+: \d+ OUT OF BOUNDS")
        self.assertRegex(text, r"largest    1 ulp at \[\d+, \d+\]")
        self.assertIn("FAILED: truncated_bf16 is wrong", text)
        self.assertNotIn("cpu is wrong", text)

    def test_a_broken_promise_is_named(self):
        text = run("check", faulty("false_same_bits"), "cpu", status=1).stdout
        self.assertIn("FAILED: both promise the same bits, but their bits differ", text)

    def test_own_tensors(self):
        x, weight = self.wave("x", 2, 3, 10), self.wave("weight", 10)
        options = [x, "--weight", weight, "--grad", self.wave("dy", 2, 3, 10), "--eps", 1e-5]
        report = run_json("check", faulty("nan_output"), "cpu", *options, status=1)
        self.assertEqual((report["passed"], report["wrong"]), (False, [True, False]))
        outputs = report["sections"][0]["outputs"]
        self.assertEqual(list(outputs), ["y", "dx", "dweight"])
        between = outputs["y"]["between"]
        self.assertEqual((between["max_ulp"], between["worst"]["index"]), ("inf", [0, 0, 4]))
        self.assertEqual(sum(between["histogram"].values()), 60)
        self.assertEqual([side["out_of_bounds"] for side in outputs["y"]["sides"]], [6, 0])

        variant = ["--residual", x, "--input-dtype", "bf16", "--rounding", "before-weight"]
        report = run_json("check", "cpu", "reference", *options, *variant, status=0)
        self.assertIn("sum", report["sections"][0]["outputs"])

    def test_bad_requests(self):
        x = self.wave("x", 2, 10)
        for arguments, words in [
            (["cpu"], "two backends"),
            (["cpu", "nonesuch"], "unknown backend"),
            (["cpu", "cpu", "--eps", 1], "need X"),
            (["cpu", "cpu", x, "--grad", self.wave("dy", 10, 2)], "dy has shape [10, 2]"),
            (["cpu", faulty("none"), x, "--residual", x], "does not support residual"),
            (["cpu", faulty("no_support")], "no built-in case"),
            (["cpu", faulty("hostile_text")], r"\x1b[31m a colour, \x0a a line"),
        ]:
            with self.subTest(words):
                self.assertIn(words, run("check", *arguments, status=2).stderr)


class Diff(WithFiles):
    def test_tolerances(self):
        first = self.save("first", {"y": ([2, 2], [1, 2, 3, 0])})
        second = self.save("second", {"out": ([2, 2], [1, 2, 3 + 3 * 2**-22, 0])})
        self.assertIn("equal bits in all 4", run("diff", first, first, status=0).stdout)
        self.assertIn(
            "3 ulp at [1, 0]: 3 against 3.0000007", run("diff", first, second, status=1).stdout
        )
        run("diff", first, second, "--tolerance", 3, status=0)
        run("diff", first, second, "--tolerance", 2, "--absolute", 1e-6, status=0)
        report = run_json("diff", first, second, "--tolerance", 2, status=1)
        self.assertEqual(report["tensors"][0]["beyond_tolerance"], 1)
        self.assertEqual(report["tensors"][0]["difference"]["bias_ulp"], -0.75)

    def test_nan_passes_no_tolerance_and_signed_zero_passes_any(self):
        zero, minus, nan = (self.save(str(v), {"y": ([], [v])}) for v in (0.0, -0.0, math.nan))
        run("diff", zero, nan, "--tolerance", 1e30, "--absolute", 1e30, status=1)
        run("diff", nan, nan, status=0)
        run("diff", zero, minus, status=1)
        run("diff", zero, minus, "--tolerance", 0, status=0)

    def test_two_dtypes_and_two_formats(self):
        x, saved = self.wave("x", 3, 50), self.folder / "y.npy"
        exact = self.folder / "exact.safetensors"
        run("forward", x, "--output-dtype", "f16", "-o", saved, status=0)
        run("forward", x, "--output-dtype", "f64", "-o", exact, "--backend", "reference", status=0)
        self.assertIn(
            "f16 and f64", run("diff", saved, exact, "--tolerance", 0.51, status=0).stdout
        )
        run("diff", saved, exact, "--tolerance", 0.1, status=1)

    def test_collections_compare_by_name(self):
        odd = 'a "name"\033[2J'
        first = self.save("first", {"dx": ([1], [1]), odd: ([1], [2])})
        second = self.save("second", {"dx": ([1], [1]), "dweight": ([1], [2])})
        text = run("diff", first, second, status=1).stdout
        self.assertIn(f'a "name"\\x1b[2J: only in {first}\n', text)
        self.assertIn(f"dweight: only in {second}\n", text)
        names = [entry["name"] for entry in run_json("diff", first, second, status=1)["tensors"]]
        self.assertEqual(sorted(names), [odd, "dweight", "dx"])
        run("diff", f"{first}:{odd}", f"{second}:dweight", status=0)

    def test_bad_requests(self):
        x, empty = self.wave("x", 2, 3), self.save("empty", {"y": ([0], [])})
        for arguments, words in [
            ([x], "two files"),
            ([x, self.wave("other", 3, 2)], "[2, 3] and [3, 2]"),
            ([x, self.folder / "absent.npy"], "absent.npy"),
            ([x, x, "--tolerance=-1"], "negative"),
            ([empty, empty], "no elements"),
        ]:
            with self.subTest(words):
                self.assertIn(words, run("diff", *arguments, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
