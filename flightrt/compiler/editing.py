"""Small changes to an ONNX graph, made in place."""

import itertools
from collections.abc import Callable, MutableSequence
from typing import Any

from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, ValueInfoProto, helper, numpy_helper

from flightrt.compiler.onnx_file import graphs
from flightrt.compiler.signature import FED_BY, live_nodes

_IR_VERSION = 10  # the first in which an input has metadata


def keep(entries: MutableSequence[Any] | Any, wanted: Callable[[Any], object]) -> None:
    """Filter a repeated field."""
    for index in reversed(range(len(entries))):
        if not wanted(entries[index]):
            del entries[index]


def fresh_name(graph: GraphProto, stem: str) -> str:
    """`stem`, with a number after it if a value has that name already."""
    taken = {name for inner in graphs(graph) for node in inner.node for name in node.output}
    taken |= {value.name for inner in graphs(graph) for value in (*inner.input, *inner.initializer)}
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
    return next(name for name in names if name not in taken)


def add_constant(model: ModelProto, stem: str, values: NDArray[Any]) -> str:
    model.ir_version = max(model.ir_version, _IR_VERSION)
    model.graph.initializer.append(numpy_helper.from_array(values, name := fresh_name(model.graph, stem)))
    return name


def rename_inside(graph: GraphProto, old: str, stem: str) -> str:
    """Give a value a new name wherever nodes use it. An input or output of the graph keeps the old one."""
    new = fresh_name(graph, stem)
    for inner in graphs(graph):
        for names in (names for node in inner.node for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]
        for value in (*inner.value_info, *(() if inner is graph else inner.output)):
            value.name = new if value.name == old else value.name
    return new


def declare_state(model: ModelProto, state: ValueInfoProto, fed_by: str) -> None:
    model.ir_version = max(model.ir_version, _IR_VERSION)
    keep(state.metadata_props, lambda entry: entry.key != FED_BY)
    state.metadata_props.add(key=FED_BY, value=fed_by)


def start_state_at(model: ModelProto, state: str, fed_by: str, initial: NDArray[Any]) -> None:
    """Every runner starts a state at zero, so the graph's ports carry its difference from `initial`."""
    if initial.any():
        graph, offset = model.graph, add_constant(model, f"{state}_initial", initial)
        graph.node.insert(0, helper.make_node("Add", [state, offset], [rename_inside(graph, state, f"{state}_whole")]))
        graph.node.append(helper.make_node("Sub", [rename_inside(graph, fed_by, f"{fed_by}_whole"), offset], [fed_by]))


def drop_dead_nodes(graph: GraphProto) -> None:
    """Remove whatever no output needs, but for the inputs."""
    nodes, needed = live_nodes(graph, [value.name for value in graph.output])
    live = {tuple(node.output) for node in nodes}
    unused = {tensor.name for tensor in graph.initializer} - needed
    keep(graph.node, lambda node: tuple(node.output) in live)
    keep(graph.value_info, lambda value: value.name in needed)
    for entries in (graph.initializer, graph.input):
        keep(entries, lambda entry: entry.name not in unused)
