from typing import Any

from torch import nn


class _Unannounced(nn.Module):
    """Comes first among the bases, so that a registry in `__init_subclass__` keeps the original."""

    def __init_subclass__(cls, **options: Any) -> None:
        if _Unannounced not in cls.__bases__:
            super().__init_subclass__(**options)


def subclass(original: type[nn.Module], body: dict[str, Any]) -> type[nn.Module]:
    """Under the original's names, by which other libraries find, initialize and split their layers."""
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(original.__name__, (_Unannounced, original), names | body)
