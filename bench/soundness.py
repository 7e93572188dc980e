"""Ends the run if a peer is crippled, since a lead over it would mean nothing."""

import platform
import sys

import torch
from cases import SHAPES, Case
from problem import Problem
from sides.native import native_peers
from sides.python_peers import python_peers
from timing import Side, time_sides
from torch._inductor.cpu_vec_isa import pick_vec_isa

PEERS = ("oneDNN", "ggml", "ONNX Runtime", "PyTorch", "torch.compile")
MIN_GAIN = 1.1  # the speed-up that every peer must get from threads
ATTEMPTS = 3  # other work on the machine can hide a gain


def peers_on(threads: int, problem: Problem) -> dict[str, Side]:
    torch.set_num_threads(threads)
    sides = native_peers(problem) | python_peers(problem)
    if missing := [name for name in PEERS if name not in sides]:
        raise SystemExit(f"crippled: no f32 forward in {', '.join(missing)}")
    return sides


def gains_from_threads(name: str, alone: Side, together: Side) -> bool:
    seconds = time_sides({"alone": alone, "together": together}, rounds=5)
    gain = seconds["alone"].median / seconds["together"].median
    print(f"{name} gains {gain:.2f} times from {together.threads} threads", file=sys.stderr)
    return gain >= MIN_GAIN


def check_peers(threads: int) -> None:
    if not pick_vec_isa():
        raise SystemExit("crippled: Inductor finds no vector instructions")
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT" and platform.machine() == "x86_64":
        raise SystemExit("crippled: PyTorch uses no vector instructions")
    if threads == 1:
        return
    problem = Problem(Case("f32", SHAPES[-1]))  # the largest
    alone, together = peers_on(1, problem), peers_on(threads, problem)
    for name in PEERS:
        if not any(gains_from_threads(name, alone[name], together[name]) for _ in range(ATTEMPTS)):
            raise SystemExit(f"crippled, or the machine is busy: {name} gains nothing from threads")
