import numpy as np
import pytest

import flightrt
from flightrt import InputError
from flightrt.compiler.signature import find_signature
from tests.compiler.models import Sketch, case, recurrent_actor

WEIGHTS = np.full((1, 12, 5), 0.1), np.full((1, 12, 4), 0.1)


def gru(steps, initial_state):
    op = Sketch()
    x = op.input("obs", steps, 1, 5)
    return op.model(action=op("GRU", x, *WEIGHTS, "", "", initial_state(op, x), outputs=2, hidden_size=4)[1])


def shaped_after(op, x):
    return op("ConstantOfShape", op("Concat", op("Shape", x, end=2), [4], axis=0))


@pytest.mark.parametrize("initial_state", [lambda *_: "", lambda *_: np.ones((1, 1, 4)), shaped_after])
def test_one_step_from_a_fixed_state_is_refused(initial_state):
    with pytest.raises(InputError, match="without its memory: the GRU node"):
        find_signature(gru("steps", initial_state))


def test_a_window_of_observations_needs_no_state():
    assert find_signature(gru(3, lambda *_: "")).observation_size == 15


def test_a_window_that_is_unrolled_into_several_nodes_needs_no_state():
    model = gru(1, lambda op, x: op("GRU", op("Neg", x), *WEIGHTS, outputs=2, hidden_size=4)[1])
    assert find_signature(model).states == ()


def test_an_lstm_that_carries_half_of_its_state_is_refused():
    model = recurrent_actor("LSTM")
    model.graph.node[0].input[6] = ""
    del model.graph.input[2], model.graph.output[2]
    with pytest.raises(InputError, match="without its memory"):
        find_signature(model)


def test_only_a_gru_from_torch_must_reset_after_the_product():
    model = recurrent_actor("GRU", linear_before_reset=0)
    assert find_signature(model).state_size == 24
    model.producer_name = "pytorch"
    with pytest.raises(InputError, match="linear_before_reset=0"):
        find_signature(model)


@pytest.mark.parametrize("backend", ["native", "onnxruntime"])
@pytest.mark.parametrize(
    ("name", "cause"), [("lstm_frozen_state", "without its memory"), ("torch_gru_reset0", "linear_before_reset")]
)
def test_files_from_public_reports_do_not_load(name, cause, backend):
    with pytest.raises(InputError, match=cause):
        flightrt.load_actor(case(f"{name}.onnx"), backend)
