"""Which of a model's inputs and outputs are the observation, the recurrent state and the action."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from flightrt.compiler import limits
from flightrt.compiler.onnx_file import describe, graphs, subgraphs
from flightrt.compiler.recurrence import CARRIED, check_recurrence
from flightrt.errors import InputError

ACTION_NAMES = ("deterministic_continuous_actions", "action", "actions", "continuous_actions", "mu", "mean")
"""Of several outputs, the action is the first that is found here."""

FED_BY = "flightrt.fed_by"
"""In an input's own metadata, this key names the output that feeds it, which makes it state."""

REARRANGEMENTS = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"), slice(1)),
    **dict.fromkeys(("Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"), slice(1)),
    **dict.fromkeys(("Pad", "ScatterND"), slice(0, 3, 2)),
    "Concat": slice(None),
}
"""Operators that only move elements about, and which of their inputs hold those elements."""

_SAMPLERS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
_DIRECTIONS = frozenset({"in", "ins", "input", "out", "outs", "output", "prev", "next", "new"})
_REAL_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(frozen=True)
class Port:
    """An input of the graph, shaped for one sample."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Signature:
    observations: tuple[Port, ...]
    """Laid end to end in this order, they are the observation."""
    states: tuple[Port, ...]
    """Zero at the start."""
    next_states: tuple[str, ...]
    """The output that feeds each of `states`."""
    action: str
    idle: tuple[Port, ...]
    """State, flags and counters that the action does not depend on, which some exporters add as placeholders."""

    @property
    def observation_size(self) -> int:
        return sum(port.size for port in self.observations)

    @property
    def state_size(self) -> int:
        return sum(port.size for port in self.states)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.action, *self.next_states)

    def check_next_states(self, sizes: Iterable[int]) -> None:
        for port, name, size in zip(self.states, self.next_states, sizes, strict=True):
            if size != port.size:
                raise InputError(
                    f"The state '{port.name}' has {port.size} values, but '{name}' has {size}",
                    "Export the policy with one output for each state input, of the same shape",
                )


def find_signature(model: ModelProto, action: str | None = None) -> Signature:
    """The roles in `model`. It is refused if they are ambiguous, if the action is random, or if memory is lost."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in constants}
    outputs = [value.name for value in graph.output]
    pairs = _pair_states(graph, list(inputs), outputs)
    if action in pairs.values():
        raise InputError(f"The output '{action}' is a state, and not the action", "Give --output another name")
    action = action or _choose_action(graph, [name for name in outputs if name not in pairs.values()], set(inputs))

    # State matters if the action reads it, now or through other state.
    carried: list[str] = []
    while True:
        nodes, needed = live_nodes(graph, [action, *(pairs[name] for name in carried)])
        if carried == (carried := [name for name in inputs if name in pairs and name in needed]):
            break
    _refuse_sampling(nodes)

    ports = {name: _port(value, is_read=name in needed) for name, value in inputs.items()}
    limits.check_limit(sum(port.size for port in ports.values()), limits.VALUES, "input values")
    observations = tuple(port for name, port in ports.items() if name not in pairs and port.dtype in _REAL_TYPES)
    if not any(port.name in needed for port in observations):
        raise InputError(
            f"The output '{action}' depends on no observation",
            "Export the actor with its observation as input",
        )
    _refuse_unpaired(graph, [port for port in observations if port.name in needed][1:], {action, *pairs.values()})
    signature = Signature(
        observations,
        tuple(ports[name] for name in carried),
        tuple(pairs[name] for name in carried),
        action,
        tuple(port for name, port in ports.items() if name not in carried and port not in observations),
    )
    check_recurrence(model, nodes, signature)
    return signature


def live_nodes(graph: GraphProto, outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that `outputs` depend on, in order, and the name of every value that they need."""
    needed = set(outputs)
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(filter(None, node.input))
            for inner in subgraphs(node):
                needed |= live_nodes(inner, (value.name for value in inner.output))[1]
    return nodes[::-1], needed


def precision_of(model: ModelProto) -> str:
    """ "int8" if any matrix of weights is stored so, and otherwise "fp32"."""
    stored = [*model.graph.initializer, *(a.t for node in model.graph.node for a in node.attribute)]
    narrow = (TensorProto.INT8, TensorProto.UINT8)
    return "int8" if any(t.data_type in narrow and len(t.dims) > 1 for t in stored) else "fp32"


def _port(value: ValueInfoProto, *, is_read: bool) -> Port:
    tensor = value.type.tensor_type
    is_tensor = tensor.elem_type in helper.get_all_tensor_dtypes()
    if not is_tensor or (is_read and helper.tensor_dtype_to_np_dtype(tensor.elem_type) not in _REAL_TYPES):
        raise InputError(
            f"The input '{value.name}' is not a tensor of float32 or float64",
            f"Export the actor in float32. A flag, such as one that resets the state, can be held at 0 with "
            f"`flightrt export --ignore {value.name}`, or at 1 with `--ignore {value.name}=1`",
        )
    sizes = [axis.dim_value for axis in tensor.shape.dim]
    # An open axis counts samples or time steps. The last of several would be the features instead.
    if is_read and (not tensor.HasField("shape") or (len(sizes) > 1 and max(sizes) <= 0)):
        raise InputError(
            f"The input '{value.name}' has no fixed size", "Export it with only the batch axis left dynamic"
        )
    shape = tuple(max(size, 1) for size in sizes)
    return Port(value.name, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def _stem(name: str) -> tuple[str, ...]:
    """What is left of a name without its direction: `h_in`, `next_h`, `h0` and `hn` all give `h`."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    if re.fullmatch(r"[hc]_?[0n]", name):
        return (name[0],)
    stem = tuple(word for word in words if word not in _DIRECTIONS)
    return () if all(word.isdigit() for word in stem) else stem


def _pair_states(graph: GraphProto, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """The output that feeds each state input: as declared, from the wiring of recurrent nodes, or by name."""
    makers = {name: node for node in graph.node for name in node.output}

    def origins(name: str) -> set[str]:
        found, pending = set(), [name]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if (node := makers.get(name)) and node.op_type in REARRANGEMENTS:
                    pending += node.input[REARRANGEMENTS[node.op_type]]
        return found

    sources = {output: origins(output) for output in outputs}
    declared = ((value.name, entry) for value in graph.input for entry in value.metadata_props)
    pairs = {name: entry.value for name, entry in declared if entry.key == FED_BY and entry.value in outputs}
    wired: dict[str, NodeProto] = {}
    for node in graph.node:
        for place, results in CARRIED.get(node.op_type, {}).items():
            for name in origins(node.input[place]).intersection(inputs) if place < len(node.input) else ():
                wired[name] = node
                for result in (node.output[index] for index in results if index < len(node.output)):
                    if len(fed := [output for output in outputs if result in sources[output]]) == 1:
                        pairs.setdefault(name, fed[0])
    for name in inputs if len(inputs) > 1 else ():
        alike = [output for output in outputs if _stem(output) == _stem(name) != ()]
        free = len(alike) == 1 and alike[0] not in pairs.values() and len(pairs) + 1 < len(outputs)
        if name not in pairs and free and alike[0].lower() not in ACTION_NAMES:
            pairs[name] = alike[0]
    for name, node in wired.items():
        if name not in pairs:
            raise InputError(
                f"The input '{name}' is the state of {describe(node)}, but no output returns its next value",
                f"Export the policy with that output, or name it with `flightrt export --state {name}=OUTPUT`",
            )
    return pairs


def _choose_action(graph: GraphProto, outputs: list[str], inputs: set[str]) -> str:
    if len(outputs) > 1:
        outputs = [name for name in outputs if live_nodes(graph, [name])[1] & inputs]
    named = [name for wanted in ACTION_NAMES for name in outputs if name.lower() == wanted]
    if named or len(outputs) == 1:
        return (named or outputs)[0]
    _refuse_sampling(live_nodes(graph, outputs)[0])
    cause = f"Any of the outputs {outputs} could be the action" if outputs else "No output is an action"
    raise InputError(cause, "Name the action with `flightrt export --output NAME`")


def _refuse_sampling(nodes: Sequence[NodeProto]) -> None:
    inside = [n for node in nodes for inner in subgraphs(node) for graph in graphs(inner) for n in graph.node]
    for node in [*nodes, *inside]:
        if node.op_type in _SAMPLERS:
            raise InputError(
                f"The policy samples its action at random, in {describe(node)}",
                "Export its deterministic action instead, as `flightrt export` does from a checkpoint, "
                "or from the value that its --output names",
            )


def _refuse_unpaired(graph: GraphProto, extra_inputs: Sequence[Port], used_outputs: set[str]) -> None:
    """State that was taken for observation would never be fed back, and nothing would show it."""
    for output in graph.output:
        shape = tuple(max(axis.dim_value, 1) for axis in output.type.tensor_type.shape.dim)
        for port in extra_inputs if output.name not in used_outputs else ():
            if port.shape == shape and port.size > 1:
                raise InputError(
                    f"The input '{port.name}' may be an observation, or state that '{output.name}' feeds",
                    f"Give `flightrt export` either `--state {port.name}={output.name}` or `--ignore {output.name}`",
                )
