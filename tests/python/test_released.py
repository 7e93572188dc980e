"""What 0.1.0 stored, with PyTorch 2.10 and transformers 5.17, gives the bits that it gave then."""

from pathlib import Path

import torch
from support import run_python

import rmsnorm.torch

RELEASED = Path(__file__).parents[1] / "compat/0.1.0"


def test_a_pickled_patched_model():
    run_python(f"""
        import torch
        stored = torch.load("{RELEASED}/patched.pt", weights_only=False)
        assert len(stored["layers"]) == len(stored["outputs"]) == 6
        for layer, y in zip(stored["layers"], stored["outputs"]):
            assert layer._get_name().startswith("rmsnorm.")
            torch.testing.assert_close(layer(stored["x"]), y, rtol=0, atol=0)
    """)


def test_an_exported_program():
    program = torch.export.load(RELEASED / "exported.pt2")
    assert str(program.graph).count(f"{rmsnorm.__name__}.forward") == 6
    stored = torch.load(RELEASED / "patched.pt", weights_only=False)
    torch.testing.assert_close(
        list(program.module()(stored["x"])), stored["outputs"], rtol=0, atol=0
    )
