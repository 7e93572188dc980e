"""Tensors that another engine dumped, in each form that people save them in."""

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from stacks import WIDTH, only_fault, two_stacks, verdicts

from rmsnorm.torch import ModelRMSNorm, compare


@torch.no_grad()
def dump_of(stack, x):
    """Returns {name: (x, y)}."""
    dump = {}
    for index, (norm, linear) in enumerate(zip(stack.norms, stack.linears, strict=True)):
        dump[f"norms.{index}"] = x, norm(x)
        x = x + linear(norm(x))
    return dump


def by_key(dump, convert=lambda tensor: tensor):
    return {
        f"{name}.{role}": convert(tensor)
        for name, tensors in dump.items()
        for role, tensor in zip(("input", "output"), tensors, strict=True)
    }


def npy_files(convert, separator="."):
    def write(dump, folder):
        for key, array in by_key(dump, lambda tensor: convert(tensor.float().numpy())).items():
            file = folder / (separator.join(key.rsplit(".", 1)) + ".npy")
            file.parent.mkdir(exist_ok=True)
            np.save(file, array)
        np.save(folder / "tokens.npy", np.arange(3))
        (folder / "notes.txt").write_text("not a tensor")
        return folder

    return write


def one_file(name, save):
    def write(dump, folder):
        save(by_key(dump), folder / name)
        return str(folder / name)

    return write


def file_for_each_norm(dump, folder):
    for name, (x, y) in dump.items():
        save_file({"x": x, "y": y}, folder / f"{name}.safetensors")
    return folder


FORMS = {
    "pairs": lambda dump, _: dump,
    "keys": lambda dump, _: by_key(dump),
    "other names": lambda dump, _: {f"n-{name[-1]}": dump[name] for name in reversed(dump)},
    "widened and flat": lambda dump, _: by_key(dump, lambda each: each.float().numpy().ravel()),
    "npy": npy_files(lambda array: array.reshape(-1, WIDTH).astype(">f4", order="F")),
    "npy of bfloat16": npy_files(lambda array: array.astype(ml_dtypes.bfloat16), separator="/"),
    "npz": one_file(
        "a.npz", lambda d, file: np.savez(file, **{k: d[k].float().numpy() for k in d})
    ),
    "safetensors": one_file("a.safetensors", save_file),
    "pt": one_file("a.pt", torch.save),
    "file for each norm": file_for_each_norm,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_verdicts(form, tmp_path):
    a, b, x = two_stacks(torch.bfloat16)
    x /= 100
    assert verdicts(compare(a, FORMS[form](dump_of(b, x), tmp_path), x)) == ["agrees"] * 4
    b.norms[0].eps = 1e-6
    fault = only_fault(compare(a, FORMS[form](dump_of(b, x), tmp_path), x), "norms.0")
    assert fault.codes == ("eps",)


def test_a_dump_in_another_dtype():
    a, b, x = two_stacks()
    assert compare(a, dump_of(b.bfloat16(), x.bfloat16()), x)
    assert compare(b, dump_of(a, x), x.bfloat16())


def test_a_wrong_weight_shows_in_a_dump():
    a, b, x = two_stacks()
    b.norms[1].weight = b.norms[2].weight
    fault = only_fault(compare(a, dump_of(b.bfloat16(), x.bfloat16()), x), "norms.1")
    assert "column-factors" in fault.codes and "as from another weight" in fault.cause


def test_a_dump_cannot_be_probed_and_the_report_says_what_it_cannot_show():
    a, b, x = two_stacks(torch.bfloat16)
    b.norms[2].eps = 1e-6
    report = compare(a, dump_of(b, 30 * x), 30 * x)
    assert report and "eps" in report.norms[2].advice
    assert "note on 4 norms" in str(report)


def test_with_outputs_alone_no_norm_is_blamed():
    def outputs(x):
        return {name: y for name, (_, y) in dump_of(b, x).items()}

    a, b, x = two_stacks()
    x /= 100
    report = compare(a, outputs(x), x)
    assert report and "only the outputs were compared" in str(report)
    report = compare(a, outputs(2 * x), x)  # which looks just like a quarter of the eps
    assert verdicts(report) == ["output differs"] * 4
    assert report.first.cause.endswith("if it was a's, then eps is 2.5e-06, not 1e-05")


def test_a_dump_holds_a_gate():
    a, (x, gate) = ModelRMSNorm(WIDTH, "mamba2"), torch.randn(2, 5, WIDTH)
    y = a(x, gate)
    assert compare(a, {"n": {"x": x, "gate": gate, "y": y}}, x, gate)
    only_fault(compare(a, {"n": {"x": x, "gate": gate, "y": -y}}, x, gate), "")
    assert verdicts(compare(a, {"n": (x, -y)}, x, gate)) == ["output differs"]


def test_a_norm_that_was_not_dumped_fails_unless_it_is_left_out():
    a, b, x = two_stacks()
    dump = dump_of(b, x)
    del dump["norms.1"]
    assert verdicts(compare(a, dump, x)) == ["agrees", "unpaired", "agrees", "agrees"]
    assert compare(a, dump, x, names=lambda name: name if name in dump else None)


def test_a_block_that_shares_a_norms_input_is_not_taken_for_the_norm():
    a, b, x = two_stacks()
    dump = dump_of(b, x)
    block = {"block": (x, dump["norms.1"][0])}
    assert compare(a, block | {f"n-{name[-1]}": each for name, each in dump.items()}, x)
    del dump["norms.0"]
    assert compare(a, block | dump, x).first.verdict == "unpaired"


@pytest.mark.parametrize(
    "dump, error, message",
    [
        ({}, ValueError, "no norm of a has a partner in b"),
        ({"logits": np.ones(3)}, ValueError, "and b has 'logits'"),
        ({"norms.0.input": np.ones(3)}, ValueError, "an input of norms.0, but not its output"),
        ({"norms.0": np.ones(3, "u2")}, TypeError, "the y of norms.0 is uint16"),
        ({"norms.0": np.ones(0)}, ValueError, "the y of norms.0 is empty"),
        ({"norms.0": (np.ones(3), np.ones(4))}, ValueError, r"shape \[3\], but its output"),
        ({"norms.0": 1.0, "norms.0.y": 1.0}, ValueError, "two tensors for the y of norms.0"),
        ("no/such/folder", FileNotFoundError, "no file or folder no/such/folder"),
        ([], TypeError, "b must be a torch.nn.Module, a mapping or a path, not list"),
    ],
)
def test_a_bad_dump_is_an_error(dump, error, message):
    a, _, x = two_stacks()
    with pytest.raises(error, match=message):
        compare(a, dump, x)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    a, _, x = two_stacks()
    (tmp_path / "norms.0.bin").write_bytes(bytes(8))
    with pytest.raises(ValueError, match="found no .npy, .npz, .safetensors, .pt file"):
        compare(a, tmp_path, x)
    torch.save(a, tmp_path / "model.pt")  # a pickle of objects, which is never run
    with pytest.raises(ValueError, match="cannot read .*model.pt"):
        compare(a, tmp_path, x)
