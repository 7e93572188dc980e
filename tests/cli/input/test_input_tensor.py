"""Reading tensors: shapes as other engines dump them, conversions, and files that misbehave."""

import os
import resource
import struct
import subprocess

import pytest
from cli_helpers import (
    MOCK,
    OPENBLAS,
    ROWS,
    UNRULY,
    WIDTH,
    X_HAT,
    assert_near,
    f32,
    limiting,
    outputs,
    skip_under_sanitizers,
)
from command import TIMEOUT_SECONDS, refusal, run, start
from tensor_files import (
    Tensor,
    encode,
    write_model,
    write_npy,
    write_safetensors,
    write_safetensors_bytes,
)


def test_shapes_may_have_extra_ones_and_flattened_rows(inputs):
    y = encode("F32", outputs("forward x.npy --weight w.npy --gate z.npy")["y"].values)
    write_npy("w1.npy", (1, 1, WIDTH), encode("F32", inputs["w"]))
    write_npy("z1.npy", (1, ROWS, WIDTH), encode("F32", inputs["z"]))
    for shape in (1, 3, ROWS // 3, WIDTH), (ROWS * WIDTH,):
        write_npy("y.npy", shape, y)
        run("explain x.npy y.npy --weight w1.npy --gate z1.npy")
        run("diff y.npy out.safetensors")
    write_npy("y.npy", (WIDTH, ROWS), y)
    assert "the shapes differ" in refusal("diff y.npy out.safetensors")


def test_a_dtype_that_the_device_lacks_names_the_flag_that_converts():
    write_safetensors("x", {"x": Tensor("F64", [1, 2])})
    assert "--input-dtype" in refusal("forward x -o y.npy --backend", UNRULY)


@pytest.mark.skipif(not OPENBLAS, reason="openblas is not built")
@pytest.mark.parametrize("weight", ["--model m --layer model.norm", "--weight m/model.safetensors"])
def test_a_device_sees_only_converted_tensors(weight):
    write_model("m", {"model_type": "llama"}, {"model.norm.weight": Tensor("BF16", [2, 4])})
    write_safetensors("x", {"x": Tensor("BF16", [1, 2])})
    call = f"x {weight} --eps 0 --input-dtype f32"
    assert "--weight-dtype convert" in refusal(f"forward {call} -o y.npy --backend", OPENBLAS)

    call += " --weight-dtype f32"
    y = outputs(f"forward {call} --backend", OPENBLAS)["y"]
    assert_near(y, "F32", [2 * X_HAT[0], 4 * X_HAT[1]])
    dweight = outputs(f"backward {call} --grad x --backend", OPENBLAS)["dweight"]
    assert_near(dweight, "F32", [X_HAT[0], 2 * X_HAT[1]])
    run("check cpu", OPENBLAS, *call.split(), "--grad", "x")


def test_x_that_is_saved_again_while_forward_reads_it_gives_no_output():
    write_npy("x.npy", (1024, 1024))
    os.utime("x.npy", (1, 1))  # so that the change shows, however coarse the file system's clock is
    process = start(
        "forward x.npy -o y.npy --backend",
        MOCK,
        env={"MOCK_WAITS": "1"},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    # This is more than a pipe holds, so it returns only once the mock is reading in its first call.
    # By then the command has read the first piece of x, and no other.
    process.stdin.write(bytes(2 << 20))
    with open("x.npy", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(encode("F32", [1]))
    _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert b"x.npy: it was changed while" in message
    assert process.returncode == 2
    assert os.listdir() == ["x.npy"]


# The headers below are read with 256 MiB of address space.
IN_LITTLE_MEMORY = {"preexec_fn": limiting(resource.RLIMIT_AS, 256 << 20)}
ENTRY = b'"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}'


def refusal_in_little_memory():
    return refusal("forward f -o y.npy", **IN_LITTLE_MEMORY)


@skip_under_sanitizers
def test_the_largest_header_is_read():
    write_safetensors_bytes("f", (b"{%s}" % ENTRY).ljust(100_000_000), encode("F32", [2]))
    assert outputs("forward f --eps 0", **IN_LITTLE_MEMORY) == {"y": f32([1])}


@skip_under_sanitizers
@pytest.mark.parametrize(
    ("item", "message"), [(b"[", "nests deeper"), (b"{},", "more values"), (b"0,", "more values")]
)
def test_a_header_whose_values_would_fill_the_memory(item, message):
    write_safetensors_bytes("f", b'{"x":[' + item * (9_000_000 // len(item)))
    assert message in refusal_in_little_memory()


@skip_under_sanitizers
def test_a_header_whose_one_string_would_fill_the_memory():
    header = b'{"__metadata__":{"a":"%s"},%s}' % (b"a" * 99_000_000, ENTRY)
    write_safetensors_bytes("f", header, bytes(4))
    assert "out of memory for its JSON" in refusal_in_little_memory()


@skip_under_sanitizers
def test_files_that_claim_terabytes():
    with open("f", "wb") as file:
        file.write(struct.pack("<Q", 1 << 40) + b"{")
    assert "the limit is 100000000" in refusal_in_little_memory()

    header = b'{"x":{"dtype":"F16","shape":[%d],"data_offsets":[0,%d]}}' % (1 << 40, 2 << 40)
    write_safetensors_bytes("f", header)
    assert "cut short" in refusal_in_little_memory()
