"""Drop-ins for PyTorch's RMSNorm, layers with models' conventions, and `patch` for a whole model.

`_functional` and `_layers` are the public functions and layers, `_ops` runs their calls, and
`_patch` moves a model's own layers to our kernels. `_compare` finds the norm at which two models
part. `_migrations` opens what earlier releases pickled.
"""

import torch

if torch.__version__ < "2.10.0a0":
    raise ImportError(f"rmsnorm.torch needs PyTorch 2.10 or later, and this is {torch.__version__}")

from . import _migrations
from ._compare.compare import compare
from ._compare.report import Comparison, NormComparison
from ._functional import add_rms_norm, rms_norm
from ._layers import ModelRMSNorm, RMSNorm
from ._ops.dispatch import set_inlining
from ._ops.operators import decompositions
from ._patch.model import find_norms, patch, unpatch
from ._patch.report import FoundNorm
from ._patch.swap import _new_patched_layer

__all__ = [
    "Comparison",
    "FoundNorm",
    "ModelRMSNorm",
    "NormComparison",
    "RMSNorm",
    "add_rms_norm",
    "compare",
    "decompositions",
    "find_norms",
    "patch",
    "rms_norm",
    "set_inlining",
    "unpatch",
]

# A pickle names a class or a function by its module. These say that they are from this one, so that
# no pickle depends on where our private modules are. None of these names may ever be removed.
for _name in (*__all__, _new_patched_layer.__name__):
    globals()[_name].__module__ = __name__

_migrations.install()
