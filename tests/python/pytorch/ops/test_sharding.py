"""Several gloo processes on this machine. ranks.py has what each of them checks."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CHECKOUT, run

ENV = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
HERE = Path(__file__).parent


def launch(folder, ranks, *checks):
    def start(rank):
        run(sys.executable, HERE / "ranks.py", folder, str(rank), str(ranks), *checks, env=ENV)

    with ThreadPoolExecutor(ranks) as pool:
        assert len(list(pool.map(start, range(ranks)))) == ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_sharded_tensors_and_models(ranks, tmp_path):
    checks = (
        "any_sharding_has_the_bits_of_one_process",
        "a_channel_axis_and_modulation",
        "sequence_and_tensor_parallel",
        "data_parallel",
    )
    launch(tmp_path, ranks, *checks)


@pytest.mark.download
def test_a_lora_fine_tune_has_the_same_losses(tmp_path):
    launch(tmp_path, 2, "lora_under_fully_shard")


def test_the_example_prints_the_expected_rows():
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
    local = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    printed = run(*torchrun, *local, CHECKOUT / "examples/sequence_parallel.py", env=ENV).stdout
    expected = [0.36515, 0.73030, 1.09545, 1.46059] + [1.82574] * 4
    assert list(map(float, re.findall(r"\d\.\d+", printed)))[-8:] == pytest.approx(
        expected, abs=1e-5
    )
