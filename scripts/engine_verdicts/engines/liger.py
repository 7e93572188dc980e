"""Liger's kernels are for GPUs. Triton's interpreter runs their source with NumPy."""

from importlib import metadata

import triton.language
from liger_kernel.ops import rms_norm
from subject import EPS, Subject

from .pytorch import with_autograd

# The interpreter lacks libdevice, from which Liger takes this function. It replaces those of
# triton.language while a kernel runs, so the name must be looked up then.
rms_norm.rsqrt = lambda value: triton.language.rsqrt(value)


def subject(casting_mode: str, offset: float) -> Subject:
    apply = rms_norm.LigerRMSNormFunction.apply
    return Subject(
        f'`casting_mode="{casting_mode}", offset={offset:g}`',
        with_autograd(lambda x, w: apply(x, w, EPS, offset, casting_mode)),
        left_out={"bf16": "the interpreter does not compute in bf16 as a GPU does"},
    )


version = f"{metadata.version('liger-kernel')}, interpreted by Triton {metadata.version('triton')}"
subjects = [subject("llama", 0.0), subject("gemma", 1.0), subject("none", 0.0)]
