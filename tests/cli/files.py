"""Files and settings that could be mistaken for something else."""

import os
import stat
import struct
import subprocess
import unittest
from pathlib import Path

from harness import COMMAND, ENVIRONMENT, Case, encode, put, put_model, put_npy, run_json

MOCK = os.environ["MOCK_PLUGIN"]


def put_raw(path, dtype, values):
    Path(path).write_bytes(encode(dtype, values))


class RawFiles(Case):
    def test_x_must_have_the_whole_shape(self):
        put_raw("x.bin", "BF16", [2] * (2 * 64 * 512))
        wrong = "--raw-dtype f32 --raw-shape 2,64,512"
        sizes = "x.bin: it has 131072 bytes, but raw f32 of shape [2, 64, 512] has 262144"
        for words in [
            "forward x.bin -o y.npy",
            "backward x.bin --grad x.bin -o y.npy",
            "check cpu reference x.bin",
            "explain x.bin x.bin",
            "diff x.bin x.bin",
        ]:
            self.refuses(f"{words} {wrong}", sizes)
        outputs = self.outputs("forward x.bin --raw-dtype bf16 --raw-shape 2,64,512 --eps 0")
        self.assertEqual(outputs["y"], ("BF16", [1] * (2 * 64 * 512)))

    def test_a_weight_that_fits_two_dtypes_must_name_one(self):
        put_raw("x.bin", "BF16", [2, 2, 2, 4, 4, 4])
        put_raw("w.bin", "F32", [1, 2, 3])
        words = "forward x.bin --weight w.bin --eps 0 --raw-dtype bf16 --raw-shape 2,3"
        self.refuses(words + " -o y.npy", "raw bf16 of shape [2, 3], or raw f32 of shape [3]")
        self.assertEqual(self.outputs(words + " --raw-dtype w.bin=f32")["y"][1], [1, 2, 3] * 2)
        put_raw("x.bin", "BF16", [2] * 6)
        put_raw("w.bin", "BF16", range(6))
        for choice in "--raw-dtype w.bin=bf16", "--axis 0":
            self.assertEqual(self.outputs(f"{words} {choice}")["y"][1], list(range(6)))

    def test_elements_that_start_like_a_header(self):
        values = [1, 0, 0, 0, 0.625] + [0.5] * (64 * 512 - 5)
        put_raw("x.bin", "BF16", values)
        put("x.safetensors", {"x": ("BF16", values, [64, 512])})
        self.assertEqual(
            self.outputs("forward x.bin --raw-dtype bf16 --raw-shape 64,512"),
            self.outputs("forward x.safetensors"),
        )


class ChangingFiles(Case):
    def test_x_saved_again_while_forward_reads_it_gives_no_output(self):
        put_npy("x.npy", (1024, 1024))
        os.utime("x.npy", (1, 1))
        # The mock waits in its first call until standard input ends, and has then read one piece.
        process = subprocess.Popen(
            [COMMAND, "forward", "x.npy", "-o", "y.npy", "--backend", MOCK],
            env=ENVIRONMENT | {"MOCK_WAITS": "1"},
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        process.stdin.write(bytes(2 << 20))  # more than a pipe holds, so this waits for that call
        with open("x.npy", "r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(struct.pack("<f", 1))
        self.assertIn(b"x.npy: it was changed while", process.communicate(timeout=300)[1])
        self.assertEqual((process.returncode, os.listdir()), (2, ["x.npy"]))


class Pictures(Case):
    def setUp(self):
        super().setUp()
        put("x", {"x": ("F32", [1, 2])})

    def test_a_link_is_followed_and_the_file_keeps_its_permissions(self):
        Path("old.svg").write_text("old")
        os.chmod("old.svg", 0o600)
        os.symlink("old.svg", "link.svg")
        self.command("diff x x --picture link.svg")
        self.assertTrue(Path("link.svg").is_symlink())
        self.assertTrue(Path("old.svg").read_text().endswith("</svg>\n"))
        self.assertEqual(stat.S_IMODE(os.stat("old.svg").st_mode), 0o600)

    def test_what_cannot_be_replaced_is_refused_before_any_work(self):
        os.symlink("absent", "dangling.svg")
        os.mkfifo("pipe.svg")
        self.refuses("diff no no --picture dangling.svg", "a link to nothing")
        self.refuses("diff no no --picture pipe.svg", "not a regular file")

    def test_an_input_is_never_replaced(self):
        put("y", {"y": ("F32", [1, 2])})
        put_model({"model_type": "llama"}, {"norm.weight": ("F32", [1, 1])})
        os.symlink("x", "x.svg")
        os.symlink("m/model.safetensors", "m.svg")
        for words in [
            "diff y x --picture x.svg",
            "check cpu reference x --picture x.svg",
            "explain y x --picture x.svg",
            "explain y y --weight x --picture x.svg",
            "explain y y --model m --layer norm --picture m.svg",
        ]:
            self.refuses(words, "would be lost")


class Settings(Case):
    def test_the_plugin_path_may_name_the_file_of_cpu(self):
        (cpu,) = [each for each in run_json("backends")["backends"] if each["name"] == "cpu"]
        report = run_json("backends", env={"RMSNORM_PLUGIN_PATH": cpu["path"]})
        self.assertEqual((report["selected"], report["backends"][0]), ("cpu", cpu))

    def test_demo_refuses_a_backend_that_it_cannot_open(self):
        for value, message in {
            "cpuu": 'did you mean "cpu"?',
            "cpu:1": "cpu has no device 1",
            "./absent.so": "cannot load",
        }.items():
            self.refuses("demo", message, env={"RMSNORM_BACKEND": value})
        self.refuses("demo", "RMSNORM_CPU_ISA is", env={"RMSNORM_CPU_ISA": "avx3"})

    def test_demo_runs_a_plugin_that_is_named_by_its_path(self):
        results = run_json("demo", env={"RMSNORM_BACKEND": MOCK})
        self.assertEqual((results[-1]["device"], results[-1]["within_bounds"]), ("mock:0", True))


class ConvertedFolders(Case):
    def test_the_options_in_the_refusal_give_the_norm_of_an_mlx_folder(self):
        quantization = {"bits": 4, "group_size": 64}
        config = {"quantization": quantization, "quantization_config": quantization}
        config |= {"model_type": "qwen3_next", "rms_norm_eps": 3}
        put_model(config, {"model.norm.weight": ("F32", [1.5, 3])})
        put("x", {"x": ("F32", [1, -1])})
        words = "forward x --model m --layer model.norm"
        options = "--eps 3 --weight-offset 0 --rounding before-weight"
        self.refuses(words + " -o y.npy", f"MLX's norm is {options}")
        self.refuses("explain x x --model m --layer model.norm", "MLX converted this folder")
        self.assertEqual(self.outputs(f"{words} {options}"), {"y": ("F32", [0.75, -1.5])})


if __name__ == "__main__":
    unittest.main()
