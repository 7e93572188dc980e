"""A patched layer does what the unpatched one does, whatever is changed after `patch`."""

import copy
import pickle
import sys
import types

import pytest
import torch
from pairs import (
    assert_same,
    patched_pair,
    runs_our_kernel,
)
from torch import nn
from torch.testing import assert_close
from transformers.activations import ACT2FN
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

from rmsnorm.torch import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")

# A forward that reads something in each way that Python has.
SOURCE = """
import types, torch
from torch.nn import functional as F

SCALE, TABLE, CONFIG = 1.0, {"scale": 1.0}, types.SimpleNamespace(scale=1.0)

def helper(x, scale=1.0):
    return x * scale

def enclosing():
    scale = 1.0
    return lambda x: x * scale

enclosed = enclosing()

class Base(torch.nn.Module):
    def inherited(self, x):
        return x

class MyNorm(Base):
    of_class = by_type = 1.0

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(16))
        self.eps, self.k, self.shape, self.function = 1e-6, 1.0, [16], helper
        self.register_parameter("bias", None)

    def method(self, x):
        return x

    def inherited(self, x):
        return super().inherited(x)

    static = staticmethod(lambda x: x)
    of_the_class = classmethod(lambda cls, x: x)
    computed = property(lambda self: 1.0)

    def forward(self, x):
        h = F.rms_norm(x.float(), self.shape, self.weight.float(), self.eps)
        h = self.of_the_class(self.static(self.inherited(self.method(enclosed(self.function(h))))))
        h = h * self.k * self.of_class * type(self).by_type * self.computed
        h = h * SCALE * TABLE["scale"] * CONFIG.scale * getattr(self, "absent", 1)
        return (h if self.bias is None else h + self.bias).to(x.dtype)
"""


@pytest.fixture
def code(monkeypatch):
    """A module of its own for each test, which is free to change it."""
    module = types.ModuleType("users_code")
    exec(SOURCE, vars(module))  # noqa: S102
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def double(*arguments):
    return 2 * arguments[-1]


def subclass_with(layer, **members):
    layer.__class__ = type("Later", (type(layer),), members)


def shift_the_weight(layer, name):
    return nn.Module.__getattr__(layer, name) + 1 if name == "weight" else None


# Statements that run in the module of SOURCE, and so reach both layers at once.
SHARED_CHANGES = {
    "forward": "MyNorm.forward = double",
    "forward, by a builtin": "MyNorm.forward = torch.neg",
    "forward, by a static method": "MyNorm.forward = staticmethod(lambda x: 2 * x)",
    "forward's code": "MyNorm.forward.__code__ = double.__code__",
    "a method": "MyNorm.method = double",
    "a method's code": "MyNorm.method.__code__ = double.__code__",
    "a base's method": "Base.inherited = double",
    "a static method": "MyNorm.static = staticmethod(double)",
    "a class method": "MyNorm.of_the_class = classmethod(double)",
    "a property": "MyNorm.computed = 2.0",
    "a class attribute": "MyNorm.of_class = 2.0",
    "one read from the type": "MyNorm.by_type = 2.0",
    "a new class attribute": "MyNorm.absent = 2.0",
    "a property for the weight": "MyNorm.weight = property(lambda self: torch.ones(16))",
    "a global number": "SCALE = 2.0",
    "a global function": "enclosed = double",
    "a dictionary's entry": "TABLE['scale'] = 2.0",
    "an object's attribute": "CONFIG.scale = 2.0",
    "a default argument": "helper.__defaults__ = (2.0,)",
    "an enclosed variable": "enclosed.__closure__[0].cell_contents = 2.0",
}

# Statements that run once for each layer.
LAYER_CHANGES = {
    "eps": "layer.eps = 0.5",
    "a number": "layer.k = 2.0",
    "a number, by a vector": "layer.k = torch.arange(16.0)",
    "a function": "layer.function = double",
    "a new attribute": "layer.absent = 2",
    "a hidden method": "layer.method = double",
    "a sub-layer for a function": "layer.function = nn.Tanh()",
    "a bias": "layer.bias = nn.Parameter(torch.ones(16))",
    "the weight, by a plain tensor": "del layer.weight; layer.weight = torch.ones(16)",
    "a subclass": "subclass_with(layer, method=double)",
    "a __getattr__": "subclass_with(layer, absent=1, __getattr__=shift_the_weight)",
}


def apply(change, code, layers):
    if change in SHARED_CHANGES:
        code.double = double
        exec(SHARED_CHANGES[change], vars(code))  # noqa: S102
    else:
        for layer in layers:
            exec(LAYER_CHANGES[change], globals(), {"layer": layer})  # noqa: S102


@pytest.mark.parametrize("change", [*SHARED_CHANGES, *LAYER_CHANGES])
def test_a_change_takes_effect(change, code):
    (ours, theirs), x = patched_pair(code.MyNorm()), torch.randn(3, 16)
    before = theirs(x)
    with torch.no_grad():  # which prepares the call
        assert runs_our_kernel(ours, x)
        apply(change, code, [ours, theirs])
        assert_close(ours(x), theirs(x))
    assert not torch.allclose(theirs(x), before)
    assert_close(ours(x), theirs(x))
    assert_close(copy.deepcopy(ours)(x), theirs(x))
    assert unpatch(ours) == 1
    assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(
    "change",
    ["forward", "a method", "a base's method", "a global number", "an enclosed variable"]
    + ["a dictionary's entry", "eps", "a number", "a number, by a vector", "a bias"],
)
def test_a_change_takes_effect_in_a_compiled_layer(change, code):
    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    torch.compiler.reset()
    (ours, theirs), x, graphs = patched_pair(code.MyNorm()), torch.randn(3, 16), []
    compiled = torch.compile(lambda x: ours(x), fullgraph=True, backend=backend)
    assert_close(compiled(x), theirs(x))
    assert_close(compiled(x), theirs(x))
    assert len(graphs) == 1 and "rmsnorm.forward" in graphs[0]
    apply(change, code, [ours, theirs])
    assert_close(compiled(x), theirs(x))


@pytest.mark.parametrize("name, value", [("k", 1.0), ("eps", 1e-6)])
def test_a_number_that_becomes_a_parameter_gets_its_gradient(name, value):
    class ScaledNorm(LlamaRMSNorm):
        k, eps = 1.0, 1e-6

        def forward(self, x):
            h = x.float()
            h = h * torch.rsqrt(h.square().mean(-1, keepdim=True) + self.eps)
            return (h * self.weight.float() * self.k).to(x.dtype)

    layers, x = patched_pair(ScaledNorm(16)), torch.randn(3, 16)
    delattr(ScaledNorm, name)
    for layer in layers:
        setattr(layer, name, nn.Parameter(torch.tensor(value)))
        layer(x).sum().backward()
    assert getattr(layers[1], name).grad != 0
    assert_close(*(getattr(layer, name).grad for layer in layers))


def test_a_compiled_layer_may_fall_back_on_a_forward_that_breaks_the_graph(code):
    (ours, theirs), x = patched_pair(code.MyNorm()), torch.randn(3, 16)
    code.MyNorm.method = lambda self, x: torch._dynamo.graph_break() or 2 * x
    assert_close(torch.compile(ours, backend="eager")(x), theirs(x))


def test_a_change_to_a_list_in_place_takes_effect(code):
    ours, _ = patched_pair(code.MyNorm())
    ours.shape[0] = 8
    with pytest.raises(RuntimeError, match="normalized_shape"):
        ours(torch.randn(3, 16))


@pytest.mark.parametrize(
    "layer_class, owner, name",
    [
        (GemmaRMSNorm, GemmaRMSNorm, "_norm"),
        (GemmaRMSNorm, GemmaRMSNorm, "forward"),
        (LlamaRMSNorm, torch, "rsqrt"),
        (nn.RMSNorm, nn.RMSNorm, "forward"),
        (nn.RMSNorm, nn.functional, "rms_norm"),
        (nn.RMSNorm, torch, "rms_norm"),
    ],
)
def test_a_library_replaces_a_function_for_a_while(layer_class, owner, name, monkeypatch):
    def replacement(*arguments):
        return 2 * next(each for each in arguments if torch.is_tensor(each))

    (ours, theirs), x = patched_pair(layer_class(16)), torch.randn(3, 16)
    stored, before = pickle.dumps(ours), theirs(x)
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(owner, name, replacement)
        assert not torch.allclose(theirs(x), before)
        copies = copy.copy(ours), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))
        for layer in ours, *copies, pickle.loads(stored):
            assert torch.equal(layer(x), theirs(x))
    for layer in ours, copy.deepcopy(ours), pickle.loads(stored):
        assert runs_our_kernel(layer, x)
        assert_close(layer(x), before)


def test_a_change_to_the_activations_of_transformers_takes_effect(monkeypatch):
    (ours, theirs), (x, gate) = patched_pair(Qwen3NextRMSNormGated(16)), torch.randn(2, 3, 16)
    silu_class = dict.get(ACT2FN, "silu")
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(silu_class, "forward", double)
        assert_same(ours(x, gate), theirs(x, gate))
    try:  # monkeypatch would put back a layer, since that is what a look-up in ACT2FN returns
        ACT2FN["silu"] = nn.Tanh
        assert_same(ours(x, gate), theirs(x, gate))
    finally:
        ACT2FN["silu"] = silu_class
    assert runs_our_kernel(ours, x, gate)


def test_a_replacement_may_call_the_forward_that_it_took_from_a_patched_layer(code):
    (ours, theirs), x = patched_pair(code.MyNorm()), torch.randn(3, 16)
    before, taken = theirs(x), type(ours).forward
    code.MyNorm.forward = lambda self, x: 2 * taken(self, x)
    assert_close([ours(x), theirs(x)], [2 * before] * 2)


@pytest.mark.parametrize("name", ["forward", "method"])
def test_a_change_through_the_layers_type_outlasts_unpatch(name, code):
    (ours, theirs), x = patched_pair(code.MyNorm()), torch.randn(3, 16)
    for layer in ours, theirs:
        setattr(type(layer), name, lambda self, x: 2 * x)
    expected = theirs(x)
    setattr(code.MyNorm, name, None)
    assert torch.equal(ours(x), expected)
    assert unpatch(ours) == 1
    assert torch.equal(ours(x), expected)


def test_patching_again_measures_a_changed_layer(code):
    (ours, theirs), x = patched_pair(code.MyNorm()), torch.randn(3, 16)
    earlier = code.MyNorm.forward
    code.MyNorm.forward = lambda self, x: earlier(self, x)
    assert not runs_our_kernel(ours, x)
    assert patch(ours) == 1 and patch(ours) == 0
    assert runs_our_kernel(ours, x)
    assert_close(ours(x), theirs(x))
    ours.k = 2.0
    assert patch(ours) == 1 and runs_our_kernel(ours, x)
    assert_close(ours(x), 2 * theirs(x))
    ours.k = 0.0
    with pytest.warns(UserWarning, match="1 of 1 norms"):
        assert patch(ours) == 0
    assert not ours(x).any()
