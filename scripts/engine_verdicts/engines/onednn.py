from functools import partial

from subject import Subject

from .native import conda_version, load_side, run_side

version = conda_version("onednn")
subjects = [Subject("`dnnl_rms_norm`", partial(run_side, load_side("onednn", "dnnl")))]
