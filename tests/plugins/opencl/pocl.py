"""What the tests of the command share. CMakeLists.txt gives them two of PoCL's CPU devices."""

import os

from command import run_json

# PoCL allows a buffer a quarter of the machine's memory, and conformance needs one of 4 GiB. That
# buffer stays almost untouched, so it is safe to claim more memory than there is.
LARGE_MEMORY = {"HWLOC_SYNTHETIC": "numa:1(memory=64GB) core:2 pu:1"}


def variant(name):
    """The path of one of the changed backends that CMakeLists.txt builds."""
    return f"{os.environ['VARIANTS']}/{name}.so"


def first_device_of(name):
    return variant(name) + ":0"


def conform(*words, status=0):
    """The timeout leaves PoCL the time to compile the kernels on a busy machine."""
    return run_json("conform --timeout 120", *words, status=status, env=LARGE_MEMORY)
