import numpy as np
import onnx
import pytest
from onnx import TensorProto

import flightrt
from flightrt import InputError
from flightrt.compiler.reference import open_session
from flightrt.compiler.trimming import trim
from tests.compiler.models import Sketch, case, observations

WEIGHTS = observations(5, 8)


@pytest.fixture(params=["native", "onnxruntime"])
def load(request, tmp_path):
    def load(model):
        onnx.save(model, tmp_path / "actor.onnx")
        return flightrt.load_actor(tmp_path / "actor.onnx", request.param)

    return load


@pytest.mark.parametrize(
    "finish",
    [
        lambda op, y: y,
        lambda op, y: op("Reshape", y, [8, 8]),
        lambda op, y: op("Reshape", op("Reshape", y, [-1, 8]), [8, 2, 4]),
        lambda op, y: op("Mul", y, np.ones((8, 8))),
        lambda op, y: op("Mul", y, op("Expand", np.ones(8), [8, 8])),
    ],
)
def test_a_batch_as_long_as_a_layer_is_wide_becomes_one_sample(load, finish):
    op, rows = Sketch(), observations(3, 5)
    actor = load(op.model(action=finish(op, op("MatMul", op.input("obs", 8, 5), WEIGHTS))))
    assert (actor.observation_size, actor.action_size) == (5, 8)
    assert actor(rows) == pytest.approx(rows @ WEIGHTS, abs=1e-5)


def test_the_state_of_a_frozen_batch_becomes_one_sample_too(load):
    op, rows = Sketch(), observations(3, 5)
    total = op("Add", op.input("obs", 16, 5), op.input("h_in", 1, 16, 5))
    actor = load(op.model(action=op("Neg", total), h_out=total))
    assert actor(rows) == pytest.approx(-rows.cumsum(axis=0))


@pytest.mark.parametrize(
    "mix", [lambda op, x: op("Softmax", x, axis=0), lambda op, x: op("Add", x, observations(4, 5))]
)
def test_rows_that_are_not_treated_alone_and_alike_are_one_observation(load, mix):
    op = Sketch()
    assert load(op.model(action=mix(op, op.input("obs", 4, 5)))).observation_size == 20


def test_a_batch_that_cannot_be_thawed_is_refused_with_its_size():
    op = Sketch()
    model = op.model(action=op("Reshape", op("Reshape", op.input("obs", 6, 5), [30]), [6, 5]))
    with pytest.raises(InputError, match="batch of 6"):
        trim(model)


@pytest.mark.parametrize(("name", "size"), [("batch64_fixed", 64), ("batch32_inside", 32)])
def test_files_from_public_reports_give_each_row_of_their_batch(load, name, size):
    model, rows = onnx.load(case(f"{name}.onnx")), observations(size, 5)
    assert load(model)(rows) == pytest.approx(open_session(model).run(None, {"obs": rows})[0], abs=1e-5)


def test_a_damaged_shape_is_refused():
    op = Sketch()
    model = op.model(action=op("Reshape", op.input("obs", "batch", 5), [8, 5]))
    model.graph.initializer[0].dims[0] = 3
    with pytest.raises(InputError, match="damaged"):
        trim(model)


def with_spare_inputs():
    op = Sketch()
    privileged, x = op.input("privileged", 1, 7), op.input("obs", 1, 5)
    op.input("step", 1, kind=TensorProto.INT64)
    return op.model(action=op("MatMul", x, WEIGHTS), value=op("ReduceSum", privileged))


def test_inputs_that_the_action_does_not_read_are_dropped(load):
    rows = observations(3, 5)
    assert load(with_spare_inputs())(rows) == pytest.approx(rows @ WEIGHTS, abs=1e-5)


def test_a_contract_that_describes_the_unread_input_keeps_it():
    assert trim(model := with_spare_inputs(), observation_size=12) == ()
    assert model == with_spare_inputs()
