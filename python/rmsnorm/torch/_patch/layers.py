"""Lists the layers of a model or of a pipeline."""

from collections.abc import Mapping
from typing import Protocol

from torch import nn


class Pipeline(Protocol):
    """A diffusers pipeline. It holds models, but is not a module itself."""

    @property
    def components(self) -> Mapping[str, object]: ...


def named_layers(model: nn.Module | Pipeline) -> dict[str, nn.Module]:
    """Every module, once, by its name. In a pipeline, a name starts with that of the component."""
    if isinstance(model, nn.Module):
        return dict(model.named_modules())
    components = getattr(model, "components", None)
    if not isinstance(components, Mapping):
        raise TypeError(
            f"expected a torch.nn.Module or a diffusers pipeline, but got a {type(model).__name__}"
        )
    layers: dict[str, nn.Module] = {}
    seen: set[nn.Module] = set()
    for name, component in components.items():
        if isinstance(component, nn.Module):
            layers.update(component.named_modules(seen, prefix=name))
    return layers
