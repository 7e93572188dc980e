"""`revealing_inputs` gives a function arrays of its own library, on which a small fault shows."""

import numpy as np
import pytest
import torch

import rmsnorm


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("stated", "actual"), [(1e-5, 1e-6), (1e-6, 1e-5)])
def test_another_eps_is_named_exactly(dtype, stated, actual):
    inputs = rmsnorm.revealing_inputs((16, 96), like=torch.empty(0, dtype=dtype), eps=stated)
    assert inputs["x"].dtype == inputs["weight"].dtype == dtype
    y = rmsnorm.rms_norm(**inputs, eps=actual)
    assert rmsnorm.explain(y=y, eps=stated, **inputs).options == {"eps": actual}

    found = rmsnorm.explain(y=y, eps=actual, **inputs)
    assert (found.passed, found.advice) == (True, "")


@pytest.mark.parametrize(
    ("options", "row"),
    [({}, (5,)), ({"axis": 1}, (4, 5)), ({"channel_axis": 1}, (4,)), ({"channel_axis": 0}, (3,))],
)
def test_the_weight_and_the_bias_have_the_shape_of_a_row(options, row):
    inputs = rmsnorm.revealing_inputs((3, 4, 5), bias=True, dy=True, **options)
    shapes = {name: values.shape for name, values in inputs.items()}
    assert shapes == {"x": (3, 4, 5), "dy": (3, 4, 5), "weight": row, "bias": row}
    assert inputs["x"].dtype == np.float32


def test_refusals_of_revealing_inputs():
    with pytest.raises(TypeError, match="unexpected keyword argument 'epsilon'"):
        rmsnorm.revealing_inputs(epsilon=1)
    with pytest.raises(ValueError, match="groups"):
        rmsnorm.revealing_inputs((4, 8), groups=3)
    with pytest.raises(ValueError, match="more than 8 dimensions"):
        rmsnorm.revealing_inputs((1,) * 9)
