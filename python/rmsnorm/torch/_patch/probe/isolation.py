"""Runs a measurement so that the caller's modes do not reach it, and it leaves no trace."""

import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")

_IGNORE_ALL = "ignore", None, Warning, None, 0


def in_default_modes(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls the function, without warnings, in a new thread. That has none of the caller's modes: no
    autocast, default device or inference mode."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:  # noqa: BLE001 (the caller raises it)
            outcome.set_exception(error)

    # If two threads overlap in warnings.catch_warnings, one's filter can stay for good.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_ALL)
    try:
        thread = Thread(target=run)  # an executor takes no work once the main thread has returned
        thread.start()
        thread.join()
    finally:
        with suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_IGNORE_ALL)
    return outcome.result()
