from command import refusal, run, run_json
from tensor_files import Tensor, write_model

WEIGHTS = {"model.norm.weight": Tensor("BF16", [1, 1])}


def test_a_known_family():
    write_model("m", {"model_type": "llama", "rms_norm_eps": 1e-5}, WEIGHTS)
    row = run("layers m").stdout.splitlines()[2]
    assert " ".join(row.split()) == "model.norm.weight [2] bf16 1e-05 0 before-weight x wider 1 -"

    (layer,) = run_json("layers m")["layers"]
    assert layer["shape"] == [2]
    assert layer["convention"] == {
        "eps": 1e-5,
        "weight_offset": 0,
        "rounding": "before-weight",
        "rounding_dtype": "x",
        "output_dtype": "wider",
        "groups": 1,
        "gate": None,
    }


def test_an_unknown_family():
    write_model("m", {"model_type": "new"}, WEIGHTS)
    assert "convention unknown" in run("layers m").stdout
    assert run_json("layers m")["layers"][0]["convention"] is None


def test_the_folder_is_required():
    assert "MODEL is missing" in refusal("layers")
