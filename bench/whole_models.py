"""Times whole models with and without `patch`, and measures their training memory. Prints Markdown.

    python bench/whole_models.py [--compile] [--model NAME] [--task NAME] [--dtype NAME]

Each model has its real widths, random weights and two layers. A language model's vocabulary is cut
in the same proportion as its layers, so that the norms keep their share of the time.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from problem import is_close
from sides.models import patched
from timing import Side, looped, time_sides
from torch import Tensor

import rmsnorm.torch

LAYERS = 2
TOKENS = 256  # in a prompt, in a training sequence, or in an image
TEXT_TOKENS = 77  # beside those of an image
PREFILL, ONE_TOKEN, TRAINING = TASKS = "prefill", "one-token", "training"

Step = Callable[[], Tensor]  # runs a model forward once


def language_model(model_type: str, layers: int, vocabulary: int, **sizes: int) -> Any:
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(
        model_type,
        num_hidden_layers=LAYERS,
        vocab_size=vocabulary * LAYERS // layers // 64 * 64,
        tie_word_embeddings=True,
        **sizes,
    )
    return AutoModelForCausalLM.from_config(config, dtype=torch.get_default_dtype())  # type: ignore[no-untyped-call]


def language_step(model: Any, run: Any, task: str) -> Step:
    """`run` is the model itself, or its compiled form."""
    tokens = torch.arange(1, TOKENS + 1)[None]
    if task == TRAINING:
        return lambda: run(tokens, labels=tokens, use_cache=False).loss
    if task == PREFILL:
        return lambda: run(tokens, logits_to_keep=1, use_cache=False).logits

    history, last_token = model(tokens, logits_to_keep=1).cache, tokens[:, -1:].clone()

    def decode() -> Tensor:
        history.crop(-1)
        logits: Tensor = run(last_token, cache=history).logits
        return logits

    return decode


def diffusion_transformer() -> Any:
    from diffusers import SD3Transformer2DModel

    model: Any = SD3Transformer2DModel(  # type: ignore[no-untyped-call]
        num_layers=LAYERS, num_attention_heads=24, caption_projection_dim=1536, qk_norm="rms_norm"
    )
    return model.to(torch.get_default_dtype())


def diffusion_step(model: Any, run: Any, task: str) -> Step:
    config, random = model.config, partial(torch.randn, generator=torch.Generator().manual_seed(0))
    side = config.patch_size * round(TOKENS**0.5)
    inputs = {
        "hidden_states": random(1, config.in_channels, side, side),
        "encoder_hidden_states": random(1, TEXT_TOKENS, config.joint_attention_dim),
        "pooled_projections": random(1, config.pooled_projection_dim),
        "timestep": torch.tensor([500]),
    }
    if task == TRAINING:
        return lambda: run(**inputs).sample.float().square().mean()
    return lambda: run(**inputs).sample


@dataclass(frozen=True)
class Model:
    title: str
    build: Callable[[], Any]
    make_step: Callable[[Any, Any, str], Step] = language_step
    tasks: tuple[str, ...] = TASKS


MODELS = {
    "gemma3": Model(
        "Gemma 3 1B",
        partial(
            language_model,
            "gemma3_text",
            layers=26,
            vocabulary=262144,
            hidden_size=1152,
            intermediate_size=6912,
            num_attention_heads=4,
            num_key_value_heads=1,
            head_dim=256,
        ),
    ),
    "qwen3": Model(
        "Qwen3 0.6B",
        partial(
            language_model,
            "qwen3",
            layers=28,
            vocabulary=151936,
            hidden_size=1024,
            intermediate_size=3072,
            num_attention_heads=16,
            num_key_value_heads=8,
            head_dim=128,
        ),
    ),
    "sd3": Model("SD 3.5 Medium", diffusion_transformer, diffusion_step, (PREFILL, TRAINING)),
}


def saved_bytes(model: Any, step: Step) -> int:
    """The memory that one forward keeps for backward, apart from the weights."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        step()
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(size for address, size in sizes.items() if address not in weights)


def with_backward(model: Any, step: Step) -> Step:
    def train() -> Tensor:
        loss = step()
        torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)
        return loss

    return train


def with_inlining(step: Step) -> Step:
    def inlined() -> Tensor:
        rmsnorm.torch.set_inlining(True)
        try:
            return step()
        finally:
            rmsnorm.torch.set_inlining(False)

    return inlined


def make_steps(kind: Model, original: Any, task: str, compiles: bool) -> dict[str, Step]:
    def step_of(model: Any) -> Step:
        if not compiles:
            return kind.make_step(model, model, task)
        # With a cache of its own, no side has to fail another's guards first.
        compiled = torch.compile(model, fullgraph=True, dynamic=False, isolate_recompiles=True)  # type: ignore[call-overload]
        return kind.make_step(model, compiled, task)

    steps = {"unpatched": step_of(original), "patched": step_of(patched(rmsnorm, original))}
    if compiles:
        steps["inlined"] = with_inlining(step_of(patched(rmsnorm, original)))
    return steps


def measure(kind: Model, model: Any, task: str, options: argparse.Namespace) -> list[str]:
    """Returns the figures of one row of the table."""
    torch.compiler.reset()
    torch.set_grad_enabled(task == TRAINING)
    steps = make_steps(kind, model.train(task == TRAINING), task, options.compile)
    memory = ["", ""]
    if task == TRAINING:
        before, after = (saved_bytes(model, steps[name]) for name in ("unpatched", "patched"))
        memory = [f"{before / 2**20:.0f}", f"{after / before:.2f}"]
        steps = {name: with_backward(model, step) for name, step in steps.items()}

    expected = steps["unpatched"]().float()
    sides = {
        name: Side(looped(step), lambda step=step: is_close(step().float(), expected, 0.1))  # type: ignore[misc]
        for name, step in steps.items()
    }
    for name, side in sides.items():
        if not side.is_right():
            raise SystemExit(f"{kind.title}, {task}: the {name} model's result is wrong")
    times = time_sides(sides, rounds=1000, budget_seconds=options.seconds)
    baseline = times.pop("unpatched").median
    ratios = [f"{each.median / baseline:.3f}" for each in times.values()]
    return [f"{baseline * 1e3:.2f}", *ratios, *memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--compile", action="store_true", help="run under torch.compile")
    parser.add_argument("--model", choices=MODELS, action="append", help="the default is all")
    parser.add_argument("--task", choices=TASKS, action="append", help="the default is all")
    parser.add_argument("--dtype", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--seconds", type=float, default=5, help="to time each side for")
    options = parser.parse_args()

    torch.set_default_dtype(getattr(torch, options.dtype))
    columns = ["model", "task", "unpatched, ms", "patched", *["inlined"] * options.compile]
    columns += ["saved for backward, MiB", "patched"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name in options.model or MODELS:
        kind = MODELS[name]
        torch.manual_seed(0)
        model = kind.build()
        for task in options.task or TASKS:
            if task in kind.tasks:
                row = kind.title, task, *measure(kind, model, task, options)
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
