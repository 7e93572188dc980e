import math
import unittest

from harness import Case, faulty, put, run, run_json


def wave(name, *shape):
    values = [math.sin(i + len(name)) + 0.1 for i in range(math.prod(shape))]
    return put(name, {name: ("F32", values, shape)})


class Check(Case):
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
        x, weight = wave("x", 2, 3, 10), wave("weight", 10)
        options = [x, "--weight", weight, "--grad", wave("dy", 2, 3, 10), "--eps", 1e-5]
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
        x = wave("x", 2, 10)
        for arguments, words in [
            (["cpu"], "two backends"),
            (["cpu", "nonesuch"], "unknown backend"),
            (["cpu", "cpu", "--eps", 1], "need X"),
            (["cpu", "cpu", x, "--grad", wave("dy", 10, 2)], "dy has shape [10, 2]"),
            (["cpu", faulty("none"), x, "--residual", x], "does not support residual"),
            (["cpu", faulty("no_support")], "no built-in case"),
            (["cpu", faulty("hostile_text")], r"\x1b[31m a colour, \x0a a line"),
        ]:
            with self.subTest(words):
                self.assertIn(words, run("check", *arguments, status=2).stderr)


class Diff(Case):
    def test_tolerances(self):
        first = put("first", {"y": ("F32", [1, 2, 3, 0], [2, 2])})
        second = put("second", {"out": ("F32", [1, 2, 3 + 3 * 2**-22, 0], [2, 2])})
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
        zero, minus, nan = (put(f"y{v}", {"y": ("F32", [v], [])}) for v in (0.0, -0.0, math.nan))
        run("diff", zero, nan, "--tolerance", 1e30, "--absolute", 1e30, status=1)
        run("diff", nan, nan, status=0)
        run("diff", zero, minus, status=1)
        run("diff", zero, minus, "--tolerance", 0, status=0)

    def test_two_dtypes_and_two_formats(self):
        x, saved, exact = wave("x", 3, 50), "y.npy", "exact.safetensors"
        run("forward", x, "--output-dtype", "f16", "-o", saved, status=0)
        run("forward", x, "--output-dtype", "f64", "-o", exact, "--backend", "reference", status=0)
        self.assertIn(
            "f16 and f64", run("diff", saved, exact, "--tolerance", 0.51, status=0).stdout
        )
        run("diff", saved, exact, "--tolerance", 0.1, status=1)

    def test_neighbours_in_f64_are_told_apart(self):
        first, second = put("a", {"y": ("F64", [1])}), put("b", {"y": ("F64", [1 + 2**-52])})
        self.assertIn("1 against 1.0000000000000002", run("diff", first, second, status=1).stdout)

    def test_collections_compare_by_name(self):
        odd = 'a "name"\033[2J'
        first = put("first", {"dx": ("F32", [1]), odd: ("F32", [2])})
        second = put("second", {"dx": ("F32", [1]), "dweight": ("F32", [2])})
        text = run("diff", first, second, status=1).stdout
        self.assertIn(f'a "name"\\x1b[2J: only in {first}\n', text)
        self.assertIn(f"dweight: only in {second}\n", text)
        names = [entry["name"] for entry in run_json("diff", first, second, status=1)["tensors"]]
        self.assertEqual(sorted(names), [odd, "dweight", "dx"])
        run("diff", f"{first}:{odd}", f"{second}:dweight", status=0)

    def test_bad_requests(self):
        x, empty = wave("x", 2, 3), put("empty", {"y": ("F32", [])})
        for arguments, words in [
            ([x], "two files"),
            ([f"{x}:x", put("pair", {"a": ("F32", [1]), "b": ("F32", [1])})], "as in FILE:NAME"),
            ([x, wave("other", 3, 2)], "[2, 3] and [3, 2]"),
            ([x, "absent.npy"], "absent.npy"),
            ([x, x, "--tolerance=-1"], "negative"),
            ([empty, empty], "no elements"),
        ]:
            with self.subTest(words):
                self.assertIn(words, run("diff", *arguments, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
