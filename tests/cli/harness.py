"""Runs the command in a scratch folder. Needs only the standard library."""

import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

COMMAND = os.path.abspath(os.environ.get("RMSNORM_COMMAND", "build/bin/rmsnorm"))
CODES = {"F16": "e", "F32": "f", "F64": "d", "BF16": "f"}
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("RMSNORM_")},
    "RMSNORM_BACKEND": "cpu",
    # A plugin's deliberate crash must arrive as a signal in sanitizer builds too.
    **{f"{sanitizer}_OPTIONS": "handle_segv=0" for sanitizer in ("ASAN", "UBSAN", "TSAN")},
}


def run(*words, status=0, env=None, **options):
    result = subprocess.run(
        [COMMAND, *map(str, words)],
        env=ENVIRONMENT | (env or {}),
        encoding="utf-8",
        timeout=300,
        check=False,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )
    assert result.returncode == status, (words, result.returncode, result.stdout, result.stderr)
    return result


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def faulty(name):
    """One of the plugins of tests/check/faulty.c."""
    return os.path.join(os.environ["FAULTY"], f"rmsnorm-{name}.so")


def encode(dtype, values):
    items = [struct.pack("<" + CODES[dtype], value) for value in values]
    return b"".join(item[2:] if dtype == "BF16" else item for item in items)


def decode(dtype, data):
    if dtype == "BF16":
        data = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack("<" + CODES[dtype], data)]


def put_header(path, header, data=b""):
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header + data)


def put(path, tensors):
    """Each tensor is (dtype, values) or (dtype, values, shape)."""
    header, data = {}, b""
    for name, (dtype, values, *shape) in tensors.items():
        start, data = len(data), data + encode(dtype, values)
        shape = shape[0] if shape else [len(values)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
    put_header(path, json.dumps(header).encode(), data)
    return path


def put_npy(path, shape, data=None, descr="<f4", fortran=False):
    """Without data, the elements are zeros that take no room on the disk."""
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode()
    with open(path, "wb") as file:
        file.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
        if data:
            file.write(data)
        else:
            file.truncate(file.tell() + math.prod(shape) * int(descr[2]))


def get(path):
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    return {
        name: (
            entry["dtype"],
            decode(entry["dtype"], content[start:][slice(*entry["data_offsets"])]),
        )
        for name, entry in json.loads(content[8:start]).items()
    }


def put_model(config, tensors):
    os.makedirs("m", exist_ok=True)
    Path("m/config.json").write_text(json.dumps(config))
    put("m/model.safetensors", tensors)


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def command(self, words, status=0, **options):
        return run(*(words.split() if isinstance(words, str) else words), status=status, **options)

    def outputs(self, words, **options):
        self.command(words + " -o out.safetensors", **options)
        return get("out.safetensors")

    def refuses(self, words, message, **options):
        before = sorted(os.listdir())
        self.assertIn(message, self.command(words, 2, **options).stderr)
        self.assertEqual(sorted(os.listdir()), before)

    def assert_near(self, tensor, dtype, values):
        self.assertEqual((tensor[0], len(tensor[1])), (dtype, len(values)))
        for actual, expected in zip(tensor[1], values):
            self.assertAlmostEqual(actual, expected, delta=1e-6)
