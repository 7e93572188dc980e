import sys
from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("harness", "tiny")
sys.path.append(str(Path(__file__).parents[2] / "scripts/norm_table"))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
