"""From a model in memory to a callable actor."""

import timeit

import pytest

from benchmarks.actors import SAC, inputs
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import mlp


@pytest.mark.parametrize(("widths", "limit_s"), [((18, 64, 64, 4), 0.2), (SAC, 1.0)], ids=str)
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_compiling_is_quick(widths, limit_s, precision, benchmark):
    model = quantize(mlp(widths), inputs(widths)) if precision == "int8" else mlp(widths)
    benchmark.pedantic(make_backend, (model, "native"), rounds=5, warmup_rounds=1)
    assert benchmark.stats["median"] < limit_s


@pytest.mark.parametrize("widths", [(22, 840, 840, 4), (22, *[256] * 12, 4)], ids=["wider", "deeper"])
def test_compiling_grows_no_faster_than_the_weights(widths, record):
    models = mlp(SAC), mlp(widths)
    base_s, large_s = (min(timeit.repeat(lambda m=m: make_backend(m, "native"), number=1, repeat=3)) for m in models)
    growth = models[1].ByteSize() / models[0].ByteSize()
    record(
        "Compiling ten times the weights of 22-256-256-4",
        {"widths": widths, "times the weights": growth, "seconds": large_s, "times as long": large_s / base_s},
    )
    assert large_s / base_s <= growth
