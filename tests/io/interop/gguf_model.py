"""Writes GGUF files with the gguf package."""

from contextlib import contextmanager

import gguf
from safetensors import safe_open
from torch_command import list_layers


@contextmanager
def writing(path, architecture, **options):
    """Gives a writer, and writes what was added to it."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(folder, path, architecture, as_stored=lambda name, weight: weight):
    """Writes a folder's norms in f32, under the names that llama.cpp's converter gives them.

    `as_stored` makes that converter's changes to a weight. Returns the new name for each old one.
    """
    layers = list_layers(folder)
    (eps,) = {layer["convention"]["eps"] for layer in layers.values()}
    architectures = {name: member for member, name in gguf.MODEL_ARCH_NAMES.items()}
    name_map = gguf.get_tensor_name_map(architectures[architecture], len(layers))
    names = {name: name_map.get_name(name, try_suffixes=[".weight"]) for name in layers}
    with writing(path, architecture) as writer:
        writer.add_layer_norm_rms_eps(eps)
        for name, layer in layers.items():
            with safe_open(layer["path"], "pt") as file:
                weight = file.get_tensor(name).float()
            writer.add_tensor(names[name], as_stored(name, weight).numpy())
    return names
