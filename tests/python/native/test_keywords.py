"""How the native module reads keywords and the values of options."""

import numpy as np
import pytest
from support import assert_same_bits, noise

from rmsnorm import _native, rms_norm, rms_norm_backward

X, WEIGHT = noise(2, 4), noise(4)


@pytest.mark.parametrize(
    ("error", "words", "option"),
    [
        (TypeError, "eps must be a number, not NoneType", {"eps": None}),
        (TypeError, "eps must be a number, not str", {"eps": "1e-5"}),
        (TypeError, "weight_offset must be a number", {"weight_offset": None}),
        (TypeError, r"axis must be one integer, .* not \(0, 1\)", {"axis": (0, 1)}),
        (TypeError, "groups must be an integer, not float", {"groups": 2.0}),
        (ValueError, "groups is 0, but must be at least 1", {"groups": 0}),
        (ValueError, "gate_order is 'late', but must be after or before", {"gate_order": "late"}),
        (ValueError, "gate_activation is 1, but must be silu or sigmoid", {"gate_activation": 1}),
        (TypeError, r"channel_axis must be one integer, .* not \[1\]", {"channel_axis": [1]}),
        (ValueError, "factor is 0, but must not be", {"factor": 0}),
        (TypeError, "factor must be a number, not str", {"factor": "2"}),
        (ValueError, "statistic is None, but must be rms or l2 or l2-clamped", {"statistic": None}),
        (ValueError, "activation is 'gelu', but must be None or silu", {"activation": "gelu"}),
    ],
)
def test_a_bad_option_is_named(error, words, option):
    with pytest.raises(error, match=words):
        rms_norm(X, WEIGHT, **option)
    with pytest.raises(error, match=words):
        rms_norm_backward(X, WEIGHT, X, **option)


def test_a_keyword_may_be_built_at_run_time():
    name = "WEIGHT_OFFSET".lower()  # which Python does not intern
    y, _ = _native.forward_on_arrays(None, x=X, weight=WEIGHT, **{name: 1})
    assert_same_bits(y, rms_norm(X, WEIGHT, weight_offset=1))


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="there is no option epsilon"):
        _native.forward_on_arrays(None, x=X, epsilon=1)


def test_only_options_are_packed():
    with pytest.raises(TypeError, match="there is no option weight"):
        _native.pack_options(weight=WEIGHT)
    with pytest.raises(TypeError, match="must come from pack_options"):
        _native.forward_on_arrays(None, b"", x=X)


def test_a_choice_may_be_built_at_run_time():
    assert_same_bits(rms_norm(X, activation="SILU".lower()), rms_norm(X, activation="silu"))


def test_a_call_returns_the_outputs_of_the_inputs_that_it_has():
    def present(outputs):
        return [each is not None for each in outputs]

    assert present(_native.forward_on_arrays(None, x=X, residual=None)) == [True, False]
    assert present(_native.forward_on_arrays(None, x=X, residual=X)) == [True, True]
    gradients = _native.backward_on_arrays(None, x=X, dy=X, gate=X)
    assert present(gradients) == [True, False, True, False]


def test_a_value_that_changes_in_place_is_read_again():
    eps = np.array(1.0)
    rms_norm(X, eps=eps)
    eps[...] = 2
    assert_same_bits(rms_norm(X, eps=eps), rms_norm(X, eps=2.0))
