"""What people type, right and wrong."""

import itertools
import json
import os
import re
import unittest

from harness import Case, get, put


class Usage(Case):
    def setUp(self):
        super().setUp()
        put("x", {"x": ("F32", [1, 2])})

    def test_every_command_has_help_with_an_example(self):
        listing = self.command("--help").stdout.split("Commands:")[1].split("\n\n")[0]
        names = re.findall(r"^  (\w+) ", listing, re.MULTILINE)
        self.assertLessEqual({"backends", "forward", "backward", "layers"}, set(names))
        for name in names:
            self.assertRegex(
                self.command([name, "--help"]).stdout, rf"Examples?:\s.*rmsnorm {name}"
            )
        self.assertRegex(self.command("--version").stdout, r"^rmsnorm \d+\.\d+\.\d+\n$")

    def test_options_come_in_any_order(self):
        expected = self.outputs("forward x --eps 1.5")
        self.assertEqual(expected, {"y": ("F32", [0.5, 1])})
        for parts in itertools.permutations(["forward", "x", "--eps 1.5", "-o y.safetensors"]):
            if parts.index("x") < parts.index("forward"):
                continue
            self.command(" ".join(parts), env={"POSIXLY_CORRECT": "1"})
            self.assertEqual(get("y.safetensors"), expected)
            os.remove("y.safetensors")

    def test_paths_and_names_may_hold_colons_and_dashes(self):
        put("-12:30.safetensors", {"a:0": ("F32", [3]), "b": ("F32", [-3])})
        self.command("forward --eps 0 -o y.safetensors -- -12:30.safetensors:a:0")
        self.assertEqual(get("y.safetensors"), {"y": ("F32", [1])})
        self.refuses("forward ./-12:30.safetensors -o y.npy", "such as 'a:0', 'b', as in FILE:NAME")
        self.refuses("forward no.safetensors:x -o y.npy", "no.safetensors: cannot open it")

    def test_mistakes_are_named(self):
        for words, message in {
            "": "Commands:",
            "foward": "there is no command 'foward'",
            "forward -o y.npy": "X is missing",
            "forward x": "-o OUT is missing",
            "forward x x -o y.npy": "one argument too many",
            "backward x -o y.npy": "--grad DY is missing",
            "layers": "DIR is missing",
            "backends x": "Too many arguments",
            "forward x -o y.txt": "must end in .safetensors or .npy",
            "forward x -o absent/y.npy": "cannot write in its folder",
            "backward x --grad x --weight x -o y.npy": "holds one tensor, and there are 2",
        }.items():
            self.refuses(words, message)
        for options, message in {
            "--wieght x": "unrecognized option",
            "--eps 0,001": "not '0,001'",
            "--eps nan": "finite number",
            "--eps 1e-999": "finite number",
            "--eps -1": "not negative",
            "--axis 1.5": "an integer from -8 to 7",
            "--rounding twice": "once or before-weight",
            "--rounding once --early-rounding f16": "contradicts",
            "--output-dtype int8": "f32, bf16, f16 or f64",
            "--output-dtype bf16": ".npy cannot hold bf16",
            "--residual x": "holds one tensor, and there are 2",
            "--sum-dtype f32": "needs --residual",
            "--weight-offset 1": "needs --weight",
            "--model m": "needs --layer",
            "--layer norm": "needs --model",
            "--backend gpu": "reference",
        }.items():
            self.refuses(f"forward x -o y.npy {options}", message)

    def test_a_dtype_that_the_device_lacks_names_the_fix(self):
        put("x", {"x": ("F64", [1, 2])})
        self.refuses(
            ["forward", "x", "-o", "y.npy", "--backend", os.environ["UNRULY_PLUGIN"]],
            "--input-dtype",
        )

    def test_the_option_overrides_the_variable(self):
        wrong = {"RMSNORM_BACKEND": "absent"}
        report = json.loads(self.command("backends --json --backend reference", env=wrong).stdout)
        self.assertEqual(report["selected"], "reference")
        (cpu,) = [backend for backend in report["backends"] if backend["name"] == "cpu"]
        self.assertIn("bf16", cpu["devices"][0]["features"])
        self.assertIn("same bits", cpu["devices"][0]["promises"])

        result = self.command("backends", 2, env=wrong)
        self.assertRegex(result.stdout, r"(?s)cpu.*selected: none")
        self.assertIn("RMSNORM_BACKEND=absent", result.stderr)


if __name__ == "__main__":
    unittest.main()
