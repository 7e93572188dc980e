"""The RMSNorm classes of the installed transformers, found by their source."""

import importlib
import inspect
import itertools
import re
from pathlib import Path

import transformers

WIDTH = 512
# A class is an RMSNorm by its name, or by a root of a mean square in a small class named as a norm.
CLASS = re.compile(r"^class (\w*(?:RMS|Rms|Norm)\w*)\(.*\):\n((?:[ \t].*\n|\n)+)", re.MULTILINE)
MEAN_SQUARE = re.compile(r"(?:pow\(2\)|square\(\))\.mean\(")
# The values to try for the constructors' arguments that change the formula.
CHOICES = {
    "group_size": [128, WIDTH],
    "n_groups": [1, 4],
    "norm_before_gate": [True, False],
    "activation": ["silu", "sigmoid"],
    "with_scale": [True, False],
}


def find():
    """Yields the module and the name of each class."""
    for path in sorted(Path(transformers.__file__).parent.glob("models/*/modeling_*.py")):
        for name, body in CLASS.findall(path.read_text()):
            is_rms = MEAN_SQUARE.search(body) and not re.search(r" - (mean|u\b)", body)
            if "RMS" in name or "Rms" in name or (is_rms and name.endswith("Norm")):
                yield f"transformers.models.{path.parent.name}.{path.stem}", name


class Config:
    """Has a width or an eps under any name."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return 1e-2 if "eps" in name else WIDTH


def variants(module, name):
    """Yields a layer of the class for each combination of its constructor's CHOICES."""
    layer_class = getattr(importlib.import_module(module), name)
    options = {}
    for key, parameter in inspect.signature(layer_class).parameters.items():
        if key in CHOICES:
            options[key] = CHOICES[key]
        elif key == "config":
            options[key] = [Config()]
        elif "eps" in key or key in ("dim", "hidden_size") or parameter.default is parameter.empty:
            options[key] = [getattr(Config(), key)]
    for values in itertools.product(*options.values()):
        yield layer_class(**dict(zip(options, values, strict=True)))
