"""The networks that are timed. Every call gets a different observation, though none takes longer than another."""

from functools import cache, partial

from flightrt.compiler.onnx_file import read_model
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import PUBLISHED, mlp, observations, published

SAC = (22, 256, 256, 4)
SHAPES = [
    (18, 64, 64, 4),
    (146, 64, 64, 4),
    (19, 100, 50, 3),
    (17, 128, 128, 6),
    SAC,
    (31, 257, 129, 7),
    (22, 400, 300, 4),
    (48, 512, 256, 128, 12),
]
NETWORKS = [(widths, "Relu") for widths in SHAPES] + [
    ((18, 64, 64, 4), "Tanh"),
    (SAC, "Tanh"),
    ((48, 512, 256, 128, 12), "Elu"),
]
NO_VNNI = "without VNNI, 16-bit activations take five instructions for every 32 weights"


def inputs(widths):
    return observations(300, widths[0])


@cache
def native(widths, activation="Relu", *, int8=False, all_active=False):
    model = mlp(widths, activation, all_active=all_active)
    return make_backend(quantize(model, inputs(widths)) if int8 else model, "native")


def published_policies():
    """By name, a function that gives each one's graph."""
    return {name: partial(lambda name: read_model(published(name)), name) for name in PUBLISHED}
