"""Runs the command on PyTorch's tensors."""

from command import run, run_json
from safetensors.torch import load, save_file


def list_layers(folder):
    """Returns what `rmsnorm layers` reports about each norm, by the name of its weight."""
    return {layer["name"]: layer for layer in run_json("layers", folder)["layers"]}


def compute(scratch, subcommand, tensors, *options, env=None):
    """Runs `forward` or `backward`, and returns its outputs by name.

    `tensors` holds "x", and each other input under the name of its option, such as "grad".
    """
    inputs, outputs = scratch / "in.safetensors", scratch / "out.safetensors"
    save_file({name: tensor.detach().clone() for name, tensor in tensors.items()}, inputs)
    others = [f"--{name}={inputs}:{name}" for name in tensors if name != "x"]
    run(subcommand, f"{inputs}:x", *others, *options, "-o", outputs, env=env)
    return load(outputs.read_bytes())


def forward_error(scratch, x_path, *options):
    """Returns the message of a `forward` that must be refused."""
    return run("forward", x_path, *options, "-o", scratch / "y.npy", status=2).stderr
