"""We read the files that NumPy, safetensors and PyTorch write, and they read ours."""

import pickle

import numpy as np
import pytest
import torch
from command import run
from safetensors.torch import load_file, save_file
from torch_command import forward_error


def normalized(x):
    x = x.astype(np.float64)
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_every_kind_of_npy_is_read_and_numpy_reads_the_result(dtype, order, version, tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(dtype, order=order)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    run("forward", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    y = np.load(tmp_path / "y.npy")
    assert y.dtype == x.dtype.newbyteorder("<")
    np.testing.assert_allclose(y, normalized(x), rtol=6 * np.finfo(y.dtype).eps)


@pytest.mark.parametrize("shape", [(5,), (0, 5), (1, 1, 2, 1, 1, 1, 1, 5)])
def test_our_npy_has_the_bytes_of_numpys(shape, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(shape))
    run("forward", tmp_path / "x.npy", "--eps", 0, "-o", tmp_path / "y.npy")
    assert (tmp_path / "y.npy").read_bytes() == (tmp_path / "x.npy").read_bytes()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_float64_npy_takes_a_weight_from_beside_other_dtypes(dtype, tmp_path):
    others = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2]
    others += [torch.bool, torch.uint8, torch.int16, torch.uint32, torch.int64, torch.complex64]
    tensors = {str(other): torch.zeros(3, 8, dtype=torch.uint8).view(other) for other in others}
    weight = torch.randn(5).to(dtype)
    save_file(tensors | {"w": weight}, tmp_path / "w.safetensors", metadata={"format": "pt"})
    x = np.random.default_rng(0).normal(size=(3, 5))
    np.save(tmp_path / "x.npy", x)
    output = tmp_path / "y.safetensors"
    run("forward", tmp_path / "x.npy", "--weight", f"{tmp_path}/w.safetensors:w", "-o", output)
    np.testing.assert_allclose(
        load_file(output)["y"], normalized(x) * weight.double().numpy(), rtol=1e-14
    )


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: np.savez(file, x=np.ones(3)), "a zip archive"),
        (lambda file: torch.save(torch.ones(3), file), "a zip archive"),
        (
            lambda file: torch.save(torch.ones(3), file, _use_new_zipfile_serialization=False),
            "pickle",
        ),
        (lambda file: pickle.dump(np.ones(3), file), "pickle"),
        (lambda file: np.save(file, {"x": np.ones(3)}), "pickle"),
        (lambda file: np.save(file, np.zeros(3, "V2")), "bfloat16; use safetensors"),
        (lambda file: np.save(file, np.zeros(3, [("a", "f4")])), "a structured array"),
        (lambda file: np.save(file, [1, 2, 3]), "has dtype '<i8'"),
        (lambda file: [np.save(file, np.ones(3)) for _ in range(2)], "several arrays"),
    ],
)
def test_a_file_that_we_cannot_read_is_named_for_what_it_is(write, message, tmp_path):
    with open(tmp_path / "x", "wb") as file:
        write(file)
    assert message in forward_error(tmp_path, tmp_path / "x")
