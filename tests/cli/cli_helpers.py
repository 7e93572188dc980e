"""What several of the command's tests share. CMakeLists.txt sets the variables that are read here."""

import math
import os
import re
import resource
from pathlib import Path

import pytest
from command import run
from tensor_files import Tensor, read_safetensors, write_safetensors

ROOT = Path(__file__).parents[2]

# A device with memory of its own. If MOCK_WAITS is set, its calls last until standard input ends.
MOCK = os.environ["MOCK_PLUGIN"]
# It takes only f32, fails every call, and has control characters in all of its text.
UNRULY = os.environ["UNRULY_PLUGIN"]
# It takes only f32 and f64. The path is empty if it was not built.
OPENBLAS = os.environ["OPENBLAS_PLUGIN"]
FAULTY_FOLDER = os.environ["FAULTY_PLUGINS"]

# The shape of the tensors that the `inputs` fixture writes.
ROWS, WIDTH = 12, 96

# The row [1, 2], normalized with the default eps.
X_HAT = [0.63245541, 1.26491081]

skip_under_sanitizers = pytest.mark.skipif(
    bool(os.environ["SANITIZERS"]), reason="sanitizers need memory and address space of their own"
)


def faulty(fault):
    """The path of the plugin that the tests of check/ build with this one fault."""
    return os.path.join(FAULTY_FOLDER, f"rmsnorm-{fault}.so")


def f32(values, shape=None):
    return Tensor("F32", values, shape)


def write_f32(path, values, shape=None):
    """Writes a safetensors file with one tensor, which has the same name as the file."""
    write_safetensors(path, {path: f32(values, shape)})


def write_wave(path, shape):
    """The same, with values that vary, and that depend on the length of the name."""
    write_f32(path, [math.sin(i + len(path)) + 0.1 for i in range(math.prod(shape))], shape)


def outputs(line, *words, **options):
    """Runs `forward` or `backward` into out.safetensors, and returns that file's tensors."""
    run(line, *words, "-o", "out.safetensors", **options)
    return read_safetensors("out.safetensors")


def items_of(help_text):
    """Pairs of a term of --help, such as "-o, --output OUT", and what it means."""
    item = r"^  (\S+(?: \S+)*?)(?:  +|\n {24})(\S.*(?:\n {24}.*)*)"
    found = re.findall(item, help_text, re.MULTILINE)
    return [(term, " ".join(meaning.split())) for term, meaning in found]


def options_of(help_text):
    """What each option means, by its long name with the dashes."""
    return {
        re.search(r"--[a-z-]+", term)[0]: meaning
        for term, meaning in items_of(help_text)
        if term.startswith("-")
    }


def command_names():
    listing = run("help").stdout.split("Commands:")[1].split("\n\n")[0]
    names = [name for name, _ in items_of(listing)]
    assert {"backends", "forward", "backward", "help"} <= set(names)
    return names


def assert_near(tensor, dtype, values):
    assert tensor.dtype == dtype
    assert tensor.values == pytest.approx(values, abs=1e-6, rel=0)


def limiting(kind, amount):
    """A `preexec_fn` that sets one of the command's resource limits."""
    return lambda: resource.setrlimit(kind, (amount, amount))
