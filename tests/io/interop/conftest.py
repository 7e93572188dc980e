"""These tests check the file library against the libraries whose files it reads: NumPy, safetensors
and transformers. They reach it through the command that $RMSNORM_COMMAND names.

They need the environment of scripts/python-env with our package installed in it, so the python
stage of .ci/run runs them, not CTest.
"""

import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / "tests/support"), str(ROOT / "scripts/norm_table")]
pytest.register_assert_rewrite("accuracy", "model_folder", "tiny_model")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
