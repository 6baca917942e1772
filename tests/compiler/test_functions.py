"""The elementary functions, as compiled in float32, against double precision."""

import math

import numpy as np
import pytest

from flightrt.compiler.graph import Graph, Map, Vector
from flightrt.runtime.backends.native import NativeBackend
from flightrt.tracing import functions
from flightrt.tracing.scalar import Expr, Op

SIZES = np.geomspace(1e-20, 80, 4000)
EITHER_SIGN = np.concatenate([-SIZES, [0], SIZES, np.linspace(-10, 10, 4001)])


def compiled(function, x):
    given, result = Vector(len(x)), Vector(len(x))
    step = Map(result, function(Expr(Op.INPUT, source=given.whole)))
    return NativeBackend(Graph(given, Vector(0), (step,), result.whole, ()))(x)


@pytest.mark.parametrize(
    ("function", "exact", "x", "absolute"),
    [
        (functions.exp, np.exp, EITHER_SIGN, 0),
        (functions.expm1, np.expm1, EITHER_SIGN, 0),
        (functions.tanh, np.tanh, EITHER_SIGN, 0),
        (functions.sigmoid, lambda x: 1 / (1 + np.exp(-x)), EITHER_SIGN, 0),
        (functions.softplus, lambda x: np.logaddexp(0, x), EITHER_SIGN, 0),
        (functions.erf, np.vectorize(math.erf), EITHER_SIGN, 0),
        (functions.log, np.log, np.concatenate([np.geomspace(1e-37, 3e38, 4000), np.linspace(0.5, 2, 999)]), 0),
        (functions.sin, np.sin, 100 * EITHER_SIGN, 3e-7),
        (functions.cos, np.cos, 100 * EITHER_SIGN, 3e-7),
        (functions.floor, np.floor, 1e6 * EITHER_SIGN, 0),
    ],
)
def test_function_is_accurate_to_a_few_last_bits(function, exact, x, absolute):
    x = x.astype(np.float32)
    np.testing.assert_allclose(compiled(function, x), exact(x.astype(np.float64)), rtol=5e-7, atol=absolute)


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "sigmoid", "softplus", "erf", "log", "sin", "cos", "floor"])
def test_nan_is_never_turned_into_a_number(name):
    assert np.isnan(compiled(lambda x: getattr(functions, name)(x / x), np.zeros(3))).all()


def test_the_logarithm_is_right_at_the_edges_of_its_domain():
    result = compiled(lambda x: functions.log(x * x * x), np.array([-1, 0, 1, 1e20]))
    np.testing.assert_array_equal(result, [np.nan, -np.inf, 0, np.inf])
