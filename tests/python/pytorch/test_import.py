"""What importing rmsnorm.torch requires and provides."""

import pickle

import pytest
from support import run_python

from rmsnorm.torch import (
    ModelRMSNorm,
    RMSNorm,
    add_rms_norm,
    decompositions,
    patch,
    rms_norm,
    unpatch,
)


def test_an_older_pytorch_is_refused_at_import():
    code = """
        import pytest, torch
        torch.__version__ = type(torch.__version__)("2.9.1")
        with pytest.raises(ImportError, match="needs PyTorch 2.10 or later, and this is 2.9.1"):
            import rmsnorm.torch
    """
    run_python(code)


@pytest.mark.parametrize(
    "public", [ModelRMSNorm, RMSNorm, add_rms_norm, decompositions, patch, rms_norm, unpatch]
)
def test_a_pickle_names_a_public_object_by_its_public_path(public):
    stored = pickle.dumps(public, protocol=0)
    assert f"rmsnorm.torch\n{public.__name__}\n".encode() in stored
    assert pickle.loads(stored) is public
