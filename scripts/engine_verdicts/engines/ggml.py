from functools import partial

from subject import Subject

from .native import conda_version, load_side, run_side

side = load_side("ggml", "ggml-cpu", "ggml-base")

version = f"of llama.cpp b{conda_version('llama.cpp')}"
subjects = [Subject("`ggml_rms_norm`, then `ggml_mul`", partial(run_side, side))]
