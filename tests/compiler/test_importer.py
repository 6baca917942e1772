import contextlib
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from flightrt import InputError
from flightrt.compiler import limits
from flightrt.compiler.frontend.importer import OPERATORS, import_graph
from flightrt.compiler.graph import Dense, Map
from flightrt.compiler.memory import plan_memory
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import Sketch, mlp, observations, recurrent_actor
from tests.compiler.random_graphs import random_model


def sketch(build, shape=(1, 6), opset=17):
    op = Sketch(opset)
    return op.model(action=build(op, op.input("obs", *shape)))


def assert_agrees(model, scale=1):
    native, reference = (make_backend(model, name) for name in ("native", "onnxruntime"))
    rows = scale * observations(8, native.observation_size)
    np.testing.assert_allclose(native(rows), reference(rows), atol=1e-5, rtol=1e-5)


def branch(operator, source):
    result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
    return helper.make_graph([helper.make_node(operator, [source], [operator])], operator, [], [result])


def as_float(op, x):
    return op("Cast", x, to=TensorProto.FLOAT)


def requantized(op, x, scale, zero):
    return op("DequantizeLinear", op("QuantizeLinear", x, scale, zero), scale, zero)


FORMS = {
    "double": lambda op, x: op("CastLike", op("Neg", op("Cast", x, to=TensorProto.DOUBLE)), x),
    "truncation": lambda op, x: as_float(op, op("Cast", op("Mul", x, 3.0), to=TensorProto.INT64)),
    "truth": lambda op, x: as_float(op, op("Cast", op("Relu", x), to=TensorProto.BOOL)),
    "equality": lambda op, x: as_float(op, op("Equal", x, op("Abs", x))),
    "nan": lambda op, x: as_float(op, op("IsNaN", op("Sqrt", x))),
    "infinity": lambda op, x: as_float(op, op("IsInf", op("Div", x, op("Relu", x)), detect_positive=0)),
    "powers": lambda op, x: op("Sum", *(op("Pow", op("Cos", op("Tanh", x)), y) for y in (-2.0, 1.5, 0.3, x))),
    "offset integers": lambda op, x: requantized(op, x, 0.125, np.uint8(100)),
    "shape arithmetic": lambda op, x: op(
        "Reshape", x, op("Concat", op("Div", op("Shape", x, start=1), [2]), [2], axis=0)
    ),
    "constant branch": lambda op, x: op(
        "If", op("Equal", op("Size", x), 6), then_branch=branch("Tanh", x), else_branch=branch("Tan", x)
    ),
    "folded weights": lambda op, x: op("MatMul", x, op("Transpose", op("Tan", observations(3, 6) / 3))),
    "weights on the left": lambda op, x: op("MatMul", observations(3, 6), op("Transpose", x)),
    "constant part": lambda op, x: op(
        "MatMul", op("Slice", op("Concat", x, [[1.0, 2.0]], axis=1), [6], [8], [1]), observations(2, 40)
    ),
    "no computation": lambda op, x: x,
}


@pytest.mark.parametrize("form", FORMS)
def test_form_agrees_with_onnx_runtime(form):
    assert_agrees(sketch(FORMS[form]))


def test_a_slice_may_be_assigned_to_a_constant_or_be_given_one():
    places = np.array([[0, 4], [0, 1]])
    assert_agrees(sketch(lambda op, x: op("ScatterND", x, places, [0.5, -2.0])))
    assert_agrees(sketch(lambda op, x: op("ScatterND", np.ones((1, 6)), places, x), shape=(2,)))


def test_old_padding_attributes_are_honoured():
    assert_agrees(sketch(lambda op, x: op("Pad", x, pads=[0, 1, 0, 2], value=7.0), opset=9))


@pytest.mark.parametrize("operator", ["Tanh", "Sigmoid", "Elu", "Softplus", "Erf", "Softmax", "LogSoftmax", "Exp"])
def test_saturating_functions_survive_huge_inputs(operator):
    assert_agrees(sketch(lambda op, x: op(operator, x)), scale=1e6)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("GRU", {"linear_before_reset": 0}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.5}),
        ("RNN", {"activations": ["Relu"]}),
    ],
    ids=str,
)
def test_recurrent_nodes_agree_with_onnx_runtime_over_time(operator, attributes):
    assert_agrees(recurrent_actor(operator, **attributes))


def test_a_history_runs_through_a_bidirectional_lstm():
    weights = [observations(64, n).reshape(2, 32, n) / 3 for n in (3, 8)]
    assert_agrees(sketch(lambda op, x: op("LSTM", x, *weights, hidden_size=8, direction="bidirectional"), (5, 1, 3)))


def test_local_functions_are_inlined():
    model = sketch(lambda op, x: op("Squash", x, domain="local"))
    body = [helper.make_node("Tanh", ["x"], ["y"])]
    model.functions.append(helper.make_function("local", "Squash", ["x"], ["y"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_agrees(model)


def test_a_chain_of_element_wise_nodes_is_one_step_and_dead_nodes_are_none():
    def swish(op, x):
        op("Tan", x)
        y = op("Add", op("MatMul", x, observations(6, 9)), observations(1, 9))
        return op("Reshape", op("Mul", y, op("Sigmoid", y)), op("Shape", op("Exp", y)))

    assert [type(step) for step in import_graph(sketch(swish)).steps] == [Dense, Map]


def test_working_memory_does_not_grow_with_depth():
    assert plan_memory(import_graph(mlp((100, *[100] * 20))), lambda vector: vector.size)[1] == 200


def test_a_quantized_product_with_a_zero_point_runs_on_integers():
    def layer(op, x):
        weights = op("DequantizeLinear", (40 * observations(6, 5)).astype(np.int8), 0.01)
        return op("MatMul", requantized(op, x, 0.125, np.uint8(100)), weights)

    assert import_graph(sketch(layer)).quantized
    assert_agrees(sketch(layer))


REFUSALS = {
    "the Tan node that computes 'v0'.*onnxruntime backend": lambda op, x: op("Tan", x),
    "com.example.Relu node 'mine'": lambda op, x: op("Relu", x, domain="com.example", name="mine"),
    "branches on the observation": lambda op, x: op(
        "If", op("Less", op("ReduceSum", x), 0.0), then_branch=branch("Neg", x), else_branch=branch("Abs", x)
    ),
    "training mode": lambda op, x: op("Dropout", x, 0.5, np.True_),
    "index from the observation": lambda op, x: op("Gather", [1.0, 2.0], op("Cast", x, to=TensorProto.INT64)),
    "converts to float16": lambda op, x: op("Cast", x, to=TensorProto.FLOAT16),
    r"MatMul.*\(1, 6\) and \(5, 2\)": lambda op, x: op("MatMul", x, np.ones((5, 2))),
    "not finite": lambda op, x: op("MatMul", x, np.full((6, 2), np.nan)),
    "Relu.*surprise": lambda op, x: op("Relu", x, surprise=1),
    "uses 'nothing' before": lambda op, x: op("Add", x, "nothing"),
    "past the limit of 4,194,304": lambda op, x: op("Expand", x, [10**6, 10**6, 6]),
    "past the limit of 67,108,864": lambda op, x: op("Add", x, op("ConstantOfShape", [10**6, 10**6, 6])),
    "operations, past the limit": lambda op, x: op("MatMul", op("Tile", x, [2000, 1]), np.ones((6, 2))),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_its_cause(message):
    with pytest.raises(InputError, match=message):
        import_graph(sketch(REFUSALS[message]))


@pytest.mark.parametrize("opset", [6, onnx.defs.onnx_opset_version() + 1])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(InputError, match=f"opset {opset}"):
        import_graph(sketch(lambda op, x: op("Relu", x), opset=opset))


def test_too_many_weights_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "WEIGHTS", 1000)
    with pytest.raises(InputError, match="weights, past the limit of 1,000"):
        import_graph(mlp((18, 64, 4)))


def test_a_damaged_model_compiles_or_is_refused_but_never_crashes():
    rng = np.random.default_rng(0)
    for seed in range(200):
        model = random_model(seed)
        node, tensor = (items[rng.integers(len(items))] for items in (model.graph.node, model.graph.initializer))
        match seed % 4:
            case 0:
                del node.input[-1]
            case 1:
                node.op_type = rng.choice(["Gemm", "LSTM", "Slice", "If", "ReduceSum", "Pad", "Clip"])
            case 2:
                tensor.raw_data = tensor.raw_data[:-4]
            case 3:
                tensor.dims.append(1)
        with contextlib.suppress(InputError):
            import_graph(model)


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text()
    assert set(re.findall(r"\w+", manual)) >= OPERATORS
