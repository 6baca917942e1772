"""`actor(observation)` on each GPU engine, from the host's memory and back, beside torch with CUDA graphs."""

import numpy as np
import pytest
import torch
from onnx import numpy_helper

from benchmarks.actors import NETWORKS
from benchmarks.peers import label, pace
from benchmarks.timing import from_python, race
from flightrt.compiler.onnx_file import read_model
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.backends.cuda import ENGINES, load_on_gpu
from tests.compiler.models import PUBLISHED, mlp, observations, published
from tests.runtime.backends.gpus import has_engine

pytestmark = pytest.mark.skipif(not has_engine("torch"), reason="there is no CUDA GPU, or torch has no CUDA")

_ACTIVATIONS = {"Relu": torch.relu, "Tanh": torch.tanh, "Elu": torch.nn.functional.elu}
_LARGE = ((300, 1024, 1024, 1024, 12), "Relu")


def torch_peer(model, activation, *, compiled):
    """The network as its trainer has it, captured with both copies. Inductor, so tuned, makes each layer one kernel."""
    tensors = [torch.tensor(numpy_helper.to_array(tensor), device="cuda") for tensor in model.graph.initializer]
    *hidden, last = zip(tensors[::2], tensors[1::2], strict=True)

    def network(x):
        for layer in hidden:
            x = _ACTIVATIONS[activation](torch.nn.functional.linear(x, *layer))
        return torch.tanh(torch.nn.functional.linear(x, *last))

    if compiled:
        torch.compiler.reset()
        network = torch.compile(network, dynamic=False, options={"coordinate_descent_tuning": True})
    given, results = (torch.zeros(1, size, pin_memory=True) for size in (tensors[0].shape[1], len(last[1])))
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def run():
        results.copy_(network(given.to("cuda", non_blocking=True)), non_blocking=True)

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    with torch.cuda.graph(graph, stream=stream):
        run()
    observation, action, wait = given.numpy()[0], results.numpy()[0], torch.cuda.current_stream().synchronize

    def act(row, owners=(run,)):
        observation[:] = row
        graph.replay()
        wait()
        return action

    return act


def race_on_gpu(title, name, model, peers, record):
    """The kernel's lead over the best of `peers` and the torch engine, back to back and paced."""
    actors = {engine: load_on_gpu(model, (engine,)) for engine in ENGINES if has_engine(engine)}
    actors |= peers | {"native, on the CPU": make_backend(model, "native")}
    rows = observations(300, actors["kernel"].observation_size)
    actions = [np.array(actor(rows[0])) for actor in actors.values()]
    np.testing.assert_allclose(actions, [actions[-1]] * len(actions), atol=1e-4)
    leads = []
    for paced in (False, True):
        times = race({name: from_python(actor, rows) for name, actor in actors.items()}, paced)
        leads.append(min(times[peer].p50_us for peer in ("torch", *peers)) / times["kernel"].p50_us)
        heading = f"{title} on {torch.cuda.get_device_name()}, {pace(paced)} (us, p50 / p99)"
        record(heading, {"network": name, **times, "lead": leads[-1]})
    return leads


@pytest.mark.parametrize(("widths", "activation"), [*NETWORKS, _LARGE], ids=[label(*n) for n in (*NETWORKS, _LARGE)])
def test_one_launch_leads_torch_with_cuda_graphs(widths, activation, record):
    model = mlp(widths, activation)
    peers = {
        "CUDA graph": torch_peer(model, activation, compiled=False),
        "compiled, CUDA graph": torch_peer(model, activation, compiled=True),
    }
    assert min(race_on_gpu("fp32", label(widths, activation), model, peers, record)) >= 2


@pytest.mark.parametrize("name", PUBLISHED)
def test_one_launch_leads_on_published_policies(name, record):
    assert min(race_on_gpu("Published policies", name, read_model(published(name)), {}, record)) >= 2
