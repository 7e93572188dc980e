"""`rmsnorm explain`, pictures, and files as other engines dump them."""

import os
import random
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import (
    COMMAND,
    ENVIRONMENT,
    Case,
    encode,
    faulty,
    get,
    put,
    put_model,
    put_npy,
    run_json,
)

ROWS, WIDTH = 12, 96
SVG = "{http://www.w3.org/2000/svg}"


class WithTensors(Case):
    def setUp(self):
        super().setUp()
        self.values = {}
        for name in "x", "r", "z", "dy", "w":
            draw, shape = random.Random(name), (WIDTH,) if name == "w" else (ROWS, WIDTH)
            sizes = [1] if name != "x" else [1, 0.03, 0.003]
            count = WIDTH if name == "w" else ROWS * WIDTH
            values = [draw.gauss(0, sizes[i // WIDTH % len(sizes)]) for i in range(count)]
            put_npy(f"{name}.npy", shape, encode("F32", values))
            self.values[name] = values

    def explain(self, words, status):
        return run_json("explain", *words.split(), status=status)


class Explain(WithTensors):
    def test_the_options_that_it_finds_give_the_same_bits(self):
        put_model(
            {"model_type": "llama", "rms_norm_eps": 1e-5},
            {"model.norm.weight": ("BF16", self.values["w"])},
        )
        weight, model = "--weight w.npy", "--model m --layer model.norm --input-dtype bf16"
        narrow = "--input-dtype bf16 --weight-dtype bf16"
        for stated, actual in [
            (weight, f"{weight} --eps 3.7e-5"),
            (weight, f"{weight} --eps 0 --weight-offset 0.25 --groups 4"),
            (weight, f"{weight} {narrow} --rounding before-weight --eps 1e-5"),
            (f"{weight} --weight-offset 1", ""),
            ("--gate z.npy", "--gate z.npy --gate-order before --gate-activation sigmoid"),
            ("--residual r.npy", "--residual r.npy --sum-dtype bf16"),
            (model, f"{model} --rounding once"),
            (model, "--input-dtype bf16 --eps 1e-5"),
        ]:
            with self.subTest(actual):
                theirs = self.outputs(f"forward x.npy {actual}")
                report = self.explain(f"x.npy out.safetensors:y {stated}", 1)
                self.assertTrue(report["cause"] and not report["passed"])
                ours = self.outputs("forward x.npy " + " ".join(report["options"]))
                self.assertEqual(ours, theirs)
                report = self.explain("x.npy out.safetensors " + " ".join(report["options"]), 0)
                self.assertEqual((report["cause"], report["options"]), ("", None))

    def test_gradients(self):
        inputs = "--weight w.npy --grad dy.npy --gate z.npy"
        theirs = self.outputs(f"backward x.npy {inputs} --eps 1e-4")
        report = self.explain(f"x.npy out.safetensors {inputs}", 1)
        self.assertEqual(set(report["wrong"]), {"dx", "dweight", "dgate"})
        self.assertIn("dweight: eps is 0.0001", report["cause"])
        self.assertEqual(self.outputs("backward x.npy " + " ".join(report["options"])), theirs)
        report = self.explain(f"x.npy --dweight out.safetensors:dweight {inputs} --eps 1e-4", 0)
        self.assertEqual(report["wrong"], {"dweight": 0})
        self.refuses("explain x.npy out.safetensors", "judging dx needs --grad")

    def test_a_fault_has_no_options(self):
        self.outputs(f"forward x.npy --backend {faulty('eps_outside_root')}")
        report = self.explain("x.npy out.safetensors", 1)
        self.assertEqual(report["cause"], "eps is added outside the root")
        self.assertIsNone(report["options"])

    def test_the_printed_command_runs_whatever_the_names(self):
        theirs = self.outputs("forward x.npy --weight w.npy --eps 1e-4")
        for name in "it's $(a) b.npy", "new\nline\x1b.npy":
            os.link("w.npy", name)
            report = self.command(["explain", "x.npy", "out.safetensors", "--weight", name], 1)
            self.assertNotIn("\x1b", report.stdout)
            command = report.stdout.split("to reproduce: rmsnorm")[1]
            subprocess.run(["bash", "-c", f'"$0" {command}', COMMAND], env=ENVIRONMENT, check=True)
            self.assertEqual(get("OUT.safetensors"), theirs)

    def test_inputs_that_cannot_judge_never_exit_with_0(self):
        put_npy("zeros.npy", (ROWS, WIDTH), encode("F32", [0] * (ROWS * WIDTH)))
        for words in "explain zeros.npy zeros.npy", "check cpu reference x.npy --grad zeros.npy":
            with self.subTest(words):
                text = self.command(words, 2).stdout
                self.assertRegex(text, r"(?s)\ncannot judge: .*only zeros.*try inputs")
                self.assertNotRegex(text, "passed|FAILED")
                report = run_json(*words.split(), status=2)
                self.assertEqual((report["passed"], report["inconclusive"]), (False, True))

    def test_a_row_past_the_widest_is_refused(self):
        put_npy("wide.npy", (1, 2**20 + 1), bytes(4 * (2**20 + 1)))
        self.refuses("explain wide.npy wide.npy", "widest that can be judged has 1048576")
        self.refuses("check cpu reference wide.npy", "widest that can be judged has 1048576")

    def test_refusals(self):
        self.refuses("explain x.npy", "give X, and the Y")
        self.refuses("explain x.npy w.npy", "y has shape [96], but x has [12, 96]")
        put_npy("none.npy", (0, 4))
        self.refuses("explain none.npy none.npy", "nothing to judge")


class Dumps(WithTensors):
    def test_ones_and_flattened_rows(self):
        y = encode(*self.outputs("forward x.npy --weight w.npy --gate z.npy")["y"])
        put_npy("w1.npy", (1, 1, WIDTH), encode("F32", self.values["w"]))
        put_npy("z1.npy", (1, ROWS, WIDTH), encode("F32", self.values["z"]))
        for shape in (1, 3, 4, WIDTH), (ROWS * WIDTH,):
            put_npy("y.npy", shape, y)
            self.explain("x.npy y.npy --weight w1.npy --gate z1.npy", 0)
            self.command("diff y.npy out.safetensors")
        put_npy("y.npy", (WIDTH, ROWS), y)
        self.refuses("diff y.npy out.safetensors", "the shapes differ")

    def test_raw_files_and_untyped_arrays(self):
        y = encode(*self.outputs("forward x.npy --weight w.npy --output-dtype bf16")["y"])
        Path("x.bin").write_bytes(encode("F32", self.values["x"]))
        Path("w.bin").write_bytes(encode("F32", self.values["w"]))
        Path("y.bin").write_bytes(y)
        words, raw = "x.bin y.bin --weight w.bin", "--raw-dtype f32 --raw-shape 12,96"
        self.refuses(f"explain {words}", "give --raw-dtype T and --raw-shape")
        self.refuses(f"explain {words} {raw}", "--raw-dtype FILE=T")
        self.refuses(f"explain {words} --raw-shape 12,", "such as 64,4096")
        self.explain(f"{words} {raw} --raw-dtype y.bin=bf16", 0)
        for descr in "|V2", "<u2":
            put_npy("y.npy", (ROWS, WIDTH), y, descr)
            self.refuses("diff y.npy out.safetensors", "give --raw-dtype bf16")
            self.command("diff y.npy out.safetensors --raw-dtype bf16")


class Pictures(WithTensors):
    def panels(self):
        """Each title, with the path of its darkest cells."""
        groups = ElementTree.parse("map.svg").getroot().findall(SVG + "g")
        return {g.find(SVG + "text").text: list(g.iter(SVG + "path"))[-1].get("d") for g in groups}

    def test_a_wrong_element_shows_in_its_place(self):
        y = self.outputs("forward x.npy")["y"][1]
        name = "<b>&'"
        put("right.safetensors", {name: ("F32", y, [ROWS, WIDTH])})
        y[5 * WIDTH + 48] += 100
        put("wrong.safetensors", {name: ("F32", y, [ROWS, WIDTH])})
        self.command("explain x.npy wrong.safetensors --picture map.svg", 1)
        self.assertEqual(self.panels(), {"y": "M32 5H33v1H32z"})
        self.command("diff right.safetensors wrong.safetensors --picture map.svg", 1)
        self.assertEqual(self.panels(), {name: "M32 5H33v1H32z"})

    def test_check_draws_each_output(self):
        words = f"check cpu {faulty('weight_twice')} x.npy --weight w.npy --picture map.svg"
        self.command(words, 1)
        dark = {name: bool(path) for name, path in self.panels().items()}
        self.assertEqual(dark, {"y": False, "dx": True, "dweight": False})

    def test_refusals(self):
        self.refuses("diff x.npy r.npy --picture x.npy", "ends in .svg")
        self.refuses("diff x.npy r.npy --picture no/map.svg", "cannot write no/map.svg")
        self.refuses("check cpu reference --picture map.svg", "need X")


if __name__ == "__main__":
    unittest.main()
