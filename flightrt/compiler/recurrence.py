"""Recurrent nodes that would run without error, and not as they were trained."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from onnx import ModelProto, NodeProto, helper

from flightrt.compiler.onnx_file import describe, subgraphs
from flightrt.errors import InputError

if TYPE_CHECKING:
    from flightrt.compiler.signature import Signature

CARRIED: dict[str, dict[int, tuple[int, ...]]] = {"RNN": {5: (1, 0)}, "GRU": {5: (1, 0)}, "LSTM": {5: (1, 0), 6: (2,)}}
"""A recurrent node's initial state, by its place among the inputs, and the outputs that hold its next value."""

CARRY_THE_STATE = (
    "Export it with its state as inputs and outputs: from its checkpoint, or with `flightrt.export_actor`, "
    "whose example is then `(observation, state)`"
)


def check_recurrence(model: ModelProto, nodes: Sequence[NodeProto], signature: Signature) -> None:
    """`nodes` are those that the action and the state need."""
    recurrent = [node for node in nodes if node.op_type in CARRIED]
    for node in recurrent:
        if node.op_type == "GRU" and model.producer_name == "pytorch" and not _setting(node, "linear_before_reset"):
            raise InputError(
                f"torch wrote {describe(node)} with linear_before_reset=0, and torch's own GRU computes only the "
                "form with 1: this is a fault of its exporter",
                "Export it from its checkpoint, with `flightrt.export_actor`, or with `dynamo=False`",
            )
    if not recurrent:
        return
    observed = _downstream(nodes, (port.name for port in signature.observations))
    remembered = _downstream(nodes, (port.name for port in signature.states))
    forgetful = []
    for node in recurrent:
        later = _downstream(nodes, filter(None, node.output))
        # A window of observations may be unrolled by hand, into nodes that hand their state on.
        hands_on = any(later.intersection(_initial_state(other)) for other in recurrent)
        varying = observed | remembered if later.intersection(signature.next_states) else observed
        if not hands_on and not varying.issuperset(_initial_state(node)):
            forgetful.append(node)
    for node, steps in zip(forgetful, _count_steps(model, forgetful, signature), strict=True):
        if steps == 1:
            raise InputError(
                f"The policy would run without its memory: {describe(node)} takes one step, always from the same state",
                CARRY_THE_STATE,
            )


def _setting(node: NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 0)


def _initial_state(node: NodeProto) -> list[str]:
    return [node.input[place] if place < len(node.input) else "" for place in CARRIED[node.op_type]]


def _downstream(nodes: Sequence[NodeProto], sources: Iterable[str]) -> set[str]:
    """The values that change with those of `sources`. Zeros that only take their shape from one do not."""
    reached = set(sources)
    for node in nodes:
        inside = [name for graph in subgraphs(node) for inner in graph.node for name in inner.input]
        if node.op_type not in ("Shape", "Size") and reached.intersection([*node.input, *inside]):
            reached.update(filter(None, node.output))
    return reached


def _count_steps(model: ModelProto, nodes: Sequence[NodeProto], signature: Signature) -> list[int]:
    """The length of the sequence that each node is given, which only a run shows for certain."""
    if not nodes:
        return []
    from flightrt.compiler.reference import Reference  # ONNX Runtime, which a native actor otherwise does without

    watched, names = ModelProto(), [node.input[0] for node in nodes]
    watched.CopyFrom(model)
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, {*names} - {*signature.outputs}))
    state = np.zeros(signature.state_size)
    _, *sequences = Reference(watched, signature, names).evaluate(np.zeros(signature.observation_size), state, state)
    return [sequence.shape[_setting(node, "layout")] for node, sequence in zip(nodes, sequences, strict=True)]
