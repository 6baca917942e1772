import ctypes
import math
import signal
from dataclasses import dataclass, field

import numpy as np
import pytest

from flightrt.compiler.calls import chain
from flightrt.compiler.routines import compile_routines
from flightrt.tracing.functions import atan2, exp
from flightrt.tracing.records import allocate, choose, load
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import clip, is_finite, negate, where


@dataclass
class Pair:
    a: float = 0.0
    b: float = 0.0


@dataclass
class Precise:
    REAL = ctypes.c_double
    total: float = 0.0


@dataclass
class Mixed:
    flag: bool = False
    count: int = signal.SIGINT
    pairs: list = field(default_factory=lambda: [Pair(1.0, 2.0), Pair(3.0, 4.0)])
    precise: Precise = field(default_factory=Precise)


def compiled(function, template, **options):
    (native,) = compile_routines(trace("routine", function, record=template, **options))
    struct = allocate(template)
    return struct, native.bind(struct)


def of_pair(function):
    def update(record):
        record.a = function(record.a, record.b)

    struct, call = compiled(update, Pair())

    def evaluate(a, b=0.0):
        struct.a, struct.b = a, b
        call.run()
        return struct.a

    return evaluate


def shuffle(record):
    record.flag = negate(record.flag)
    record.count = record.count + where(record.flag, 2, 5)
    record.pairs = choose(record.flag, record.pairs[::-1], record.pairs)
    record.precise.total = record.precise.total + record.pairs[0].b / 4


def test_compiled_code_does_what_the_python_source_does():
    plain = Mixed()
    struct, call = compiled(shuffle, Mixed())
    for _ in range(5):
        shuffle(plain)
        call.run()
        assert load(struct, Mixed()) == plain
    assert plain.count == 18


def test_a_chain_runs_every_call():
    struct, call = compiled(shuffle, Mixed())
    chain([call] * 4).run()
    assert struct.count == 16


def test_a_double_precision_routine_keeps_small_increments():
    def add(record):
        record.total = record.total + 1e-12

    struct, call = compiled(add, Precise(1.0), real=ctypes.c_double)
    call.run()
    assert struct.total == 1 + 1e-12


def test_binding_the_wrong_struct_is_refused():
    (native,) = compile_routines(trace("routine", shuffle, record=Mixed()))
    with pytest.raises(TypeError, match="Expected"):
        native.bind(allocate(Pair()))


def test_branching_on_a_traced_value_is_refused():
    with pytest.raises(TypeError, match="where"):
        trace("routine", lambda record: record.a if record.a > 0 else None, record=Pair())


def test_a_flag_is_not_taken_for_a_number():
    with pytest.raises(TypeError, match="where"):
        of_pair(lambda a, b: a + (b > 0))


def test_a_flag_that_is_stored_in_a_number_is_one_as_in_python_and_c():
    assert of_pair(lambda a, b: a > b)(2, 1) == 1


def test_limits_and_exp_keep_nan():
    assert math.isnan(of_pair(lambda a, _: clip(a, -1, 1))(math.nan))
    assert math.isnan(of_pair(lambda a, _: exp(a))(math.nan))


@pytest.mark.parametrize("value", [0.0, -3e38, math.inf, -math.inf, math.nan])
def test_is_finite(value):
    assert of_pair(lambda a, _: where(is_finite(a), 1, 0))(value) == math.isfinite(value)


def test_exp_is_accurate_to_float32():
    native = of_pair(lambda a, _: exp(a))
    for x in np.linspace(-87, 88, 2001, dtype=np.float32).tolist():
        assert native(x) == pytest.approx(math.exp(x), rel=3e-7, abs=0)


def test_atan2_is_accurate_to_float32_in_every_quadrant():
    native = of_pair(atan2)
    points = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32).tolist()
    for y, x in [*points, (0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]:
        assert native(y, x) == pytest.approx(math.atan2(y, x), abs=5e-7)
