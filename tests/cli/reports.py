"""What `bench` and `demo` report. Nothing here depends on how fast the machine is."""

import unittest
from pathlib import Path

from harness import run, run_json

ROOT = Path(__file__).parents[2]


class Reports(unittest.TestCase):
    def test_bench_counts_the_bytes_of_each_direction(self):
        results = run_json("bench", "--shape", "3x40,2x2x8", "--dtype", "bf16")["results"]
        cases = [(result["direction"], result["shape"]) for result in results]
        shapes = [[3, 40], [2, 2, 8]]
        self.assertEqual(cases, [(d, s) for d in ("forward", "backward") for s in shapes])
        for result, moved in zip(results, (480, 128, 720, 192), strict=True):
            self.assertAlmostEqual(result["gb_per_s"] * 1e9 * result["seconds"], moved)
            share = result["gb_per_s"] / result["copy_gb_per_s"]
            self.assertAlmostEqual(result["share_of_copy"], share)
            low, high = result["quartiles"]
            self.assertTrue(0 < low <= result["seconds"] <= high)

    def test_bench_names_a_bad_option(self):
        for option, value in (("--shape", "4096"), ("--shape", "4x0"), ("--rounding", "twice")):
            self.assertIn(option, run("bench", option, value, status=2).stderr)

    def test_demo_holds_each_backend_to_its_bounds(self):
        results = {result["device"]: result for result in run_json("demo")}
        self.assertTrue(results["cpu"]["within_bounds"] and results["reference"]["within_bounds"])
        self.assertTrue(0 < results["cpu"]["y_ulp"] <= 6)

    def test_the_readme_shows_the_example_that_is_tested(self):
        example = (ROOT / "examples/normalize.c").read_text("utf-8")
        self.assertIn(example, (ROOT / "README.md").read_text("utf-8"))


if __name__ == "__main__":
    unittest.main()
