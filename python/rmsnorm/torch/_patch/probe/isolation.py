"""Runs a measurement so that the caller's modes do not reach it, and it gives no warning."""

import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")

# An entry of warnings.filters: the action, message, category, module and line.
_IGNORE_ALL_WARNINGS = "ignore", None, Warning, None, 0


def run_isolated(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls the function in a new thread, and waits for its result or its exception.

    PyTorch's modes belong to a thread, so a new one has no autocast, default device or inference
    mode.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:  # noqa: BLE001 (the caller raises it)
            outcome.set_exception(error)

    # We edit the filters by hand. If two threads overlap in warnings.catch_warnings, the filter of
    # one can stay for good.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_ALL_WARNINGS)
    try:
        thread = Thread(target=run)  # an executor takes no work once the main thread has returned
        thread.start()
        thread.join()
    finally:
        with suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_IGNORE_ALL_WARNINGS)
    return outcome.result()
