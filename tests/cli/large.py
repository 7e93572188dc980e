"""Inputs of many pieces: the results of one call, in the inputs' memory plus a bounded amount."""

import json
import math
import os
import random
import struct
import subprocess
import sys
import unittest
from pathlib import Path

from harness import COMMAND, ENVIRONMENT, Case, encode, get, put, put_header, put_npy, run_json

MOCK = os.environ["MOCK_PLUGIN"]
MIB = 1 << 20


def stored(path):
    """Each tensor's bytes."""
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    entries = json.loads(content[8:start]).items()
    return {name: content[start:][slice(*entry["data_offsets"])] for name, entry in entries}


class Pieces(Case):
    """A block of 7 rows repeats, so each row must have the bits that it has in the block alone."""

    WIDTH, BLOCKS = 250, 650  # more than the 2^20 elements that a file passes at once

    def setUp(self):
        super().setUp()
        draw = random.Random(1)
        self.values = {}
        for name in ["x", "r", "dy"]:
            values = self.values[name] = [draw.gauss(0, 1) for _ in range(7 * self.WIDTH)]
            put_npy(f"{name}.small", (7, self.WIDTH), encode("F32", values))
            shape = (self.BLOCKS, 7, self.WIDTH)
            put_npy(f"{name}.large", shape, encode("F32", values) * self.BLOCKS)
        put("w", {"w": ("F32", [draw.gauss(0, 1) for _ in range(self.WIDTH)])})

    def run_on(self, size, words):
        self.command(words.replace("@", size) + f" -o {size}.safetensors")
        return stored(f"{size}.safetensors")

    def test_rows_keep_their_bits(self):
        for words, names in {
            "forward x.@ --weight w --residual r.@ --output-dtype bf16": ["y", "residual"],
            f"forward x.@ --weight w --input-dtype f16 --backend {MOCK}": ["y"],
            "backward x.@ --grad dy.@ --residual r.@": ["dx"],
            "backward x.@ --weight w --grad dy.@ --input-dtype f64": ["dx"],
            "backward x.@ --weight w --grad dy.@ --residual r.@ --grad-residual x.@": ["dx"],
        }.items():
            small, large = self.run_on("small", words), self.run_on("large", words)
            for name in names:
                self.assertTrue(small[name] and large[name] == small[name] * self.BLOCKS, words)

    def test_dweight_has_the_bits_of_one_call(self):
        """The reference adds rows in turn in f64, and rounds once. Adding up pieces would not."""
        words = "backward x.@ --weight w --grad dy.@ --residual r.@ --backend reference"
        rounded = self.run_on("large", words)["dweight"]
        self.run_on("small", words + " --output-dtype f64")
        block = get("small.safetensors")["dweight"][1]
        wide = self.run_on("large", words + " --weight-dtype f64 --sum-dtype f32")["dweight"]
        wide = struct.unpack(f"<{self.WIDTH}d", wide)
        self.assertEqual(rounded, encode("F32", wide))
        for total, part in zip(wide, block, strict=True):
            self.assertAlmostEqual(total / self.BLOCKS, part, delta=1e-5)

    def test_fortran_order_and_big_endian(self):
        columns = (
            self.values["x"][j * self.WIDTH + i] for i in range(self.WIDTH) for j in range(7)
        )
        data = b"".join(struct.pack(">f", value) * self.BLOCKS for value in columns)
        put_npy("f.large", (self.BLOCKS, 7, self.WIDTH), data, ">f4", fortran=True)
        self.command("diff f.large x.large")
        words = "backward %s.@ --weight w --grad dy.@ --residual r.@"
        self.assertTrue(self.run_on("large", words % "f") == self.run_on("large", words % "x"))

    def test_diff_finds_an_element_of_the_last_piece(self):
        Path("changed").write_bytes(Path("x.large").read_bytes()[:-4] + struct.pack("<f", math.nan))
        report = run_json("diff", "x.large", "changed", status=1)["tensors"][0]["difference"]
        self.assertEqual(
            (report["unequal"], report["count"], report["worst"]["index"]),
            (1, self.BLOCKS * 7 * self.WIDTH, [self.BLOCKS - 1, 6, self.WIDTH - 1]),
        )

    def test_errors_give_the_whole_shape(self):
        for words in ["--weight x.small --axis -1", "--residual r.small"]:
            self.refuses(f"forward x.large {words} -o y.npy", "[650, 7, 250]")
        self.refuses("backward x.large --grad dy.small -o y.npy", "[650, 7, 250]")


@unittest.skipIf(os.environ.get("SANITIZERS"), "sanitizers keep memory of their own")
class Memory(Case):
    SHAPE, SIZE = (4, 4096, 1024), 64  # MiB in f32

    def setUp(self):
        super().setUp()
        put_npy("x", self.SHAPE)
        put_npy("swapped", self.SHAPE, descr=">f4")
        put_npy("fortran", self.SHAPE, fortran=True)
        put_npy("row", (math.prod(self.SHAPE),))
        entry = {"dtype": "F32", "shape": self.SHAPE, "data_offsets": [0, self.SIZE * MIB]}
        put_header("named", json.dumps({"x": entry}).encode())
        os.truncate("named", os.path.getsize("named") + self.SIZE * MIB)
        put("w", {"w": ("F32", [1] * 1024)})

    def assert_holds(self, tensors, words):
        """It needs memory for that many whole tensors, and less than for one more."""
        # A child's peak starts from its parent's, so a fresh process is the parent.
        launcher = (
            "import os, sys; pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
            "_, status, usage = os.wait4(pid, 0); print(status, usage.ru_maxrss)"
        )
        output = subprocess.check_output(
            [sys.executable, "-c", launcher, COMMAND, *words.split()],
            env=ENVIRONMENT | {"OMP_NUM_THREADS": "2"},
        )
        status, kib = map(int, output.splitlines()[-1].split())
        self.assertEqual(status, 0, words)
        self.assertLess(kib / 1024, (tensors + 0.9) * self.SIZE, words)

    def test_forward(self):
        for tensors, words in [
            (0, "named --weight w --residual swapped --output-dtype bf16 --sum-dtype f64"),
            (0, f"x --input-dtype f16 --backend {MOCK}"),
            (1, "fortran"),
            (1, "row"),
        ]:
            self.assert_holds(tensors, f"forward {words} -o out.safetensors")

    def test_backward(self):
        for tensors, words in [
            (0, "x --grad named --residual x --grad-residual x"),
            (2, "fortran --weight w --grad named --residual x --grad-residual x"),
            (4, "x --weight w --grad x --input-dtype f64"),
            (2, f"x --weight w --grad swapped --output-dtype f16 --backend {MOCK}"),
        ]:
            self.assert_holds(tensors, f"backward {words} -o out.safetensors")

    def test_diff(self):
        self.assert_holds(0, "diff swapped named")
        self.assert_holds(1, "diff fortran x")

    def test_check(self):
        """`check` cannot judge an x of zeros, so this one has values."""
        row = encode("F32", [math.sin(i) for i in range(self.SHAPE[-1])])
        put_npy("x", self.SHAPE, row * math.prod(self.SHAPE[:-1]))
        self.assert_holds(2, f"check cpu {MOCK} x --weight w")


if __name__ == "__main__":
    unittest.main()
