"""What a user says about a graph's inputs and outputs, written into the graph so that it need not be said again."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from flightrt.compiler import limits
from flightrt.compiler.editing import add_constant, declare_state, drop_dead_nodes, fresh_name, keep, rename_inside
from flightrt.compiler.onnx_file import opset_version
from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import FED_BY, find_signature
from flightrt.errors import InputError
from flightrt.export.network import OUTPUT

_SLICE_TAKES_INPUTS = 10  # from this opset on


@dataclass(frozen=True)
class Ports:
    """The options of `flightrt export`, as they are typed."""

    action: str | None = None
    """An output, or any value inside the graph."""
    columns: str | None = None
    """START:STOP"""
    states: tuple[str, ...] = ()
    """Each INPUT=OUTPUT"""
    ignored: tuple[str, ...] = ()
    """Each an output, an input, or INPUT=VALUE"""


def name_ports(model: ModelProto, ports: Ports) -> list[str]:
    """Apply all of `ports` but the columns, and give an account of each change."""
    graph, steps = model.graph, []
    for text in ports.ignored:
        steps.append(_ignore(model, text))
    for text in ports.states:
        name, _, fed_by = text.partition("=")
        if not fed_by:
            raise InputError(f"--state {text} names no output", "Give INPUT=OUTPUT, as in --state h_in=h_out")
        declare_state(model, _find(graph.input, name, "input"), _find(graph.output, fed_by, "output").name)
        steps.append(f"'{fed_by}' fed back to '{name}'")
    if (action := ports.action) is not None:
        steps.append(f"'{action}' as the action")
        feeds_state = any((e.key, e.value) == (FED_BY, action) for value in graph.input for e in value.metadata_props)
        inside = any(action in node.output for node in graph.node) and all(v.name != action for v in graph.output)
        if inside or feeds_state:
            graph.node.append(helper.make_node("Identity", [action], [action := fresh_name(graph, OUTPUT)]))
            graph.output.append(helper.make_tensor_value_info(action, TensorProto.FLOAT, None))
        _keep_only(model, _find(graph.output, action, "output").name)
    elif ports.ignored:
        drop_dead_nodes(graph)
    return steps


def slice_action(model: ModelProto, columns: str) -> slice:
    """Keep START:STOP of the action's last axis."""
    graph, signature = model.graph, find_signature(model)
    shape = Reference(model, signature).action_shape
    size = shape[-1] if shape else 0
    ends = re.fullmatch(r"(\d{0,9}):(\d{0,9})", columns)
    start, stop = (int(ends[1] or 0), int(ends[2] or size)) if ends else (0, 0)
    if not start < stop <= size:
        raise InputError(
            f"--slice {columns} is not a part of '{signature.action}', which has {size} values",
            "Give START:STOP, as in --slice 0:4 for the first four",
        )
    _keep_only(model, signature.action)
    bounds: dict[str, Any] = {"starts": [start], "ends": [stop], "axes": [len(shape) - 1]}
    inputs = [rename_inside(graph, signature.action, "unsliced")]
    if opset_version(model) >= _SLICE_TAKES_INPUTS:
        inputs += [add_constant(model, name, np.array(bounds.pop(name), np.int64)) for name in list(bounds)]
    graph.node.append(helper.make_node("Slice", inputs, [signature.action], **bounds))
    _find(graph.output, signature.action, "output").type.tensor_type.shape.dim[-1].dim_value = stop - start
    return slice(start, stop)


def _find(values: Iterable[ValueInfoProto], name: str, kind: str) -> ValueInfoProto:
    by_name = {value.name: value for value in values}
    if name not in by_name:
        raise InputError(f"The graph has no {kind} '{name}'", f"Name one of {list(by_name)}")
    return by_name[name]


def _ignore(model: ModelProto, text: str) -> str:
    graph = model.graph
    if any(value.name == text for value in graph.output):
        keep(graph.output, lambda value: value.name != text)
        return f"no output '{text}'"
    name, _, number = text.partition("=")
    tensor = _find((*graph.input, *graph.output), name, "input or output").type.tensor_type
    try:
        level = float(number or 0)
        held = np.asarray(level).astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type), casting="unsafe")
        is_held = np.isclose(float(held), level) and np.isfinite(level) and any(v.name == name for v in graph.input)
    except ValueError, KeyError:
        is_held = False
    if not is_held:
        raise InputError(f"'{name}' cannot be held at '{number}'", "Give an input and a number, as in --ignore mask=1")
    shape = [max(axis.dim_value, 1) for axis in tensor.shape.dim]
    limits.check_limit(math.prod(shape), limits.VALUES, "input values")
    keep(graph.input, lambda value: value.name != name)
    keep(graph.initializer, lambda value: value.name != name)
    add_constant(model, name, np.full(shape, held))
    return f"'{name}' held at {level:g}"


def _keep_only(model: ModelProto, action: str) -> None:
    """Leave `action` as the only output that is no state, which is how every later command knows it."""
    graph, signature = model.graph, find_signature(model, action)
    idle = {port.name for port in signature.idle}
    for port, fed_by in zip(signature.states, signature.next_states, strict=True):
        declare_state(model, _find(graph.input, port.name, "input"), fed_by)
    keep(graph.output, lambda value: value.name in signature.outputs)
    drop_dead_nodes(graph)
    keep(graph.input, lambda value: value.name not in idle)
    if not (tensor := _find(graph.output, action, "output").type.tensor_type).HasField("shape"):
        for _ in Reference(model, replace(signature, idle=())).action_shape:  # ONNX asks for an output's rank
            tensor.shape.dim.add()
