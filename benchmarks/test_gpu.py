"""`actor(observation)` on each GPU engine, from the host's memory and back, beside torch with CUDA graphs."""

import numpy as np
import pytest
import torch
from onnx import numpy_helper

from benchmarks.actors import NETWORKS
from benchmarks.goals import Miss
from benchmarks.peers import label, pace
from benchmarks.timing import from_python, race
from flightrt.compiler.onnx_file import read_model
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.backends.cuda import ENGINES, CudaBackend, NoGpuError
from tests.compiler.models import PUBLISHED, mlp, observations, published

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU, or torch has no CUDA")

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
    """The lead of our best engine over the best of `peers`, back to back and paced. An engine that fails says why."""
    engines = {}
    for engine in ENGINES:
        try:
            engines[engine] = CudaBackend(model, (engine,))
        except NoGpuError as error:
            record("Engines that could not run", {"network": name, "reason": error.reasons[0]})
    actors = engines | peers | {"native, on the CPU": make_backend(model, "native")}
    rows = observations(300, engines["torch"].observation_size)
    actions = [np.array(actor(rows[0])) for actor in actors.values()]
    np.testing.assert_allclose(actions, [actions[-1]] * len(actions), atol=1e-4)
    leads = []
    for paced in (False, True):
        times = race({name: from_python(actor, rows) for name, actor in actors.items()}, paced)
        ours, theirs = (min(times[name].p50_us for name in names) for names in (engines, peers or ["torch"]))
        leads.append(theirs / ours)
        heading = f"{title} on {torch.cuda.get_device_name()}, {pace(paced)} (us, p50 / p99)"
        record(heading, {"network": name} | dict.fromkeys(ENGINES, "") | times | {"lead": leads[-1]})
    return leads


@pytest.mark.parametrize(("widths", "activation"), [*NETWORKS, _LARGE], ids=[label(*n) for n in (*NETWORKS, _LARGE)])
def test_engines_beside_torch_with_cuda_graphs(widths, activation, record, goal):
    model = mlp(widths, activation)
    peers = {
        "CUDA graph": torch_peer(model, activation, compiled=False),
        "compiled, CUDA graph": torch_peer(model, activation, compiled=True),
    }
    leads = race_on_gpu("fp32", label(widths, activation), model, peers, record)
    goal.at_least(min(leads), 2, Miss(0, "no engine makes do with one launch, and none has a figure to fall behind"))


@pytest.mark.parametrize("name", PUBLISHED)
def test_engines_agree_on_published_policies(name, record):
    race_on_gpu("Published policies", name, read_model(published(name)), {}, record)
