"""Makes a subclass of a layer's class that other libraries cannot tell from the original."""

from typing import Any

from torch import nn


class _HiddenFromRegistries(nn.Module):
    """Keeps the original's `__init_subclass__` from running for our subclass.

    Some libraries register each subclass there, and ours would take the original's place.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        is_ours = _HiddenFromRegistries in cls.__bases__
        if not is_ours:
            super().__init_subclass__(**options)


def make_subclass(original: type[nn.Module], members: dict[str, Any]) -> type[nn.Module]:
    """It has the original's names, by which other libraries find, initialize and split layers."""
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(original.__name__, (_HiddenFromRegistries, original), names | members)
