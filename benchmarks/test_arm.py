"""The code that a Jetson Orin or a Raspberry Pi 5 would run, counted under an emulator beside ONNX Runtime's."""

import numpy as np
import pytest

from benchmarks import arm
from benchmarks.actors import NETWORKS, SAC, inputs
from benchmarks.goals import Miss
from benchmarks.peers import label, quantized_by_onnx_runtime
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.targets import NEON_DOT
from flightrt.export.quantize.int8 import quantize
from flightrt.latency.neon import run_neon
from tests.compiler.models import mlp

pytestmark = pytest.mark.untimed

UNITS = f"instructions / cycles as {' / '.join(arm.MODELS)}"
_SMALL = "the products take 0.42 of float's, but the work between layers does not shrink"
_ACTIVATION = "the activation is computed in float either way"
MISSES = {
    "18-64-64-4 Relu": Miss(0.71, _SMALL),
    "146-64-64-4 Relu": Miss(0.64, _SMALL),
    "19-100-50-3 Relu": Miss(0.67, _SMALL),
    "17-128-128-6 Relu": Miss(0.56, _SMALL),
    "31-257-129-7 Relu": Miss(0.52, _SMALL),
    "18-64-64-4 Tanh": Miss(0.91, _ACTIVATION),
    "22-256-256-4 Tanh": Miss(0.64, _ACTIVATION),
    "48-512-256-128-12 Elu": Miss(0.52, _ACTIVATION),
}


def ours(model, observation):
    action, executed = run_neon(import_graph(model), observation, NEON_DOT)
    return action, arm.count(executed)


@pytest.fixture(scope="module")
def onnx_runtime(tmp_path_factory):
    return arm.OnnxRuntime(tmp_path_factory.mktemp("aarch64"))


@pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*network) for network in NETWORKS])
def test_int8_takes_half_of_float(widths, activation, record, goal):
    model, rows = mlp(widths, activation), inputs(widths)
    (_, fp32), (_, int8) = (ours(variant, rows[0]) for variant in (model, quantize(model, rows)))
    shares = {"instructions": int8.instructions / fp32.instructions}
    shares |= {core: int8.cycles[core] / fp32.cycles[core] for core in arm.MODELS}
    record(
        f"AArch64 ({UNITS}), and int8's share",
        {"network": label(widths, activation), "fp32": fp32, "int8": int8} | shares,
    )
    largest = max(shares[name] for name in ("instructions", "cortex-a76", "cortex-a78ae"))
    goal.at_most(largest, 0.5, MISSES.get(label(widths, activation)), noise=0.02)


@pytest.mark.parametrize("int8", [False, True], ids=["fp32", "int8"])
@pytest.mark.parametrize("widths", [(18, 64, 64, 4), SAC, (48, 512, 256, 128, 12)], ids=str)
def test_fewer_instructions_than_onnx_runtime(widths, int8, onnx_runtime, record):
    model, rows = mlp(widths), inputs(widths)
    action, own = ours(quantize(model, rows) if int8 else model, rows[0])
    result, *traces = onnx_runtime.run(quantized_by_onnx_runtime(model) if int8 else model, rows[0], widths[-1])
    np.testing.assert_allclose(result, action, atol=0.02 if int8 else 1e-5)
    whole, kernels = map(arm.count, traces)
    record(
        f"AArch64 beside ONNX Runtime ({UNITS})",
        {"network": label(widths, "int8" if int8 else "fp32"), "native": own, "one Run": whole, "its kernels": kernels},
    )
    assert own.instructions < whole.instructions
