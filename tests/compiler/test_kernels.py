import re

import numpy as np
import pytest

from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.jit import assembly
from flightrt.compiler.kernels.network import emit_network
from flightrt.compiler.targets import AVX2, AVX512, NEON, NEON_DOT, SSE2, host_target
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.backends.native import NativeBackend
from tests.compiler.models import Sketch, integer_layer, mlp, observations, recurrent_actor
from tests.compiler.processors import ICE_LAKE, PROCESSORS, ZEN_4, as_parameter, runner
from tests.compiler.random_graphs import random_model


@pytest.fixture(params=[as_parameter(target) for target in PROCESSORS])
def run(request, tmp_path):
    return runner(request.param, tmp_path)


def assert_agrees(run, model, tolerance=1e-5, note=""):
    reference = make_backend(model, "onnxruntime")
    rows = observations(6, reference.observation_size)
    expected = reference(rows)
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(run(import_graph(model), rows), expected, rtol=0, atol=tolerance * scale, err_msg=note)


@pytest.mark.parametrize("seed", range(120))
def test_random_graphs_agree_with_onnx_runtime(seed):
    assert_agrees(lambda graph, rows: NativeBackend(graph)(rows), random_model(seed))


@pytest.mark.heavy
def test_random_graphs_agree_on_every_processor(run):
    for seed in range(1000, 1015):
        assert_agrees(run, random_model(seed), note=f"seed {seed}")


def test_layers_of_awkward_widths_agree_on_every_processor(run):
    for widths in [(1, 1, 1), (3, 7, 33, 2), (18, 64, 64, 4), (31, 257, 129, 17, 5), (48, 512, 256, 128, 12)]:
        assert_agrees(run, mlp(widths), note=str(widths))
    assert_agrees(run, recurrent_actor("LSTM"))


@pytest.mark.parametrize(("outputs", "inputs"), [(5, 511), (70, 511), (70, 23), (70, 1400), (17, 1), (230, 13)])
def test_integer_sums_are_exact_at_full_scale(run, outputs, inputs):
    rng = np.random.default_rng(0)
    weights = rng.integers(-128, 128, (outputs, inputs)).astype(np.int8)
    weights[0], weights[1], weights[-2], weights[-1] = -128, 127, 127, -128
    rows = np.array([[-32768] * inputs, [32767] * inputs, [10**9] * inputs, *rng.integers(-32768, 32768, (3, inputs))])
    exact = np.clip(rows, -32768, 32767) @ weights.T.astype(np.int64)
    graph = import_graph(integer_layer(weights))
    assert graph.quantized
    # A sum that could leave int32 is made in parts, which are then added as floats.
    slack = 0 if len(graph.layers) == 1 else 512
    np.testing.assert_allclose(run(graph, rows), exact.astype(np.float32), rtol=0, atol=slack)


def test_quantized_actions_are_identical_on_every_processor(run):
    for model in [mlp((22, 256, 100, 4)), mlp((9, 70, 40, 3), "Elu"), recurrent_actor("GRU"), random_model(8)]:
        rows = observations(40, import_graph(model).observation.size)
        graph = import_graph(quantize(model, rows))
        np.testing.assert_array_equal(run(graph, 3 * rows), NativeBackend(graph)(3 * rows))


def test_a_nan_from_inside_the_network_becomes_the_same_integer_on_every_processor(run):
    op, unit = Sketch(opset=21), (1.0, np.int16(0))
    x = op("DequantizeLinear", op("QuantizeLinear", op("Sqrt", op.input("obs", 1, 20)), *unit), *unit)
    weights = op("DequantizeLinear", np.ones((20, 20), np.int8), np.ones(20), axis=0)
    rows = np.array([[-1.0, 4.0, 6.25, 12.25] * 5])
    np.testing.assert_array_equal(run(import_graph(op.model(action=op("Gemm", x, weights, transB=1))), rows), 40)


def test_a_non_finite_observation_gives_nan_on_every_processor(run):
    rows = np.zeros((3 * 23, 23), np.float32)
    rows[np.arange(len(rows)), np.arange(len(rows)) % 23] = np.repeat([np.nan, np.inf, -np.inf], 23)
    assert np.isnan(run(import_graph(mlp((23, 16, 5), "Tanh")), rows)).all()


@pytest.mark.parametrize(
    ("target", "fp32", "int8"),
    [
        (SSE2, r"mulps\s.*xmm", r"pmaddwd\s.*xmm"),
        (AVX2, r"vfmadd\d+ps\s.*ymm", r"vpmaddwd\s.*ymm"),
        (AVX512, r"vfmadd\d+ps\s.*zmm", r"vpmaddwd\s.*zmm"),
        (ICE_LAKE, r"vfmadd\d+ps\s.*zmm", r"vpdpbusd\s.*zmm"),
        (ZEN_4, r"vfmadd\d+ps\s.*zmm", r"vpdpbusd\s.*zmm"),
        (NEON, r"fmla\s.*\.4s", r"smlal2?\s.*\.4s"),
        (NEON_DOT, r"fmla\s.*\.4s", r"sdot\s.*\.16b"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_code_uses_the_full_vectors_and_no_library(target, fp32, int8):
    model = mlp((22, 256, 256, 4))
    for variant, instruction in ((model, fp32), (quantize(model, observations(20, 22)), int8)):
        text = assembly(emit_network(import_graph(variant), target).module, target)
        assert len(re.findall(instruction, text)) >= 12
        assert "pmulld" not in text
        assert set(re.findall(r"\s(?:callq?|bl)\s+(\S+)", text)) == {"steps_from_0"}


@pytest.mark.parametrize(
    "target", [SSE2, AVX2, AVX512, ICE_LAKE, ZEN_4, NEON, NEON_DOT], ids=lambda target: target.name
)
def test_the_widest_panels_keep_their_sums_in_registers(target):
    weights = np.ones((target.lanes * 24, 64), np.int8)  # a whole number of every kind of panel
    op = Sketch()
    for model in (integer_layer(weights), op.model(action=op("MatMul", op.input("obs", 1, 64), 1.0 * weights.T))):
        text = assembly(emit_network(import_graph(model), target).module, target)
        loops = [loop for _, loop in re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*)\s\1$", text, re.M | re.S)]
        multiplying = [loop for loop in loops if re.search("mulps|fmadd|maddwd|vpdp|fmla|smlal|sdot", loop)]
        assert multiplying
        assert not re.search(r"%rsp|\[sp", "".join(multiplying))


def test_denormals_count_as_zero_inside_the_actor_only():
    if not host_target().is_x86:
        pytest.skip("only x86 is slow on denormals")
    op, tiny = Sketch(), np.array([1e-40], np.float32)
    assert make_backend(op.model(action=op("Mul", op.input("obs", 1), 1e30)), "native")(tiny) == 0
    assert tiny * np.float32(1e30) > 0
