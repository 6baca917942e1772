"""ONNX models for tests and benchmarks."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

PUBLISHED = (
    "godot_sb3_sac.onnx",
    "playground_go1_tf2onnx.onnx",
    "quad_raptor.onnx",
    "quad_x500_hover.onnx",
    "rslrl_b2w_lstm.onnx",
    "rslrl_external/policy.onnx",
)


def published(name, folder="policies"):
    if "FLIGHTRT_TEST_DATA" not in os.environ:
        pytest.skip("FLIGHTRT_TEST_DATA does not name the folder of published policies")
    return Path(os.environ["FLIGHTRT_TEST_DATA"]) / folder / name


def case(name):
    return published(name, "cases")


class Sketch:
    """Writes a model a node at a time. An array among a node's inputs becomes an initializer."""

    def __init__(self, opset=17):
        self.opset, self.inputs, self.nodes, self.constants = opset, [], [], []
        self._names = (f"v{index}" for index in itertools.count())

    def input(self, name, *shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def __call__(self, operator, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, value):
        value = np.asarray(value)
        single = value.astype(np.float32) if value.dtype == np.float64 else value
        self.constants.append(numpy_helper.from_array(single, next(self._names)))
        return self.constants[-1].name

    def model(self, **outputs):
        """Each keyword names an output, and gives its value or a pair of its value and its shape."""
        pairs = {name: (value, None) if isinstance(value, str) else value for name, value in outputs.items()}
        nodes = self.nodes + [helper.make_node("Identity", [value], [name]) for name, (value, _) in pairs.items()]
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, (_, s) in pairs.items()]
        graph = helper.make_graph(nodes, "sketch", self.inputs, declared, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


def mlp(widths, activation="Relu", seed=0, all_active=False):
    """A squashed actor with torch's initial weights. With `all_active`, no ReLU is ever zero."""
    rng, op = np.random.default_rng(seed), Sketch()
    x = op.input("obs", 1, widths[0])
    for depth, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        weights, bias = (rng.uniform(-1, 1, shape) / inputs**0.5 for shape in ((outputs, inputs), outputs))
        hidden = depth < len(widths) - 2
        x = op("Gemm", x, weights, bias + (8.0 ** (depth + 1) if all_active and hidden else 0), transB=1)
        x = op(activation if hidden else "Tanh", x)
    return op.model(action=(x, (1, widths[-1])))


def recurrent_actor(operator, size=24, seed=0, **attributes):
    """10 observations to 3 actions, with its state under names that give nothing away."""
    rng, op = np.random.default_rng(seed), Sketch()
    rows = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    x = op.input("obs", 1, 1, 10)
    states = [op.input(name, 1, 1, size) for name in ("first", "second")[: 1 + (operator == "LSTM")]]
    weights = (rng.normal(0, 0.2, shape) for shape in ((1, rows, 10), (1, rows, size), (1, 2 * rows)))
    y, *after = op(operator, x, *weights, "", *states, outputs=1 + len(states), hidden_size=size, **attributes)
    action = op("MatMul", op("Reshape", y, [1, size]), rng.normal(0, 0.3, (size, 3)))
    return op.model(result=(action, (1, 3)), **{f"extra{i}": (s, (1, 1, size)) for i, s in enumerate(after)})


def integer_layer(weights):
    op, unit = Sketch(opset=21), (1.0, np.int16(0))
    x = op.input("obs", 1, weights.shape[1])
    x = op("DequantizeLinear", op("QuantizeLinear", x, *unit), *unit)
    return op.model(action=op("Gemm", x, op("DequantizeLinear", weights, np.ones(len(weights)), axis=0), transB=1))


def observations(count, size, seed=1):
    return np.random.default_rng(seed).normal(size=(count, size)).astype(np.float32)
