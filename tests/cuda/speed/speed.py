"""Times the cuda backend beside a device copy, PyTorch and cuDNN, and prints a Markdown table.

Each side's calls, on enough different tensors to defeat the L2 cache, are one CUDA graph. The sides
take turns to replay theirs between events. A peer's backward is given the row statistic that its
forward would have saved. `--device cpu` rehearses all but the graphs, and is no benchmark.
"""

import argparse
import statistics
import time

import cudnn
import ours
import torch

EPS = 1e-6
SHAPES = [f"32768x{width}" for width in (128, 256, 1024, 4096, 8192, 32768)]
SHAPES += ["4096x262144", "1x4096", "32x4096"]
PEERS = "eager", "compiled", "cuDNN"
ROTATED_BYTES = 256 << 20
ROUNDS = 15


def torch_forward(x, weight, eps):
    return (torch.nn.functional.rms_norm(x, weight.shape, weight, eps),)


def torch_backward(x, weight, _eps, dy, saved):
    return torch.ops.aten._fused_rms_norm_backward(dy, x, weight.shape, saved, weight, [True, True])


def copy(x, *_):
    return (torch.empty_like(x).copy_(x),)


def make_inputs(shape, dtype, direction, device):
    rows, width = map(int, shape.split("x"))
    count = min(max(ROTATED_BYTES // (rows * width * dtype.itemsize), 1), 32)
    weight = torch.randn(width, dtype=dtype, device=device)
    inputs = []
    for _ in range(count):
        x = torch.randn(rows, width, dtype=dtype, device=device)
        inputs.append((x, weight, EPS))
        if direction == "backward":
            norm = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float32)
            inputs[-1] += torch.randn_like(x), (norm.square() / width + EPS).rsqrt()
    return inputs


def check_agreement(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        error = torch.linalg.vector_norm(result - wanted.to(result.dtype), dtype=torch.float32)
        relative = float(error / torch.linalg.vector_norm(wanted, dtype=torch.float32))
        if not relative < (1e-2 if result.dtype == torch.bfloat16 else 1e-4):
            raise RuntimeError(f"differs from ours by {relative:.1e}")


class Timer:
    """Microseconds for one call. It keeps the outputs, so that those rotate too."""

    def __init__(self, function, inputs, stream):
        self.run = lambda: [function(*arguments) for arguments in inputs]
        self.count, self.graph = len(inputs), None
        if stream is not None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=stream):
                self.outputs = self.run()

    def __call__(self):
        if self.graph is None:
            started = time.perf_counter()
            self.run()
            return (time.perf_counter() - started) * 1e6 / self.count
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.graph.replay()  # keeps the GPU busy while the timed one is queued
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e3 / self.count


def measure(sides, inputs, stream, notes):
    """The times of each side that runs and agrees. Only a peer may fail."""
    expected = sides["ours"](*inputs[0])
    timers = {}
    for name, function in sides.items():
        try:
            if name in PEERS:
                check_agreement(function(*inputs[0]), expected)
            timers[name] = Timer(function, inputs, stream)
        except Exception as error:
            if name not in PEERS:
                raise
            notes.add(f"{name}: {str(error).strip().splitlines()[0][:150]}")
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: [each[name] for each in rounds] for name in timers}


def report(label, passes, tensor_bytes, times):
    """Prints a row, and returns our speed over the fastest peer's."""
    median = {name: statistics.median(values) for name, values in times.items()}
    low, _, high = statistics.quantiles(times["ours"])
    own = median["ours"]
    lead = min(median[name] for name in PEERS if name in median) / own
    cells = [
        f"{own:.1f} ± {(high - low) / 2:.1f}",
        f"{passes * tensor_bytes / own / 1e3:.0f}",
        f"{passes / 2 * median['copy'] / own:.2f}",
        *(f"{median[name]:.1f}" if name in median else "lacks" for name in PEERS),
        f"{lead:.2f}",
    ]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return lead


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, metavar="ROWSxWIDTH")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    library, peer = ours.Library(options.device), cudnn.Library()
    stream = torch.cuda.Stream() if options.device == "cuda" else None
    if stream is not None:
        torch.cuda.set_stream(stream)
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}. Medians in µs.\n")
    print(f"| case | ours | GB/s | of copy | {' | '.join(PEERS)} | lead |\n{'|---' * 8}|")

    leads, notes = {"forward": [], "backward": []}, set()
    for shape in options.shapes:
        for dtype in torch.bfloat16, torch.float32:
            for direction, eager, passes in (
                ("forward", torch_forward, 2),
                ("backward", torch_backward, 3),
            ):
                torch.compiler.reset()
                sides = {
                    "ours": getattr(library, direction),
                    "copy": copy,
                    "eager": eager,
                    "compiled": torch.compile(eager, dynamic=False, fullgraph=True),
                    "cuDNN": getattr(peer, direction),
                }
                inputs = make_inputs(shape, dtype, direction, options.device)
                label = f"{direction} {shape} {str(dtype).removeprefix('torch.')}"
                times = measure(sides, inputs, stream, notes)
                leads[direction].append(report(label, passes, inputs[0][0].nbytes, times))
    print()
    for direction, values in leads.items():
        print(f"- {direction}: mean lead {statistics.geometric_mean(values):.2f} (geometric)")
    for note in sorted(notes):
        print(f"- {note}")


main()
