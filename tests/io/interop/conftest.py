import sys
from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("command", "tiny_model")
sys.path.append(str(Path(__file__).parents[3] / "scripts/norm_table"))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
