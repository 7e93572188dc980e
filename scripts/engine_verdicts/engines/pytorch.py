from collections.abc import Callable

import torch
from subject import DTYPES, EPS, Arrays, Subject, dtype_name

TORCH_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

Norm = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def with_autograd(norm: Norm) -> Callable[[Arrays], Arrays]:
    """Makes a subject's `run` from a function of x and the weight."""

    def run(inputs: Arrays) -> Arrays:
        dtype = TORCH_DTYPES[dtype_name(inputs["x"])]
        x, weight, dy = (
            torch.tensor(inputs[name].astype("f4"), dtype=dtype, requires_grad=True)
            for name in ("x", "weight", "dy")
        )
        y = norm(x, weight)
        # A kernel may write dx over dy, or y over x.
        results = {"y": y.detach().clone()}
        results["dx"], results["dweight"] = torch.autograd.grad(y, (x, weight), dy.detach())
        names = {dtype: name for name, dtype in TORCH_DTYPES.items()}
        return {
            name: result.float().numpy().astype(DTYPES[names[result.dtype]])
            for name, result in results.items()
        }

    return run


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


version = torch.__version__.partition("+")[0]
subjects = [
    Subject("`F.rms_norm`", with_autograd(rms_norm)),
    Subject("`F.rms_norm` under `torch.compile`", with_autograd(torch.compile(rms_norm))),
]
