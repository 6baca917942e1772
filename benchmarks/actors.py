"""The networks that are timed.

Every call gets a different observation. The native backend skips inputs that a ReLU zeroed, so the time that no
observation can exceed is taken from a twin of each network, in which every unit is always on.
"""

from functools import cache

from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import mlp, observations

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


def inputs(widths):
    return observations(300, widths[0])


@cache
def native(widths, activation="Relu", *, int8=False, worst_case=False):
    model = mlp(widths, activation, all_active=worst_case and activation == "Relu")
    return make_backend(quantize(model, inputs(widths)) if int8 else model, "native")
