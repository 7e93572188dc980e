"""Nothing is lost, limits hold, and other people's text stays text."""

import json
import os
import resource
import struct
import unittest
from pathlib import Path

from harness import Case, put, put_header, put_model

UNRULY = os.environ["UNRULY_PLUGIN"]


def limit(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


CAP = limit(resource.RLIMIT_AS, 256 << 20)


class NothingIsLost(Case):
    def test_an_output_that_is_an_input_is_refused(self):
        put("x", {"x": ("F32", [1, 2])})
        put("in.safetensors", {"a": ("F32", [1, 2]), "b": ("F32", [3, 4])})
        os.symlink("in.safetensors", "link.safetensors")
        before = Path("in.safetensors").read_bytes()
        for start in [
            "forward",
            "forward x --weight",
            "forward x --residual",
            "backward x --grad",
            "backward x --grad x --grad-residual",
        ]:
            for output in ["./in.safetensors", "link.safetensors"]:
                self.refuses(f"{start} in.safetensors:a -o {output}", "would be lost")
        self.assertEqual(Path("in.safetensors").read_bytes(), before)

        put_model({"model_type": "llama"}, {"norm.weight": ("F32", [1, 1])})
        self.refuses("forward x --model m --layer norm -o m/model.safetensors", "would be lost")

    def test_a_write_that_fails_halfway_keeps_the_old_file(self):
        put("x", {"x": ("F32", [1] * 1000)})
        Path("y.npy").write_text("old")
        self.refuses(
            "forward x -o y.npy", "File too large", preexec_fn=limit(resource.RLIMIT_FSIZE, 2000)
        )
        self.assertEqual(Path("y.npy").read_text(), "old")

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "w") as closed_pipe, open("/dev/full", "w") as full:
            for words in ["backends", "backends --json", "--help", "forward --help"]:
                self.assertEqual(self.command(words, 2, stdout=closed_pipe).stderr, "")
                for how in [{"stdout": full}, {"preexec_fn": lambda: os.close(1)}]:
                    self.refuses(words, "cannot write to standard output", **how)

    def test_a_closed_stdout_does_not_matter_to_forward(self):
        put("x", {"x": ("F32", [2])})
        outputs = self.outputs("forward x --eps 0", preexec_fn=lambda: os.closerange(0, 3))
        self.assertEqual(outputs, {"y": ("F32", [1])})


@unittest.skipIf(os.environ.get("SANITIZERS"), "sanitizers need terabytes of address space")
class Limits(Case):
    TENSOR = b'"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}'

    def refuses_capped(self, message):
        self.refuses("forward f -o y.npy", message, preexec_fn=CAP)

    def test_the_largest_header_is_read(self):
        put_header("f", (b"{%s}" % self.TENSOR).ljust(100_000_000), struct.pack("<f", 2))
        self.assertEqual(self.outputs("forward f --eps 0", preexec_fn=CAP), {"y": ("F32", [1])})

    def test_headers_that_would_fill_the_memory(self):
        for item, message in {
            b"[": "nests deeper",
            b"{},": "more values",
            b"0,": "more values",
        }.items():
            put_header("f", b'{"x":[' + item * (9_000_000 // len(item)))
            self.refuses_capped(message)
        put_header(
            "f", b'{"__metadata__":{"a":"%s"},%s}' % (b"a" * 99_000_000, self.TENSOR), bytes(4)
        )
        self.refuses_capped("out of memory for its JSON")

    def test_headers_that_claim_terabytes(self):
        Path("f").write_bytes(struct.pack("<Q", 1 << 40) + b"{")
        self.refuses_capped("the limit is 100000000")
        put_header(
            "f", b'{"x":{"dtype":"F16","shape":[%d],"data_offsets":[0,%d]}}' % (1 << 40, 2 << 40)
        )
        self.refuses_capped("cut short")


class TextStaysText(Case):
    NAME = 'layers.0."quoted"\x1b[2J\n\x9b\u202e\u00e9_norm.weight'

    def assert_harmless(self, text):
        self.assertIn('"quoted"', text)
        self.assertIn(r"\x1b[2J", text)
        self.assertTrue(text.replace("\n", "").isprintable(), text)

    def test_tensor_names(self):
        put_model({"model_type": "llama"}, {self.NAME: ("F32", [1])})
        table = self.command("layers m").stdout
        self.assert_harmless(table)
        self.assertEqual((len(table.splitlines()), table.count("\u00e9")), (3, 1))
        report = self.command("layers m --json").stdout
        self.assertTrue(report.isascii())
        self.assertEqual(json.loads(report)["layers"][0]["name"], self.NAME)
        self.assert_harmless(self.command("forward m/model.safetensors:x -o y.npy", 2).stderr)
        self.assert_harmless(self.command([self.NAME], 2).stderr)
        self.assert_harmless(self.command(["forward", "--" + self.NAME], 2).stderr)

    def test_plugin_text(self):
        put("x", {"x": ("F32", [1])})
        found = {"RMSNORM_PLUGIN_PATH": os.path.dirname(UNRULY) + ":absent"}
        self.assert_harmless(self.command("backends", env=found).stdout)
        report = json.loads(self.command("backends --json", env=found).stdout)
        unruly, folder = report["backends"][:2]
        self.assert_harmless(unruly["description"])
        self.assert_harmless(unruly["devices"][1]["problem"])
        self.assertIn("absent", folder["problem"])
        self.assert_harmless(
            self.command(["forward", "x", "-o", "y.npy", "--backend", UNRULY], 2).stderr
        )


if __name__ == "__main__":
    unittest.main()
