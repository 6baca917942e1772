from functools import cache

import numpy as np
import pytest

from flightrt.compiler.frontend.importer import import_graph
from flightrt.embedded.cycles import EmulatedNetwork
from flightrt.export.quantize.int8 import quantize
from flightrt.hw_profiles.board import find_board
from flightrt.latency.cost_model import count_from_sizes
from flightrt.latency.neon import INSTRUCTION_BYTES, run_neon, target_of
from flightrt.latency.workload import Workload
from flightrt.runtime.backends.native import NativeBackend
from tests.compiler.models import mlp, observations, recurrent_actor

pytestmark = pytest.mark.heavy

# None of these is among the networks that the counts were fitted on.
MODELS = {"relu": (mlp((30, 160, 96, 4)), 30), "lstm": (recurrent_actor("LSTM", 32), 10)}
each_graph = pytest.mark.parametrize(("model", "int8"), [(name, int8) for name in MODELS for int8 in (False, True)])


@cache
def graph_of(name, int8):
    model, size = MODELS[name]
    return import_graph(quantize(model, observations(50, size)) if int8 else model)


@each_graph
@pytest.mark.parametrize("board", ["pi4", "jetson"])
def test_the_boards_own_neon_code_is_right_and_the_sizes_tell_its_count(board, model, int8):
    graph, board = graph_of(model, int8), find_board(board)
    (observation,) = observations(1, graph.observation.size)
    action, executed = run_neon(graph, observation, target_of(board))
    np.testing.assert_allclose(action, NativeBackend(graph)(observation), rtol=0, atol=0 if int8 else 1e-5)
    assert count_from_sizes(Workload.of(graph), board) == pytest.approx(len(executed) / INSTRUCTION_BYTES, rel=0.2)


@pytest.mark.parametrize("int8", [False, True])
def test_no_observation_takes_other_instructions_than_the_rest(int8):
    graph, target = graph_of("relu", int8), target_of(find_board("jetson"))
    assert len({run_neon(graph, np.full(30, value, np.float32), target)[1] for value in (0, 1, -1e30)}) == 1


@each_graph
@pytest.mark.parametrize("board", ["crazyflie", "pixhawk6c"])
def test_the_sizes_tell_the_cycles_of_the_generated_c(board, model, int8):
    graph, board = graph_of(model, int8), find_board(board)
    cycles = EmulatedNetwork.compile(graph, board.c_core).worst_case().cycles
    assert count_from_sizes(Workload.of(graph), board) == pytest.approx(cycles, rel=0.2)


@pytest.mark.parametrize("model", MODELS)
def test_what_int8_would_take_is_known_without_quantizing(model):
    imagined, real = Workload.of(graph_of(model, False)).as_int8(), Workload.of(graph_of(model, True))
    board = find_board("crazyflie")
    assert imagined.constant_bytes == pytest.approx(real.constant_bytes, rel=0.05)
    assert count_from_sizes(imagined, board) == pytest.approx(count_from_sizes(real, board), rel=0.05)
