from typing import Any

from torch import nn


class _Unannounced(nn.Module):
    """Comes first among the bases, so that a registry in `__init_subclass__` keeps the original."""

    def __init_subclass__(cls, **options: Any) -> None:
        if _Unannounced not in cls.__bases__:
            super().__init_subclass__(**options)


def subclass(original: type[nn.Module], body: dict[str, Any]) -> type[nn.Module]:
    """Under the original's name, by which transformers initializes and splits its layers."""
    return type(original.__name__, (_Unannounced, original), body)
