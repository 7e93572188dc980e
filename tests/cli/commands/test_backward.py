import pytest
from cli_helpers import X_HAT, assert_near, f32, outputs, write_f32
from command import refusal

# For x = [1, 2], where dy times the weight is [2, 3].
DX = [0.25298257, -0.12649027]


@pytest.fixture(autouse=True)
def rows(scratch_folder):
    write_f32("x", [1, 2])
    write_f32("w", [2, 3])
    write_f32("ones", [1, 1])


@pytest.mark.parametrize("weight", ["--weight w", "--weight x --weight-offset 1"])
def test_gradients(weight):
    gradients = outputs(f"backward x --grad ones {weight}")
    assert_near(gradients["dx"], "F32", DX)
    assert_near(gradients["dweight"], "F32", X_HAT)


def test_without_a_weight_there_is_only_dx():
    gradients = outputs("backward x --grad w")
    assert list(gradients) == ["dx"]
    assert_near(gradients["dx"], "F32", DX)


def test_with_a_residual_dx_includes_the_gradient_of_the_sum():
    write_f32("rest", [0, 1])  # ones + rest = x
    gradients = outputs("backward ones --residual rest --weight w --grad ones --grad-residual x")
    assert_near(gradients["dx"], "F32", [DX[0] + 1, DX[1] + 2])
    assert_near(gradients["dweight"], "F32", X_HAT)


def test_the_gradient_of_the_bias():
    gradients = outputs("backward x --grad w --bias ones --dbias-dtype f16")
    assert list(gradients) == ["dx", "dbias"]
    assert_near(gradients["dx"], "F32", DX)
    assert_near(gradients["dbias"], "F16", [2, 3])


def test_backward_takes_the_options_of_forward():
    """The bias brings SiLU's argument to 0, where its slope is a half."""
    write_f32("half", [1.5, 2])
    write_f32("b", [-3, -4])
    flags = "--statistic l2 --eps 0 --factor 5 --bias b --activation silu --exact-sum"
    gradients = outputs(f"backward half --residual half --weight ones --grad w {flags}")
    assert_near(gradients["dbias"], "F32", [1, 1.5])
    assert_near(gradients["dweight"], "F32", [3, 6])
    assert_near(gradients["dx"], "F32", [-0.08, 0.06])


def test_the_gradient_of_the_gate():
    write_f32("z", [1, -2])
    gradients = outputs("backward x --grad ones --gate z")
    assert_near(gradients["dgate"], "F32", [0.58671023, -0.11483398])


@pytest.mark.parametrize(
    ("flags", "dx_dtype", "dweight_dtype"),
    [
        ("--input-dtype bf16", "BF16", "F32"),
        ("--input-dtype f64", "F64", "F64"),
        ("--output-dtype f64", "F64", "F64"),
        ("--dweight-dtype f16", "F32", "F16"),
    ],
)
def test_dweight_is_f32_or_wider_by_default(flags, dx_dtype, dweight_dtype):
    gradients = outputs(f"backward x --weight w --grad ones {flags}")
    assert (gradients["dx"].dtype, gradients["dweight"].dtype) == (dx_dtype, dweight_dtype)


def test_an_empty_batch_gives_a_dweight_of_zeros():
    write_f32("empty", [], [0, 2])
    gradients = outputs("backward empty --weight w --grad empty")
    assert gradients == {"dx": f32([], [0, 2]), "dweight": f32([0, 0])}


def test_the_gradient_is_required():
    assert "--grad DY is missing" in refusal("backward x -o y.npy")
