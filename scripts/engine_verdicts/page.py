"""Writes the reports as a page of Markdown."""

import re
from collections.abc import Iterable
from pathlib import Path

from float64 import MAX_16_BIT_ULP, MAX_F32_ULP, MAX_ROW_FACTOR_ULP, MIN_IDENTICAL, Distance
from judging import SHAPE, Report, Trial, Verdict
from subject import EPS

import rmsnorm

INTRODUCTION = """\
<!-- scripts/engine_verdicts writes this page. -->
# Verdicts on real engines

We ran the RMSNorm of well-known engines on a CPU, and gave their results to [`explain`](explain.md). Look up your
engine here to see which [options](cli.md#the-norm) make `rmsnorm` compute the same thing. The same engine may round
differently on a GPU, or on another processor.

- **right** means that the result matches the plain formula, to within rounding.
- **right with** some options means that it matches once those options are given.
- **wrong** means that it differs by more than rounding in f32 can explain, whatever the options.

The last column gives each result's largest error in ulp. For 16-bit results, the percentage is the share of elements that
are correctly rounded.

{summary}
"""

METHOD = """\
## Method

Each function gets the inputs of `rmsnorm.revealing_inputs`: {rows} rows of {width} elements, all in one dtype, with an eps of
{eps:g}. `explain` is told only that eps. If it answers with options, it is asked again with those. The gradients are
judged with the options that were found for y. These rows have no large values, so they do not show whether an engine
overflows. [`rmsnorm.conform`](explain.md#testing-a-function) tests that.

Each verdict is then checked with a formula in NumPy's float64, which shares no code with `explain`:

- The results must match the formula, computed with the verdict's options and faults. In f32 they must be within {f32_ulp} ulp.
  In 16 bits they must be within {narrow_ulp} ulp, the factor that best fits each row must be within {factor_ulp} ulp of 1,
  and {identical:.0%} of y must be correctly rounded.
- Each option or fault that `explain` found must matter. Without it, some result must have fewer correctly rounded elements.
- If the script has no formula for a fault, it checks only that the results do not match the formula without the fault.

The errors in the tables are measured from the formula with the verdict's options, but without its faults. For a gradient,
the ulp is that of the largest element in the row.

This page is from rmsnorm {version}, on an {processor}. Another processor may have kernels for other dtypes.
To write it again, with a C compiler installed as `cc`:

```sh
micromamba create -n engines -c conda-forge python=3.12 pip clang onednn 'llama.cpp=*=cpu*'
micromamba activate engines
pip install . torch transformers liger-kernel onnx onnxruntime openvino 'mlx[cpu]' flax keras tinygrad apache-tvm ncnn
python scripts/engine_verdicts/run.py
```

To add an engine, write a module in `scripts/engine_verdicts/engines`.
"""


def processor() -> str:
    description = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"model name\s*: (.*)", description)[0]
    return f"{name} {'with' if 'avx512f' in description else 'without'} AVX-512"


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def flags(verdict: Verdict) -> str:
    """The options as the command takes them."""
    words = []
    for name, value in verdict.options.items():
        if name == "early_rounding":
            words.append("--rounding before-weight")
        else:
            flag = f"--{name.replace('_', '-')}"
            words.append(flag if value is True else f"{flag} {value:g}")
    return f"`{' '.join(words)}`" if words else ""


def verdict_text(verdict: Verdict) -> str:
    text = "**wrong**" if verdict.fault else "right"
    if verdict.options:
        text += f" with {flags(verdict)}"
    if verdict.fault:
        text += f": {verdict.fault}".replace("*", r"\*")
    if verdict.objection:
        text += f". **Not confirmed**: {verdict.objection}"
    elif not verdict.is_cause_checked:
        text += ". Float64 confirms only that it is wrong"
    return text


def distance_text(name: str, distance: Distance) -> str:
    text = f"{name} {distance.max_ulp:,.1f} ulp"
    return f"{text} ({distance.identical:.2%})" if distance.is_16_bit else text


def trial_row(trial: Trial) -> list[str]:
    if not trial.forward:
        return [trial.subject, trial.dtype, f"not run: {trial.not_run}", "", ""]
    gradients = verdict_text(trial.backward) if trial.backward else "-"
    errors = ", ".join(
        distance_text(name, distance)
        for verdict in trial.verdicts
        for name, distance in verdict.distances.items()
    )
    return [trial.subject, trial.dtype, verdict_text(trial.forward), gradients, errors]


def summary(reports: dict[str, Report]) -> str:
    def verdicts_on(report: Report) -> list[Verdict]:
        return [verdict for trial in report.trials for verdict in trial.verdicts]

    verdicts = [verdict for report in reports.values() for verdict in verdicts_on(report)]
    confirmed = sum(not verdict.objection for verdict in verdicts)
    faulty = [
        engine
        for engine, report in reports.items()
        if any(verdict.fault for verdict in verdicts_on(report))
    ]
    return (
        f"There are {len(verdicts)} verdicts on {len(reports)} engines, and a "
        f"[check in float64](#method) confirms {confirmed} of them.\n"
        f"Of those, {sum(bool(verdict.fault) for verdict in verdicts)} say that a result is "
        f"wrong{': see ' + ', '.join(faulty) if faulty else ''}."
    )


def page(reports: dict[str, Report]) -> str:
    """`reports` go by the names of their engines."""
    headings = ["function", "dtype", "y", "gradients", "error"]
    sections = [
        f"## {engine} {report.version}\n\n{table(headings, map(trial_row, report.trials))}\n"
        for engine, report in reports.items()
    ]
    method = METHOD.format(
        rows=SHAPE[0],
        width=SHAPE[1],
        eps=EPS,
        f32_ulp=MAX_F32_ULP,
        narrow_ulp=MAX_16_BIT_ULP,
        factor_ulp=MAX_ROW_FACTOR_ULP,
        identical=MIN_IDENTICAL,
        version=rmsnorm.__version__,
        processor=processor(),
    )
    return "\n".join([INTRODUCTION.format(summary=summary(reports)), *sections, method])
