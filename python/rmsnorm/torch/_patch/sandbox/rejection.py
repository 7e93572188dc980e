"""How a measurement ends when the layer turns out to be one that we cannot patch."""

from collections.abc import Callable
from typing import NoReturn


class Rejected(Exception):
    """The message is a sentence about the layer that says what was found. Users get to read it."""


class ForwardRaised(Rejected):
    """The layer's own forward raised an exception, which is the `__cause__` of this one."""


# What an observer calls, with the reason, to stop the forward that is running.
Reject = Callable[[str], NoReturn]
