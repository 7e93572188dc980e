"""The RMS and L2 norm classes of the installed diffusers and timm, found by their source."""

import importlib
import inspect
import re
from pathlib import Path

import diffusers
import timm
from torch import nn

CHANNELS = 48
CLASS = re.compile(r"^class (\w+)\(.*\):\n((?:[ \t].*\n|\n)+)", re.MULTILINE)
NAMED_SO = re.compile(r"(RMS|Rms|L2|Lp|Pixel)_?[Nn]orm")
# Any other class that is named as a norm counts if it divides by a root mean square or by a norm.
FORMULA = re.compile(r"(pow\(2\)|square\(\))\.mean\(|mean\(\w+ ?\*\* ?2|\.normalize\(|rms_norm\(")
# A class that makes a norm or a projection only wraps the norm, which is found by itself.
WRAPS = re.compile(r"self\.\w+ = (nn\.)?(\w*Norm\w*|Linear|\w*Conv\w+)\(")
# The values to try for the constructors' arguments that change the formula.
CHOICES = {
    "images": [True, False],
    "channel_first": [True, False],
    "bias": [False, True],
    "elementwise_affine": [True, False],
    "affine": [True, False],
    "force_fp32": [True, False],
    "act_layer": [nn.ReLU, nn.GELU],
}


def find():
    """Yields the module and the name of each class."""
    for package in diffusers, timm:
        root = Path(package.__file__).parent
        for path in sorted(root.rglob("*.py")):
            source = path.read_text()
            if "class " not in source or "orm" not in source:
                continue
            for name, body in CLASS.findall(source):
                is_norm = NAMED_SO.search(name) or (name.endswith("Norm") and FORMULA.search(body))
                if is_norm and not WRAPS.search(body):
                    yield ".".join(path.relative_to(root.parent).with_suffix("").parts), name


def variants(module, name):
    """Yields a layer with the constructor's defaults, and then one for each other of CHOICES."""
    layer_class = getattr(importlib.import_module(module), name)
    parameters = inspect.signature(layer_class).parameters
    required = {
        key: 1e-6 if "eps" in key else CHANNELS
        for key, parameter in parameters.items()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    }
    yield layer_class(**required)
    for key, parameter in parameters.items():
        for value in CHOICES.get(key, ()):
            if value != parameter.default:
                yield layer_class(**required, **{key: value})
