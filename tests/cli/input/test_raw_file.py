"""Files that do not say what they hold, and that could be mistaken for something else."""

from pathlib import Path

import pytest
from cli_helpers import ROWS, WIDTH, outputs
from command import refusal, run
from tensor_files import Tensor, encode, write_npy, write_safetensors


def write_raw(path, dtype, values):
    Path(path).write_bytes(encode(dtype, values))


def test_each_raw_file_may_have_its_own_dtype(inputs):
    y = outputs("forward x.npy --weight w.npy --output-dtype bf16")["y"]
    write_raw("x.bin", "F32", inputs["x"])
    write_raw("w.bin", "F32", inputs["w"])
    write_raw("y.bin", "BF16", y.values)
    line = "explain x.bin y.bin --weight w.bin"
    assert "give --raw-dtype T and --raw-shape" in refusal(line)
    line += f" --raw-dtype f32 --raw-shape {ROWS},{WIDTH}"
    assert "--raw-dtype FILE=T" in refusal(line)
    run(f"{line} --raw-dtype y.bin=bf16")


@pytest.mark.parametrize("descr", ["|V2", "<u2", "<i2"])
def test_bf16_in_an_untyped_npy_array(inputs, descr):
    y = outputs("forward x.npy --output-dtype bf16")["y"]
    write_npy("y.npy", (ROWS, WIDTH), encode("BF16", y.values), descr)
    assert "give --raw-dtype bf16" in refusal("diff y.npy out.safetensors")
    run("diff y.npy out.safetensors --raw-dtype bf16")


@pytest.mark.parametrize("descr", ["|S2", "<U12", "|V24", "<c32"])
def test_bf16_is_suggested_only_where_it_would_work(descr):
    write_npy("y.npy", (4,), bytes(8), descr)
    message = refusal("diff y.npy y.npy")
    assert f"has dtype '{descr}'" in message
    assert "--raw-dtype" not in message


def test_x_must_have_the_whole_shape():
    shape, count = (2, 64, 512), 2 * 64 * 512
    Path("x.bin").write_bytes(encode("BF16", [2]) * count)
    for line in [
        "forward x.bin -o y.npy",
        "backward x.bin --grad x.bin -o y.npy",
        "check cpu reference x.bin",
        "explain x.bin x.bin",
        "diff x.bin x.bin",
    ]:
        message = refusal(f"{line} --raw-dtype f32 --raw-shape 2,64,512")
        assert "x.bin: it has 131072 bytes, but raw f32 of shape [2, 64, 512] has 262144" in message
    y = outputs("forward x.bin --raw-dtype bf16 --raw-shape 2,64,512 --eps 0")["y"]
    assert y == Tensor("BF16", [1] * count, shape)


def test_a_weight_that_fits_two_dtypes_must_name_one():
    line = "forward x.bin --weight w.bin --eps 0 --raw-dtype bf16 --raw-shape 2,3"
    write_raw("x.bin", "BF16", [2, 2, 2, 4, 4, 4])
    write_raw("w.bin", "F32", [1, 2, 3])
    assert "raw bf16 of shape [2, 3], or raw f32 of shape [3]" in refusal(f"{line} -o y.npy")
    assert outputs(f"{line} --raw-dtype w.bin=f32")["y"].values == [1, 2, 3] * 2

    write_raw("x.bin", "BF16", [2] * 6)
    write_raw("w.bin", "BF16", range(6))
    for flag in "--raw-dtype w.bin=bf16", "--axis 0":
        assert outputs(f"{line} {flag}")["y"].values == list(range(6))


def test_elements_that_start_like_a_safetensors_header():
    # The first four spell a plausible length, and the fifth starts with a space, as JSON may.
    values = [1, 0, 0, 0, 0.625] + [0.5] * (64 * 512 - 5)
    write_raw("x.bin", "BF16", values)
    write_safetensors("x.safetensors", {"x": Tensor("BF16", values, [64, 512])})
    from_raw = outputs("forward x.bin --raw-dtype bf16 --raw-shape 64,512")
    assert from_raw == outputs("forward x.safetensors")
