"""Import order, threads, forks and exit. Each test runs a Python program of its own.

Those programs count their threads in /proc/self/task. A forked child sets an alarm, so that a
deadlock fails the test and does not hang it.
"""

import os

import pytest
from support import run_python

TWO_THREADS = {"OMP_NUM_THREADS": "2"}

# Checks that torch.set_num_threads applies to a call from a new thread, and then that the forked
# workers of a DataLoader get the bits of their parent, which has used its threads by then.
FORKED_WORKERS = """
    {imports}
    import numpy, os, threading

    def threads_started_by_a_call():
        before = set(os.listdir("/proc/self/task"))
        rmsnorm.rms_norm(x)
        started.append(len(set(os.listdir("/proc/self/task")) - before))

    x, started = torch.from_numpy(numpy.random.rand(256, 1024).astype('f4')), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        thread = threading.Thread(target=threads_started_by_a_call)
        thread.start()
        thread.join()
    assert started[0] == 0 and started[1] > 0, started

    import rmsnorm.torch
    layer = rmsnorm.torch.RMSNorm(1024).requires_grad_(False)
    y = layer(x)
    assert (x @ x.T).isfinite().all()
    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, multiprocessing_context="fork", timeout=120,
        collate_fn=lambda _: layer(x).numpy().tobytes() == y.numpy().tobytes())
    assert list(loader) == [True] * 4
"""


@pytest.mark.parametrize("imports", ["import rmsnorm, torch", "import torch, rmsnorm"])
def test_either_import_order_shares_threads_and_survives_forked_workers(imports):
    run_python(FORKED_WORKERS.format(imports=imports), env=os.environ | TWO_THREADS)


@pytest.mark.parametrize("before_the_fork", ["", "import rmsnorm"])
def test_a_child_has_threads_whenever_the_package_was_imported(before_the_fork):
    code = f"""
        {before_the_fork}
        import os, signal, numpy, torch
        assert torch.ones(1 << 22).sum() == 1 << 22  # on PyTorch's threads
        if os.fork() == 0:
            signal.alarm(120)
            import rmsnorm
            y = rmsnorm.rms_norm(numpy.full((512, 4096), 2.0, "f4"), eps=0)
            os._exit(0 if (y == 1).all() and len(os.listdir("/proc/self/task")) > 1 else 1)
        assert os.wait()[1] == 0
    """
    run_python(code, env=os.environ | TWO_THREADS)


@pytest.mark.parametrize("before_the_call", ["", "import torch"])
def test_a_child_can_use_pytorchs_threads_after_the_parents_call(before_the_call):
    code = f"""
        import os, signal, numpy, rmsnorm
        {before_the_call}
        rmsnorm.rms_norm(numpy.ones((512, 4096), "f4"))
        import torch
        threads = set(os.listdir("/proc/self/task"))
        if os.fork() == 0:
            signal.alarm(120)
            right = torch.ones(1 << 22).sum() == 1 << 22
            os._exit(0 if right and len(os.listdir("/proc/self/task")) > 1 else 1)
        assert os.wait()[1] == 0
        assert set(os.listdir("/proc/self/task")) == threads
    """
    run_python(code, env=os.environ | TWO_THREADS | {"OPENBLAS_NUM_THREADS": "1"})


def test_threads_may_patch_and_unpickle_at_once_and_after_the_main_thread_returns():
    code = """
        import pickle, threading, warnings, torch
        from rmsnorm.torch import patch

        class MyNorm(torch.nn.RMSNorm):
            def forward(self, x):
                return super().forward(x)

        def load_late():
            threading.main_thread().join()
            print(patch(pickle.loads(stored)), warnings.filters == filters)

        layers = [MyNorm(width) for width in (8, 16, 24, 32)]
        patch(layers[0])
        stored, filters = pickle.dumps(layers[0]), list(warnings.filters)
        threads = [threading.Thread(target=patch, args=(each,)) for each in layers[1:]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        threading.Thread(target=load_late).start()
    """
    assert run_python(code).stdout == "0 True\n"


def test_it_needs_no_torch_and_exits_quietly():
    code = """
        import sys, numpy, rmsnorm
        y = rmsnorm.rms_norm(numpy.ones(4))
        assert "torch" not in sys.modules
    """
    assert run_python(code).stderr == ""


def test_a_bad_variable_fails_the_call_and_not_the_import():
    code = """
        import numpy, pytest, rmsnorm
        with pytest.raises(RuntimeError, match="RMSNORM_CPU_ISA is"):
            rmsnorm.rms_norm(numpy.ones(4), backend="cpu")
    """
    run_python(code, env=os.environ | {"RMSNORM_CPU_ISA": "mmx"})


def test_a_daemon_thread_inside_a_call_lets_the_interpreter_exit():
    run_python("""
        import threading, time, numpy, rmsnorm

        def normalize():
            while True:
                rmsnorm.rms_norm(numpy.ones((8, 4096), "f4"))

        threading.Thread(target=normalize, daemon=True).start()
        time.sleep(0.1)
    """)
