"""A network with another activation between its layers, since a checkpoint does not record which it had."""

from collections.abc import Iterator

import onnx
from onnx import ModelProto, NodeProto, helper

_OPERATORS = {"relu": "Relu", "tanh": "Tanh", "elu": "Elu", "leaky_relu": "LeakyRelu", "selu": "Selu"}
_SILU = "silu"
COMMON = ("relu", "tanh", "elu")
"""The defaults of stable-baselines3, rsl_rl, rl_games and CleanRL."""
_OTHERS = ("Gelu", "Mish", "Softplus", "Softsign", "Sigmoid", "Celu")
_LAYERS = ("Gemm", "MatMul", "GRU", "LSTM")


def with_other_activations(model: ModelProto) -> Iterator[tuple[str, ModelProto]]:
    """Each usual activation by its name for `export --activation`. Nothing, unless `model` has one kind alone."""
    hidden = _hidden_activations(model)
    kinds = {tuple(node.op_type for node in nodes) for nodes in hidden}
    if len(kinds) != 1:
        return
    for name in (*_OPERATORS, _SILU):
        if {tuple(node.op_type for node in _nodes(name, "", ""))} != kinds:
            yield name, _replaced(model, hidden, name)


def _nodes(name: str, source: str, result: str) -> list[NodeProto]:
    if name != _SILU:
        return [helper.make_node(_OPERATORS[name], [source], [result])]
    gate = f"{result}:gate"
    return [helper.make_node("Sigmoid", [source], [gate]), helper.make_node("Mul", [gate, source], [result])]


def _hidden_activations(model: ModelProto) -> list[list[NodeProto]]:
    """The nodes of each activation that some layer comes after. SiLU takes two."""
    feeds_layer: set[str] = set()
    gated: dict[frozenset[str], NodeProto] = {}
    found = []
    for node in reversed(model.graph.node):
        is_hidden = not feeds_layer.isdisjoint(node.output)
        if is_hidden or node.op_type in _LAYERS:
            feeds_layer.update(node.input)
        if is_hidden and node.op_type == "Mul":
            gated[frozenset(node.input)] = node
        elif is_hidden and node.op_type in (*_OPERATORS.values(), *_OTHERS):
            product = gated.get(frozenset([*node.input, *node.output])) if node.op_type == "Sigmoid" else None
            found.append([node, product] if product else [node])
    return found


def _replaced(model: ModelProto, hidden: list[list[NodeProto]], name: str) -> ModelProto:
    new: dict[str, list[NodeProto]] = {}
    for nodes in hidden:
        new[nodes[0].output[0]] = []
        new[nodes[-1].output[0]] = _nodes(name, nodes[0].input[0], nodes[-1].output[0])
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    del changed.graph.node[:]
    changed.graph.node.extend(each for node in model.graph.node for each in new.get(node.output[0], [node]))
    return changed
