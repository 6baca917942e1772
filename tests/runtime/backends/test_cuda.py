from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

from flightrt.compiler.frontend.importer import import_graph
from flightrt.errors import InputError
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends import cuda
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.backends.cuda_torch import TorchNetwork
from flightrt.runtime.backends.native import NativeBackend
from tests.compiler.models import mlp, observations, recurrent_actor
from tests.compiler.random_graphs import random_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")


class TorchOnCpu:
    """Stands in for the captured graph."""

    def __init__(self, model):
        self.graph = import_graph(model)
        self.network = TorchNetwork(self.graph, "cpu")

    def evaluate(self, observation, state, next_state):
        outputs = self.network(torch.from_numpy(np.concatenate([observation, state]))).numpy()
        action, next_state[:] = np.split(outputs, [self.graph.action.size])
        return [action]


@pytest.fixture
def on_cpu(monkeypatch):
    monkeypatch.setitem(cuda.ENGINES, "torch", TorchOnCpu)
    return lambda model: cuda.CudaBackend(model, ("torch",))


def assert_agrees(backend, model, tolerance=1e-5):
    rows = observations(6, backend.observation_size)
    rows[3, 0] = np.nan
    expected = NativeBackend(import_graph(model))(rows)
    np.testing.assert_allclose(backend(rows), expected, rtol=0, atol=tolerance * max(1, np.nanmax(np.abs(expected))))


def test_every_action_comes_from_the_gpus_engine_and_none_from_the_cpu(monkeypatch):
    engine = SimpleNamespace(evaluate=lambda *_: [np.full(4, 7.0)])
    monkeypatch.setitem(cuda.ENGINES, "torch", lambda _: engine)
    backend, action = cuda.CudaBackend(mlp((22, 8, 4)), ("torch",)), np.zeros(4, np.float32)
    backend.bind(np.zeros(22, np.float32), action)()
    assert {*action, *backend(np.zeros(22)), *backend(np.zeros((2, 22))).flat} == {7.0}


def test_the_torch_lowering_agrees_on_random_graphs(on_cpu):
    for seed in range(15):
        assert_agrees(on_cpu(random_model(seed)), random_model(seed))


@pytest.mark.parametrize("operator", ["GRU", "LSTM"])
def test_the_torch_lowering_carries_state_past_a_non_finite_sample(on_cpu, operator):
    assert_agrees(on_cpu(recurrent_actor(operator)), recurrent_actor(operator))


def test_the_torch_lowering_gives_the_same_bits_in_int8(on_cpu):
    model = quantize(mlp((22, 256, 64, 4)), observations(100, 22))
    assert_agrees(on_cpu(model), model, tolerance=0)


def test_nothing_is_read_back_from_the_device_so_the_network_can_be_captured():
    graph = import_graph(recurrent_actor("GRU"))
    # Tensors on the meta device have no values, and any attempt to look at one raises.
    inputs = torch.zeros(graph.observation.size + graph.state.size, device="meta")
    assert TorchNetwork(graph, "meta")(inputs).shape == (graph.action.size + graph.state.size,)


def test_the_gpu_is_never_trusted_inside_the_loop_s_process(on_cpu):
    assert not on_cpu(mlp((3, 4, 2))).bounded


@needs_no_gpu
def test_flying_with_no_gpu_is_refused(cli):
    status, out, errors = cli("run", "--backend", "cuda", "--json")
    assert (status, out) == (2, "") and "No CUDA GPU" in errors and "onnxruntime-gpu" in errors


@needs_no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_cannot_start_is_not_replaced_by_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda.TENSORRT, cuda.CUDA])
    with pytest.raises(InputError, match="No CUDA GPU") as refused:
        make_backend(mlp((3, 4, 2)), "cuda")
    assert "not in this build" not in refused.value.cause and not capsys.readouterr().out


@needs_gpu
@pytest.mark.parametrize("engine", cuda.ENGINES)
def test_each_engine_agrees_on_the_gpu(engine):
    provider = {"tensorrt": cuda.TENSORRT, "onnxruntime": cuda.CUDA}.get(engine)
    if provider and provider not in onnxruntime.get_available_providers():
        pytest.skip(f"this ONNX Runtime has no {provider}")
    for model in (mlp((22, 256, 256, 4)), recurrent_actor("GRU")):
        assert_agrees(cuda.CudaBackend(model, (engine,)), model)
