"""The object that a measured forward gets as `self`, in place of the layer.

It is an instance of the layer's class, so methods, properties and `super()` work on it. It has no
attributes of its own. Each one that the forward reads is taken from the layer and becomes a
dependency, and setting one gets the layer rejected.
"""

import inspect
from typing import Any, NoReturn

from torch import Tensor, nn

from ..runtime.guard import MISSING
from ..subclass import make_subclass
from .dependencies import Dependencies
from .rejection import Reject
from .sublayers import Sublayers


class Proxy:
    """Makes that object, which is `instance`, and answers for it."""

    def __init__(
        self,
        layer: nn.Module,
        layer_class: type[nn.Module],
        dependencies: Dependencies,
        sublayers: Sublayers,
        reject: Reject,
    ) -> None:
        self._layer, self._layer_class = layer, layer_class
        self._dependencies, self._sublayers, self._reject = dependencies, sublayers, reject
        # The attributes that the sandbox supplies itself, such as the weight. They are not guarded.
        self.overrides: dict[str, object] = {}
        self.names_read: set[str] = set()

        members = {
            "__getattribute__": lambda _, name: self._get(name),
            "__getattr__": lambda _, name: self._get(name),  # so that nn.Module's never runs
            "__setattr__": lambda _, name, value: reject(f"it assigns to the attribute `{name}`"),
        }
        self.instance: Any = object.__new__(make_subclass(layer_class, members))
        self._weight_class = type("Weight", (nn.Parameter,), {"__getattr__": self._get_from_weight})

    def as_weight(self, tensor: Tensor) -> Tensor:
        """The tensor as a Parameter that rejects a forward which looks for an attribute on it.

        Libraries put attributes on a real weight, and we could not follow a branch on one of those.
        """
        return tensor.as_subclass(self._weight_class)

    def close(self) -> None:
        """Lets go of the layer.

        The classes made above refer to this object, and a class is always in a reference cycle. So
        they would keep the layer's memory until the garbage collector next runs.
        """
        del self._layer

    def _get(self, name: str) -> Any:
        self.names_read.add(name)
        if name in self.overrides:
            return self.overrides[name]
        if name == "__class__":
            return type(self.instance)
        if self._is_method_or_property(name):
            self._dependencies.add_member(name)
            return object.__getattribute__(self.instance, name)  # binds it to the proxy

        value = getattr(self._layer, name, MISSING)
        if isinstance(value, nn.Module):
            return self._sublayers.stand_in(name)
        self._dependencies.add_setting(name, value)
        if value is MISSING:
            raise AttributeError(name)
        return tuple(value) if isinstance(value, list) else value  # so that it cannot be changed

    def _is_method_or_property(self, name: str) -> bool:
        if name in vars(self._layer) or name == "__dict__":
            return False
        return hasattr(inspect.getattr_static(self._layer_class, name, None), "__get__")

    def _get_from_weight(self, name: str) -> NoReturn:
        if name.startswith("_"):  # PyTorch itself looks for such attributes
            raise AttributeError(name)
        self._reject(f"it looks for an attribute `{name}` on its weight")
