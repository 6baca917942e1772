import numpy as np
import onnx
import pytest
from onnx import helper

from flightrt import InputError
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.onnx_file import read_model
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import PUBLISHED, Sketch, mlp, observations, published, recurrent_actor
from tests.compiler.random_graphs import random_model

SAC = (22, 256, 256, 4)


def error(model, quantized, rows):
    """The worst difference in an action, as a share of the largest action."""
    exact = make_backend(model, "native")(rows)
    return np.abs(make_backend(quantized, "native")(rows) - exact).max() / np.abs(exact).max()


@pytest.fixture(scope="module")
def pair():
    model = mlp(SAC)
    helper.set_model_props(model, {"contract": "kept"})
    return model, quantize(model, observations(500, 22))


def test_the_result_is_standard_onnx_under_a_third_of_the_size_with_its_metadata(pair):
    model, quantized = pair
    onnx.checker.check_model(quantized, full_check=True)
    assert 3 * quantized.ByteSize() < model.ByteSize()
    assert quantized.metadata_props == model.metadata_props
    assert model.graph == mlp(SAC).graph


def test_both_backends_run_it_alike_as_int8(pair):
    native, reference = (make_backend(pair[1], name) for name in ("native", "onnxruntime"))
    rows = observations(300, 22, seed=2)
    assert native.precision == reference.precision == "int8"
    np.testing.assert_allclose(native(rows), reference(rows), atol=1e-3, rtol=0)


def test_both_backends_give_the_same_bits_through_relu_layers():
    op, rng = Sketch(), np.random.default_rng(0)
    x = op.input("obs", 1, 16)
    for shape in ((256, 16), (256, 256), (2, 256)):
        x = op("Relu", op("Gemm", x, rng.normal(size=shape), rng.normal(size=shape[0]), transB=1))
    rows = observations(500, 16)
    quantized = quantize(op.model(action=x), rows)
    np.testing.assert_array_equal(*(make_backend(quantized, name)(rows) for name in ("native", "onnxruntime")))


def test_both_backends_run_a_published_lstm_alike():
    rows = 0.3 * observations(1000, 60)
    quantized = quantize(read_model(published("rslrl_b2w_lstm.onnx")), rows[:500])
    actions = (make_backend(quantized, name)(rows[500:]) for name in ("native", "onnxruntime"))
    np.testing.assert_allclose(*actions, atol=1e-3, rtol=0)


@pytest.mark.parametrize("stretch", [1, 3])
def test_the_error_is_small_up_to_three_times_the_calibrated_range(pair, stretch):
    assert error(*pair, stretch * observations(500, 22, seed=2)) < 0.01


def test_channels_of_very_different_sizes_all_keep_their_say():
    op, sizes = Sketch(), np.geomspace(1e-3, 1e4, 8)
    model = op.model(action=op("MatMul", op.input("obs", 1, 8), observations(8, 5) / sizes[:, None]))
    rows = (observations(200, 8) + 2) * sizes
    assert error(model, quantize(model, rows), rows) < 0.01


def test_a_normalized_channel_with_a_large_offset_costs_no_accuracy():
    op, offset = Sketch(), np.array([14000.0, 0, 0, 0])
    model = op.model(action=op("MatMul", op("Sub", op.input("obs", 1, 4), offset), observations(4, 5)))
    rows = observations(200, 4)
    assert error(model, quantize(model, offset + rows), offset + 3 * rows) < 0.01


def test_dead_units_and_zero_weights_do_no_harm():
    op, weights = Sketch(), observations(6, 6)
    weights[0] = weights[:, 1] = 0
    x = op.input("obs", 1, 6)
    silent = op("MatMul", op("Relu", op("MatMul", x, np.zeros((6, 6)))), weights)
    model, rows = op.model(action=op("Add", op("MatMul", x, weights), silent)), observations(50, 6)
    assert error(model, quantize(model, rows), rows) < 0.01


@pytest.mark.parametrize(("operator", "attributes"), [("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})])
def test_recurrent_weights_are_quantized_too(operator, attributes):
    model, rows = recurrent_actor(operator, **attributes), observations(300, 10)
    quantized = quantize(model, rows[:200])
    assert all(layer.weights.dtype == np.int8 for layer in import_graph(quantized).layers)
    assert error(model, quantized, rows[200:]) < 0.02


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.heavy
def test_random_graphs_keep_their_meaning(seed):
    model = random_model(seed)
    rows = observations(100, import_graph(model).observation.size)
    assert error(model, quantize(model, rows), rows) < 0.05


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.heavy
def test_published_policies_stay_close_on_average(name):
    model = read_model(published(name))
    exact = make_backend(model, "native")
    rows = 0.3 * observations(600, exact.observation_size)
    expected = exact(rows[500:])
    actions = make_backend(quantize(model, rows[:500]), "native")(rows[500:])
    assert np.abs(actions - expected).mean() < 0.01 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((10, 5)), r"shape \(10, 5\).*\(N, 6\)"),
        (np.ones((0, 6)), r"shape \(0, 6\)"),
        (np.ones((10, 6)), "all the same"),
        (np.full((10, 6), "a"), "hold str"),
        (np.array([[0.0] * 6, [np.nan] * 6]), "observation 1 is not finite"),
    ],
)
def test_unusable_observations_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        quantize(mlp((6, 8, 2)), rows)


def test_a_policy_with_nothing_to_quantize_is_refused(pair):
    op = Sketch()
    with pytest.raises(InputError, match="no dense layer"):
        quantize(op.model(action=op("Tanh", op.input("obs", 1, 22))), observations(5, 22))
    with pytest.raises(InputError, match="quantised already"):
        quantize(pair[1], observations(5, 22))
